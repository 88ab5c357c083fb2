"""A crowd's records. Metres, seconds and radians, in the world's frame."""

from trundle.core.portable import Array
from trundle.core.records import Record, array

ORCA, SOCIAL, MIX = range(3)
SPINE_POINTS, SPINE_STEP = 16, 1.5
"""People keep near a stretch of the route with this many points, this many metres apart."""
WAY_POINTS = 32
DECISION_S = 0.3
"""Between one person's choices of a velocity."""


class Person(Record):
    x: float
    y: float
    vx: float
    vy: float
    radius: float
    present: bool
    """The other fields mean nothing without it."""
    sees: bool
    """Whether they see the robot, and give way to it."""
    steered: bool
    """Whether the task sets their goal."""
    pace: float
    """The m/s that they like to walk at."""
    acceleration: float
    """The most m/s²."""
    pause: float
    """Seconds that they will go on standing for."""
    goal_x: float
    goal_y: float
    """What they walk straight toward: their destination, or a corner on the way there."""
    chosen_vx: float
    chosen_vy: float
    """The velocity that they are changing to."""
    due: float
    """Seconds until they next choose one."""
    room: float
    """The nearest obstacle is at least this far from their centre."""
    cos: float
    sin: float
    """Of the way that they face."""
    phase: float
    """Of their gait, from 0 to 2: a whole number at each step."""
    partner: int
    """The index of whom they walk beside, or -1."""
    left: int
    """The points of their way that are still to be reached, the goal among them."""
    nearest: float
    stalled: float
    """The least distance to the goal so far, and the seconds since it last fell."""
    at: float
    """A steered person's place on their route: a segment's index plus the share of it that is passed."""


class CrowdState(Record):
    """One world's crowd, less its people."""

    rng: Array = array(1, "u8")
    model: int
    count: int
    density: float
    band: float
    roam: float
    ignore: float
    acceleration: float
    height: float
    """These are as the episode drew them."""
    slots: int
    """Nobody is present from this index on."""
    wanted: int
    """People that there should be, less the steered ones."""
    due: float
    """Seconds until they are next counted."""
    robot: Array = array(4)
    """x, y, vx and vy."""
    origin: Array = array(2)
    """Where the robot started, which is the route's first point."""
    passed: float
    """Metres of the route before the `spine`."""
    more: bool
    """Whether the route goes on after it."""
    spine: Array = array((2, SPINE_POINTS))
    points: int
    """How many of them differ. The last is repeated."""


class Rules(Record):
    """The settings, with these beside them."""

    model: int
    people: tuple[int, int]
    people_speed: tuple[float, float]
    density: tuple[float, float]
    empty: float
    band: tuple[float, float]
    roam: tuple[float, float]
    ignore: tuple[float, float]
    pairs: float
    pause: tuple[float, float]
    whims: float
    radius: tuple[float, float]
    acceleration: tuple[float, float]
    steered: int
    crossing: bool
    square: tuple[float, float, float, float]
    robot_radius: float
    sight: float
    height: tuple[float, float]
