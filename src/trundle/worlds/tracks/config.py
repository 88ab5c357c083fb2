"""Settings of random tracks."""

from typing import Self

from pydantic import Field, model_validator

from trundle.core.settings import Settings
from trundle.core.spans import Span


class Loops(Settings):
    """The shape of random tracks."""

    length: Span = (20.0, 60.0)
    """Of a lap, in m."""
    min_radius: float = Field(1.0, ge=0.3)
    """Of ordinary bends, in m."""
    sharp_bends: int = Field(0, ge=0, le=6)
    """Each track has from this many sharp bends to twice as many, each through more than 60°."""
    sharp_radius: Span = (0.75, 0.9)
    """In m."""
    width_share: Span = (1.0, 1.0)
    """Each track has this share of the road's width."""

    @model_validator(mode="after")
    def _feasible(self) -> Self:
        if self.length[0] < 5 or self.length[1] > 200 or self.sharp_radius[0] < 0.3:
            raise ValueError("keep the length within 5 to 200 m, and sharp bends' radius at 0.3 m or more")
        if self.width_share[0] < 0.2 or self.width_share[1] > 1:
            raise ValueError("keep width_share within 0.2 to 1")
        return self
