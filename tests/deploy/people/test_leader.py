import math

import numpy as np
import pytest

from trundle.core import records
from trundle.deploy.leader import Leader
from trundle.deploy.people import PeopleTracker
from trundle.sensors.people.tracks import Tracks

STILL = (0.0, 0.0, 0.0)


class Watch:
    """A standing robot."""

    def __init__(self, world):
        self.world, self.tracker, self.leader, self.time, self.statuses = world, PeopleTracker(), Leader(), 0.0, []

    def see(self, *paths, tag=None):
        """Each path is a place for each scan. Returns the last sighting's place."""
        for places in zip(*paths, strict=True):
            self.time += 0.1
            tracks = self.tracker.update(self.world.scan(self.time, STILL, places), STILL)
            if tag is not None:
                heard = places[tag] + complex(*self.world.rng.normal(0, 0.2, 2))
                self.leader.hint(self.time, heard.real, heard.imag)
            sighting = self.leader.update(tracks, self.time, STILL)
            self.statuses.append(self.leader.status)
        return sighting and complex(sighting.x, sighting.y)


def walk(start, end, scans=None):
    return np.linspace(start, end, scans or round(10 * abs(end - start)))


@pytest.fixture(params=[0.0, 0.25], ids=["legs", "bodies"])
def watch(scene, request):
    return Watch(scene(request.param))


def test_it_locks_on_the_one_in_front_and_on_nobody_else(watch):
    watch.see([-1.5] * 3, [1.5j] * 3, [4.5] * 3)
    assert not watch.leader.lock() and watch.leader.must_stop and "nobody" in watch.leader.reason
    assert watch.leader.lock((-1.3, 0.2)) and abs(watch.see([-1.5], [1.5j], [4.5]) + 1.5) < 0.1
    watch.see([2 + 0.45j] * 30, [2 - 0.45j] * 30, [4.5] * 30)
    assert not watch.leader.lock() and watch.leader.status == "unsure"
    watch.see(walk(2 + 0.45j, 2 + 1.1j, 10), walk(2 - 0.45j, 2, 10), [4.5] * 10)
    assert watch.leader.lock() and abs(watch.see([2 + 1.1j], [2], [4.5]) - 2) < 0.15


def test_it_keeps_them_when_others_cross_in_front(watch):
    watch.see([2] * 3, [1 - 3j] * 3, [1 - 3.6j] * 3)
    assert watch.leader.lock()
    seen = watch.see(walk(2, 6, 50), walk(1 - 3j, 1 + 2j, 50), walk(1 - 3.6j, 1 + 1.4j, 50))
    assert "unsure" not in watch.statuses and abs(seen - 6) < 0.2


def behind_a_screen(watch, *others):
    watch.world.walls.append((2 + 0.5j, 2 + 2j))
    watch.see([3 - 2j] * 3, *([path[0]] * 3 for path in others))
    assert watch.leader.lock((3, -2))


def test_it_finds_them_again_on_the_far_side_of_a_screen(watch):
    behind_a_screen(watch)
    assert abs(watch.see(walk(3 - 2j, 3 + 5j)) - (3 + 5j)) < 0.2 and "found again" in watch.leader.reason


def test_when_two_go_out_of_sight_together_and_one_comes_back_it_stops_until_a_tag_says_who():
    leader = Leader()

    def see(time, **places):
        tracks = records.plain(Tracks)
        for slot, (name, place) in enumerate(places.items()):
            tracks.id[slot], tracks.x[slot], tracks.y[slot] = ord(name), place.real, place.imag
            tracks.vx[slot], tracks.radius[slot], tracks.sure[slot] = 1.0, 0.25, 1.0
        return leader.update(tracks, time, STILL)

    see(0.0, a=2 + 0.3j, b=2 - 0.3j)
    assert leader.lock((2, 0.3))
    for time in np.arange(1, 30) / 10:
        assert see(time, **({"c": 2 + time + 0.1j} if time > 2 else {})) is None
        assert leader.status == "hidden" or time > 2
    assert leader.status == "unsure" and leader.must_stop
    leader.hint(3.0, 3.0, 1.0)
    assert see(3.0, c=5 + 0.1j) == (3.0, 3.0, 1.0) and leader.status == "following"
    assert see(4.1, c=6.1 + 0.1j) is None


def test_a_stranger_who_stays_in_sight_is_never_taken_and_the_leader_is_lost_for_good(watch):
    stranger = np.r_[walk(1 - 3j, 1 - 1j, 40), walk(1 - 1j, 3 - 0.5j, 120)]
    behind_a_screen(watch, stranger)
    assert watch.see(np.r_[walk(3 - 2j, 3 + 1.5j, 35), [3 + 1.5j] * 125], stranger) is None
    assert watch.leader.status == "lost" and "following" not in watch.statuses[45:]
    assert watch.see(walk(3 + 1.5j, 3 - 2j), [5 - 3j] * 35) is None and watch.leader.must_stop


def test_a_tag_moves_the_lock_to_its_bearer_whose_track_then_outlasts_it(watch):
    watch.see([2] * 3, [2 + 2j] * 3)
    assert watch.leader.lock()
    watch.leader.hint(watch.time, math.nan, 0)
    watch.see(walk(2, 3), walk(2 + 2j, 3 + 2j), tag=1)
    assert abs(watch.see(walk(3, 5), walk(3 + 2j, 5 + 2j)) - (5 + 2j)) < 0.15
