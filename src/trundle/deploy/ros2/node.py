"""The `navigate` node: topics, parameters and the loop round a `Navigator`."""

import importlib.util
import signal
import time
from functools import partial

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Odometry, Path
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
from trundle.deploy.ros2.navigator import UNTROUBLED, Navigator
from trundle.deploy.ros2.wheels import Wheels

_LATCHED = DurabilityPolicy.TRANSIENT_LOCAL
_REPORT_S = 1.0
_LONGEST_WAIT_S = 0.1
_THINKING = 0.4  # Of a period. The planner runs straight after a command, when the next is farthest off.
_EXITS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


class NavigateNode(Node):
    def __init__(self, policy: str | None) -> None:
        overrides = [Parameter("policy", value=policy)] if policy else []
        super().__init__("trundle_navigate", parameter_overrides=overrides)
        base = self._setting("base_frame", "base_link", str).lstrip("/")
        patience = self._setting("patience", 10.0, int, float)
        if not patience > 0:
            raise UserError(f"The parameter patience cannot be {patience}; give seconds above 0.")
        self._navigator = navigator = Navigator(self._setting("policy", "pretrained:turtlebot4", str), base, patience)
        self._wheels = Wheels(self, base, self._setting("stamped", None, bool))
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._routes = self.create_publisher(Path, "route", 1)
        self._route: object = None
        self._simulated = self.get_parameter("use_sim_time").value
        self._logged, self._unheard, self._reported_at = ("", ""), "", time.monotonic()

        # Messages that come together are taken in this order, so that a scan finds its odometry there.
        add_transforms = partial(convert.add_transforms, navigator.frames)
        subscribe, latched = self.create_subscription, QoSProfile(depth=1, durability=_LATCHED)
        subscribe(
            TFMessage, "/tf_static", partial(add_transforms, static=True), QoSProfile(depth=100, durability=_LATCHED)
        )
        subscribe(TFMessage, "/tf", partial(add_transforms, static=False), 100)
        subscribe(OccupancyGrid, "map", partial(self._on_grid, "map"), latched)
        subscribe(OccupancyGrid, "keepout_filter_mask", partial(self._on_grid, "keep-out mask"), latched)
        subscribe(Odometry, "odom", self._on_odometry, qos_profile_sensor_data)
        subscribe(LaserScan, "scan", self._on_scan, QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT))
        subscribe(PoseStamped, "goal_pose", lambda pose: self._on_goal(pose.header, [pose], bare=True), 1)
        subscribe(Path, "plan", lambda path: self._on_goal(path.header, path.poses, bare=False), 1)
        self._action = None
        if importlib.util.find_spec("nav2_msgs"):
            from trundle.deploy.ros2.action import FollowPathServer

            self._action = FollowPathServer(self, navigator, self._now)
        else:
            self.get_logger().info("nav2_msgs is not installed, so there is no follow_path action")

    def _setting(self, name: str, default: object, *types: type) -> convert.Message:
        value = self.declare_parameter(name, default, ParameterDescriptor(dynamic_typing=True, read_only=True)).value
        if value is not default and type(value) not in types:
            raise UserError(f"The parameter {name} cannot be {value!r}; give a {types[-1].__name__}.")
        return value

    def _now(self) -> float:
        return self.get_clock().now().nanoseconds * 1e-9

    def _on_scan(self, scan: LaserScan) -> None:
        self._navigator.take_scan(convert.scan(scan), convert.frame(scan.header))

    def _on_odometry(self, odometry: Odometry) -> None:
        header, twist = odometry.header, odometry.twist.twist
        self._navigator.take_odometry(convert.seconds(header), convert.frame(header), twist.linear.x, twist.angular.z)

    def _on_grid(self, name: str, grid: OccupancyGrid) -> None:
        self._navigator.grids[name] = convert.grid(grid, keep_out=name != "map")

    def _on_goal(self, header: convert.Message, poses: list[PoseStamped], bare: bool) -> None:
        navigator = self._navigator
        if not poses:
            navigator.cancel(reason="an empty path came")
        elif navigator.goal and navigator.goal.on_end:  # Nav2 publishes on both topics what it also sends as an action.
            self.get_logger().warning("goal_pose and plan are ignored while follow_path has a goal", once=True)
        else:
            goal = convert.goal(header, poses)
            goal.needs_route = bare
            navigator.aim(goal, self._now())

    def turn(self, executor: SingleThreadedExecutor) -> None:
        """Take one message, or wait for it, and then do what is due. It has no timers for a jump in time to upset."""
        navigator = self._navigator
        wait = navigator.wait(self._now())
        # A simulator's clock wakes the executor itself, and may stand still.
        executor.spin_once(_LONGEST_WAIT_S if wait and self._simulated else min(wait, _LONGEST_WAIT_S))
        if self._action:
            self._action.heed_cancel()
        if not navigator.wait(now := self._now()):
            if (command := navigator.step(now)) is not None:
                self._wheels.send(command)
            if self._action:
                self._action.give_feedback()
            if (navigator.status, navigator.reason) != self._logged:
                self._log()
            until = time.monotonic() + _THINKING * navigator.period
            while navigator.think() and time.monotonic() < until:
                pass
            self._show_route()
        if time.monotonic() > self._reported_at + _REPORT_S:
            self._report()

    def _log(self) -> None:
        self._logged = self._navigator.status, self._navigator.reason
        line = ": ".join(filter(None, self._logged))
        if self._navigator.status in UNTROUBLED:
            self.get_logger().info(line)
        else:
            self.get_logger().warning(line)
        self._report()

    def _report(self) -> None:
        navigator, unheard = self._navigator, self._wheels.match()
        if navigator.status == "driving" and unheard != self._unheard:
            self._unheard = unheard
            if unheard:
                self.get_logger().warning(unheard)
        values: dict[str, object] = {"reason": navigator.reason or unheard}
        if pilot := navigator.pilot:
            values |= {
                "distance_to_goal": f"{pilot.to_go:.2f}",
                "delay": f"{pilot.delay:.2f}",
                "guarded": pilot.guarded,
            }
        level = DiagnosticStatus.OK
        if navigator.status not in UNTROUBLED or unheard:
            level = DiagnosticStatus.ERROR if navigator.status == "unfit policy" else DiagnosticStatus.WARN
        status = DiagnosticStatus(level=level, name=self.get_fully_qualified_name(), message=navigator.status)
        status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        report = DiagnosticArray(status=[status])
        report.header.stamp, self._reported_at = self.get_clock().now().to_msg(), time.monotonic()
        self._diagnostics.publish(report)

    def _show_route(self) -> None:
        router = self._navigator.router
        route = router.route if router else None
        if route is self._route or not self._routes.get_subscription_count():
            return
        self._route, path = route, Path()
        path.header.stamp, path.header.frame_id = self.get_clock().now().to_msg(), router.frame if router else "map"
        for x, y in () if route is None else route.tolist():
            pose = PoseStamped(header=path.header)
            pose.pose.position.x, pose.pose.position.y = x, y
            path.poses.append(pose)
        self._routes.publish(path)

    def leave(self, executor: SingleThreadedExecutor) -> None:
        """Stop the robot, and tell whoever waits on a goal."""
        self._wheels.stop()
        waited_on = self._navigator.goal and self._navigator.goal.on_end
        self._navigator.cancel(reason="the node was shut down")
        until = time.monotonic() + 0.3
        while waited_on and time.monotonic() < until:
            executor.spin_once(0.02)


def run(policy: str | None, ros_arguments: list[str]) -> None:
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
        node, executor = NavigateNode(policy), SingleThreadedExecutor()
        executor.add_node(node)
        try:
            while not signals:
                node.turn(executor)
        finally:
            node.leave(executor)
            node.destroy_node()
    finally:
        rclpy.shutdown()
