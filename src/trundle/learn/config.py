"""Settings that the learners share."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from trundle.core.settings import Settings

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=8192)], ...], Field(min_length=1, max_length=16)]


class NetConfig(Settings):
    encoder: str = "mlp"
    """What reads the observation: mlp (flattened), pooled (a window of wide rows, each 8 cut to their extremes),
    cnn (1-D, over wide rows), gru (over a window of rows), cnn-gru (both), or a function marked
    `@trundle.encoder`. Pictures always get a 2-D CNN."""
    normalise: bool = True
    """Scale inputs by their running mean and spread, inside the model."""
    picture_stride: int = Field(1, ge=1, le=8)
    """The CNN reads one in so many of a picture's rows and columns. At 2 it costs a quarter as much."""


class LearnerConfig(Settings):
    """What every learner has."""

    steps: int = Field(1_000_000, ge=1)
    """Environment steps to train for, over all worlds. `--steps` sets it."""
    worlds: int = Field(16, ge=1, le=1 << 20)
    """Worlds stepped at once."""
    hidden: Widths = (64, 64)
    """Widths of the hidden layers, in the actor and in each critic."""
    activation: Literal["tanh", "relu"] = "tanh"
    """Of the hidden layers."""
    gamma: float = Field(0.99, ge=0, le=1)
    """Discount for each step."""

    ramping: ClassVar[tuple[str, ...]] = ()
    """The settings that `Learner.tune` can change."""
