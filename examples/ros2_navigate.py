"""A ROS 2 node that drives a robot with a `navigate` policy.

    python ros2_navigate.py --ros-args -p policy:=policy.onnx -p stamped:=true

It reads `scan`, `odom` and TF, and publishes `cmd_vel`. Give it a global path on `plan`, as Nav2's planner
publishes, or a bare goal on `goal_pose`, as RViz does. An empty path stops the robot.
"""

import contextlib
import math
import signal

import rclpy
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry as OdometryMessage
from nav_msgs.msg import Path
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from sensor_msgs.msg import LaserScan
from tf2_ros import Buffer, TransformException, TransformListener

from trundle.deploy.navigate import NavigatePilot, Odometry, Scan

QUIET_AFTER = 3  # Stops in a row. After them, other nodes may drive the robot.


def seconds(stamp) -> float:
    return stamp.sec + 1e-9 * stamp.nanosec


def flatten(transform) -> tuple[tuple[float, float, float], bool]:
    """A transform's x, y and yaw, and whether it turns its frame upside down."""
    shift, q = transform.translation, transform.rotation
    yaw = math.atan2(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y**2 + q.z**2))
    return (shift.x, shift.y, yaw), q.x**2 + q.y**2 > 0.5


class Navigate(Node):
    def __init__(self) -> None:
        super().__init__("trundle_navigate")
        self.policy = self.declare_parameter("policy", "pretrained:turtlebot4").value
        self.base = self.declare_parameter("base_frame", "base_link").value
        self.stamped = self.declare_parameter("stamped", False).value
        self.pilot = self.scan = self.speeds = self.path = self.frame = self.status = self.fixed_frame = None
        self.stops = QUIET_AFTER
        self.tf = Buffer()
        self.listener = TransformListener(self.tf, self)
        self.commands = self.create_publisher(TwistStamped if self.stamped else Twist, "cmd_vel", 1)
        self.create_subscription(LaserScan, "scan", self.on_scan, qos_profile_sensor_data)
        self.create_subscription(OdometryMessage, "odom", self.on_odometry, qos_profile_sensor_data)
        self.create_subscription(Path, "plan", lambda plan: self.aim(plan.header, plan.poses), 1)
        self.create_subscription(PoseStamped, "goal_pose", lambda goal: self.aim(goal.header, [goal]), 1)

    def look_up(self, parent: str, child: str):
        try:
            return self.tf.lookup_transform(parent, child, Time())
        except TransformException as error:
            self.get_logger().warning(str(error), throttle_duration_sec=5.0)
            return None

    def on_scan(self, scan: LaserScan) -> None:
        fields = scan.angle_min, scan.angle_increment, scan.range_min, scan.range_max, scan.ranges
        self.scan = Scan(seconds(scan.header.stamp), *fields)
        if self.pilot is None and (mount := self.look_up(self.base, scan.header.frame_id)):
            self.pilot = NavigatePilot(self.policy, *flatten(mount.transform))
            self.create_timer(self.pilot.period, self.drive)

    def on_odometry(self, odometry: OdometryMessage) -> None:
        twist = odometry.twist.twist
        self.speeds = seconds(odometry.header.stamp), twist.linear.x, twist.angular.z
        self.fixed_frame = odometry.header.frame_id

    def aim(self, header, poses) -> None:
        self.frame = header.frame_id
        self.path = [(pose.pose.position.x, pose.pose.position.y) for pose in poses]
        if self.frame in (self.base, "base_footprint"):  # Or the goal would move with the robot.
            here = self.fixed_frame and self.look_up(self.fixed_frame, self.frame)
            x, y, yaw = flatten(here.transform)[0] if here else (0, 0, 0)
            cos, sin, self.frame = math.cos(yaw), math.sin(yaw), self.fixed_frame
            self.path = here and [(x + cos * a - sin * b, y + sin * a + cos * b) for a, b in self.path]

    def drive(self) -> None:
        now, odometry = self.get_clock().now().to_msg(), None
        if self.path and self.speeds and (pose := self.look_up(self.frame, self.base)):
            oldest = min(self.speeds[0], seconds(pose.header.stamp))
            odometry = Odometry(oldest, *flatten(pose.transform)[0], *self.speeds[1:])
        command = self.pilot.step(self.scan, odometry, self.path, seconds(now))
        self.stops = 0 if self.pilot.status == "driving" else self.stops + 1
        if self.stops <= QUIET_AFTER:
            self.publish(*command)
        if self.pilot.status != self.status:
            self.status = self.pilot.status
            self.get_logger().info(self.status)
        if self.status == "arrived":  # Or a jump in localisation would set the robot off again.
            self.path = None

    def publish(self, speed: float, turn_rate: float) -> None:
        twist = Twist()
        twist.linear.x, twist.angular.z = speed, turn_rate
        if self.stamped:
            twist = TwistStamped(twist=twist)
            twist.header.stamp, twist.header.frame_id = self.get_clock().now().to_msg(), self.base
        self.commands.publish(twist)


def main() -> None:
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # ROS's own handler shuts down before a last stop.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    node = Navigate()
    try:
        with contextlib.suppress(KeyboardInterrupt):
            while True:
                rclpy.spin_once(node, timeout_sec=0.1)
    finally:
        node.publish(0.0, 0.0)


if __name__ == "__main__":
    main()
