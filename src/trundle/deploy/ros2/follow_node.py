"""The `follow` node: its services, tag and markers, round a `Follower`."""

from geometry_msgs.msg import Point, PoseStamped
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import ColorRGBA, Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from trundle.core.errors import UserError
from trundle.deploy.own_robot import NEEDED
from trundle.deploy.ros2 import convert
from trundle.deploy.ros2.follower import Follower
from trundle.deploy.ros2.node import DriverNode
from trundle.sensors.people.tracks import SLOTS, is_person

_LEADER, _OTHER = ColorRGBA(r=0.13, g=0.59, b=0.33, a=0.8), ColorRGBA(r=0.89, g=0.45, b=0.08, a=0.6)
_HEIGHT_M = 1.7


class FollowNode(DriverNode):
    def __init__(self, policy: str | None) -> None:
        super().__init__("trundle_follow", policy)
        policy = self._setting("policy", "pretrained:follow-person", str)
        distance = self._setting("distance", None, int, float)
        self._follower = Follower(str(policy), self._base, self._patience, self._robot(), distance)
        self._connect(self._follower)
        self._markers = self.create_publisher(MarkerArray, "people", 1)
        self.create_subscription(PoseStamped, "leader_pose", self._on_tag, qos_profile_sensor_data)
        self.create_service(Trigger, "~/start", self._on_start)
        self.create_service(Trigger, "~/stop", self._on_stop)
        if pilot := self._follower.pilot:
            body = pilot.robot
            self.get_logger().info(
                f"The robot is taken to be {2 * (body.half_length + body.radius):.2f} m long and "
                f"{2 * (body.half_width + body.radius):.2f} m wide, and will be driven at up to {body.max_speed:g} m/s"
            )

    def _robot(self) -> str | dict[str, object] | None:
        given = {name: self._setting(name, None, int, list, float) for name in NEEDED}
        numbers = {name: value for name, value in given.items() if value is not None}
        if (name := self._setting("robot", None, str)) and numbers:
            raise UserError(
                f"The parameters robot and {next(iter(numbers))} cannot both be set; give a name or numbers."
            )
        return name or numbers or None

    def _on_tag(self, pose: PoseStamped) -> None:
        place = pose.pose.position
        self._follower.take_tag(convert.seconds(pose.header), convert.frame(pose.header), place.x, place.y)

    def _on_start(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success, response.message = self._follower.start()
        return response

    def _on_stop(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._follower.stop()
        response.success = True
        return response

    def _facts(self) -> dict[str, object]:
        return {"leader": self._follower.leader.id, "tag": self._follower.tag_fault}

    def _after_step(self) -> None:
        follower = self._follower
        if not (follower.frame and self._markers.get_subscription_count()):
            return
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=follower.frame)
        tracks, markers = follower.people.tracks, [Marker(header=header, action=Marker.DELETEALL)]
        for slot in range(SLOTS):
            leads = tracks.id[slot] == follower.leader.id != 0
            if not (leads or is_person(tracks, slot)):
                continue
            x, y, colour = tracks.x[slot], tracks.y[slot], _LEADER if leads else _OTHER
            body = Marker(header=header, ns="leader" if leads else "people", id=tracks.id[slot], color=colour)
            body.type, body.pose.position = Marker.CYLINDER, Point(x=x, y=y, z=_HEIGHT_M / 2)
            body.scale.x = body.scale.y = 2.0 * tracks.radius[slot]
            body.scale.z = _HEIGHT_M
            arrow = Marker(header=header, ns="velocities", id=tracks.id[slot], type=Marker.ARROW, color=colour)
            arrow.points = [Point(x=x, y=y), Point(x=x + tracks.vx[slot], y=y + tracks.vy[slot])]
            arrow.scale.x, arrow.scale.y = 0.04, 0.1
            markers += body, arrow
        self._markers.publish(MarkerArray(markers=markers))
