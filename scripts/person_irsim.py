"""Follow a person in IR-SIM, through `FollowPilot`, among people that RVO2 moves: python scripts/person_irsim.py.

The robot, its lidar and the rules are Follow-Bench's. Nothing but the pilot is trundle's.
"""

import argparse
import math
import tempfile
import time
from collections import Counter
from pathlib import Path

import irsim
import numpy as np
import pyrvo
import shapely
import yaml

from trundle.deploy.follow import FollowPilot, Odometry, Scan, Sighting

DT, RADIUS, RANGE, PATIENCE_S = 0.1, 0.3, 5.0, 4.0
BODY = shapely.box(-0.35, -0.275, 0.35, 0.275)
ROBOT = {
    "kinematics": {"name": "diff"},
    "shape": {"name": "rectangle", "length": 0.7, "width": 0.55},
    "vel_min": [-2.0, -math.pi],
    "vel_max": [2.0, math.pi],
    "acce": [2.0, math.pi],
    "sensors": [{"name": "lidar2d", "range_min": 0, "range_max": RANGE, "angle_range": 6.28, "number": 200}],
}
WALKS = {  # With the seconds that the person stands at each corner.
    "square": ([(6, 0), (6, 6), (0, 6), (0, 0)], 0.0),
    "triangle": ([(7, 0), (2, 5), (0, 0)], 0.0),
    "stops": ([(4, 0), (7, 0), (7, 4), (10, 6)], 3.0),
    "back": ([(6, 0), (-1, 0), (5, 0)], 1.0),
}
ROOMS = [(4, 0.6, 4.2, 9), (4, -4, 4.2, -0.6), (4.2, 4, 6.4, 4.2), (7.6, 4, 12, 4.2), (8.2, -4, 8.4, 4)]
"""Boxes that leave two doors of 1.2 m."""


def make_scene(name, count, random):
    """The person's corners and halt, the walls, and each bystander's two ends. The person starts at the origin."""
    if name == "alone":
        return (*WALKS[random.choice(list(WALKS))], [], [])
    if name == "doors":
        return [(5.5, 0), (7, 2), (7, 5.5), (10, 7)], random.choice([0.0, 1.5]), ROOMS, []
    kind, ends = name if name == "corridor" else random.choice(["circle", "random", "along", "across"]), []
    while len(ends) < count:
        angle, (x, y), side = random.uniform(0, math.tau), random.uniform(-6, 6, 2), random.choice([-1, 1])
        start, end = {
            "circle": (
                6 * np.array([math.cos(angle), math.sin(angle)]),
                -6 * np.array([math.cos(angle), math.sin(angle)]),
            ),
            "random": ((x, y), random.uniform(-6, 6, 2)),
            "along": ((1.5 * x, y / 2), (10 * side, y / 2)),
            "corridor": ((1.5 * x, 0.38 * y), (12 * side, 0.38 * y)),
            "across": ((x, y), (x, 6 * side)),
        }[kind]
        start, end = np.add(start, (7, 0)), np.add(end, (7, 0))
        if all(math.dist(start, other) > 0.8 for other, _ in ends) and math.dist(start, (-0.75, 0)) > 2:
            ends.append((start, end))
    return [(15, 0)], 0.0, [(-8, 2.8, 22, 3), (-8, -3, 22, -2.8)] if name == "corridor" else [], ends


def make_env(walls, places):
    obstacles = [{"shape": {"name": "circle", "radius": RADIUS}, "state": [*map(float, at), 0]} for at in places]
    for x0, y0, x1, y1 in walls:
        shape = {"name": "rectangle", "length": x1 - x0, "width": y1 - y0}
        obstacles.append({"shape": shape, "state": [(x0 + x1) / 2, (y0 + y1) / 2, 0]})
    world = {"step_time": DT, "collision_mode": "unobstructed", "width": 50, "height": 50, "offset": [-20, -20]}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "scene.yaml")
        file.write_text(yaml.dump({"world": world, "robot": [ROBOT | {"state": [-1.5, 0, 0]}], "obstacle": obstacles}))
        return irsim.make(str(file), display=False, disable_all_plot=True, log_level="ERROR")


