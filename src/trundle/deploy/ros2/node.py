"""What both nodes share: the robot's topics, the parameters, and the loop round a `Driver`."""

import signal
import time
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from trundle.core.errors import UserError
from trundle.deploy.ros2 import convert
from trundle.deploy.ros2.driver import Driver
from trundle.deploy.ros2.wheels import Wheels

LATCHED = DurabilityPolicy.TRANSIENT_LOCAL
_REPORT_S = 1.0
_LONGEST_WAIT_S = 0.1
_EXITS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


class DriverNode(Node):
    def __init__(self, name: str, policy: str | None) -> None:
        super().__init__(name, parameter_overrides=[Parameter("policy", value=policy)] if policy else [])
        self._base = self._setting("base_frame", "base_link", str).lstrip("/")
        self._patience = self._setting("patience", 10.0, int, float)
        if not self._patience > 0:
            raise UserError(f"The parameter patience cannot be {self._patience}; give seconds above 0.")

    def _connect(self, driver: Driver[Any]) -> None:
        self._driver, self._wheels = driver, Wheels(self, self._base, self._setting("stamped", None, bool))
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._simulated = self.get_parameter("use_sim_time").value
        self._logged, self._unheard, self._reported_at = ("", ""), "", time.monotonic()

        # Messages that come together are taken in this order, so that a scan finds its odometry there.
        add_transforms = partial(convert.add_transforms, driver.frames)
        subscribe = self.create_subscription
        subscribe(
            TFMessage, "/tf_static", partial(add_transforms, static=True), QoSProfile(depth=100, durability=LATCHED)
        )
        subscribe(TFMessage, "/tf", partial(add_transforms, static=False), 100)
        subscribe(Odometry, "odom", self._on_odometry, qos_profile_sensor_data)
        subscribe(LaserScan, "scan", self._on_scan, QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT))

    def _setting(self, name: str, default: object, *types: type) -> convert.Message:
        value = self.declare_parameter(name, default, ParameterDescriptor(dynamic_typing=True, read_only=True)).value
        value = list(value) if isinstance(value, array) else value
        if value is not default and type(value) not in types:
            raise UserError(f"The parameter {name} cannot be {value!r}; give a {types[-1].__name__}.")
        return value

    def _now(self) -> float:
        return self.get_clock().now().nanoseconds * 1e-9

    def _on_scan(self, scan: LaserScan) -> None:
        self._driver.take_scan(convert.scan(scan), convert.frame(scan.header))

    def _on_odometry(self, odometry: Odometry) -> None:
        header, twist = odometry.header, odometry.twist.twist
        self._driver.take_odometry(convert.seconds(header), convert.frame(header), twist.linear.x, twist.angular.z)

    def turn(self, executor: SingleThreadedExecutor) -> None:
        """Take one message, or wait for it, and then do what is due. It has no timers for a jump in time to upset."""
        driver = self._driver
        wait = driver.wait(self._now())
        # A simulator's clock wakes the executor itself, and may stand still.
        executor.spin_once(_LONGEST_WAIT_S if wait and self._simulated else min(wait, _LONGEST_WAIT_S))
        self._before_step()
        if not driver.wait(now := self._now()):
            if (command := driver.step(now)) is not None:
                self._wheels.send(command)
            if (driver.status, driver.reason) != self._logged:
                self._log()
            self._after_step()
        if time.monotonic() > self._reported_at + _REPORT_S:
            self._report()

    def _before_step(self) -> None:
        """After each message."""

    def _after_step(self) -> None:
        """Straight after a command, when the next is farthest off."""

    def _facts(self) -> dict[str, object]:
        """For the diagnostics."""
        return {}

    def _log(self) -> None:
        self._logged = self._driver.status, self._driver.reason
        line = ": ".join(filter(None, self._logged))
        if self._driver.status in self._driver.untroubled:
            self.get_logger().info(line)
        else:
            self.get_logger().warning(line)
        self._report()

    def _report(self) -> None:
        driver, unheard = self._driver, self._wheels.match()
        if driver.status in driver.moving and unheard != self._unheard:
            self._unheard = unheard
            if unheard:
                self.get_logger().warning(unheard)
        values = {"reason": driver.reason or unheard} | self._facts()
        if pilot := driver.pilot:
            values |= {"delay": f"{pilot.delay:.2f}", "guarded": pilot.guarded}
        level = DiagnosticStatus.OK
        if driver.status not in driver.untroubled or unheard:
            level = DiagnosticStatus.ERROR if driver.status == "unfit policy" else DiagnosticStatus.WARN
        status = DiagnosticStatus(level=level, name=self.get_fully_qualified_name(), message=driver.status)
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        report = DiagnosticArray(status=[status])
        report.header.stamp, self._reported_at = self.get_clock().now().to_msg(), time.monotonic()
        self._diagnostics.publish(report)

    def leave(self, executor: SingleThreadedExecutor) -> None:
        self._wheels.stop()


def run(make: Callable[[], DriverNode], ros_arguments: list[str]) -> None:
    """Until a signal ends it."""
    signals: list[int] = []
    for name in _EXITS:  # Only noted, so that a second Ctrl-C cannot cut the last stop short.
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: signals.append(number))
    try:  # ROS's own handlers would shut down before that stop.
        rclpy.init(args=["trundle", *ros_arguments], signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise UserError(f"ROS did not start ({str(error).partition(', at ')[0]}); check the --ros-args.") from None
    try:
        node, executor = make(), SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not signals:
                node.turn(executor)
        finally:
            node.leave(executor)
            node.destroy_node()
    finally:
        rclpy.shutdown()
