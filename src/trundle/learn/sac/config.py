"""Settings of SAC."""

from typing import Literal

from pydantic import Field

from trundle.learn.config import LearnerConfig, Widths


class SACConfig(LearnerConfig):
    hidden: Widths = (256, 256)
    """Widths of the hidden layers, in the actor and in each critic."""
    activation: Literal["tanh", "relu"] = "relu"
    """Of the hidden layers."""
    batch: int = Field(256, ge=1, le=1 << 16)
    """Transitions in an update."""
    updates_per_step: float = Field(0.0625, gt=0, le=1000)
    """Updates for each environment step, counted over all worlds. A cheap simulator wants far fewer than 1."""
    warmup: int = Field(1000, ge=0)
    """Environment steps before the first update."""
    learning_rate: float = Field(1e-3, gt=0)
    """Adam's, for the actor, the critics and the temperature."""
    anneal: bool = False
    """Lower the learning rate in a straight line to 0 at the last step."""
    tau: float = Field(0.005, gt=0, le=1)
    """Share of the way that the target critics move toward the critics in each update."""
    n_step: int = Field(1, ge=1, le=1000)
    """Stored rewards that a target sums before it asks the critics."""
    temperature: float = Field(0.2, gt=0)
    """Weight of entropy against reward at the start. It is learned from there."""
    target_entropy: float = Field(-1.0, le=0.69)
    """Entropy that the temperature steers toward, for each action dimension, with actions in [-1, 1]."""
    capacity: int = Field(1_000_000, ge=1)
    """Transitions that the replay buffer holds, over all worlds."""
    replay: Literal["uniform", "prioritised"] = "uniform"
    """How transitions are drawn."""
    priority_exponent: float = Field(0.6, ge=0, le=1)
    """Prioritised replay draws in proportion to the critics' error to this power."""
    priority_correction: float = Field(0.4, ge=0, le=1)
    """Exponent of the importance weights at the start. It rises to 1 at the last step."""

    ramping = ("gamma", "learning_rate", "tau", "n_step", "target_entropy")
