"""Settings of PPO."""

from typing import Self

from pydantic import Field, model_validator

from trundle.learn.config import LearnerConfig


class PPOConfig(LearnerConfig):
    horizon: int = Field(128, ge=1)
    """Steps that each world takes between updates."""
    epochs: int = Field(5, ge=1)
    """Passes over each rollout."""
    minibatch: int = Field(256, ge=2)
    """Samples in a gradient step."""
    learning_rate: float = Field(1e-3, gt=0)
    """At the start."""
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
    memory: int = Field(0, ge=0, le=1024)
    """Units of a GRU that carries a state through each episode, such as 64. Multiples of 64 are the quickest."""
    sequence: int = Field(16, ge=1, le=1024)
    """With `memory`, the steps that a gradient goes back through. The state itself lasts the whole episode."""

    ramping = (
        *("gamma", "epochs", "minibatch", "learning_rate", "gae_lambda"),
        *("clip", "entropy", "value_weight", "max_grad_norm"),
    )

    @model_validator(mode="after")
    def _check_sequence(self) -> Self:
        if self.memory and self.horizon % min(self.sequence, self.horizon):
            raise ValueError(f"sequences of {self.sequence} steps do not fill a horizon of {self.horizon}; change one")
        return self
