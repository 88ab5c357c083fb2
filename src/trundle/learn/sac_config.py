"""Settings of SAC."""

from trundle.learn.config import LearnerConfig


class SACConfig(LearnerConfig):
    pass