def orca(places, velocities, wishes, radii, walls):
    """Everyone's next velocity."""
    crowd = pyrvo.RVOSimulator(DT, 5.0, 10, 2.0, 1.0, RADIUS, 1.5)
    for x0, y0, x1, y1 in walls:
        crowd.add_obstacle([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
    crowd.process_obstacles()
    for place, velocity, wish, radius in zip(places, velocities, wishes, radii, strict=True):
        agent = crowd.add_agent(tuple(place))
        crowd.set_agent_velocity(agent, tuple(velocity))
        crowd.set_agent_pref_velocity(agent, tuple(wish))
        crowd.set_agent_radius(agent, radius)
    crowd.do_step()
    return np.array([crowd.get_agent_velocity(agent).to_tuple() for agent in range(len(places))])


def run(policy, name, count, seed):
    """The outcome, the mean distance, and the pilot's CPU seconds for each step."""
    random = np.random.default_rng([seed, count])
    corners, halt, walls, ends = make_scene(name, count, random)
    corners, ends = list(corners), [list(pair) for pair in ends]
    places, paces = np.array([(0.0, 0.0), *(start for start, _ in ends)]), random.uniform(0.7, 1.5, 1 + count)
    env, pilot, velocities = make_env(walls, places), FollowPilot(policy), np.zeros_like(places)
    robot, solid = env.robot, shapely.union_all([shapely.box(*wall) for wall in walls])
    seen_at, stands_until, distances, spent = 0.0, 0.0, [], []
    for step in range(1500):
        now, (x, y, heading), (speed, turn) = step * DT, robot.state[:3, 0], robot.velocity[:, 0]
        local = (places - (x, y)) @ (1, 1j) * np.exp(-1j * heading)
        distances.append(abs(local[0]))
        if (gaps := shapely.distance(BODY, shapely.points(local.real, local.imag))).min() < RADIUS:
            return "bystander" if gaps.argmin() else "person", np.mean(distances), spent
        if robot.geometry.intersects(solid):
            return "wall", np.mean(distances), spent
        line = shapely.LineString([(x, y), places[0]])
        hidden = line.intersects(solid) or (shapely.distance(line, shapely.points(places[1:])) < RADIUS).any()
        seen_at = seen_at if hidden or distances[-1] > RANGE else now
        if now - seen_at > PATIENCE_S or (not corners and now > stands_until + 2.0):
            return "lost" if now - seen_at > PATIENCE_S else "success", np.mean(distances), spent
        scan, began = robot.get_lidar_scan(), time.process_time()
        command = pilot.step(
            Scan(now, scan["angle_min"], scan["angle_increment"], scan["range_min"], RANGE, scan["ranges"]),
            Odometry(now, x, y, heading, speed, turn),
            Sighting(now, local[0].real, local[0].imag) if seen_at == now else None,
            now,
        )
        spent.append(time.process_time() - began)

        if corners and math.dist(places[0], corners[0]) < 0.2:
            corners, stands_until = corners[1:], now + halt
        for place, pair in zip(places[1:], ends, strict=True):
            if math.dist(place, pair[1]) < 0.5:
                pair.reverse()
        ways = (
            np.array([corners[0] if corners and now >= stands_until else places[0], *(end for _, end in ends)]) - places
        )
        wishes = ways * (paces / np.maximum(np.linalg.norm(ways, axis=1), 0.1))[:, None]
        own, radii = speed * np.array([math.cos(heading), math.sin(heading)]), [RADIUS + 0.02] * len(places)
        first = orca(places, velocities, wishes, radii, walls)[0]  # The person takes no notice of the robot.
        velocities = orca([*places, (x, y)], [*velocities, own], [*wishes, own], [*radii, 0.45], walls)[:-1]
        velocities[0] = first
        places += DT * velocities
        for obstacle, place in zip(env.obstacle_list, places, strict=False):
            obstacle.set_state([*place, 0.0])
        env.step(np.array(command))
    return "timeout", np.mean(distances), spent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="pretrained:follow-person")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--scenes", nargs="+", default=["alone:0", "doors:0", "open:10", "open:20", "corridor:20"])
    options = parser.parse_args()
    print("| Scene | Bystanders | Success | Failures | Mean distance | Pilot's step |\n|---|---|---|---|---|---|")
    for name, count in (scene.split(":") for scene in options.scenes):
        seeds = range(options.first_seed, options.first_seed + options.episodes)
        outcomes, distances, spent = zip(*(run(options.policy, name, int(count), seed) for seed in seeds), strict=True)
        ends = Counter(outcomes)
        rate, failures = ends.pop("success", 0) / len(outcomes), ", ".join(f"{n} {end}" for end, n in ends.items())
        step_ms = 1e3 * np.concatenate(spent).mean()
        print(
            f"| {name} | {count} | {rate:.0%} | {failures} | {np.mean(distances):.2f} m | {step_ms:.1f} ms |",
            flush=True,
        )


if __name__ == "__main__":
    main()
