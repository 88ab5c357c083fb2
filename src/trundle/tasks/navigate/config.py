"""Settings and presets of the `navigate` task."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from trundle.core.settings import Layer, Settings, merge
from trundle.core.spans import Span
from trundle.robots.commands import HISTORY
from trundle.robots.config import Robot
from trundle.sensors.config import Extras, Lidar, PeopleTracking
from trundle.tasks.robots import JACKAL
from trundle.tasks.task import Split, Task, TaskConfig
from trundle.worlds.crowds.config import CrowdSettings
from trundle.worlds.maps import MapSettings
from trundle.worlds.obstacles import CLASSIC_BOUNDS, Obstacles

_CROSSING = {"world": "crossing", "people": 20, "crowd": {"density": 0, "ignore": 1}}
_OF_ADDED_PEOPLE = ("density", "band", "ignore")
_PEOPLE_TERMS = ("weights.crowding", "weights.ramming")


class NavigateWeights(Settings):
    """What each reward term is multiplied by."""

    progress: float = 1.0
    """Metres gained toward the goal: on a map, toward the near subgoal, and in a BARN world, along the best way."""
    success: float = 10.0
    """1 on arrival."""
    collision: float = -10.0
    """1 on a collision."""
    step: float = -0.01
    """1 each step."""
    closeness: float = -0.1
    """From 0 with 0.25 m to spare, up to 1 at the point of collision."""
    jerk: float = -0.01
    """The squared change of the action."""
    idle: float = 0.0
    """From 0 at a quarter of the top speed, up to 1 at rest or in reverse. Weigh it if the robot learns to stand."""
    detour: float = 0.0
    """From 0 within 1 m of the global path, up to 1 at 3 m from it. Weigh it if the robot flees from people."""
    guard: float = -0.05
    """The share of the command that the guard took away."""
    crowding: float = -0.3
    """From 0 if the robot and each person, going on as they do, keep 0.5 m apart for a second; to 1 as they touch."""
    ramming: float = -4.0
    """On a collision with a person, the m/s at which the robot was moving toward them, up to 1."""
    original: float = 1.0
    """The original program's whole reward. With `reward="original"` it is the only term."""


