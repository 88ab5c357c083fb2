"""All that the tracker carries from scan to scan."""

from trundle.core import records
from trundle.core.portable import Numbers
from trundle.core.records import Record, array
from trundle.sensors.people.blobs import Blobs
from trundle.sensors.people.tracks import SLOTS, Tracks
from trundle.sensors.people.views import Views


class Tracker(Record):
    """Arrays are (SLOTS,), beside those of `tracks`."""

    tracks: Tracks
    views: Views
    blobs: Blobs
    last_id: int
    usual: float
    """The `size` of the people met so far: a scanner's height makes them all legs, or all bodies."""
    adrift: bool
    """Set it while the pose is only a guess. What seems to stand may then be keeping pace with the robot."""
    flicker: float
    """How many things a second have lately come from nowhere and gone again: grass, glass or a scanner that tilts."""
    vx: Numbers = array(SLOTS)
    """The filter's velocity, which `tracks` shows only for a person."""
    vy: Numbers = array(SLOTS)
    pp: Numbers = array(SLOTS)
    """The covariance of position and velocity, which is the same on both axes."""
    pv: Numbers = array(SLOTS)
    vv: Numbers = array(SLOTS)
    size: Numbers = array(SLOTS)
    """The radius of its body, or of one leg."""
    age: Numbers = array(SLOTS)
    hits: Numbers = array(SLOTS, "i4")
    proof: Numbers = array(SLOTS)
    """Recent scans that showed it to move, each weighed by how clearly."""
    stirred: Numbers = array(SLOTS, "i1")
    """Whether it ever had any."""
    from_x: Numbers = array(SLOTS)
    """Where it has lately been."""
    from_y: Numbers = array(SLOTS)
    stride: Numbers = array(SLOTS)
    """Metres between its legs, and how far that has lately swung."""
    swing: Numbers = array(SLOTS)
    depth: Numbers = array(SLOTS)
    """Its distance of late, and for how many seconds it has lately been well seen and has swayed from that."""
    sway: Numbers = array(SLOTS)
    mark_x: Numbers = array(SLOTS)
    """A return from it, which is looked at again to see whether it has left."""
    mark_y: Numbers = array(SLOTS)
    mark_time: Numbers = array(SLOTS)
    mark_shift: Numbers = array(SLOTS)
    mark_twist: Numbers = array(SLOTS)
    one: Numbers = array(SLOTS, "i4")
    """The blobs that it has in this scan, or -1, and the `cost` of that match."""
    other: Numbers = array(SLOTS, "i4")
    cost: Numbers = array(SLOTS)
    near: Numbers = array(8, "i4")
    """Scratch."""


def plain() -> Tracker:
    """For a robot."""
    state = records.plain(Tracker)
    state.tracks, state.views, state.blobs = records.plain(Tracks), records.plain(Views), records.plain(Blobs)
    return state
