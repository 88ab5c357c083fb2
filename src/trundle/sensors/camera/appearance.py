"""What a road scene looks like: paint, surfaces, light, backdrop and the camera's flaws."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trundle.core import records
from trundle.core.portable import Array
from trundle.core.rng import keys as mix_keys
from trundle.sensors.camera.lens import Lens

TILE = 512
"""Texels along a side of the noise texture."""

_MAX_DRAWS = 200


def _plain(value: ArrayLike) -> Any:
    """A float32 field, and its value in Unity's generated track."""
    return np.dtype(("f4", np.shape(value)), metadata={"plain": value})


class Appearance(records.Record):
    """Colours are RGB in 0..1. Checkpoints hold its bytes, so the fields keep their order."""

    key: np.uint64 = records.array((), "u8")
    lens: Lens
    line: Array = _plain((0.84, 0.655, 0.337))
    line_width: float = _plain(0.036)  # m; 0 for a road with no line
    dash_period: float = _plain(1.0)  # m
    dash_duty: float = _plain(1.0)  # the painted share of a period
    wear: float = _plain(0.0)  # how much of the paint has rubbed off
    edge: Array = _plain((0.9, 0.9, 0.9))
    edge_width: float = _plain(0.031)  # m
    edge_place: float = _plain(0.8)  # as a share of the road's half-width
    road: Array = _plain((0.475, 0.455, 0.435))
    road_scale: float = _plain(1.0)  # painted width over true width
    stain: Array = _plain((0.475, 0.455, 0.435))  # the road's second colour
    verge: Array = _plain((0.22, 0.27, 0.1))
    patch: Array = _plain((0.22, 0.27, 0.1))  # the verge's second colour
    patch_scale: float = _plain(30.0)  # texels per metre
    grain: float = _plain(0.04)
    grain_scale: float = _plain(400.0)  # texels per metre
    shadow: Array = _plain((1.0, 1.0, 1.0))  # what is left of the light in shade
    shadow_level: float = _plain(1.0)  # standard deviations of noise above which it is shady
    shadow_scale: float = _plain(60.0)  # texels per metre
    shadow_edge: float = _plain(3.0)  # sharpness
    haze: float = _plain(0.0)  # per metre
    horizon: Array = _plain((0.8, 0.9, 0.95))
    zenith: Array = _plain((0.4, 0.5, 0.68))
    skyline: float = _plain(0.0)  # the backdrop's height as an elevation
    skyline_ragged: float = _plain(0.0)
    backdrop: Array = _plain(np.zeros((4, 3)))
    backdrop_scale: Array = _plain((1.0, 1.0))  # texture tiles per turn; tiles per unit of elevation
    backdrop_range: float = _plain(30.0)  # m at which the ground ends
    lamps: float = _plain(9.0)  # standard deviations of noise above which the backdrop is a lamp
    cone: Array = _plain((0.85, 0.3, 0.18))
    cone_height: float = _plain(0.16)  # m
    cone_band: float = _plain(0.0)  # whiteness of a reflective band
    clutter: float = _plain(0.0)  # chance of a prop for each half metre of road
    gain: Array = _plain((1.0, 1.0, 1.0))
    veil: float = _plain(0.0)  # light added everywhere
    vignette: Array = _plain((0.0, 0.0, 0.0))
    glare: Array = _plain(np.zeros((3, 5)))  # bearing (rad), row, half-width and half-height (px), strength
    blur: Array = _plain((0.0, 0.0))  # across and down, 0..1
    noise: float = _plain(0.0)


APPEARANCE = records.dtype(Appearance)


def _uniforms(*parts: int | Array) -> Array:
    """Uniform in 0..1, and the same in every version of NumPy."""
    return (mix_keys(*parts) >> np.uint64(11)) * 2.0**-53


@functools.cache
def noise_texture() -> Array:
    """(TILE * TILE,) int8 cloudy noise that tiles, with a standard deviation of 32."""
    white = _uniforms(mix_keys(np.arange(TILE * TILE)), 1).reshape(TILE, TILE)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(TILE), np.fft.fftfreq(TILE)))
    cloud = np.fft.irfft2(np.fft.rfft2(white) / (frequency + 0.012) ** 1.8)
    return np.clip((cloud - cloud.mean()) * 32 / cloud.std(), -127, 127).astype(np.int8).ravel()


class _Sampler:
    """One random number for each key at every call, so that an appearance depends on its own key alone."""

    def __init__(self, keys: Array) -> None:
        self._draws = iter(_uniforms(keys, np.arange(1, _MAX_DRAWS)[:, None]))

    def uniform(self, low: ArrayLike, high: ArrayLike) -> Array:
        return low + np.subtract(high, low) * next(self._draws)

    def log_uniform(self, low: float, high: float) -> Array:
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


def make_appearances(keys: Array, lens: tuple[float, ...], variety: str, clutter: float) -> Array:
    """One `Appearance` for each uint64 key, seen through the fields of a `Lens`.

    `plain` is always the same. `varied` changes everything that differs between two days on one kind of
    track, and shakes the lens a little. `wild` also changes the camera and the sizes of road and paint.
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
        if variety == "wild":
            _vary_sizes(batch, rng)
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