class NavigateConfig(TaskConfig, MapSettings, CrowdSettings):
    """Reach a goal with a lidar: what both vehicles have."""

    weights: NavigateWeights = NavigateWeights()
    vehicle: Literal["classic", "differential"] = "classic"
    """The original program's point that cannot stop, or the drive in `robot`. Differential if you give a
    map, a robot or a lidar and no vehicle."""
    world: Literal["classic", "empty", "fields", "buildings", "barn", "crossing"] = "classic"
    """Where to drive when there is no `map` and no `obstacles`."""
    obstacles: Obstacles = Obstacles()
    """Your own obstacles. They replace `world`; on a map they are added, unknown to the global path."""
    bounds: tuple[float, float, float, float] = CLASSIC_BOUNDS
    """Least x, least y, greatest x and greatest y of starts, goals and random fields. Not a wall."""
    start: tuple[float, ...] | None = Field(None, min_length=2, max_length=3)
    """A fixed start, [x, y] or [x, y, heading]."""
    goal: tuple[float, float] | None = None
    """A fixed goal, [x, y]."""
    min_distance: float | None = Field(None, ge=0)
    """Least metres from start to goal in a straight line. Unset: 8 in fields; 5 on a map (less on a small
    one); else 1."""
    max_distance: float = Field(30.0, gt=0)
    """On a map, the most metres from start to goal in a straight line."""
    goal_radius: float = Field(0.5, gt=0)
    """Metres from the goal that count as arrival."""
    dt: float = Field(0.5, ge=0.001, le=10)
    """Seconds in a step."""
    max_steps: int = Field(500, ge=1, le=10**9)
    """The step limit, before `patience` is added."""
    patience: float = Field(0.0, ge=0, le=1000)
    """Extra time, in multiples of what the route takes at full speed."""
    lookahead: float = Field(1.5, gt=0)
    """Metres along the global path to the far subgoal. The near one is at a third of it."""
    margin: float = Field(0.075, ge=0)
    """Metres to spare on each side of the turning robot, for a gap to count as a way through."""
    clutter: int = Field(0, ge=0, le=100)
    """On a map or in generated buildings, the most obstacles to drop near each path without telling the planner.
    There the default is 3."""

    @classmethod
    def variant(cls, given: Layer) -> type["NavigateConfig"]:
        wheeled = any(map(given.get, ("map", "robot", "lidar"))) or str(given.get("world")).lower() in (
            "buildings",
            "barn",
            "crossing",
        )
        vehicle = given.get("vehicle", "differential" if wheeled else "classic")
        return ClassicConfig if str(vehicle).lower() == "classic" else DifferentialConfig

    @model_validator(mode="before")
    @classmethod
    def _defaults_by_world(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        world = str(given.get("world")).lower()
        if given.get("map") or world == "buildings":  # Each course costs a route search.
            given = {"pool": 512, "renew_steps": 16384, "clutter": 3, **given}
        elif world == "crossing":
            given = merge(_CROSSING, given)
        other = DifferentialConfig if cls is ClassicConfig else ClassicConfig
        for name in given.keys() & other.model_fields.keys() - cls.model_fields.keys():
            vehicle, preset = ("classic", "turtlebot4") if cls is ClassicConfig else ("differential", "classic")
            raise ValueError(f"the {vehicle} vehicle has no setting {name}; start from preset {preset}")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bounds[0] >= self.bounds[2] or self.bounds[1] >= self.bounds[3]:
            raise ValueError("bounds enclose nothing; give [least x, least y, greatest x, greatest y]")
        if self.map and (self.min_distance or 0.0) > self.max_distance:
            raise ValueError("min_distance is over max_distance; raise max_distance")
        if self.place in ("fields", "buildings", "barn", "crossing") and (self.start or self.goal):
            raise ValueError(f"the world '{self.place}' places its own start and goal; leave them out")
        return self

    def unused(self) -> dict[str, str]:
        place, fixed = self.place, self.start and self.goal
        routed = place in ("map", "buildings")
        rules = [
            (self.map or self.obstacles, ["world"], "the map or the obstacles take its place"),
            (not routed, ["clutter", "max_distance"], "there is no map, and no building"),
            (routed or place in ("barn", "crossing"), ["bounds"], "the map or world decides where the robot drives"),
            (place == "barn", ["min_distance", "margin"], "BARN's worlds place their own start and goal"),
            (fixed, ["min_distance", "max_distance"], "the start and the goal are fixed"),
            (
                place == "crossing",
                ["min_distance", "margin", "crowd.band", "crowd.roam"],
                "everyone crosses the square",
            ),
        ]
        unused = {name: reason for applies, names, reason in rules if applies for name in names}
        return unused | self.unused_by_map() | self.unused_by_crowd()

    @property
    def place(self) -> str:
        """Where the robot drives: "map", "obstacles", or the name in `world`."""
        return "map" if self.map else "obstacles" if self.obstacles else self.world


class ClassicConfig(NavigateConfig):
    """The original program's vehicle: a point that cannot stop."""

    bearing: Literal["signed", "unsigned"] = "signed"
    """The goal's bearing, positive to the left, or the original's min(|q|, π/2)."""
    reward: Literal["progress", "original"] = "progress"
    """The terms in `weights`, or the original program's reward."""
    tau: float = Field(1.0, gt=0, le=1)
    """The applied action is (1 - tau) previous + tau new."""
    scaled: bool = True
    """Scale observations to [0, 1]."""
    miss: Literal["low", "far"] = "low"
    """A beam that hits nothing reads below every hit, as in the original, or as the full range."""

    robot_settings = ("vehicle", "dt", "tau", "bearing", "scaled", "miss")
    observation_settings = ("bearing", "scaled", "miss", "lookahead")

    def unused(self) -> dict[str, str]:
        others = NavigateWeights.model_fields.keys() - {"original"} if self.reward == "original" else ["original"]
        unused = {f"weights.{name}": f"reward is {self.reward}" for name in others}
        return (
            super().unused()
            | unused
            | {"weights.guard": "there is no guard", **dict.fromkeys(_PEOPLE_TERMS, "the vehicle is classic")}
        )


def _like(name: str, default: Any) -> Any:
    """A shared setting with another default."""
    shared = NavigateConfig.model_fields[name]
    field = Field(default, description=shared.description)
    field.metadata = shared.metadata
    return field


class Randomise(Settings):
    """What training and validation add to the worlds that are scored, so that one policy serves in many."""

    density: Span = (0.0, 0.0)
    """`crowd.density` in generated buildings and on a map, unless you give people of your own. A third of the
    episodes have nobody."""
    band: Span = (2.5, 6.0)
    """`crowd.band` for those people. In a wide one they cross the route, and in a narrow one they walk along it."""
    ignore: Span = (0.3, 1.0)
    """`crowd.ignore` for those people. They all avoid each other by ORCA, which leaves the social force as a test."""
    halls: int = Field(0, ge=0, le=16)
    """How many of the 16 generated buildings are one empty hall."""
    least_acceleration: tuple[float, float] | None = None
    """m/s² and rad/s². Training draws robots from these up to `robot`'s, and a pilot assumes these by default."""


class DifferentialConfig(NavigateConfig):
    """The shared robot."""

    vehicle: Literal["classic", "differential"] = _like("vehicle", "differential")
    goal_radius: float = _like("goal_radius", 0.25)
    dt: float = _like("dt", 0.25)
    max_steps: int = _like("max_steps", 120)
    patience: float = _like("patience", 3.0)
    guard: bool = True
    """Cut each command down to one from which the robot can still stop, as a pilot does."""
    robot: Robot = Robot()
    lidar: Lidar = Lidar()
    tracker: PeopleTracking = PeopleTracking()
    extras: Extras = Extras()
    randomise: Randomise = Randomise()

    robot_settings = ("vehicle", "robot", "lidar", "tracker.observed", "extras", "dt")
    observation_settings = (
        "extras",
        "tracker.observed",
        "lidar.beams",
        "lidar.sectors",
        "lidar.max_range",
        "lookahead",
    )
    baseline_settings = MappingProxyType({"mppi-predict": "tracker"})
    training_settings = ("randomise",)

    @model_validator(mode="after")
    def _check_delay(self) -> Self:
        if self.robot.delay[-1] > (HISTORY - 2) * self.dt:
            raise ValueError(f"robot.delay is over {HISTORY - 2} steps; lower it or raise dt")
        if (least := self.randomise.least_acceleration) and min(least) <= 0:
            raise ValueError("randomise.least_acceleration is not over 0; raise it")
        return self

    def for_split(self, split: Split) -> Self:
        """The settings with the crowd that `randomise` adds."""
        extra = self.randomise
        if split == "test" or self.most_people or not extra.density[1] or self.place not in ("map", "buildings"):
            return self
        added = {name: getattr(extra, name) for name in _OF_ADDED_PEOPLE} | {"model": "orca", "empty": 1 / 3}
        crowd = self.crowd.model_copy(update=added)
        return self.model_copy(update={"crowd": crowd})

    def unused(self) -> dict[str, str]:
        unused = super().unused() | {"weights.original": "the vehicle is not classic"}
        if not self.guard:
            unused["weights.guard"] = "there is no guard"
        if not self.tracker.observed:
            unused |= dict.fromkeys(("tracker.beams", "tracker.range"), "tracker.observed is false")
        if self.place != "buildings":
            unused["randomise.halls"] = "there are no generated buildings"
        if self.place not in ("map", "buildings") or self.most_people:
            unused |= {f"randomise.{name}": "the world decides who is in it" for name in _OF_ADDED_PEOPLE}
        if not self.for_split("train").most_people:
            unused |= dict.fromkeys(_PEOPLE_TERMS, "people is 0")
        return unused


def _simulator(config: NavigateConfig) -> str:
    if config.vehicle == "classic":
        return "trundle.tasks.navigate.classic:ClassicSimulator"
    return "trundle.tasks.navigate.differential:DifferentialSimulator"


_IN_BUILDINGS = {"vehicle": "differential", "world": "buildings"}
_JACKAL = merge(_IN_BUILDINGS, JACKAL, {"goal_radius": 0.4, "lookahead": 2.4})

TASK = Task(
    "navigate",
    NavigateConfig,
    presets={
        "classic": {},
        "fields": {"world": "fields", "miss": "far", "renew_steps": 512},
        "turtlebot4": _IN_BUILDINGS,
        "jackal": _JACKAL,
        "crossing": merge(_JACKAL, _CROSSING),
        "barn": merge(
            JACKAL,
            {"world": "barn", "goal_radius": 1.0, "max_steps": 200, "patience": 0.0},
            # The score is full at 1 m/s along the path, so more speed would buy only collisions.
            {"robot": {"max_speed": 1.3, "reverse_speed": 0.2, "max_turn": 3.0, "pose_noise": (0.0, 0.02)}},
        ),
    },
    simulator=_simulator,
    baselines={
        "dwa": "trundle.tasks.navigate.baseline:dwa",
        "mppi": "trundle.tasks.navigate.baseline_mppi:mppi",
        "mppi-predict": "trundle.tasks.navigate.baseline_mppi:mppi_predict",
    },
)
