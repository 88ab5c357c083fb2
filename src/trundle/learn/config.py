"""Settings of the networks and of PPO."""

from typing import Annotated, Literal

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


class PPOConfig(LearnerConfig):
    horizon: int = Field(128, ge=1)
    """Steps that each world takes between updates."""
    epochs: int = Field(5, ge=1)
    """Passes over each rollout."""
    minibatch: int = Field(256, ge=2)
    """Samples in a gradient step."""
    learning_rate: float = Field(1e-3, gt=0)
    """At the start."""
    optimiser: Literal["adam", "soap"] = "adam"
    """SOAP is Adam in axes fitted to each layer's gradients. It costs a little more, and pays in long runs."""
    mirror: bool = False
    """Learn from each step's mirror image too, at little cost. It acts in follow and navigate, unless you
    add reward terms or mount the lidar to one side."""
    anneal: bool = True
    """Lower the learning rate in a straight line to 0 at the last step."""
    gae_lambda: float = Field(0.95, ge=0, le=1)
    """How far advantages look ahead."""
    clip: float = Field(0.2, gt=0)
    """Bound on the change of an action's probability ratio."""
    entropy: float = Field(0.0, ge=0)
    """Weight of the entropy bonus."""
    value_weight: float = Field(0.5, ge=0)
    """Weight of the critic's loss, which is in units of the returns' spread."""
    max_grad_norm: float = Field(1.0, gt=0)
    """Longer gradients are scaled down to this."""
    log_std: float = -0.5
    """Logarithm of the exploration noise at the start, for actions in [-1, 1]."""
    state_std: bool = False
    """Let the actor output the log standard deviations too. Slower."""
