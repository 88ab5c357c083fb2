"""The `navigate` node: its goals, maps and action, round a `Navigator`."""

import importlib.util
import time
from functools import partial

from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile

from trundle.core.errors import UserError
from trundle.deploy.ros2 import convert
from trundle.deploy.ros2.navigator import Navigator
from trundle.deploy.ros2.node import LATCHED, DriverNode

_THINKING = 0.4  # Of a period.


class NavigateNode(DriverNode):
    def __init__(self, policy: str | None) -> None:
        super().__init__("trundle_navigate", policy)
        named = self._setting("policy", "pretrained:turtlebot4", str)
        ramps = self._setting("acceleration", None, int, float), self._setting("turn_acceleration", None, int, float)
        if ramps.count(None) == 1:
            raise UserError("Only one of the parameters acceleration and turn_acceleration is set; give both.")
        self._navigator = Navigator(named, self._base, self._patience, None if None in ramps else ramps)
        self._connect(self._navigator)
        self._routes = self.create_publisher(Path, "route", 1)
        self._route: object = None
        subscribe, latched = self.create_subscription, QoSProfile(depth=1, durability=LATCHED)
        subscribe(OccupancyGrid, "map", partial(self._on_grid, "map"), latched)
        subscribe(OccupancyGrid, "keepout_filter_mask", partial(self._on_grid, "keep-out mask"), latched)
        subscribe(PoseStamped, "goal_pose", lambda pose: self._on_goal(pose.header, [pose], bare=True), 1)
        subscribe(Path, "plan", lambda path: self._on_goal(path.header, path.poses, bare=False), 1)
        self._action = None
        if importlib.util.find_spec("nav2_msgs"):
            from trundle.deploy.ros2.action import FollowPathServer

            self._action = FollowPathServer(self, self._navigator, self._now)
        else:
            self.get_logger().info("nav2_msgs is not installed, so there is no follow_path action")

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

    def _before_step(self) -> None:
        if self._action:
            self._action.heed_cancel()

    def _after_step(self) -> None:
        if self._action:
            self._action.give_feedback()
        until = time.monotonic() + _THINKING * self._navigator.period
        while self._navigator.think() and time.monotonic() < until:
            pass
        self._show_route()

    def _facts(self) -> dict[str, object]:
        pilot = self._navigator.pilot
        return {"distance_to_goal": f"{pilot.to_go:.2f}"} if pilot else {}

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
        super().leave(executor)
        waited_on = self._navigator.goal and self._navigator.goal.on_end
        self._navigator.cancel(reason="the node was shut down")
        until = time.monotonic() + 0.3
        while waited_on and time.monotonic() < until:
            executor.spin_once(0.02)
