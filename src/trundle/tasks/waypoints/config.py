"""Settings of the `waypoints` task."""

from typing import Literal, Self

from pydantic import Field, model_validator

from trundle.core.settings import Layer, Settings
from trundle.tasks.task import Task, TaskConfig
from trundle.tasks.waypoints.laying.config import LayingConfig
from trundle.worlds.maps import MapSettings
from trundle.worlds.obstacles import Obstacles


class WaypointsWeights(Settings):
    """What each reward term is multiplied by. The defaults give the original program's reward."""

    length: float = -1.0
    """Metres of path."""
    turning: float = -1.0
    """The sum of the turns in radians, over the number of points."""
    sharp_turns: float = -1.0
    """Turns of `max_turn` or more."""
    touches: float = -1.0
    """Pairs of a segment and an obstacle that touch. On a map, stretches of a segment in blocked cells."""
    at_bound: float = -2.0
    """Coordinates that lie on the bounds."""
    success: float = 100.0
    """1 when the path has no sharp turn and no touch."""


class WaypointsConfig(TaskConfig, MapSettings):
    """Move n points until the path from the start through them to the goal is clear and smooth."""

    weights: WaypointsWeights = WaypointsWeights()
    points: int = Field(6, ge=1, le=1000)
    """Points between the start and the goal."""
    obstacles: Obstacles = Obstacles()
    """Your own obstacles, in place of the classic map's."""
    bounds: tuple[float, float, float, float] | None = None
    """Least x, least y, greatest x and greatest y of the points. Unset: ±10; on a map, a box round the route."""
    start: tuple[float, float] | None = None
    """[x, y]. Unset: the classic map's, [0, 9]; on a map it is drawn."""
    goal: tuple[float, float] | None = None
    """[x, y]. Unset: the classic map's, [2.5, -9]; on a map it is drawn."""
    route: int = Field(0, ge=0)
    """On a map, which start and goal to draw. Every episode has the same two."""
    margin: float | None = Field(None, ge=0)
    """Metres that the path must keep from obstacles. Unset: 0, or 0.2 on a map."""
    max_turn: float = Field(45.0, gt=0, le=180)
    """Degrees. A turn of this or more is sharp."""
    step_bound: float | None = Field(None, gt=0)
    """Metres that an action of 1 moves a coordinate. Unset: a tenth of the bounds' span. The original has 1."""
    max_steps: int = Field(200, ge=1, le=10**9)
    """The step limit."""
    axes: Literal["xy", "xz"] | None = None
    """Of observations and actions, where z = -y. Unset: xz on the classic map, as in the original; else xy."""

    robot_settings = ("points", "step_bound", "axes")

    @classmethod
    def variant(cls, given: Layer) -> type[TaskConfig]:
        return LayingConfig if "method" in given else cls

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bounds and (self.bounds[0] >= self.bounds[2] or self.bounds[1] >= self.bounds[3]):
            raise ValueError("bounds enclose nothing; give [least x, least y, greatest x, greatest y]")
        if self.map and self.obstacles:
            raise ValueError("waypoints takes a map or obstacles, not both; draw the obstacles into the map")
        return self

    def unused(self) -> dict[str, str]:
        unused = dict.fromkeys(("pool", "renew_steps"), "every episode has the same course") | self.unused_by_map()
        if self.map is None or (self.start and self.goal):
            unused["route"] = "the start and the goal are fixed" if self.map else "there is no map"
        return unused

    @property
    def classic(self) -> bool:
        return not (self.map or self.obstacles)


def _simulator(config: TaskConfig) -> str:
    if isinstance(config, LayingConfig):
        return "trundle.tasks.waypoints.laying.simulator:LayingSimulator"
    return "trundle.tasks.waypoints.simulator:WaypointsSimulator"


TASK = Task(
    "waypoints",
    WaypointsConfig,
    presets={"classic": {}, "courses": {"method": "lay"}},
    simulator=_simulator,
    baselines={"shortest": "trundle.tasks.waypoints.baseline:shortest"},
)
