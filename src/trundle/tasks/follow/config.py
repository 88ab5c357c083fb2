"""Settings and presets of `follow`. The defaults are those of the paper's emulator, in SI units."""

import contextlib
import math
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from trundle.core.settings import Layer, Settings, merge
from trundle.robots.commands import HISTORY
from trundle.robots.config import Robot
from trundle.robots.spec import RobotSpec
from trundle.sensors.config import Extras, Lidar
from trundle.sensors.spec import LidarSpec
from trundle.tasks.follow.person.config import PRESET as PERSON
from trundle.tasks.follow.person.config import PersonConfig
from trundle.tasks.follow.senses import paper_scanner, paper_vehicle
from trundle.tasks.robots import JACKAL
from trundle.tasks.task import Split, Task, TaskConfig
from trundle.worlds.maps import MapSettings

MAX_PHASES = 32
MAX_MOVERS = 8


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("give the lower bound first")
    return span


def _rising(phases: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
    starts = [phase[0] for phase in phases]
    if starts[0] != 0 or starts != sorted(set(starts)):
        raise ValueError("its rows must start at 0 s and rise in time")
    return phases


Size = Annotated[float, Field(ge=0.01, le=1000)]
Amount = Annotated[float, Field(ge=0, le=100_000)]
Count = Annotated[int, Field(ge=1, le=1000)]
Span = Annotated[tuple[Amount, Amount], AfterValidator(_ordered)]
_PHASES = Field(min_length=1, max_length=MAX_PHASES)


class Follower(Settings):
    length: Size = 0.35
    """m."""
    width: Size = 0.5
    """m."""
    max_speed: Size = 0.5
    """m/s. It cannot reverse."""
    acceleration: Size = 0.5
    """m/s²."""
    max_turn: Size = 1.0
    """rad/s."""
    turn_change: Size = 34.9
    """rad/s²."""


class Leader(Settings):
    length: Size = 0.52
    """m."""
    width: Size = 0.38
    """m."""
    max_speed: Size = 0.5
    """m/s, reached at once."""
    max_turn: Size = 1.0
    """rad/s."""
    turn_change: Size = 34.9
    """rad/s²."""
    graze: Amount = 0.03
    """It may cut this far into an obstacle (m). The emulator rounds boxes to 2 cm pixels, which allows as much."""
    reach: Size = 0.5
    """It takes the next waypoint when this near (m)."""
    schedule: Annotated[tuple[tuple[Amount, Amount, Amount], ...], _PHASES, AfterValidator(_rising)] = (
        (0, 0.2, 1),
        (2, 1, 1),
        (10, 0.5, 1),
        (15, 0.75, 0.75),
        (20, 0, 0),
        (25, 1, 1),
        (30, 0.5, 1),
        (40, 0, 0.5),
        (50, 0.4, 1),
    )
    """Rows of (from s, least, most): the share of `max_speed`, drawn anew each frame."""
    accelerations: Annotated[tuple[tuple[Amount, float], ...], _PHASES, AfterValidator(_rising)] = ((0, 0),)
    """Rows of (from s, m/s²), summed over time and added to the scheduled speed."""


class Arena(Settings):
    size: tuple[Size, Size] = (30, 20)
    """m."""
    wall_x: Span = (14.6, 15.4)
    """The wall's two faces (m)."""
    bridge_y: Span = (9.2, 10.8)
    """The gap in the wall (m)."""
    approach_x: Span = (13.04, 16.96)
    """No rock is centred here and in `approach_y` (m)."""
    approach_y: Span = (8.82, 11.18)
    """See `approach_x`."""
    rock_size: Size = 1.0
    """m."""
    rock_x: Span = (2.6, 27.6)
    """Where rocks are centred (m)."""
    rock_y: Span = (0.4, 19.6)
    """See `rock_x`."""
    start_x: Span = (19, 26)
    """Where the leader starts (m)."""
    start_y: Span = (4, 16)
    """See `start_x`."""
    start_clear: Amount = 4.5
    """No rock is centred this near the leader's start (m)."""
    cell: Size = 0.2
    """Of the grid that rocks stand on and routes follow (m)."""
    margin: Amount = 0.5
    """What a route keeps from rocks and the sides of the bridge (m)."""
    wall_margin: Amount = 0.4
    """What a route keeps from the wall's faces (m)."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.size[0] * self.size[1] > 4e6 * self.cell**2:
            raise ValueError("it has over 4 million cells; raise its cell or lower its size")
        return self


class Zone(Settings):
    min_d: Amount = 1.0
    """Nearer to the leader than this is too close (m)."""
    max_d: Size = 4.0
    """The zone is this much of the newest trail (m)."""
    dev: Size = 1.0
    """The zone's outer half-width (m)."""
    eps: Size = 0.5
    """The half-width of the trail, and of the zone's core (m)."""
    lost: Size = 1.4
    """The follower is lost beyond this many `max_d`."""
    hold_s: Amount = 2.0
    """Time in the zone after the leader has finished that makes a success."""
    penalty: float = Field(-300, le=0)
    """An unbroken run of negative frames that sums to less ends the episode."""
    too_close: Literal["straight", "trail"] = "straight"
    """How `min_d` is measured. The paper's text says along the trail."""

    @model_validator(mode="after")
    def _nested(self) -> Self:
        if self.eps > self.dev or self.min_d >= self.max_d:
            raise ValueError("keep eps within dev, and min_d under max_d")
        return self


class Table(Settings):
    too_close: float = -5.0
    """Reward within `min_d` of the leader."""
    core: float = 1.0
    """Within `eps` of the zone."""
    zone: float = 0.5
    """Within `dev` of the zone."""
    trail: float = 0.1
    """Within `eps` of older trail."""
    astray: float = -1.0
    """Anywhere else."""


class Radar(Settings):
    sectors: Count = 9
    """Over the front 180°."""
    points: Count = 100
    """It looks at this many of the newest history points."""
    every: Count = 8
    """Readings from one history point to the next."""
    forget: Amount = 0.5
    """History points this near the follower are dropped (m)."""
    history: int = Field(5000, ge=2, le=100_000)
    """The most points kept."""


class PaperLidar(Settings):
    beams: Count = 21
    """From right to left."""
    field: float = Field(math.radians(100), gt=0, le=math.tau)
    """From the first beam to the last (rad)."""
    range: Size = 5.0
    """m."""
    samples: Count = 30
    """Along a beam."""
    returns: Literal["rounded", "exact", "points"] = "rounded"
    """A beam's distance rounded up to a sample, its exact distance, or (the paper's text) each free sample's x, y."""


class Rays(Settings):
    range: Size = 2.0
    """m."""
    spread: float = Field(math.radians(40), gt=0, le=math.pi / 2)
    """Between the three front rays (rad)."""
    sides: bool = False
    """Add rays at ±90°."""
    rear: bool = False
    """Add rays at ±150°."""


class Scanner(Settings):
    beams: int = Field(24, ge=4, le=1000)
    """Of the all-round lidar that `full` uses."""
    range: Size = 3.0
    """m."""


class Faults(Settings):
    line_of_sight: bool = False
    """Obstacles hide the leader."""
    leader_noise: Amount = 0.0
    """Standard deviation of the leader's measured x and y (m)."""
    missed: float = Field(0.0, ge=0, lt=1)
    """Share of the time that the leader is missed, besides when hidden."""
    longest_gap: Size = 1.0
    """Such gaps last up to this long (s)."""
    drift: float = Field(0.0, ge=0, le=0.5)
    """Odometry counts distance, and turns, this share too long or too short for a whole episode."""
    lag: Span = (0, 0)
    """An episode's delay from a command to the wheels lies in here (s)."""


class Movers(Settings):
    count: int = Field(0, ge=0, le=MAX_MOVERS)
    """Discs that shuttle across the route. They miss the leader, and do not give way to the follower."""
    radius: Size = 0.25
    """m."""
    speed: Span = (0.1, 0.3)
    """m/s."""
    reach: Span = (1.5, 4.0)
    """How far they go to each side of the route (m)."""


class Weights(Settings):
    table: float = 1.0
    """The reward table, at the step's last frame."""
    failure: float = 10.0
    """-1 on ending by collision, penalty or lost."""
    spacing: float = 0.0
    """-1 for each metre that the leader is nearer than `env.spacing`."""
    clearance: float = 0.0
    """From 0 with 0.3 m to spare beside an obstacle, to -1 with none."""


class FollowConfig(TaskConfig, MapSettings):
    sensors: Literal["full", "radar", "lidar", "rays"] = "full"
    """What the policy is given. The last three are the paper's."""
    foresight: Literal["none", "critic", "actor"] = "none"
    """Who is also shown the leader's route ahead and the true state. No robot can run an actor that is."""
    rocks: int = Field(35, ge=0, le=10_000)
    """In a generated world."""
    goals: int = Field(1, ge=1, le=10)
    """That the leader drives to in turn."""
    stride: int = Field(1, ge=1, le=8)
    """Training steps last this many times as long, so that each teaches more. Evaluation is not changed."""
    route: Path | None = None
    """A recorded route for the leader: TUM, KITTI, ETH/UCY, x,y CSV or a bag. Episodes take its pieces in turn."""
    route_topic: str | None = None
    """The odometry topic, if the bag has several."""
    piece_m: float = Field(30.0, ge=5, le=1000)
    """A recorded route is cut into equal pieces no longer than this."""
    start_gap: Span = (1.1, 3.6)
    """The follower starts this far behind the leader (m)."""
    frame_s: float = Field(0.01, ge=0.001, le=0.1)
    """Motion, collisions and rewards run once a frame."""
    frames: Annotated[tuple[Count, Count], AfterValidator(_ordered)] = (2, 19)
    """A step lasts a random number of frames in here. Give the same twice to fix it."""
    time_limit: float | None = Field(None, gt=0, le=3600)
    """Seconds. By default 100; with several goals, a map or a recorded route, 250."""
    step_limit: int | None = Field(None, ge=1, le=100_000)
    """A limit in steps, in place of the time limit. The paper's text says 10,000."""
    bodies: Literal["boxes", "rectangles"] = "boxes"
    """Robots collide and are seen as the upright box round their turned body, or as that body."""
    guard: bool = False
    """Cut each command down to one from which the follower can still stop, as a pilot does. On in `field`."""
    spacing: Size = 3.0
    """See `weights.spacing` (m)."""
    weights: Weights = Weights()
    follower: Follower = Follower()
    leader: Leader = Leader()
    arena: Arena = Arena()
    zone: Zone = Zone()
    table: Table = Table()
    radar: Radar = Radar()
    lidar: PaperLidar = PaperLidar()
    rays: Rays = Rays()
    scanner: Scanner = Scanner()
    extras: Extras = Extras()
    faults: Faults = Faults()
    movers: Movers = Movers()
    renew_steps: int = Field(8192, ge=1)
    """Steps, over all worlds, after which the oldest world of the pool gives way to a new one."""

    training_settings = ("stride",)
    observation_settings: ClassVar[tuple[str, ...]] = (
        "sensors",
        "foresight",
        "radar",
        "lidar",
        "rays",
        "scanner",
        "extras",
    )
    robot_settings = (
        *("follower", "robot", "dt", "frame_s", "frames"),
        *("sensors", "lidar", "radar", "rays", "scanner", "extras", "faults"),
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.vehicle().delay[1] > (HISTORY - 1) * self.frames[0] * self.frame_s:
            raise ValueError(f"the delay of a command must be under {HISTORY} steps; lower it, or lengthen the steps")
        return self

    @classmethod
    def variant(cls, given: Layer) -> type[TaskConfig]:
        return PersonConfig if "person" in given else RobotFollowConfig if "robot" in given else FollowConfig

    def vehicle(self) -> RobotSpec:
        return paper_vehicle(self.model_dump(include={"follower", "faults"}))

    def beams(self) -> LidarSpec:
        """The lidar of the `full` sensors."""
        return paper_scanner(self.model_dump(include={"scanner"}))

    def unused(self) -> dict[str, str]:
        arena = [f"arena.{name}" for name in Arena.model_fields if name != "cell" or not self.map or self.route]
        rules = [
            (self.sensors == "full", ["radar"], "sensors is full"),
            (self.sensors != "full" and not self.guard, ["scanner", "faults.drift"], "sensors is not full"),
            (self.sensors != "full", ["extras"], "sensors is not full"),
            (self.sensors != "lidar", ["lidar"], "sensors is not lidar"),
            (self.sensors != "rays", ["rays"], "sensors is not rays"),
            (self.map or self.route, ["rocks", *arena], "the map or route takes the place of the arena"),
            (self.route, ["goals"], "the leader drives a recorded route"),
            (not self.route, ["route_topic", "piece_m"], "there is no recorded route"),
            (not self.faults.missed, ["faults.longest_gap"], "faults.missed is 0"),
            (not self.movers.count, ["movers.radius", "movers.speed", "movers.reach"], "movers.count is 0"),
            (self.step_limit, ["time_limit"], "step_limit takes its place"),
        ]
        return {name: reason for applies, names, reason in rules if applies for name in names} | self.unused_by_map()

    def for_split(self, split: Split) -> Self:
        """The settings with what is for training alone applied, or else taken out."""
        if split != "train":
            return self.model_copy(update={"stride": 1})
        radar = self.radar.model_copy(update={"every": max(round(self.radar.every / self.stride), 1)})
        frames = self.frames[0] * self.stride, self.frames[1] * self.stride
        return self.model_copy(update={"frames": frames, "radar": radar, "stride": 1})

    @property
    def seconds(self) -> float:
        """The longest that an episode can last."""
        if self.step_limit:
            return self.step_limit * self.frames[1] * self.frame_s
        return self.time_limit or (250.0 if self.goals > 1 or self.map or self.route else 100.0)


class RobotFollowConfig(FollowConfig):
    """With a robot and a lidar as `navigate` has them, in place of the paper's follower and its scanner."""

    sensors: Literal["full"] = "full"
    """The only kind that a robot has."""
    robot: Robot = Robot()
    lidar: Lidar = Lidar()  # type: ignore[assignment]
    dt: float = Field(0.25, ge=0.001, le=10)
    """Seconds in a step."""
    goal_radius: Size = 0.5
    """The leader has finished when this near the end of its route (m)."""

    observation_settings = ("foresight", "extras", "lidar.beams", "lidar.sectors", "lidar.max_range")

    @model_validator(mode="before")
    @classmethod
    def _suit_the_robot(cls, given: Any) -> Any:
        """A slow robot gets a leader as slow, and more time. A step is `dt` long."""
        with contextlib.suppress(
            TypeError, ValueError, ArithmeticError, AttributeError
        ):  # Fields name their own faults.
            speed = min(given["robot"].get("max_speed", Robot().max_speed), Leader().max_speed)
            frames = max(round(given.get("dt", 0.25) / given.get("frame_s", 0.01)), 1)
            usual = {"bodies": "rectangles", "guard": True, "leader": {"max_speed": speed}}
            return merge(usual, given, {"frames": (frames, frames)})
        return given

    def vehicle(self) -> RobotSpec:
        return self.robot.spec()

    def beams(self) -> LidarSpec:
        return self.lidar.spec()

    def unused(self) -> dict[str, str]:
        replaced = dict.fromkeys(("follower", "scanner", "frames", "faults.lag"), "robot, lidar and dt take its place")
        return {name: reason for name, reason in super().unused().items() if name != "lidar"} | replaced

    @property
    def seconds(self) -> float:
        given = self.step_limit or self.time_limit
        return super().seconds * (1.0 if given else max(Leader().max_speed / self.leader.max_speed, 1.0))


def _simulator(config: TaskConfig) -> str:
    if isinstance(config, PersonConfig):
        return "trundle.tasks.follow.person.simulator:PersonSimulator"
    return "trundle.tasks.follow.simulator:FollowSimulator"


_IN_THE_FIELD = {
    "movers": {"count": 3},
    "faults": {"line_of_sight": True, "leader_noise": 0.1, "missed": 0.1, "drift": 0.02},
}

TASK = Task(
    "follow",
    FollowConfig,
    {
        "paper-a": {},
        "paper-b": {"rocks": 70},
        "paper-c": {"goals": 3},
        "field": merge(_IN_THE_FIELD, {"bodies": "rectangles", "guard": True, "faults": {"lag": (0.0, 0.5)}}),
        "turtlebot4": merge(_IN_THE_FIELD, {"robot": {}, "movers": {"speed": (0.05, 0.15)}}),
        "jackal": merge(_IN_THE_FIELD, JACKAL),
        "person": PERSON,
    },
    _simulator,
    {
        "pursuit": "trundle.tasks.follow.baselines:pursuit",
        "dwa": "trundle.tasks.follow.baselines:dwa",
        "mppi": "trundle.tasks.follow.person.baseline:follower",
    },
)
