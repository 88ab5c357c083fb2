"""The world file: a floor, the walls, and a robot built from its settings."""

import math
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np

from trundle.backends.gazebo import template, walls
from trundle.backends.gazebo.config import GazeboSettings, RobotConfig
from trundle.core.portable import Array

_WHEEL_SHARE = 0.477 / 19.5  # Of the mass; this and the next two are a Jackal's.
_SLIP_NEWTONS_PER_KG = 4 * 40.0 / 19.5
_CHASSIS_SHARE = (0.420 / 0.508, 0.310 / 0.430)
_OFF_SEAM_RAD = 1e-4  # The lidar renders the faces of a cube. A beam on a seam, as at -135°, reads the wrong face.


def physics_step_ms(period_ms: int, longest: int) -> int:
    """Gazebo times its sensors in whole milliseconds, so steps are whole ones too, and fill a period exactly."""
    return max(step for step in range(1, longest + 1) if period_ms % step == 0)


def beam_angles(config: RobotConfig, settings: GazeboSettings) -> Array:
    """(beams,) radians in the scanner's frame. A full turn has no beam twice."""
    field = min(config.lidar.field, math.tau * (1 - 1 / settings.beams))
    return np.linspace(-field / 2, field / 2, settings.beams) + _OFF_SEAM_RAD


def write_world(
    folder: Path,
    config: RobotConfig,
    settings: GazeboSettings,
    edges: Array,
    start: tuple[float, float, float],
    period_ms: int,
    legs: Sequence[float] = (),
) -> Path:
    """Write `world.sdf` and its mesh to `folder`. The scanner sweeps once a period. `legs` are radii."""
    footprint, radius = config.robot.footprint, settings.wheel_radius
    wheel_mass = _WHEEL_SHARE * settings.mass
    height, mass = 1.88 * radius, settings.mass - settings.wheels * wheel_mass
    length, width = footprint[0] * _CHASSIS_SHARE[0], footprint[-1] * _CHASSIS_SHARE[1]
    axles = (0.5 * settings.wheelbase, -0.5 * settings.wheelbase) if settings.wheels == 4 else (0.0,)
    (folder / "walls.obj").write_text(walls.mesh(edges, 1.0 + 2 * height))
    text = jinja2.Template(template.WORLD, undefined=jinja2.StrictUndefined).render(
        gazebo=settings,
        footprint=footprint,
        lidar=config.lidar,
        angles=beam_angles(config, settings),
        start=start,
        legs=legs,
        has_walls=len(edges) > 0,
        step=physics_step_ms(period_ms, settings.step_ms) / 1000,
        period=period_ms / 1000,
        height=height,
        mass=mass,
        inertia=[mass * (a * a + b * b) / 12 for a, b in ((width, height), (length, height), (length, width))],
        wheel_mass=wheel_mass,
        wheels={
            f"{side}_{axle}": (x, sign * settings.track / 2)
            for axle, x in enumerate(axles)
            for side, sign in (("left", 1), ("right", -1))
        },
        normal_force=_SLIP_NEWTONS_PER_KG * settings.mass / settings.wheels,
    )
    (folder / "world.sdf").write_text(text)
    return folder / "world.sdf"
