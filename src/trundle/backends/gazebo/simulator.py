"""`navigate` with Gazebo's physics and lidar. The worlds, rules, rewards and pictures are the task's own."""

import logging
import math

import numpy as np

from trundle.backends.gazebo import walls
from trundle.backends.gazebo.config import GazeboSettings
from trundle.backends.gazebo.localiser import Localiser
from trundle.backends.gazebo.robot import GazeboRobot
from trundle.core.geometry import wrap
from trundle.core.jit import kernel
from trundle.core.portable import Array
from trundle.deploy.messages import STOP, Odometry
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.odometer import Pose
from trundle.robots.spec import to_command
from trundle.tasks.navigate import barn, episode, senses
from trundle.tasks.navigate.config import DifferentialConfig
from trundle.tasks.navigate.differential import DifferentialSimulator
from trundle.tasks.task import Driver, Split, Suite

_LOG = logging.getLogger("trundle.progress")
_SLICES = 5  # Of a step, at each of which a touch with a person is looked for.
_REBOUND_M = 0.05  # A body that has touched may lie this far off by the end of the step.
_BARN_CLOCK_M = 0.1  # The challenge starts its clock when the robot has moved this far.


@kernel
def _judge(
    batch: episode.Batch, rules: Array, action: Array, before: Pose, body: Pose, touched: bool, terms: Array
) -> int:
    """Write the reward terms of the first world's move, and return the outcome."""
    world, rule, term, path = batch.state[0], rules[0], terms[0], batch.paths[0, : batch.courses[0].points]
    people = batch.people[0]
    for left in range(_SLICES - 1 if len(people) else -1, -1, -1):
        back = left / _SLICES
        x, y = world.x + back * (before[0] - world.x), world.y + back * (before[1] - world.y)
        heading = world.heading + back * wrap(before[2] - world.heading)
        if not touched:
            touched = (
                episode.meet(world, people, (x, y, math.cos(heading), math.sin(heading)), body, back * rule.dt) <= 0.0
            )
    episode.note_action(world, action, term)
    world.at = senses.track(path, world.at, world.x, world.y, rule.lookahead)
    outcome = episode.finish_step(world, path, before[:2], touched, rule, term)
    if batch.flows.shape[1]:
        term.progress = barn.gain(batch.flows[0], before, world, term.progress)
    episode.mark_trail(world, batch.trails[0])
    return outcome


class GazeboSimulator(DifferentialSimulator):
    """One world at a time, each in a fresh Gazebo. Step it with `driven_by`, or step `gazebo` itself."""

    gazebo: GazeboRobot
    """The robot of the episode that `start` began."""
    odometry: Odometry
    """What the pilot gets: the robot's own, corrected on a map by scan matching."""

    def __init__(
        self,
        config: DifferentialConfig,
        settings: GazeboSettings,
        seed: int = 0,
        split: Split = "test",
        suite: Suite | None = None,
    ) -> None:
        super().__init__(config, 1, seed, split, suite)
        self._settings, grid = settings, self.scene.grid
        self._localiser = Localiser(grid, self.mount) if settings.localise and grid.room.size else None
        self._within = self.lidar.within(self.robot)
        self.body = (*self.body[:2], self.body[2] + _REBOUND_M)

    @property
    def path(self) -> Array:
        """(n, 2) metres: the global path, or the goal alone."""
        return self.batch.paths[0, : self.batch.courses["points"][0]]

    @property
    def _legs(self) -> Array:
        return self.batch.parts[0, : self.maker.people_rows]

    def _begin(self, worlds: Array, keys: Array) -> None:
        super()._begin(worlds, keys)
        self.close()
        x, y, _ = self._origin = self._pose()
        parts = np.vstack([self.scene.shared, self.batch.parts[0, len(self._legs) : self.batch.courses["parts"][0]]])
        edges = np.vstack([walls.part_edges(parts), walls.grid_edges(self.scene.grid, x, y)])
        random = np.random.default_rng(keys[0])
        self.gazebo = GazeboRobot(self.config, self._settings, edges, self._origin, random, legs=self._legs)
        self.gazebo.delay = float(self.rig.states["delay"][0])  # As in trundle's simulator, so that episodes pair.
        self._command, self._cut, self._status = STOP, False, "driving"
        self._waited = 0
        """Steps before the robot had left its start."""
        if self._localiser:
            self._localiser.reset()
        self._read()

    def _pose(self) -> tuple[float, float, float]:
        return float(self.state.x[0]), float(self.state.y[0]), float(self.state.heading[0])

    def driven_by(self, pilot: NavigatePilot) -> Driver:
        """For one episode. The wheels get the pilot's command; the action that is returned is for the reward."""

        def drive(_: object) -> Array:
            self._command = pilot.step(self.gazebo.scan, self.odometry, self.path, self.gazebo.now)
            self._status, self._cut = pilot.status, pilot.guarded
            return pilot.action[None]

        return drive

    def _advance(self, actions: Array) -> None:
        before, world, robot = self._pose(), self.state[0], self.robot
        self._move_people()
        self.gazebo.step(*self._command, self._legs)
        self._read()
        truth = self.gazebo.truth
        world.driven += math.dist(before[:2], truth[:2])
        if self._waited == world.steps and math.dist(self._origin[:2], truth[:2]) < _BARN_CLOCK_M:
            self._waited += 1
        if self._cut:
            taken = np.abs(np.subtract(to_command(actions[0], robot), self._command))
            self.terms.guard[0] = np.mean(taken / (robot.max_speed, robot.max_turn))
            self.rig.states["guarded"] += 1
        self.outcome[0] = _judge(self.batch, self.rules, actions[0], before, robot.body, truth.touched, self.terms)
        # A pilot that has arrived never drives on, so there is no need to wait for the clock.
        if self.outcome[0] == episode.RUNNING and self._status == "arrived" and self.gazebo.is_at_rest:
            self.outcome[0] = episode.TIMEOUT
        if self.outcome[0] != episode.RUNNING:
            _LOG.info("Episode %d in Gazebo: %s after %.1f s", self.episode[0], self.outcome_name(0), self.gazebo.now)

    def _read(self) -> None:
        world, scan, truth, lidar = self.state[0], self.gazebo.scan, self.gazebo.truth, self.config.lidar
        world.x, world.y, world.heading, world.speed, world.turn_rate = *truth[:4], truth.turn_rate
        self.odometry = self._localiser.correct(scan, self.gazebo.odometry) if self._localiser else self.gazebo.odometry
        nearest = np.rint((self.scene.beams[2] - scan.angle_min) / scan.angle_increment).astype(int)
        self.batch.ranges[0] = np.take(scan.ranges, nearest, mode="clip").clip(lidar.min_range, lidar.max_range)
        world.gap = (self.batch.ranges[0] - self._within).min()

    def explain(self, world: int) -> str:
        if self.outcome[0] != episode.TIMEOUT or self._status == "driving":
            return super().explain(world)
        return "parked off the goal" if self._status == "arrived" else self._status

    def measures(self) -> dict[str, Array]:
        measures = super().measures()
        if self.config.place == "barn" and self.suite is not None:
            measures["seconds"] = measures["seconds"] - self._waited * self.config.dt
        return measures

    def close(self) -> None:
        if hasattr(self, "gazebo"):
            self.gazebo.close()
