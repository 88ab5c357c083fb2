"""The world file for `lane`: a textured floor and road, things beside it, and an Ackermann car with a camera.

It shares the track's shape with trundle's renderer, and nothing of its looks.
"""

import itertools
import math
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from trundle.core.portable import Array
from trundle.tasks.lane.config import LaneConfig
from trundle.tasks.lane.controls import STEP_S

PHYSICS_STEPS = 10
"""In one of the task's."""
WHEEL_RADIUS = 0.035
_REPEAT_M = 1.2  # Of both textures.
_TAPES = ((235, 235, 230), (235, 235, 230), (40, 80, 200), (200, 40, 35), (20, 20, 20))
_WALL_M = 0.12

_WORLD = """<?xml version="1.0"?>
{% macro colour(rgb) %}<material><ambient>{{ rgb|join(" ") }} 1</ambient><diffuse>{{ rgb|join(" ") }} 1</diffuse>
</material>{% endmacro %}
{% macro inertial(mass, moment) %}<inertial><mass>{{ mass }}</mass>
<inertia><ixx>{{ moment }}</ixx><iyy>{{ moment }}</iyy><izz>{{ moment }}</izz></inertia></inertial>{% endmacro %}
{% macro hinge(name, parent, axis) %}<joint name="{{ name }}" type="revolute"><parent>{{ parent }}</parent>
<child>{{ name }}_link</child><axis><xyz>{{ axis }}</xyz></axis></joint>{% endmacro %}
<sdf version="1.11"><world name="trundle">
<gz:policies><include_server_config_plugins>false</include_server_config_plugins></gz:policies>
<physics name="fixed" type="ignored"><max_step_size>{{ step }}</max_step_size><real_time_factor>0</real_time_factor>
</physics>
<plugin filename="gz-sim-physics-system" name="gz::sim::systems::Physics"/>
<plugin filename="gz-sim-sensors-system" name="gz::sim::systems::Sensors"><render_engine>ogre2</render_engine></plugin>
<scene><ambient>0.5 0.5 0.5 1</ambient><background>{{ sky|join(" ") }} 1</background><shadows>false</shadows></scene>
<light type="directional" name="sun"><diffuse>{{ sun }} {{ sun }} {{ sun }} 1</diffuse>
<specular>0.3 0.3 0.3 1</specular><direction>0.4 0.3 -0.85</direction><cast_shadows>false</cast_shadows></light>
<model name="track"><static>true</static><link name="track">
<collision name="floor"><geometry><plane><normal>0 0 1</normal><size>100000 100000</size></plane></geometry></collision>
{% for name in ("floor", "road") %}<visual name="{{ name }}"><geometry><mesh><uri>{{ name }}.obj</uri></mesh></geometry>
<material><ambient>1 1 1 1</ambient><diffuse>1 1 1 1</diffuse><specular>0.1 0.1 0.1 1</specular><pbr><metal>
<albedo_map>{{ name }}.png</albedo_map><roughness>0.6</roughness><metalness>0</metalness></metal></pbr></material>
</visual>{% endfor %}
{% for pose, size, rgb in boxes %}<visual name="box_{{ loop.index }}"><pose>{{ pose|join(" ") }}</pose>
<geometry><box><size>{{ size|join(" ") }}</size></box></geometry>{{ colour(rgb) }}</visual>{% endfor %}
{% for x, y, radius in cones %}<visual name="cone_{{ loop.index }}"><pose>{{ x }} {{ y }} 0.08 0 0 0</pose>
<geometry><cone><radius>{{ radius }}</radius><length>0.16</length></cone></geometry>{{ colour((0.9, 0.15, 0.03)) }}
</visual>{% endfor %}
</link></model>
<model name="car"><pose>{{ start[0] }} {{ start[1] }} {{ radius }} 0 0 {{ start[2] }}</pose>
<link name="body">{{ inertial(1.2, 0.1 * (car.length ** 2 + car.width ** 2)) }}
<sensor name="camera" type="camera"><topic>/camera</topic><update_rate>{{ rate }}</update_rate><always_on>1</always_on>
<pose degrees="true">{{ camera.forward }} 0 {{ camera.height - radius }}
{{ camera.roll_deg }} {{ camera.pitch_deg }} {{ camera.yaw_deg }}</pose>
<camera><horizontal_fov>{{ field }}</horizontal_fov><clip><near>0.02</near><far>60</far></clip>
<image><width>160</width><height>120</height><format>R8G8B8</format></image></camera></sensor></link>
{% for side, y in (("left", half_track), ("right", -half_track)) %}
<link name="steer_{{ side }}_link"><pose>{{ car.wheelbase / 2 }} {{ y }} 0 0 0 0</pose>{{ inertial(0.02, 1e-5) }}</link>
{{ hinge("steer_" + side, "body", "0 0 1") }}
{% for axle, sign, parent in (("front_", 1, "steer_" + side + "_link"), ("rear_", -1, "body")) %}
<link name="{{ axle + side }}_link"><pose>{{ sign * car.wheelbase / 2 }} {{ y }} 0 0 0 0</pose>
{{ inertial(0.05, 3e-5) }}
<collision name="tyre"><geometry><sphere><radius>{{ radius }}</radius></sphere></geometry>
<surface><friction><ode><mu>{{ friction }}</mu><mu2>{{ friction }}</mu2></ode></friction></surface></collision></link>
{{ hinge(axle + side, parent, "0 1 0") }}
{% endfor %}{% endfor %}
</model></world></sdf>
"""


