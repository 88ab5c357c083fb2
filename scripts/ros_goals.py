"""Send `trundle ros navigate` to 20 goals in real time, and time it from each scan to its command.

    LIMIT_S=1500 tests/ros/run jazzy scripts/ros_goals.py [SEED]

A simulated TurtleBot 4 drives through nine rooms, among posts that the map lacks. The node plans its own routes.
A time runs from just before the robot's process publishes a scan until that process has the command.
"""

import math
import os
import sys
import time

import numpy as np
import shapely
from ros.graph import Graph
from shapely import Point, box

GOALS, TIMEOUT_S = 20, 120.0
ODOMETRY_S, SCAN_EVERY = 0.02, 5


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


class Run:
    def __init__(self, graph):
        self.graph, self.ticks, self.scanned, self.latencies = graph, 0, 0.0, []

    def tick(self):
        graph = self.graph
        graph.move(ODOMETRY_S)
        graph.send_odometry()
        if self.ticks % SCAN_EVERY == 0:
            self.scanned = graph.send_scan()
        self.ticks += 1
        while True:
            before = len(graph.commands)
            graph.spin(max(graph.robot.now + ODOMETRY_S - time.time(), 0.0))
            if len(graph.commands) > before:
                self.latencies.append(time.perf_counter() - self.scanned)
            if time.time() >= graph.robot.now + ODOMETRY_S:
                return

    def drive_to(self, goal):
        """Whether the node said that it had arrived in time."""
        graph, limit = self.graph, time.time() + TIMEOUT_S
        graph.send("goal_pose", graph.pose(*goal))
        for status in ("driving", "arrived"):
            while graph.status != status and time.time() < limit:
                self.tick()
        return graph.status == "arrived"


def main(seed):
    random = np.random.default_rng(seed)
    walls, posts = building(random)
    graph = Graph([walls, *posts], simulated=False)
    run, goal, reached, errors, loads = Run(graph), (0.0, 0.0, 0.0), 0, [], []
    try:
        graph.send_mount()
        graph.connect()
        graph.send_grid("map", [walls], size=6.2)
        graph.robot.now = time.time()
        while len(errors) < GOALS:
            place = random.uniform(-6, 6, 2)
            if not 2.5 < math.dist(place, goal[:2]) < 5 or graph.robot.obstacles.distance(Point(place)) < 0.4:
                continue
            goal = (*place, random.uniform(-math.pi, math.pi))
            arrived = run.drive_to(goal)
            errors.append(graph.errors(*goal))
            reached += arrived and max(errors[-1]) <= 0.25
            loads.append(os.getloadavg()[0])
            print(f"{len(errors)}: {graph.status}, {errors[-1][0]:.2f} m and {errors[-1][1]:.2f} rad off", flush=True)
    finally:
        graph.close()
    (metres, radians), milliseconds = np.max(errors, axis=0), 1e3 * np.percentile(run.latencies, (50, 99, 100))
    print(f"Reached {reached} of {GOALS}, at worst {metres:.2f} m and {radians:.2f} rad off.")
    print(f"The least gap to anything was {graph.robot.closest:.2f} m.")
    print("Scan to command: median {:.1f} ms, 99th percentile {:.1f} ms, longest {:.1f} ms,".format(*milliseconds))
    print(f"over {len(run.latencies)} commands, at a load average of {np.mean(loads):.1f} on {os.cpu_count()} cores.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
