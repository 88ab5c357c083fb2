"""Nav2's `FollowPath` action, served as its controller server does."""

from collections.abc import Callable
from typing import Any

from nav2_msgs.action import FollowPath
from rclpy.action import ActionServer, CancelResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from trundle.deploy.ros2 import convert
from trundle.deploy.ros2.navigator import Navigator


class FollowPathServer:
    def __init__(self, node: Node, navigator: Navigator, now: Callable[[], float]) -> None:
        self._node, self._navigator, self._now = node, navigator, now
        self._handle: ServerGoalHandle | None = None
        self._endings: dict[bytes, Future] = {}
        self._server = ActionServer(
            node,
            FollowPath,
            "follow_path",
            self._execute,
            handle_accepted_callback=self._accept,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            callback_group=ReentrantCallbackGroup(),
        )

    def _accept(self, handle: ServerGoalHandle) -> None:
        ending = self._endings[bytes(handle.goal_id.uuid)] = Future(executor=self._node.executor)

        def on_end(*outcome: Any) -> None:
            self._handle = None
            ending.set_result(outcome)

        goal = convert.goal(handle.request.path.header, handle.request.path.poses)
        goal.on_end = on_end
        self._navigator.aim(goal, self._now())
        self._handle = None if ending.done() else handle
        handle.execute()

    async def _execute(self, handle: ServerGoalHandle) -> FollowPath.Result:
        key = bytes(handle.goal_id.uuid)
        status, code, reason = await self._endings[key]
        del self._endings[key]
        if status == "arrived":
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
        return _fill(FollowPath.Result(), error_code=int(code), error_msg=reason)

    def heed_cancel(self) -> None:
        if self._handle and self._handle.is_cancel_requested:
            self._navigator.cancel()

    def give_feedback(self) -> None:
        # `to_go` is 0 until the pilot has been given a path, which a client would take for arrival.
        if self._handle and (pilot := self._navigator.pilot) and pilot.to_go:
            speed = abs(self._navigator.speed)
            self._handle.publish_feedback(_fill(FollowPath.Feedback(), distance_to_goal=pilot.to_go, speed=speed))


def _fill(message: Any, **fields: Any) -> Any:
    """Set those fields that this distribution's message has."""
    for name, value in fields.items():
        if hasattr(message, name):
            setattr(message, name, value)
    return message
