"""Settings of `waypoints` when the points are laid one at a time."""

from typing import Literal, Self

from pydantic import Field, model_validator

from trundle.core.settings import Settings
from trundle.tasks.task import TaskConfig
from trundle.worlds.maps import MapSettings
from trundle.worlds.obstacles import CLASSIC_BOUNDS, Obstacles


class LayingWeights(Settings):
    """What each reward term is multiplied by."""

    progress: float = 1.0
    """What a segment gains toward the goal, over the distance from the start to the goal."""
    detour: float = -1.0
    """Its length less that gain, over the same."""
    step: float = -0.01
    """1 for each point."""
    success: float = 2.0
    """1 when the path reaches the goal."""


class LayingConfig(TaskConfig, MapSettings):
    """Lay points until the goal can be joined by a clear segment and a gentle turn."""

    method: Literal["lay"] = "lay"
    """The points are laid in turn, where `classic` moves them all at once."""
    weights: LayingWeights = LayingWeights()
    points: int = Field(32, ge=1, le=1000)
    """The most between the start and the goal."""
    world: Literal["fields", "buildings", "both"] = "both"
    """What each course is drawn from, when there is no `map` and no `obstacles`."""
    obstacles: Obstacles = Obstacles()
    """Your own obstacles."""
    bounds: tuple[float, float, float, float] = CLASSIC_BOUNDS
    """Least x, least y, greatest x and greatest y of drawn ends among shapes, and of random fields."""
    start: tuple[float, float] | None = None
    """[x, y], on your own map or obstacles. Unset, each episode draws one."""
    goal: tuple[float, float] | None = None
    """The same. Drawn ends are out of each other's sight."""
    margin: float | None = Field(None, ge=0)
    """Metres that the path keeps from your obstacles, or from a map's or building's walls. Unset: 0, or there 0.2."""
    max_turn: float = Field(45.0, gt=0, le=180)
    """Degrees. Every turn is less."""

    robot_settings = ("max_turn",)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bounds[0] >= self.bounds[2] or self.bounds[1] >= self.bounds[3]:
            raise ValueError("bounds enclose nothing; give [least x, least y, greatest x, greatest y]")
        if self.map and self.obstacles:
            raise ValueError("waypoints takes a map or obstacles, not both; draw the obstacles into the map")
        if (self.start or self.goal) and not (self.map or self.obstacles):
            raise ValueError("a generated course places its own start and goal; leave them out, or give obstacles")
        return self

    def unused(self) -> dict[str, str]:
        own = self.map or self.obstacles
        rules = [
            (own, "world", "the map or the obstacles take its place"),
            (
                self.map or (self.start and self.goal) or (not own and self.world == "buildings"),
                "bounds",
                "nothing is drawn in them",
            ),
            (not own and self.world == "fields", "margin", "random fields have none"),
        ]
        return {name: reason for applies, name, reason in rules if applies} | self.unused_by_map()
