"""A lane policy's actions and its memory of them, for the simulator and the car alike."""

from trundle.core.layout import Layout, Part
from trundle.core.portable import Array, portable

STEP_S = 0.05

HISTORY = 20
"""Past commands that a policy is given. A second of throttle tells it its speed, which no sensor does."""

COMMANDS = Layout(Part("history", 2 * HISTORY, "Steering and throttle pairs, newest first", range(0, 2 * HISTORY, 2)))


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
