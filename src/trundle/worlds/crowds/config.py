"""The settings of a task that has people in it."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from trundle.core.settings import Settings
from trundle.core.spans import Counts, Span

MOST_PEOPLE = 100
MOST_BY_DENSITY = 50


class Crowd(Settings):
    """How people behave. A range is drawn from for each episode, or where it says so, for each person."""

    model: Literal["mix", "orca", "social"] = "mix"
    """How people avoid each other: ORCA, the social force, or either of them by a toss for each episode."""
    density: Span = (0.0, 0.0)
    """People for each square metre of floor near the route, 50 at most, beside any in `people`. One number or a
    range."""
    empty: float = Field(0.0, ge=0, le=1)
    """Share of episodes that have nobody."""
    band: Span = (3.0, 3.0)
    """Metres from the route that count as near it. People's destinations lie there. One number or a range."""
    roam: Span = (1.0, 1.0)
    """Share of walks that may lead out of sight, through doors. The rest keep to the room. One number or a range."""
    ignore: Span = (0.5, 0.5)
    """Share of people who do not see the robot, and will walk into it. The rest give way. One number or a range."""
    pairs: float = Field(0.2, ge=0, le=1)
    """Share of people who walk beside another."""
    pause: Span = (0.0, 3.0)
    """Seconds that a person stands at each stop. One number or a range."""
    whims: float = Field(0.03, ge=0, le=1)
    """How often in a second a person stops on the way, or turns to another destination."""
    radius: Span = (0.2, 0.3)
    """Metres, of the disc that a person's body is. One number, or a range for each person."""
    acceleration: Span = (2.0, 5.0)
    """The most m/s² with which people start, stop and swerve. One number or a range."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        limits = {
            "density": (0, 1),
            "band": (1, 10),
            "roam": (0, 1),
            "ignore": (0, 1),
            "radius": (0.1, 0.6),
            "acceleration": (0.5, 100),
        }
        for name, (least, most) in limits.items():
            if not least <= getattr(self, name)[0] <= getattr(self, name)[1] <= most:
                raise ValueError(f"{name} is out of range; give it between {least} and {most}")
        return self


class CrowdSettings(Settings):
    people: Counts = (0, 0)
    """People who walk about near the route. One number, or a range to draw from."""
    people_speed: Span = (0.5, 1.8)
    """The slowest and the quickest person's m/s. One number is the quickest, and the slowest walks at a third of it."""
    crowd: Crowd = Crowd()

    @field_validator("people_speed", mode="wrap")
    @classmethod
    def _from_quickest(cls, given: Any, as_span: Any) -> tuple[float, ...]:
        least, most = as_span(given)
        if most > 5:
            raise ValueError("nobody walks at over 5 m/s; lower it")
        return (least, most) if isinstance(given, list | tuple) and len(given) == 2 else (most / 3, most)

    @field_validator("people")
    @classmethod
    def _not_too_many(cls, people: tuple[int, ...]) -> tuple[int, ...]:
        if people[1] > MOST_PEOPLE:
            raise ValueError(f"the limit is {MOST_PEOPLE} people; lower it")
        return people

    @property
    def most_people(self) -> int:
        """The most that an episode can hold."""
        return max(self.people[1], MOST_BY_DENSITY if self.crowd.density[1] else 0)

    def unused_by_crowd(self) -> dict[str, str]:
        """As `TaskConfig.unused`."""
        names = ["people_speed", *(f"crowd.{name}" for name in Crowd.model_fields if name != "density")]
        return {} if self.most_people else dict.fromkeys(names, "people is 0")
