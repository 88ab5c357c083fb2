"""The publisher of `cmd_vel`, in whichever message type the base takes."""

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from rclpy.node import Node

from trundle.deploy.messages import STOP, Command


class Wheels:
    def __init__(self, node: Node, frame: str, stamped: bool | None) -> None:
        """With `stamped` None, the subscribers decide."""
        self._node, self._frame, self._free, self._stamped = node, frame, stamped is None, bool(stamped)
        self._publisher = node.create_publisher(TwistStamped if stamped else Twist, "cmd_vel", 1)

    def match(self) -> str:
        """Suit the type to the subscribers. Returns what is wrong, if commands would reach nobody."""
        topic = self._publisher.topic_name
        types = {info.topic_type.rpartition("/")[2] for info in self._node.get_subscriptions_info_by_topic(topic)}
        # A recorder or an echo takes up the type that it first finds, so a stamped subscriber outvotes the others.
        if self._free and types and self._stamped != ("TwistStamped" in types):
            self._stamped = not self._stamped
            self._node.destroy_publisher(self._publisher)  # A node can have only one type on a topic.
            self._publisher = self._node.create_publisher(TwistStamped if self._stamped else Twist, "cmd_vel", 1)
        sent = "TwistStamped" if self._stamped else "Twist"
        return "" if sent in types else f"nothing takes a {sent} on {topic}"

    def send(self, command: Command) -> None:
        message = Twist()
        message.linear.x, message.angular.z = float(command.speed), float(command.turn_rate)
        if self._stamped:
            message = TwistStamped(twist=message)
            message.header.stamp, message.header.frame_id = self._node.get_clock().now().to_msg(), self._frame
        self._publisher.publish(message)

    def stop(self) -> None:
        """Send a stop that arrives even though the process is about to end."""
        self.send(STOP)
        self._publisher.wait_for_all_acked(Duration(seconds=1))
