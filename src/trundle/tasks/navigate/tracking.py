"""The people that each robot of a batch has tracked: by the pilot's own tracker, or in training by its model."""

import dataclasses
from typing import NamedTuple

import numpy as np

from trundle.control import rig as rigs
from trundle.control.dangers import Nearby
from trundle.control.rig import Rig
from trundle.core import records, rng, threads
from trundle.core.geometry import compose, relative
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.core.records import Record, array
from trundle.sensors import noise, rays
from trundle.sensors.config import PeopleTracking
from trundle.sensors.people import model, tracker
from trundle.sensors.spec import LidarSpec
from trundle.tasks.navigate import people_senses
from trundle.tasks.navigate.episode import Batch, Scene

_MOST_NOISE_M = 0.07  # Over the tracker's own on simulated legs, so that a policy keeps a margin for real ones.


class _State(Record):
    rng: Array = array(1, "u8")
    """Apart from the world's, so that a robot meets the same episode with a tracker and without."""
    wheels: Array = array(3)
    """The robot's x, y and heading in the tracks' frame."""
    last: Array = array(3)
    """Its true pose at the last scan."""
    nearby: Nearby


class _Kit(NamedTuple):
    states: Array
    trackers: Array
    scanners: Array
    """(1,) `LidarSpec` of the scan that is tracked."""
    beams: Array
    dt: float


@kernel
def _run_model(first: int, stop: int, worlds: Array, batch: Batch, scene: Scene, rig: Rig, kit: _Kit) -> None:
    lidar = rig.models[0].lidar
    count, ranges = batch.people.shape[1], np.empty(batch.ranges.shape[1], np.float32)
    xs, ys, radii = np.empty(count), np.empty(count), np.empty(count)
    for index in worlds[first:stop]:
        world, state, people, own = batch.state[index], kit.states[index], batch.people[index], kit.trackers[index]
        if world.steps == 0:
            model.reset(own, state.rng, _MOST_NOISE_M)
        for row in range(count):
            xs[row], ys[row] = people[row].x if people[row].present else 1e9, people[row].y
            radii[row] = people[row].radius
        for beam in range(len(ranges)):  # The tracker looks farther than the policy.
            ranges[beam] = 1e3 if batch.ranges[index, beam] > lidar.max_range - 1e-3 else batch.ranges[index, beam]
        pose, reach = rigs.lidar_pose(world, lidar), kit.scanners[0].max_range
        model.step(own, state.rng, kit.dt, xs, ys, radii, pose, scene.beams, ranges, reach)
        state.wheels[0], state.wheels[1], state.wheels[2] = world.x, world.y, world.heading


@kernel
def _run_tracker(first: int, stop: int, worlds: Array, batch: Batch, scene: Scene, rig: Rig, kit: _Kit) -> None:
    lidar, beams = kit.scanners[0], kit.beams
    ranges, spacing = np.empty(lidar.beams, np.float32), (beams[2, -1] - beams[2, 0]) / (lidar.beams - 1)
    for index in worlds[first:stop]:
        world, state, errors = batch.state[index], kit.states[index], rig.states[index].noise
        pose, wheels, last = (world.x, world.y, world.heading), state.wheels, state.last
        if world.steps == 0:
            tracker.reset(kit.trackers[index])
            wheels[0], wheels[1], wheels[2] = pose
        else:
            moved = noise.count_wheels(errors, state.rng, relative(pose, (last[0], last[1], last[2])))
            wheels[0], wheels[1], wheels[2] = compose((wheels[0], wheels[1], wheels[2]), moved)
        last[0], last[1], last[2] = pose
        parts = batch.parts[index, : batch.courses[index].parts]
        rays.scan(scene.grid, scene.shared, parts, rigs.lidar_pose(world, lidar), beams, lidar.max_range, ranges)
        noise.spoil_ranges(errors, lidar, state.rng, ranges)
        scanner = compose((wheels[0], wheels[1], wheels[2]), (lidar.mount[0], lidar.mount[1], lidar.mount[2]))
        reach = lidar.max_range - 1e-3
        tracker.step(kit.trackers[index], kit.dt, scanner, np.float64(beams[2, 0]), spacing, ranges, reach)


@kernel
def _observe(
    first: int, stop: int, worlds: Array, rig: Rig, states: Array, tracks: Array, poses: Array, out: Array
) -> None:
    for index in worlds[first:stop]:
        robot, wheels = rig.states[index], states[index].wheels
        ahead, spec = rigs.outlook(robot)[0], rig.models[robot.model].robot
        pose = compose((wheels[0], wheels[1], wheels[2]), ahead[:3])
        poses[index, 0], poses[index, 1], poses[index, 2] = pose
        nearby = states[index].nearby
        people_senses.observe(nearby, spec, tracks[index], robot.outline, pose, ahead, robot.delay, out[index])


class Tracking:
    def __init__(
        self, settings: PeopleTracking, lidar: LidarSpec, dt: float, modelled: bool, world: tuple[Batch, Scene, Rig]
    ) -> None:
        count, self._world = len(world[0].state), world
        scanner = dataclasses.replace(lidar, beams=settings.beams, max_range=settings.range)
        self._run = _run_model if modelled else _run_tracker
        trackers = np.asarray(records.zeros(model.TrackerModel if modelled else tracker.Tracker, count))
        states, scanners = np.asarray(records.zeros(_State, count)), records.one(LidarSpec, **vars(scanner))
        self._kit = _Kit(states, trackers, np.asarray(scanners), rays.fan(scanner.angles()), dt)
        self.tracks = trackers["tracks"]
        self.poses = np.zeros((count, 3))
        """Each robot's x, y and heading in its tracks' frame, when its next command will act."""
        self.obs = np.zeros((count, people_senses.LAYOUT.size), np.float32)

    def begin(self, worlds: Array) -> None:
        """After the robots have been placed."""
        self._kit.states["rng"][worlds, 0] = rng.keys(self._world[0].state["rng"][worlds, 0], 2)
        self.update(worlds)

    def update(self, worlds: Array) -> None:
        """After each scan."""
        threads.split(self._update, len(worlds), np.ascontiguousarray(worlds, np.int64), grain=32)

    def _update(self, first: int, stop: int, worlds: Array) -> None:
        self._run(first, stop, worlds, *self._world, self._kit)
        _observe(first, stop, worlds, self._world[2], self._kit.states, self.tracks, self.poses, self.obs)

    def arrays(self) -> dict[str, Array]:
        own = records.fields("tracking", self._kit.states) | records.fields("tracker", self._kit.trackers)
        return own | {"tracking.poses": self.poses, "tracking.obs": self.obs}
