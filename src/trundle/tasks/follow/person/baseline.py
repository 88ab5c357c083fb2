"""A classical follower: MPPI on the person's predicted path. It senses just what a policy does."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trundle.control import mppi
from trundle.control import rig as rigs
from trundle.control.dangers import PERSON_M, is_walker
from trundle.control.outline import EMPTY, SECTORS
from trundle.core import records, threads
from trundle.core.errors import UserError
from trundle.core.geometry import compose, to_frame
from trundle.core.jit import device, kernel
from trundle.core.portable import Array
from trundle.core.settings import read_toml
from trundle.tasks.follow import senses as trail
from trundle.tasks.follow.person import senses
from trundle.tasks.follow.person.simulator import PersonSimulator
from trundle.tasks.follow.person.state import World
from trundle.tasks.simulator import RUNNING, Simulator
from trundle.tasks.task import Driver

_PATH_POINTS, _SPACING_M = 48, 0.1


@dataclass(frozen=True)
class Tuning(mppi.Tuning):
    """The controller's, and how it is aimed."""

    slack: float = 0.2
    """Metres that it keeps beyond the set distance, for each m/s of the person's."""
    fade: float = 3.0
    """Seconds in which their predicted velocity falls to 1/e."""
    trail: float = 0.8
    """Metres beyond the set distance from which it also keeps to their trail."""
    hidden: float = 0.5
    """Seconds out of sight after which it only does that."""


TUNING_FILE = Path(__file__).with_name("baseline_tuning.toml")
TUNED = Tuning(**read_toml(TUNING_FILE))


@device
def _obstacles(world: World, state: rigs.State, points: Array) -> int:
    """The outline, less the people in it, in the frame in which the command will act."""
    ahead, outline, count = state.forecast, state.outline, 0
    cos, sin = math.cos(ahead[2]), math.sin(ahead[2])
    for sector in range(SECTORS):
        x, y = to_frame(outline.x[sector] - ahead[0], outline.y[sector] - ahead[1], cos, sin)
        if outline.kind[sector] != EMPTY and not is_walker(world.shown, x, y, state.delay):
            points[count, 0], points[count, 1], count = x, y, count + 1
    return count


@device
def _trail(world: World, state: rigs.State, path: Array) -> int:
    """The person's trail from the robot on, in the same frame."""
    ahead = state.forecast
    x, y, heading = compose((world.x, world.y, world.heading), (ahead[0], ahead[1], ahead[2]))
    back = senses.nearest_place(world.memory, x, y) + _SPACING_M
    count = min(int(back / _SPACING_M) + 1, len(path))
    for point in range(count):
        at_x, at_y = trail.track_at(world.memory, back - point * _SPACING_M)
        path[point, 0], path[point, 1] = to_frame(at_x - x, at_y - y, math.cos(heading), math.sin(heading))
        path[point, 2] = 1.0 + back - point * _SPACING_M
    return count


@kernel
def _steer(
    first: int,
    stop: int,
    worlds: Array,
    state: Array,
    states: Array,
    plans: Array,
    controller: mppi.Controller,
    tunings: Array,
    commands: Array,
) -> None:
    work, points, path = np.empty(1, mppi.WORK), np.empty((SECTORS, 2)), np.empty((_PATH_POINTS, 3))
    params, tuning = controller.params[0], tunings[0]
    people, targets = np.empty((len(state[0].shown.x), 5)), np.empty((params.steps, 3))
    for index in worlds[first:stop]:
        world, own, view = state[index], states[index], state[index].shown
        for row in range(view.count):
            people[row] = view.x[row], view.y[row], view.vx[row], view.vy[row], PERSON_M
        keep = view.distance + tuning.slack * math.hypot(view.vx[0], view.vy[0])
        for step in range(params.steps):
            time = tuning.fade * (1.0 - math.exp(-(step + 1) * params.dt / tuning.fade))
            targets[step] = view.x[0] + time * view.vx[0], view.y[0] + time * view.vy[0], keep
        hidden = world.memory.unseen > tuning.hidden
        way = path[: _trail(world, own, path) if hidden or view.apart[0] > view.distance + tuning.trail else 0]
        around = points[: _obstacles(world, own, points)], people[int(hidden) : view.count]
        speeds, aims = (own.forecast[3], own.forecast[4]), targets[: 0 if hidden else params.steps]
        commands[index] = mppi.steer(plans[index], controller, work[0], speeds, *around, way, aims)


def follower(simulator: Simulator[Any], tuning: Tuning = TUNED) -> Driver:
    if not isinstance(simulator, PersonSimulator):
        raise UserError("In follow, baseline:mppi is for a walking person; add --preset person.")
    own = simulator
    controller = mppi.make_controller(own.robot, own.step_s, tuning)
    plans, tunings = records.zeros(mppi.Plan, own.num_worlds), records.one(Tuning, **vars(tuning))
    commands = np.zeros((own.num_worlds, 2))

    def drive(_: Simulator[Any]) -> Array:
        running = np.flatnonzero(own.outcome == RUNNING)
        threads.split(
            _steer, len(running), running, own.state, own.rig.states, plans, controller, tunings, commands, grain=4
        )
        return own.action_for(*commands.T)

    return drive
