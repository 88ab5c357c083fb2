"""What the people tracker knows, and what its model writes in its place."""

from trundle.core.portable import Numbers, portable
from trundle.core.records import Record, array

SLOTS = 32
PERSON = 0.5
"""A track at least this `sure` has been seen to walk."""
PROVEN = 0.8
"""One this sure stays a person however long they stand."""
STIRRING = 0.4
"""How `sure` the tracker is of something that seems to have begun to walk. It is worth keeping away from."""
CANDIDATE = 0.25
"""Of a mere shape, which has no velocity."""


class Tracks(Record):
    """Each field is (SLOTS,). A track keeps its slot, and empty slots may lie anywhere."""

    id: Numbers = array(SLOTS, "i8")
    """0 for an empty slot, whose other fields mean nothing. No id is given twice."""
    x: Numbers = array(SLOTS)
    """The person's centre in metres, in the frame that the scanner's pose is given in, at the last scan's time."""
    y: Numbers = array(SLOTS)
    vx: Numbers = array(SLOTS)
    """m/s over the ground, in the same frame."""
    vy: Numbers = array(SLOTS)
    radius: Numbers = array(SLOTS)
    unseen: Numbers = array(SLOTS)
    """Seconds since it was last measured. Its position has been carried on since then."""
    sure: Numbers = array(SLOTS)
    """From 0 to 1, that this is a person."""


@portable
def is_person(tracks: Tracks, slot: int) -> bool:
    return tracks.id[slot] != 0 and tracks.sure[slot] >= PERSON
