"""Random robots, worlds, delays and commands behind the guard, with Shapely as the judge of contact.

`TRUNDLE_GUARD_BATCHES=400` makes it 10,000 episodes.
"""

import math
import os

import numpy as np
import pytest
import shapely

from trundle.robots.commands import HISTORY
from trundle.tasks.navigate.config import TASK

BATCHES, WORLDS, SECONDS = int(os.environ.get("TRUNDLE_GUARD_BATCHES", 12)), 25, 15


def random_settings(random):
    size = random.uniform(0.2, 0.8, random.integers(1, 3))
    speed = random.uniform(0.2, 2.0)
    robot = {
        "footprint": size.tolist(),
        "max_speed": speed,
        "reverse_speed": speed * random.choice([0, 0.3, 1]),
        "max_turn": random.uniform(0.5, 4),
        "acceleration": math.exp(random.uniform(math.log(0.4), math.log(20))),
        "turn_acceleration": math.exp(random.uniform(math.log(1.5), math.log(25))),
        "delay": (0, 0.4),
        "skid": (0, 0.14 * (len(size) == 2 and speed > 1)),
    }
    lidar = {
        "field": random.choice([1, 1.5, 2]) * math.pi,
        "beams": int(random.choice([180, 360])),
        "min_range": random.uniform(0.02, 0.3),
        "max_range": random.uniform(2, 6),
        "mount": (random.uniform(-0.2, 0.45) * size[0], 0, 0),
    }
    middles = random.uniform(-3, 3, (24, 2))
    halves = 0.015 + random.uniform(0, 0.7, (12, 2)) * random.choice([0.1, 1], (12, 2))
    boxes = shapely.box(*(middles[:12] - halves).T, *(middles[:12] + halves).T)
    boxes = [shapely.affinity.rotate(box, random.uniform(0, 90)) for box in boxes]
    posts = shapely.buffer(shapely.points(middles[12:]), random.uniform(0.025, 0.3, 12), quad_segs=3)
    walls = [shapely.box(-6, -5, 6, -4.5), shapely.box(-6, 4.5, 6, 5), shapely.box(-6, -5, -5.5, 5)]
    return {
        "robot": robot,
        "lidar": lidar,
        "dt": random.choice([0.05, 0.1, 0.25]),
        "obstacles": [*boxes, *posts, *walls],
        "bounds": (-3, -3, 3, 3),
        "margin": 0,
        "goal": (50, 0),
        "max_steps": 10_000,
    }


def poses_in_step(before, rig, config, slices):
    """(slices, worlds, 3) poses that the robots passed, worked out afresh from the commands that they were sent."""
    robot, dt, sent = config.robot, config.dt / slices, rig["sent"]
    x, y, heading, speed, turn = (before[name] for name in ("x", "y", "heading", "speed", "turn_rate"))
    worlds, poses = np.arange(len(x)), []
    for index in range(slices):
        number = np.floor(before["steps"] + ((index + 0.5) * dt - rig["delay"]) / config.dt).astype(int)
        wanted = [sent[name][worlds, number % HISTORY] * (number >= 0) for name in ("speed", "turn_rate")]
        speed = speed + np.clip(wanted[0] * rig["gain"][:, 0] - speed, *np.array([-dt, dt]) * robot.acceleration)
        turn = turn + np.clip(wanted[1] * rig["gain"][:, 1] - turn, *np.array([-dt, dt]) * robot.turn_acceleration)
        heading = heading + turn * dt
        moved = speed * (1 - 1j * rig["skid"] * turn) * np.exp(1j * heading) * dt
        x, y = x + moved.real, y + moved.imag
        poses.append(np.column_stack([x, y, heading]))
    return np.array(poses)


def contacts(poses, footprint, obstacles):
    """How many of the (n, 3) poses have the body touching the obstacles."""
    poses = poses[shapely.dwithin(obstacles, shapely.points(poses[:, :2]), math.hypot(*footprint) / 2)]
    if len(footprint) == 1:
        return len(poses)
    corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    corners = (corners.real * footprint[0] + 1j * corners.imag * footprint[1]) / 2
    placed = poses[:, :1] + 1j * poses[:, 1:2] + corners * np.exp(1j * poses[:, 2:])
    return shapely.intersects(obstacles, shapely.polygons(np.stack([placed.real, placed.imag], -1))).sum()


def drive(seed, **changes):
    """The poses in contact, and the mean metres driven."""
    random = np.random.default_rng(seed)
    settings = random_settings(random)
    config = TASK.configure("turtlebot4", settings, changes)
    simulator = TASK.simulate(config, WORLDS, seed, "validation")
    simulator.start()
    obstacles = shapely.union_all(settings["obstacles"])
    shapely.prepare(obstacles)
    state, actions, passed = np.asarray(simulator.state), np.zeros((WORLDS, 2)), []
    flat_out, restless = np.arange(WORLDS) % 2 == 0, np.arange(WORLDS) % 5 == 0
    for _ in range(round(SECONDS / config.dt)):
        fresh = random.uniform(-1, 1, (WORLDS, 2))
        fresh[flat_out] = np.column_stack([np.sign(fresh[:, 0] + 0.5), np.round(fresh[:, 1])])[flat_out]
        change = (random.random(WORLDS) < config.dt) | restless
        actions[change], before, running = fresh[change], state.copy(), simulator.outcome == 0
        simulator.step(actions)
        poses = poses_in_step(before, simulator.rig.states, config, simulator.rules.slices[0])
        going = simulator.outcome == 0
        np.testing.assert_allclose(poses[-1, going, 0], state["x"][going], atol=1e-6)
        passed.append(poses[:, running].reshape(-1, 3))
    return contacts(np.concatenate(passed), config.robot.footprint, obstacles), state["driven"].mean()


@pytest.mark.parametrize("seed", sorted({*range(BATCHES), 70}))  # In 70, a post juts into the way within one sector.
def test_no_command_brings_the_body_into_contact(seed):
    touching, driven = drive(seed)
    assert touching == 0
    assert driven > 0.3, "a guard that only ever stops is safe too"


def test_the_same_commands_do_without_the_guard():
    assert drive(0, guard=False)[0] > 0
