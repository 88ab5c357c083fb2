"""Draws the `Appearance` of each world."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from trundle.core.portable import Array
from trundle.sensors.camera.appearance import APPEARANCE, Appearance, uniforms

_MAX_DRAWS = 260


class _Sampler:
    """One random number for each key at every call, so that an appearance depends on its own key alone."""

    def __init__(self, keys: Array, first: int = 1) -> None:
        self._draws = iter(uniforms(keys, np.arange(first, first + _MAX_DRAWS)[:, None]))

    def uniform(self, low: ArrayLike, high: ArrayLike) -> Array:
        return low + np.subtract(high, low) * next(self._draws)

    def log_uniform(self, low: ArrayLike, high: ArrayLike) -> Array:
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def either(self, chance: float, this: ArrayLike, otherwise: ArrayLike) -> Array:
        chosen = self.uniform(0, 1) < chance
        return np.where(chosen[:, None] if np.ndim(this) == 2 else chosen, this, otherwise)

    def triple(self, low: float, high: float) -> Array:
        return np.stack([self.uniform(low, high) for _ in range(3)], axis=1)

    def colour(self, hue: tuple, saturation: tuple, value: tuple) -> Array:
        """(n, 3) RGB from ranges of hue (degrees), saturation and value."""
        h, s, v = (self.uniform(*bounds)[:, None] for bounds in (hue, saturation, value))
        sector = (np.array([5, 3, 1]) + h / 60) % 6
        return v * (1 - s * np.clip(np.minimum(sector, 4 - sector), 0, 1))


def make_appearances(
    keys: Array, lens: tuple[float, ...], variety: str, clutter: float, markings: Sequence[str] = ("line",)
) -> Array:
    """One `Appearance` for each uint64 key, seen through the fields of a `Lens`, with one of `markings`.

    `plain` is always the same. `varied` changes everything that differs between two days on one kind of
    track, and shakes the lens a little. `wild` also changes the camera and the sizes of road and paint.
    `indoor` is tape on the floor of a furnished room, and `real` is that seen by any camera.
    """
    batch = np.zeros(len(keys), APPEARANCE)
    for name, field in vars(Appearance).items():
        if isinstance(field, np.dtype) and field.metadata:
            batch[name] = field.metadata["plain"]
    batch["key"], batch["lens"], batch["clutter"] = keys, lens, clutter
    if variety != "plain":
        rng = _Sampler(keys)
        for vary in (_vary_surfaces, _vary_light, _vary_backdrop, _vary_camera):
            vary(batch, rng)
        batch["other_edge"] = batch["edge"]
        if variety == "wild":
            _vary_sizes(batch, rng)
    if variety in ("indoor", "real"):
        rng = _Sampler(keys, first=_MAX_DRAWS + 1)
        for vary in (_lay_floor, _lay_tape, _furnish):
            vary(batch, rng)
        if variety == "real":
            _mount_any_camera(batch, rng)
    if tuple(markings) != ("line",):
        rng = _Sampler(keys, first=2 * _MAX_DRAWS + 1)
        _mark(batch, np.array(markings)[rng.uniform(0, len(markings)).astype(int)], rng, variety == "plain")
    return batch


_ANY = (0, 360)


def _vary_surfaces(batch: Array, rng: _Sampler) -> None:
    tinted = rng.either(0.6, rng.colour((25, 80), (0.15, 0.6), (0.2, 0.65)), rng.colour(_ANY, (0, 0.4), (0.15, 0.6)))
    batch["road"] = road = rng.either(0.35, tinted, rng.colour(_ANY, (0, 0.15), (0.12, 0.7)))
    brighter = np.maximum(0.6, road.max(axis=1) + 0.2)
    batch["line"] = rng.colour((34, 64), (0.38, 0.95), (brighter, 1.0))
    batch["edge"] = rng.colour((20, 70), (0, 0.16), (brighter, 1.0))
    batch["stain"] = road * rng.uniform(0.7, 1.3)[:, None] * rng.triple(0.9, 1.1)
    outdoors = rng.either(
        0.6, rng.colour((55, 130), (0.3, 0.8), (0.15, 0.55)), rng.colour((25, 55), (0.1, 0.4), (0.5, 0.9))
    )
    verge = rng.either(0.5, outdoors, rng.colour(_ANY, (0, 0.7), (0.1, 0.85)))
    batch["verge"] = verge = rng.either(0.25, road, verge)
    batch["patch"] = rng.either(0.4, rng.colour(_ANY, (0, 0.6), (0.2, 1)), verge * rng.uniform(0.6, 1.2)[:, None])
    batch["patch_scale"] = rng.log_uniform(8, 60)
    batch["grain"], batch["grain_scale"] = rng.log_uniform(0.01, 0.12), rng.log_uniform(100, 900)
    batch["line_width"] = rng.uniform(0.032, 0.04)
    batch["wear"] = rng.either(0.3, rng.uniform(0, 0.45), 0)
    batch["dash_period"] = rng.log_uniform(0.12, 0.45)
    batch["dash_duty"] = rng.either(0.5, rng.uniform(0.4, 0.72), 1)
    batch["cone"] = rng.colour((-8, 24), (0.6, 1), (0.65, 1))
    batch["cone_height"] = rng.uniform(0.12, 0.2)
    batch["cone_band"] = rng.either(0.3, rng.uniform(0.6, 1), 0)


def _vary_light(batch: Array, rng: _Sampler) -> None:
    shade = rng.uniform(0.3, 0.85)[:, None] * (1 + rng.uniform(0, 0.25)[:, None] * np.array([-1, 0, 1]))
    batch["shadow"] = rng.either(0.55, shade, 1)
    batch["shadow_level"] = rng.uniform(-0.3, 1.3)
    batch["shadow_scale"], batch["shadow_edge"] = rng.log_uniform(20, 220), rng.log_uniform(0.7, 8)
    batch["haze"] = rng.either(0.3, rng.uniform(0, 0.1), 0)
    warmth = rng.uniform(-0.14, 0.16)[:, None] * np.array([0.6, 0.2, -1.2])
    exposure = (0.4 / (batch["road"] * (1 + batch["shadow"]) / 2).mean(axis=1)) ** 0.3  # Partly automatic.
    batch["gain"] = (exposure * rng.log_uniform(0.65, 1.25))[:, None] * (1 + warmth) * rng.triple(0.95, 1.05)
    batch["veil"] = rng.uniform(-0.06, 0.1)
    shiny = rng.either(0.4, 1, 0)
    for spot in range(3):
        shape = rng.uniform(-3.2, 3.2), rng.uniform(50, 105), rng.log_uniform(4, 30), rng.log_uniform(10, 40)
        batch["glare"][:, spot] = np.stack([*shape, shiny * rng.uniform(0.1, 0.6)], axis=1)


def _vary_backdrop(batch: Array, rng: _Sampler) -> None:
    batch["horizon"] = rng.either(
        0.6, rng.colour((180, 230), (0, 0.3), (0.7, 1)), rng.colour(_ANY, (0, 0.4), (0.05, 0.9))
    )
    batch["zenith"] = batch["horizon"] * rng.uniform(0.4, 1)[:, None] * np.array([0.8, 0.9, 1.1])
    batch["skyline"] = rng.either(0.8, rng.log_uniform(0.05, 2.5), 0)
    batch["skyline_ragged"] = rng.uniform(0, 0.8)
    for shade in range(4):
        leafy = rng.colour((20, 130), (0.2, 0.8), (0.05, 0.6))
        batch["backdrop"][:, shade] = rng.either(0.5, leafy, rng.colour(_ANY, (0, 0.6), (0.05, 0.9)))
    batch["backdrop_scale"] = np.stack([np.round(rng.log_uniform(1, 6)), rng.log_uniform(0.05, 0.8)], axis=1)
    batch["backdrop_range"] = rng.log_uniform(5, 30)
    batch["lamps"] = rng.either(0.35, rng.uniform(1.2, 2.2), 9)


def _vary_camera(batch: Array, rng: _Sampler) -> None:
    lens = batch["lens"]
    lens["height"] *= rng.uniform(0.94, 1.06)
    lens["focal"] *= rng.uniform(0.96, 1.04)
    lens["pitch"] += np.radians(rng.uniform(-2.5, 2.5))
    lens["roll"] += np.radians(rng.uniform(-2, 2))
    lens["yaw"] += np.radians(rng.uniform(-1, 1))
    batch["vignette"] = rng.either(0.5, rng.uniform(0, 0.4)[:, None] * rng.triple(0.6, 1.2), 0)
    blur = rng.uniform(0, 1)
    batch["blur"] = np.stack([blur, blur * rng.uniform(0.3, 1)], axis=1)
    batch["noise"] = rng.log_uniform(0.003, 0.035)


def _vary_sizes(batch: Array, rng: _Sampler) -> None:
    lens = batch["lens"]
    lens["height"] = rng.log_uniform(0.12, 0.32)
    lens["focal"] = rng.log_uniform(52, 130)
    lens["pitch"] = np.arctan((60 - rng.uniform(5, 62)) / lens["focal"])  # By the horizon's row.
    lens["roll"] = np.radians(rng.uniform(-6, 6))
    lens["barrel"] = rng.either(0.6, rng.uniform(0, 0.4) * (lens["focal"] / 100) ** 2, 0)
    batch["line_width"] = rng.either(0.04, 0, rng.log_uniform(0.018, 0.065))
    batch["dash_period"] = rng.log_uniform(0.08, 0.5)
    batch["road_scale"] = rng.log_uniform(0.35, 1.5)
    batch["edge_width"] = rng.either(0.1, 0, rng.log_uniform(0.02, 0.08))
    batch["edge_place"] = rng.either(0.5, 1, rng.uniform(0.7, 1))


def _lay_floor(batch: Array, rng: _Sampler) -> None:
    """Carpet, concrete, lino, tiles or planks, and at times a printed mat."""
    wooden = rng.uniform(0, 1) < 0.18
    floor = rng.either(0.7, rng.colour(_ANY, (0, 0.18), (0.12, 0.8)), rng.colour(_ANY, (0.1, 0.6), (0.15, 0.7)))
    floor[wooden] = rng.colour((18, 42), (0.1, 0.8), (0.3, 0.85))[wooden]
    mat = (rng.uniform(0, 1) < 0.2) & ~wooden
    batch["road"] = road = np.where(mat[:, None], rng.colour(_ANY, (0, 0.25), (0.12, 0.5)), floor)
    batch["stain"] = road * rng.uniform(0.8, 1.2)[:, None] * rng.triple(0.95, 1.05)
    bare = (road + batch["stain"]) / 2
    batch["verge"] = np.where(mat[:, None], rng.colour(_ANY, (0.1, 0.75), (0.25, 0.85)), bare)
    batch["patch"] = np.where(mat[:, None], rng.either(0.5, rng.colour(_ANY, (0, 0.3), (0.6, 1)), floor), bare)
    batch["patch_scale"] = rng.log_uniform(6, 90)
    batch["grain"], batch["grain_scale"] = rng.log_uniform(0.004, 0.16), rng.log_uniform(150, 2500)
    batch["grain_stretch"] = np.where(wooden, rng.log_uniform(0.03, 0.3), 1)
    tiled, side = (rng.uniform(0, 1) < 0.25) & ~mat, rng.log_uniform(0.15, 0.7)
    planks = np.stack([rng.uniform(0.4, 2), rng.log_uniform(0.06, 0.25)], axis=1)
    batch["tile"] = np.where(wooden[:, None], planks, (side * tiled)[:, None])
    batch["stagger"] = np.where(wooden, rng.uniform(0.2, 0.5), rng.either(0.15, 0.5, 0))
    batch["tile_tone"] = rng.log_uniform(0.02, 0.4)
    batch["joint_width"] = rng.log_uniform(0.002, np.where(wooden, 0.004, 0.011))
    batch["joint_tone"] = rng.either(0.65, rng.uniform(-0.8, -0.1), rng.uniform(0.1, 0.7))
    shiny = rng.uniform(0, 1) < 0.5
    batch["gloss"] = shiny * rng.uniform(0.1, 0.7)
    lamps = rng.either(0.7, rng.uniform(0.3, 1.8), 0) * shiny, rng.log_uniform(2.5, 8)
    sizes = rng.log_uniform(0.04, 0.22), rng.log_uniform(0.015, 0.07), rng.log_uniform(0.6, 6)
    batch["ceiling"] = np.stack([*lamps, *sizes], axis=1)


def _tape(batch: Array, rng: _Sampler) -> Array:
    """White, dark or coloured, and never lost in the floor. On a smooth one, faint tape still shows."""
    floor = batch["road"]
    least = np.minimum(0.09 + 1.5 * batch["grain"] + 0.1 * (batch["tile"][:, 0] > 0), 0.25)
    white = rng.colour(_ANY, (0, 0.1), (np.minimum(floor.max(axis=1) + least, 1), 1))
    dark = floor * rng.uniform(0.05, 0.6)[:, None] * rng.triple(0.7, 1.3)
    tape = rng.either(0.4, white, rng.either(0.25, dark, rng.colour(_ANY, (0.3, 1), (0.25, 0.9))))
    safe = np.where(floor.min(axis=1, keepdims=True) > 0.68, dark, white)
    return np.where((np.abs(tape - floor).max(axis=1) < least)[:, None], safe, tape)


def _lay_tape(batch: Array, rng: _Sampler) -> None:
    floor = batch["road"]
    batch["edge"] = _tape(batch, rng)
    batch["other_edge"] = rng.either(0.5, batch["edge"], _tape(batch, rng))
    batch["edge_swaps"] = rng.either(0.5, rng.log_uniform(0.15, 1), 0)
    batch["edge_width"], batch["edge_place"] = rng.log_uniform(0.015, 0.065), 1
    batch["wear"] = rng.either(0.2, rng.uniform(0, 0.4), 0)
    batch["line_width"], batch["dash_period"] = rng.log_uniform(0.018, 0.06), rng.log_uniform(0.1, 0.6)
    batch["dash_duty"] = rng.either(0.7, rng.uniform(0.35, 0.72), 1)
    yellow = rng.colour((25, 66), (0.25, 1), (np.clip(floor.max(axis=1) + 0.2, 0.6, 1), 1))
    yellow[:, 2] = np.where(floor.max(axis=1) > 0.6, yellow[:, 2] / 2, yellow[:, 2])
    # A solid line of any other colour would be taken for an edge.
    batch["line"] = np.where(batch["dash_duty"][:, None] < 1, rng.either(0.75, yellow, _tape(batch, rng)), yellow)
    batch["start_period"] = rng.either(0.25, rng.uniform(3, 12), 0)


def _furnish(batch: Array, rng: _Sampler) -> None:
    batch["furniture"] = rng.uniform(0.05, 0.7)
    room = rng.colour(_ANY, (0, 0.25), (0.35, 1))
    batch["room"] = room = rng.either(0.3, batch["road"] * rng.uniform(0.7, 1.3)[:, None], room)
    batch["horizon"], batch["zenith"] = room, room * rng.uniform(0.5, 1.1)[:, None]
    for shade in range(4):
        dull = rng.either(0.6, rng.colour(_ANY, (0, 0.25), (0.02, 0.9)), rng.colour(_ANY, (0.2, 0.8), (0.1, 0.8)))
        batch["backdrop"][:, shade] = rng.either(0.4, room * rng.uniform(0.7, 1.1)[:, None], dull)
    batch["skyline"], batch["backdrop_range"] = rng.log_uniform(0.1, 2.5), rng.log_uniform(3, 12)
    batch["backdrop_scale"][:, 1] *= rng.log_uniform(0.1, 1)
    batch["haze"] = 0
    batch["shadow"] = rng.either(0.55, rng.uniform(0.55, 0.9)[:, None] * np.ones(3), 1)
    batch["shadow_scale"], batch["shadow_edge"] = rng.log_uniform(8, 80), rng.log_uniform(0.2, 2)
    exposure = (0.42 / batch["road"].mean(axis=1)) ** 0.5
    exposure *= rng.either(0.75, rng.log_uniform(0.7, 1.3), rng.log_uniform(0.3, 2.1))  # Dim, or burnt out.
    batch["gain"] = exposure[:, None] * rng.triple(0.88, 1.12)
    batch["veil"] = rng.uniform(-0.03, 0.12) * np.minimum(exposure, 1)
    batch["noise"] = rng.log_uniform(0.002, 0.02)


def _mount_any_camera(batch: Array, rng: _Sampler) -> None:
    """From a Raspberry Pi camera's plain lens to a fisheye, on the mounts that Donkey Cars have."""
    lens, wide = batch["lens"], rng.uniform(0, 1) < 0.8
    lens["height"] = rng.log_uniform(0.11, 0.26)
    lens["focal"] = np.where(wide, rng.log_uniform(55, 95), rng.log_uniform(95, 140))
    lens["pitch"] = np.arctan((60 - rng.uniform(12, np.where(wide, 58, 42))) / lens["focal"])  # By the horizon's row.
    lens["roll"] = np.radians(rng.uniform(-3.5, 3.5))
    lens["barrel"] = wide * rng.either(0.8, rng.uniform(0.1, 0.5) * np.minimum(lens["focal"] / 70, 1) ** 2, 0)


def _mark(batch: Array, marking: Array, rng: _Sampler, plain: bool) -> None:
    """Take the centre line from the tracks that have `edges` or `walls` alone."""
    edged, walled = marking == "edges", marking == "walls"
    batch["line_width"][edged | walled] = 0
    batch["edge_width"][edged] = np.maximum(batch["edge_width"][edged], 0.015)
    batch["edge_place"][edged] = 1
    batch["edge_width"][walled] = 0
    batch["wall_height"][walled] = 0.12
    if plain:
        return
    batch["edge_dashed"] = edged * rng.either(0.06, 1, 0)
    batch["wall_height"] = walled * rng.log_uniform(0.06, 0.3)
    batch["wall_points"] = np.floor(rng.uniform(2, 7))
    colour = rng.either(0.5, rng.colour(_ANY, (0, 0.1), (0.6, 1)), _tape(batch, rng))
    batch["walls"][:, 0] = colour
    batch["walls"][:, 1] = rng.either(0.75, colour * rng.uniform(0.85, 1)[:, None], _tape(batch, rng))
