"""A robot's TOML, fitted from a bag of it driving."""

import math
from typing import Any

import numpy as np
import tomli_w

from trundle.core.errors import UserError
from trundle.core.geometry import wrap
from trundle.formats import bags
from trundle.robots.fitting import Trace, fit

_BEAM = math.radians(2.5)
_BEAMS_IN_SECTOR = 4
_WORST_FIT, _LEAST_SKID = 0.2, 0.05


def fit_robot(bag: bags.Bag, scan: str | None, odometry: str | None, commands: str | None) -> dict[str, Any]:
    """The `env` settings. The last three name topics, where the bag has several of a kind."""
    sent, measured, scan = bag.commands(commands), bag.odometry(odometry), bag.choose(bags.SCAN, scan, "--scan-topic")
    try:
        found = fit(Trace(*sent), Trace(measured.times, measured.speeds))._asdict()
    except UserError as error:
        raise UserError(f"No robot can be fitted to the bag {bag.path}: {error}.") from None
    if found.pop("error") > _WORST_FIT:
        raise UserError(
            f"The odometry in the bag {bag.path} does not follow its commands; record the topic that the base obeys."
        )
    delay, period = found.pop("delay"), bag.duration_s / bag.topics[scan].messages
    skid = found.pop("skid")
    robot = found | ({"skid": [0.0, skid]} if skid > _LEAST_SKID else {})
    robot |= {"delay": [round(max(delay - 0.02, 0.0), 3), round(delay + 0.02, 3)]}
    lidar = _lidar(bag, next(bag.scans(scan)), measured.body_frame or "base_link", found["max_speed"])
    dt = min(max(period, 0.1, 0.065 / found["max_speed"]), 0.25)  # A slow robot learns sooner in longer steps.
    return {"dt": round(dt, 2), "robot": robot, "lidar": lidar}


def _lidar(bag: bags.Bag, scan: bags.Scan, body: str, speed: float) -> dict[str, Any]:
    """The real scanner's field and mount, with as few beams and as short a range as a policy needs."""
    if (mount := bag.mount(scan.frame, body)) is None:
        raise UserError(f"The bag {bag.path} does not link '{scan.frame}' to '{body}'; record /tf and /tf_static too.")
    field = min(abs(scan.angle_increment) * len(scan.ranges), math.tau)
    middle = (scan.angle_min + 0.5 * scan.angle_increment * (len(scan.ranges) - 1)) * (-1 if mount.upside_down else 1)
    field, yaw = (math.tau, 0.0) if field > 0.98 * math.tau else (field, wrap(mount.yaw + middle))
    sectors = max(round(field / _BEAM / _BEAMS_IN_SECTOR), 1)
    return {
        "beams": sectors * _BEAMS_IN_SECTOR,
        "sectors": sectors,
        "field": round(field, 4),
        "min_range": round(float(scan.range_min), 3),
        "max_range": round(float(min(scan.range_max, np.clip(2.5 + speed, 3.0, 6.0))), 1),
        "mount": [round(mount.x, 3) + 0.0, round(mount.y, 3) + 0.0, round(yaw, 2) + 0.0],
    }


def as_toml(env: dict[str, Any]) -> str:
    note = "" if "footprint" in env["robot"] else "# No bag holds the robot's size: add its footprint to [env.robot].\n"
    return note + tomli_w.dumps({"preset": "turtlebot4", "env": env})
