"""A lane policy's actions and its memory of them, for the simulator and the car alike."""

from dataclasses import dataclass

from trundle.core.layout import Layout, Part
from trundle.core.portable import Array, portable

STEP_S = 0.05

HISTORY = 20
"""Past commands that a policy is given. A second of throttle tells it its speed, which no sensor does."""

ACTION = Layout(Part("steering", 1, "To the right", leftward=[0]), Part("throttle", 1, "From none to full"))
COMMANDS = Layout(Part("history", 2 * HISTORY, "Steering and throttle pairs, newest first", range(0, 2 * HISTORY, 2)))


@dataclass(frozen=True)
class CarFit:
    """What a user's drives tell of their car. It turns a policy's commands into that car's."""

    steering_sign: float
    """1 if positive steering turns the car right, and otherwise -1."""
    steering_trim: float
    """The steering at which the car goes straight."""
    throttle: tuple[float, float]
    """The driver's usual least and most, while moving."""

    def steering(self, wanted: float) -> float:
        return min(max(self.steering_sign * wanted + self.steering_trim, -1.0), 1.0)

    def throttle_for(self, wanted: float) -> float:
        return self.throttle[0] + wanted * (self.throttle[1] - self.throttle[0]) if wanted > 0 else 0.0


@portable
def to_command(action: Array) -> tuple[float, float]:
    """Donkey's steering (-1..1, positive right) and throttle (0..1) for an action in [-1, 1]²."""
    return float(action[0]), (float(action[1]) + 1.0) / 2.0


@portable
def remember(commands: Array, steering: float, throttle: float) -> None:
    """Push a command onto `COMMANDS`. Zeros mean at rest."""
    for slot in range(len(commands) - 1, 1, -1):
        commands[slot] = commands[slot - 2]
    commands[0], commands[1] = steering, throttle


@portable
def recall(commands: Array, steps_ago: float) -> tuple[float, float]:
    """The steering and throttle so many steps before the newest, interpolated."""
    slot, older = 2 * int(steps_ago), steps_ago - int(steps_ago)
    steering = commands[slot] * (1.0 - older) + commands[slot + 2] * older
    return steering, commands[slot + 1] * (1.0 - older) + commands[slot + 3] * older
