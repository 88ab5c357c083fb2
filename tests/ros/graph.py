"""A simulated TurtleBot 4 on a real ROS 2 graph, with a node of `trundle ros` in a process of its own."""

import array
import math
import signal
import subprocess
import sys
import tempfile
import time
from typing import ClassVar

import numpy as np
import rclpy
import shapely
from builtin_interfaces.msg import Time
from deploy.conftest import Rig
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, Quaternion, TransformStamped, Twist, TwistStamped
from nav2_msgs.action import FollowPath
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rcl_interfaces.srv import GetParameters
from rclpy.action import ActionClient
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

TICK_S = 0.12
LIMIT_S = 60  # Of the wall clock, for what should take milliseconds.
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ODOM_IN_MAP = (2.0, -1.0, 0.7)


def turned(yaw):
    return Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))


class Graph:
    """The robot's true pose is in `map`. In `simulated` time it is the clock, and each tick waits for the node."""

    verb, body, tick_s = "navigate", "turtlebot4", TICK_S
    topics: ClassVar = {
        "map": (OccupancyGrid, LATCHED),
        "keepout_filter_mask": (OccupancyGrid, LATCHED),
        "goal_pose": (PoseStamped, 1),
        "plan": (Path, 1),
    }

    def __init__(self, obstacles, *arguments, namespace="", stamped=False, simulated=True, prelude="", scan="scan"):
        self.robot = Rig(self.body, obstacles, beams=720)
        self.robot.now = 100.0 if simulated else time.time()
        self.commands, self.statuses, self.routes, self.scanning = [], [], [], True
        self.latencies, self._scanned = [], 0.0
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        program = f"import sys; {prelude}\nfrom trundle.cli.main import main; sys.exit(main())"
        words = ["ros", self.verb, *arguments, "--ros-args", "-p", f"use_sim_time:={simulated}"]
        words += ["-r", f"__ns:=/{namespace}", "-r", f"scan:={scan}"]
        self.process = subprocess.Popen([sys.executable, "-c", program, *words], stderr=self._log)
        rclpy.init()
        self.node, self._executor = rclpy.create_node("robot", namespace=namespace), SingleThreadedExecutor()
        self._executor.add_node(self.node)
        topics = {
            "/tf": (TFMessage, 100),
            "/tf_static": (TFMessage, LATCHED),
            "odom": (Odometry, qos_profile_sensor_data),
            "scan": (LaserScan, qos_profile_sensor_data),
            **self.topics,
        } | ({"/clock": (Clock, 1)} if simulated else {})
        self._out = {
            name: self.node.create_publisher(kind, scan if name == "scan" else name, qos)
            for name, (kind, qos) in topics.items()
        }
        self._wheels = self.node.create_subscription(TwistStamped if stamped else Twist, "cmd_vel", self._obey, 10)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._note, 100)
        self.node.create_subscription(Path, "route", self.routes.append, 1)
        self._ping = self.node.create_client(GetParameters, f"trundle_{self.verb}/get_parameters")
        self._action = ActionClient(self.node, FollowPath, "follow_path")

    def connect(self):
        self.wait(lambda: all(out.get_subscription_count() for out in self._out.values()))
        self.wait(lambda: self.statuses and self._ping.service_is_ready() and self._wheels.get_publisher_count())

    def close(self):
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(LIMIT_S)
        finally:
            self.process.kill()
            self._action.destroy()
            self.node.destroy_node()
            rclpy.shutdown()

    @property
    def log(self):
        self._log.seek(0)
        return self._log.read()

    @property
    def status(self):
        return self.statuses[-1].message

    def _note(self, report):
        self.statuses += report.status

    def _obey(self, message):
        twist = getattr(message, "twist", message)
        self.commands.append((twist.linear.x, twist.angular.z))
        self.latencies.append(time.perf_counter() - self._scanned)

    def spin(self, seconds):
        self._executor.spin_once(seconds)

    def wait(self, condition):
        """With the robot's clock held."""
        limit = time.monotonic() + LIMIT_S
        while not condition():
            assert time.monotonic() < limit and self.process.poll() in (None, 0), self.log
            self.spin(0.02)

    def header(self, frame, ahead=0.0):
        seconds, nanoseconds = divmod(round((self.robot.now + ahead) * 1e9), 10**9)
        return Header(frame_id=frame, stamp=Time(sec=seconds, nanosec=nanoseconds))

    def _link(self, parent, child, x, y, yaw, ahead=0.0):
        link = TransformStamped(header=self.header(parent, ahead), child_frame_id=child)
        link.transform.translation.x, link.transform.translation.y, link.transform.rotation = x, y, turned(yaw)
        return link

    def send_mount(self):
        """As on a TurtleBot 4, the scanner faces left."""
        links = [self._link("base_link", "shell", 0.0, 0.0, 0.0), self._link("shell", "laser", -0.04, 0.0, math.pi / 2)]
        self._out["/tf_static"].publish(TFMessage(transforms=links))

    def send_grid(self, topic, shapes, size=6.0):
        """A square of 5 cm cells round the origin."""
        centres = np.arange(-size + 0.025, size, 0.05)
        cells = shapely.intersects_xy(shapely.union_all(shapes), *np.meshgrid(centres, centres))
        grid = OccupancyGrid(header=self.header("map"), data=array.array("b", (100 * cells).astype("i1").tobytes()))
        grid.info.resolution, grid.info.width, grid.info.height = 0.05, len(centres), len(centres)
        grid.info.origin.position.x = grid.info.origin.position.y = -size
        self._out[topic].publish(grid)
        self._out[topic].wait_for_all_acked()

    def send_odometry(self):
        (x, y, heading), (speed, turn_rate) = self.robot.pose.tolist(), self.robot.rates.tolist()
        place = complex(x - ODOM_IN_MAP[0], y - ODOM_IN_MAP[1]) / np.exp(1j * ODOM_IN_MAP[2])
        body = self._link("odom", "base_link", place.real, place.imag, heading - ODOM_IN_MAP[2])
        self._out["/tf"].publish(TFMessage(transforms=[body, self._link("map", "odom", *ODOM_IN_MAP, ahead=1.0)]))
        odometry = Odometry(header=self.header("odom"), child_frame_id="base_link")
        odometry.twist.twist.linear.x, odometry.twist.twist.angular.z = speed, turn_rate
        self._out["odom"].publish(odometry)

    def send_scan(self):
        seen, _ = self.robot.sense()
        scan = LaserScan(header=self.header("laser"), range_min=0.15, range_max=12.0)
        scan.angle_min, scan.angle_increment = seen.angle_min - math.pi / 2, math.tau / 720
        scan.ranges = array.array("f", seen.ranges.astype("f4").tobytes())
        self._scanned = time.perf_counter()
        self._out["scan"].publish(scan)

    def move(self, seconds):
        """The base holds its last command for ever, so only the node can stop it."""
        self.robot.obey(self.commands[-1] if self.commands else (0, 0), seconds)

    def tick(self):
        self.move(self.tick_s)
        self._out["/clock"].publish(Clock(clock=self.header("").stamp))
        self.send_odometry()
        if self.scanning:
            self.send_scan()
        answer = self._ping.call_async(GetParameters.Request())  # The node answers after it has read the rest.
        self.wait(lambda: answer.done() or self.process.poll() is not None)

    def run(self, seconds, until=None):
        """For `seconds` of the robot's clock, in which `until`, a status or a condition, must come true."""
        reached = until if callable(until) else lambda: self.status == until
        for _ in range(round(seconds / self.tick_s)):
            self.tick()
            if reached():
                return
        assert until is None, f"{self.status} at {self.robot.pose}"

    def pose(self, x, y, heading=0.0, frame="map"):
        pose = PoseStamped(header=self.header(frame))
        pose.pose.position.x, pose.pose.position.y, pose.pose.orientation = float(x), float(y), turned(heading)
        return pose

    def path(self, *poses, frame="map"):
        return Path(header=self.header(frame), poses=[self.pose(*pose, frame=frame) for pose in poses])

    def send(self, topic, message):
        self._out[topic].publish(message)
        self._out[topic].wait_for_all_acked()

    def follow(self, path, on_feedback=None):
        """Returns the goal's handle, and the future of its result."""
        self.wait(self._action.server_is_ready)
        accepted = self._action.send_goal_async(FollowPath.Goal(path=path), on_feedback)
        self.wait(accepted.done)
        return accepted.result(), accepted.result().get_result_async()

    def errors(self, x, y, heading):
        """Metres and radians from a pose."""
        return math.dist(self.robot.pose[:2], (x, y)), abs(math.remainder(self.robot.pose[2] - heading, math.tau))


class FollowGraph(Graph):
    """A Jackal, and `people` who are discs: each is a place and a velocity, as complex numbers."""

    verb, body, tick_s = "follow", "barn", 0.1
    topics: ClassVar = {"leader_pose": (PoseStamped, qos_profile_sensor_data)}

    def __init__(self, obstacles, *arguments, **options):
        super().__init__(obstacles, *arguments, "--ros-args", "-p", "robot:=jackal", "--", **options)
        self.robot.field, self.robot.mount, self.robot.angles = math.tau, -0.04, np.radians(np.arange(-180, 180, 0.5))
        self.people, self.markers, self._walls = [], [], obstacles
        self.node.create_subscription(MarkerArray, "people", self.markers.append, 1)

    def move(self, seconds):
        self.people = [[place + seconds * velocity, velocity] for place, velocity in self.people]
        discs = [shapely.Point(place.real, place.imag).buffer(0.25, 8) for place, _ in self.people]
        self.robot.place(*self._walls, *discs)
        super().move(seconds)

    def call(self, name):
        client = self.node.create_client(Trigger, f"trundle_follow/{name}")
        self.wait(client.service_is_ready)
        self.wait((answer := client.call_async(Trigger.Request())).done)
        return answer.result()
