"""Park nose first between two cars. The settings are apart from the simulator, so that `--help` loads no Numba."""

from pydantic import Field

from trundle.core.settings import Settings
from trundle.robots.config import Robot
from trundle.sensors.config import Lidar
from trundle.tasks.task import Task, TaskConfig


class Weights(Settings):
    progress: float = 1.0
    """For each metre, or radian near the bay, by which the robot comes closer to parked."""
    time: float = -0.02
    """For each step."""
    success: float = 3.0
    """For standing in the bay."""
    collision: float = -2.0
    """For touching a car or the wall."""


class ParkingConfig(TaskConfig):
    weights: Weights = Weights()
    robot: Robot = Robot()
    lidar: Lidar = Lidar()
    dt: float = Field(0.2, gt=0, le=1)
    """Seconds in a step."""
    gap: float = Field(0.15, gt=0, le=1)
    """Least metres between the parked robot and each car. A bay has up to twice this."""
    max_steps: int = Field(100, ge=1)
    """Steps after which an episode is a timeout."""

    robot_settings = ("robot", "lidar", "dt")

    def unused(self) -> dict[str, str]:
        return dict.fromkeys(("pool", "renew_steps"), "each episode makes its own bay")


ROBOT = {"footprint": (0.5, 0.36), "max_speed": 0.6, "reverse_speed": 0.3, "max_turn": 1.5}
TASK = Task(
    "parking",
    ParkingConfig,
    presets={"bay": {"robot": ROBOT, "lidar": {"beams": 48, "sectors": 16, "mount": (0, 0, 0)}}},
    simulator="trundle_parking.simulator:ParkingSimulator",
    baselines={"line-up": "trundle_parking.simulator:line_up"},
    recipe={"ppo": {"steps": 1_000_000, "worlds": 256, "horizon": 32, "learning_rate": 2e-3, "minibatch": 512}},
)
