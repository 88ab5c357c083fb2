"""Settings of the `donkey` task: one car in the Unity simulator."""

from typing import Literal

from pydantic import Field

from trundle.core.settings import Settings
from trundle.sensors.camera.config import Hough
from trundle.tasks.task import Task, TaskConfig


class UnitySettings(Settings):
    host: str = "127.0.0.1"
    """Where the simulator runs."""
    port: int = Field(9091, ge=1, le=65535)
    """Its TCP port."""
    scene: str | None = None
    """The scene to load. Without it: the one that is open, or else `generated_track`."""
    observation: Literal["perception", "pixels"] = "perception"
    """What the learner gets beside past commands: the perception network's reading, or the picture."""
    perception: str | None = None
    """Your own perception network's ONNX file, instead of the shipped one."""
    reward: Literal["line", "donkey"] = "line"
    """The `lane` task's reward from the picture, or gym-donkeycar's from `cte`."""
    detector: Literal["hough", "learned"] = "learned"
    """Where the `line` reward gets the line's column."""
    hough: Hough = Hough()
    max_cte: float | None = Field(None, gt=0)
    """Unity units from the scene's path that end an episode. Without it: the road's edge in a generated scene
    under the `line` reward, and otherwise 8."""
    max_steps: int = Field(2000, ge=1)
    """Frames after which an episode is a timeout."""
    settle_s: float = Field(1.0, ge=0, le=60)
    """How long after a reset frames are taken to be stale."""
    timeout_s: float = Field(6.0, gt=0, le=3600)
    """The longest wait for the simulator."""

    def unused(self) -> dict[str, str]:
        if self.detector != "hough":
            return {"hough": "detector is not hough"}
        return {"perception": "observation is pixels and detector is hough"} if self.observation == "pixels" else {}


class DonkeyWeights(Settings):
    reward: float = 1.0
    """The reward that `env.reward` names."""


class DonkeyConfig(TaskConfig, UnitySettings):
    weights: DonkeyWeights = DonkeyWeights()

    def unused(self) -> dict[str, str]:
        unused = UnitySettings.unused(self) | dict.fromkeys(("pool", "renew_steps"), "Unity makes the one world")
        if self.reward != "line" and not self.terms:  # A term of your own may read the detector's `column`.
            unused |= dict.fromkeys(("detector", "hough"), "reward is not line")
        return unused


TASK = Task("donkey", DonkeyConfig, {"default": {}}, "trundle.backends.unity.task:UnitySimulator", external=True)
