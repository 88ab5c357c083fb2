"""Send `trundle ros navigate` to 20 goals, and time it from each scan to its command.

    LIMIT_S=1500 tests/ros/run jazzy scripts/ros_goals.py [--seed N] [--lock-step]

A simulated TurtleBot 4 drives through nine rooms, among posts that the map lacks. The node plans its own routes.
A time runs from just before the robot's process publishes a scan until that process has the command. On a
busy machine that is mostly waiting for a core, so the node's own CPU time is given too.
"""

import argparse
import math
import os
import re
import time

import numpy as np
import shapely
from ros.graph import Graph
from shapely import Point, box

GOALS, TIMEOUT_S = 20, 120.0
ODOMETRY_S, ODOMETRY_PER_SCAN = 0.0625, 2

# Run in the node's process. The robot sends TF, odometry and the scan together, so the count starts at the TF.
COUNT_CPU = """
import time
from trundle.deploy.ros2 import convert, wheels
began, add_transforms, send = [0.0], convert.add_transforms, wheels.Wheels.send
def counted_from(*arguments, **named):
    began[0] = time.thread_time()
    add_transforms(*arguments, **named)
def counted_to(*arguments):
    send(*arguments)
    print("cpu", time.thread_time() - began[0], file=sys.stderr)
convert.add_transforms, wheels.Wheels.send = counted_from, counted_to
"""


def building(random):
    """The walls, and the posts."""
    rooms = [box(x - 1.95, y - 1.95, x + 1.95, y + 1.95) for x in (-4, 0, 4) for y in (-4, 0, 4)]
    doors = []
    for wall, middle in ((wall, middle) for wall in (-2, 2) for middle in (-4, 0, 4)):
        x, y = middle + random.uniform(-1.2, 1.2, 2)
        doors += [box(wall - 0.1, y - 0.45, wall + 0.1, y + 0.45), box(x - 0.45, wall - 0.1, x + 0.45, wall + 0.1)]
    posts = [Point(room.centroid.coords[0] + random.uniform(-1, 1, 2)).buffer(0.12, quad_segs=3) for room in rooms]
    walls = box(-6.2, -6.2, 6.2, 6.2).difference(shapely.union_all(rooms + doors))
    return walls, [post for post in posts if post.distance(Point(0, 0)) > 0.4]


def tick_in_real_time(graph):
    for _ in range(ODOMETRY_PER_SCAN):
        until = graph.robot.now + ODOMETRY_S
        graph.spin(0.0)
        while (left := until - time.time()) > 0:
            graph.spin(left)
        graph.move(time.time() - graph.robot.now)
        graph.send_odometry()
    graph.send_scan()


def drive_to(graph, goal, tick):
    """Whether the node said in time that it had arrived."""
    limit = graph.robot.now + TIMEOUT_S
    graph.send("goal_pose", graph.pose(*goal))
    for status in ("driving", "arrived"):
        while graph.status != status and graph.robot.now < limit:
            tick(graph)
    return graph.status == "arrived"


def main(seed, lock_step):
    random = np.random.default_rng(seed)
    walls, posts = building(random)
    graph = Graph([walls, *posts], simulated=lock_step, prelude=COUNT_CPU)
    tick = Graph.tick if lock_step else tick_in_real_time
    goal, reached, errors, loads = (0.0, 0.0, 0.0), 0, [], []
    try:
        graph.send_mount()
        graph.connect()
        graph.send_grid("map", [walls], size=6.2)
        while len(errors) < GOALS:
            place = random.uniform(-6, 6, 2)
            if not 2.5 < math.dist(place, goal[:2]) < 5 or graph.robot.obstacles.distance(Point(place)) < 0.4:
                continue
            goal = (*place, random.uniform(-math.pi, math.pi))
            arrived = drive_to(graph, goal, tick)
            errors.append(graph.errors(*goal))
            reached += arrived and max(errors[-1]) <= 0.25
            loads.append(os.getloadavg()[0])
            print(f"{len(errors)}: {graph.status}, {errors[-1][0]:.2f} m and {errors[-1][1]:.2f} rad off", flush=True)
    finally:
        graph.close()
    (metres, radians), milliseconds = np.max(errors, axis=0), 1e3 * np.percentile(graph.latencies, (50, 99, 100))
    print(f"Reached {reached} of {GOALS}, at worst {metres:.2f} m and {radians:.2f} rad off.")
    print(f"The least gap to anything was {graph.robot.closest:.2f} m.")
    print("Scan to command: median {:.1f} ms, 99th percentile {:.1f} ms, longest {:.1f} ms,".format(*milliseconds))
    print(f"over {len(graph.latencies)} commands, at a load average of {np.mean(loads):.1f} on {os.cpu_count()} cores.")
    used = 1e3 * np.percentile(np.array(re.findall(r"^cpu (.*)", graph.log, re.MULTILINE), float)[:-1], (50, 99))
    print("The node's CPU time: median {:.1f} ms, 99th percentile {:.1f} ms.".format(*used))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lock-step", action="store_true", help="the robot is the clock, and waits for the node")
    main(**vars(parser.parse_args()))