def half_track(config: LaneConfig) -> float:
    """Metres from the car's axis to a wheel."""
    return 0.43 * config.car.width


def _mottled(colour: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    blotches = gaussian_filter(rng.normal(size=shape), np.divide(shape, 24), mode="wrap")
    return colour * (1 + 0.04 * blotches / blotches.std() + 0.06 * rng.normal(size=shape))[..., None]


def _textures(marking: str, width: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The floor's and the road's. Few texels along the road keep its lines sharp far away."""
    grey = rng.uniform(70, 150) * rng.uniform(0.93, 1.07, 3)
    floor = _mottled(rng.uniform(50, 160, 3) if marking == "line" else grey, (256, 256), rng)
    road, across = _mottled(grey, (48, 256), rng), np.abs(np.linspace(-width / 2, width / 2, 256))
    if marking != "walls":
        road[:, across > width / 2 - rng.uniform(0.03, 0.05)] = _TAPES[0 if marking == "line" else rng.integers(5)]
    if marking == "line":
        painted = np.arange(48) % 12 < rng.choice([7, 12])
        road[np.ix_(painted, across < 0.018)] = 240, rng.uniform(180, 220), rng.uniform(20, 70)
    return floor, road


def _ribbon(left: Array, right: Array, height: float, across: float, along: Array) -> str:
    """An OBJ mesh between two rows of points, with texture coordinates."""
    lines = [f"v {x} {y} {height}" for pair in zip(left, right, strict=True) for x, y in pair]
    lines += [f"vt {u} {v}" for v in along for u in (0.0, across)] + ["vn 0 0 1"]
    for first in range(1, 2 * len(left) - 2, 2):
        for corners in ((first, first + 1, first + 3), (first, first + 3, first + 2)):
            lines.append("f " + " ".join(f"{corner}/{corner}/1" for corner in corners))
    return "\n".join(lines) + "\n"


def _walls(edge: Array) -> list[tuple[tuple[float, ...], ...]]:
    corners = np.vstack([edge[:-1:3], edge[-1]])
    return [
        (
            (*(start + end) / 2, _WALL_M / 2, 0, 0, math.atan2(*(end - start)[::-1])),
            (math.dist(start, end), 0.02, _WALL_M),
            (0.9,) * 3,
        )
        for start, end in itertools.pairwise(corners)
    ]


def _clutter(
    road: Array, sideways: Array, chance: float, rng: np.random.Generator
) -> list[tuple[tuple[float, ...], ...]]:
    boxes: list[tuple[tuple[float, ...], ...]] = []
    for index in np.flatnonzero(rng.random(len(road)) < chance / 5):
        size, clear = rng.uniform(0.1, (0.6, 0.6, 1.0)), road[index, 2:].max() + 0.45
        place = road[index, :2] + sideways[index] * rng.choice([-1, 1]) * (clear + rng.uniform(0.05, 2))
        if np.linalg.norm(road[:, :2] - place, axis=1).min() > clear:
            boxes.append(((*place, size[2] / 2, 0, 0, rng.uniform(0, 3)), tuple(size), tuple(rng.random(3) ** 2)))
    return boxes


def write_track(
    folder: Path,
    config: LaneConfig,
    road: Array,
    cones: Array,
    marking: str,
    start: tuple[float, float, float],
    rng: np.random.Generator,
) -> Path:
    """Write `world.sdf`, its meshes and its textures to `folder`."""
    road = road.astype(float)
    line, ahead = road[:, :2], np.gradient(road[:, :2], axis=0)
    sideways = ahead[:, ::-1] * (-1, 1) / np.linalg.norm(ahead, axis=1, keepdims=True)
    edges = line + sideways * road[:, 2:3], line - sideways * road[:, 3:]
    along = np.arange(len(road)) * math.dist(line[0], line[1]) / _REPEAT_M
    (folder / "road.obj").write_text(_ribbon(*edges, 0.0, 1.0, along))
    (x0, y0), (x1, y1) = line.min(axis=0) - 20, line.max(axis=0) + 20
    sides = np.array([(x0, y0), (x0, y1)]), np.array([(x1, y0), (x1, y1)])
    (folder / "floor.obj").write_text(_ribbon(*sides, -0.002, (x1 - x0) / _REPEAT_M, np.array([y0, y1]) / _REPEAT_M))
    for name, texture in zip(("floor", "road"), _textures(marking, road[:, 2:].sum(axis=1).mean(), rng), strict=True):
        Image.fromarray(texture.clip(0, 255).astype(np.uint8)).save(folder / f"{name}.png")
    walls = [panel for edge in edges for panel in _walls(edge)] if marking == "walls" else []
    text = jinja2.Template(_WORLD, undefined=jinja2.StrictUndefined).render(
        car=config.car,
        camera=config.camera,
        field=2 * math.atan(80 / config.camera.focal_px),
        half_track=half_track(config),
        radius=WHEEL_RADIUS,
        friction=config.car.grip / 9.8,
        step=STEP_S / PHYSICS_STEPS,
        rate=1 / STEP_S,
        start=start,
        boxes=walls + _clutter(road, sideways, config.clutter, rng),
        cones=cones,
        sky=rng.uniform(0.4, 0.8) * np.array([0.9, 1.0, 1.1]),
        sun=rng.uniform(0.5, 0.9),
    )
    (folder / "world.sdf").write_text(text)
    return folder / "world.sdf"
