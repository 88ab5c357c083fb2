"""A differential-drive robot, as settings. The defaults are a TurtleBot 4."""

from typing import Annotated

from pydantic import Field

from trundle.core.settings import Settings
from trundle.core.spans import Span
from trundle.robots.spec import RobotSpec


class Robot(Settings):
    """A differential drive."""

    footprint: tuple[Annotated[float, Field(gt=0, le=20)], ...] = Field((0.342,), min_length=1, max_length=2)
    """Metres: [diameter] of a round body, or [length, width] of a box, centred between the wheels."""
    max_speed: float = Field(0.26, gt=0, le=30)
    """Forward, m/s."""
    reverse_speed: float = Field(0.0, ge=0, le=30)
    """Backward, m/s."""
    max_turn: float = Field(1.0, gt=0, le=30)
    """rad/s."""
    acceleration: float = Field(0.9, gt=0)
    """m/s², speeding up and braking."""
    turn_acceleration: float = Field(3.2, gt=0)
    """rad/s²."""
    delay: Span = (0.0, 0.5)
    """Seconds from a scan until the wheels get the command. One number, or a range to draw from."""
    gain: Span = (0.9, 1.1)
    """True over commanded speed; and, drawn apart, turn rate. One number or a range."""
    skid: Span = (0.0, 0.0)
    """For skid steering: it slides outward at this times m/s times rad/s, and turns this share too much. Or a range."""
    odometry_noise: Span = (0.0, 0.05)
    """Standard deviation of the measured speed and turn rate, over their limits. One number or a range."""
    pose_noise: Span = (0.0, 0.04)
    """Standard deviation of the slowly wandering error in position (m) and heading (rad). Or a range."""

    def spec(self) -> RobotSpec:
        return RobotSpec.of(**self.model_dump())
