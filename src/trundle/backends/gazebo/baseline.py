"""A classical controller in the policy's seat, behind the same input checks, forecast, parking and guard."""

from trundle.deploy.card import card_for
from trundle.deploy.navigate import NavigatePilot
from trundle.deploy.odometer import Pose
from trundle.deploy.people import PeopleTracker
from trundle.deploy.route import Route
from trundle.robots.spec import to_command
from trundle.tasks.navigate.differential import DifferentialSimulator
from trundle.tasks.task import Driver


class BaselinePilot(NavigatePilot):
    def __init__(self, simulator: DifferentialSimulator, baseline: Driver) -> None:
        """`baseline` is one of the task's, made for this `simulator` of one world."""
        self._simulator, self._baseline = simulator, baseline
        self._set_up(card_for("navigate", None, simulator), simulator.mount, upside_down=False, timeout=0.5, delay=None)
        self._tracking = simulator._tracking  # Only a baseline that predicts people has asked for it.
        self.people = PeopleTracker() if self._tracking else None

    def _ask_policy(self, route: Route, pose: Pose) -> tuple[float, float]:
        # Baselines read what the robot believes from these.
        simulator = self._simulator
        simulator.shifted[0] = self._scanner.beams(self._sweep, self._since_scan[:3])
        simulator.rig.states["expected"][0], simulator.state.at[0] = pose + self._ahead[3:5], route.at
        if self._tracking and self.people:
            self._tracking.poses[0] = self._outlook(self.people)[0]
            for name in self._tracking.tracks.dtype.names or ():
                self._tracking.tracks[name][0] = getattr(self.people.tracks, name)
        self.action = self._baseline(simulator)[0]
        return to_command(self.action.tolist(), self._robot)
