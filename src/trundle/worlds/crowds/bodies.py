"""People as a robot meets them: discs to collide with, and legs or bodies for a lidar to see."""

from trundle.core.geometry import box_distance, clip, norm, to_frame
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.worlds import shapes
from trundle.worlds.crowds.state import Person

HIP_M = 0.8
"""A lidar below this height sees two legs, and one above it a body."""
_NOWHERE = 1e9

Pose = tuple[float, float, float, float]
"""A robot's x and y, and the cosine and sine of its heading."""
Body = tuple[float, float, float]
"""Half the length and half the width of a box, and the radius that it is grown by."""


@device
def gap(people: Array, pose: Pose, body: Body, ago: float) -> tuple[float, int]:
    """Metres from body to body to the nearest person, and their index; or 1e9 and -1.

    People are taken as they were `ago` seconds back, within their last step.
    """
    least, nearest = _NOWHERE, -1
    for index in range(len(people)):
        person = people[index]
        if person.present:
            x, y = person.x - ago * person.vx - pose[0], person.y - ago * person.vy - pose[1]
            forward, left = to_frame(x, y, pose[2], pose[3])
            apart = box_distance(forward, left, body[0], body[1]) - body[2] - person.radius
            if apart < least:
                least, nearest = apart, index
    return least, nearest


@device
def closing(person: Person, pose: Pose, body: Body, speed: float, turn_rate: float, ago: float = 0.0) -> float:
    """The m/s at which the nearest point of a robot's body moves toward where a person is, or was `ago`."""
    x, y = to_frame(person.x - ago * person.vx - pose[0], person.y - ago * person.vy - pose[1], pose[2], pose[3])
    edge_x, edge_y = clip(x, -body[0], body[0]), clip(y, -body[1], body[1])
    x, y = x - edge_x, y - edge_y
    return ((speed - turn_rate * edge_y) * x + turn_rate * edge_x * y) / (norm(x, y) + 1e-9)


@device
def stride(person: Person, dt: float) -> None:
    """Swing the legs on, and turn to face the way of the walk."""
    speed = norm(person.vx, person.vy)
    person.phase += (1.1 + 0.55 * speed) * dt  # Steps a second: 1.8 at an ordinary 1.3 m/s.
    person.phase -= 2.0 * (person.phase >= 2.0)
    cos, sin = person.cos + 6.0 * dt * person.vx, person.sin + 6.0 * dt * person.vy
    scale = 1.0 / (norm(cos, sin) + 1e-9)
    person.cos, person.sin = scale * cos, scale * sin


@device
def outline(people: Array, height: float, parts: Array) -> None:
    """Write two `worlds.shapes` circles for each person, as a lidar at `height` metres sees them."""
    for index in range(len(people)):
        person, row, owner = people[index], 2 * index, -1 - 2 * index
        if not person.present:
            shapes.put_circle(parts, row, _NOWHERE, _NOWHERE, 0.1, owner)
            shapes.put_circle(parts, row + 1, _NOWHERE, _NOWHERE, 0.1, owner - 1)
        elif height >= HIP_M:
            shapes.put_circle(parts, row, person.x, person.y, person.radius, owner)
            shapes.put_circle(parts, row + 1, _NOWHERE, _NOWHERE, 0.1, owner - 1)
        else:
            speed, turn = norm(person.vx, person.vy), person.phase - 1.0
            # The feet are a step apart at most, and the legs meet at the hip. A parabola stands for the sine.
            reach = min(0.5 * speed / (1.1 + 0.55 * speed) * (1.0 - height / (HIP_M + 0.1)), person.radius)
            ahead, aside = 4.0 * turn * (1.0 - abs(turn)) * reach, 0.4 * person.radius
            x, y = ahead * person.cos - aside * person.sin, ahead * person.sin + aside * person.cos
            radius = person.radius * (0.2 + 0.2 * height)
            shapes.put_circle(parts, row, person.x + x, person.y + y, radius, owner)
            shapes.put_circle(parts, row + 1, person.x - x, person.y - y, radius, owner - 1)
