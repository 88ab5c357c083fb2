"""`trundle train lane --drives TUB...`: after training in the simulator, a run adapts to the user's recordings."""

import dataclasses
import json
import logging
from pathlib import Path
from typing import Any

from torch import Tensor

from trundle.core.errors import UserError
from trundle.deploy.verdict import camera_fault
from trundle.perception import network
from trundle.perception.adaptation import adapt
from trundle.perception.drives import Drives, fit_car, read_drives
from trundle.runs.config import RunConfig
from trundle.runs.training import learner_class
from trundle.sensors.camera.perception import Perception
from trundle.tasks.lane.config import LaneConfig
from trundle.tasks.lane.controls import CarFit
from trundle.tasks.lane.interface import observation_space
from trundle.tasks.task import get_task

_LOG = logging.getLogger("trundle.progress")


@dataclasses.dataclass(frozen=True)
class Adaptation:
    config: RunConfig
    env: LaneConfig
    drives: Drives
    car: CarFit
    perception: network.PerceptionNetwork

    @classmethod
    def prepare(cls, config: RunConfig) -> "Adaptation":
        """Finds every mistake that it can, before any training."""
        env = config.env
        if not isinstance(env, LaneConfig):
            raise UserError(f"Only lane learns from drives, not {config.task}; leave --drives out.")
        if env.observation == "pixels":
            raise UserError("--drives adapts the perception network, which pixels do without; drop env.observation.")
        if config.memory:
            raise UserError("--drives cannot adapt a policy with a memory; leave ppo.memory out.")
        drives, perception = read_drives(config.drives), Perception(env.perception)
        if camera_fault(drives.images[:: len(drives.images) // 100], perception)[0] == "upside down":
            raise UserError("The tub's pictures are upside down; set CAMERA_VFLIP and CAMERA_HFLIP, and record again.")
        car = fit_car(drives, perception)
        _LOG.info(
            "From %s frames: positive steering turns %s, straight ahead is %+.2f, and the throttle is %.2f to %.2f.",
            f"{drives.driving.sum():,}",
            "right" if car.steering_sign > 0 else "left",
            car.steering_trim,
            *car.throttle,
        )
        return cls(config, env, drives, car, network.load(perception.path))

    def write(self, weights: dict[str, Any], path: Path) -> None:
        """Fit the perception network to the policy of these `weights`, and save it with what is known of the car."""
        config, env = self.config, self.env
        spaces = observation_space(pixels=False), get_task("lane").simulator_class(env).action_space
        model = learner_class(config).make_model(*spaces, config.learner, config.net)
        model.load_state_dict(weights)
        actor = model.actor.cpu().requires_grad_(False)

        def act(geometry: Tensor, commands: Tensor) -> Tensor:
            mean = actor.distribution({"commands": commands, "geometry": geometry})[0]
            # Clipped as on the car, but with the slope that tells which way is back.
            return mean.tanh() if actor.squash else mean + (mean.clamp(-1, 1) - mean).detach()

        def report(done: int, total: int) -> None:
            if done % max(total // 5, 1) == 0:
                _LOG.info("Adapting to the drives: %.0f%%", 100 * done / total)

        adapt(self.perception, act, self.drives, self.car, env.camera, env.markings, config.seed, report)
        network.export(
            self.perception, path, command="trundle train lane --drives", car=json.dumps(dataclasses.asdict(self.car))
        )
