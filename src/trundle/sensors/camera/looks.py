"""What a road scene looks like: paint, surfaces, light, backdrop and the camera's flaws."""

import functools
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from trundle.core.portable import Array
from trundle.core.rng import keys as stream_keys
from trundle.sensors.camera.lens import LENS

Variety = Literal["plain", "varied", "wild"]

TILE = 512
"""Texels along a side of the noise texture."""

_MAX_DRAWS = 200

_PLAIN: dict[str, Any] = {  # Unity's generated track. Colours are RGB in 0..1.
    "line": (0.84, 0.655, 0.337),
    "line_width": 0.036,  # m; 0 for a road with no line
    "dash_period": 1.0,  # m
    "dash_duty": 1.0,  # the painted share of a period
    "wear": 0.0,  # how much of the paint has rubbed off
    "edge": (0.9, 0.9, 0.9),
    "edge_width": 0.031,  # m
    "edge_place": 0.8,  # as a share of the road's half-width
    "road": (0.475, 0.455, 0.435),
    "road_scale": 1.0,  # painted width over true width
    "stain": (0.475, 0.455, 0.435),  # the road's second colour
    "verge": (0.22, 0.27, 0.1),
    "patch": (0.22, 0.27, 0.1),  # the verge's second colour
    "patch_scale": 30.0,  # texels per metre
    "grain": 0.04,
    "grain_scale": 400.0,  # texels per metre
    "shadow": (1.0, 1.0, 1.0),  # what is left of the light in shade
    "shadow_level": 1.0,  # standard deviations of noise above which it is shady
    "shadow_scale": 60.0,  # texels per metre
    "shadow_edge": 3.0,  # sharpness
    "haze": 0.0,  # per metre
    "horizon": (0.8, 0.9, 0.95),
    "zenith": (0.4, 0.5, 0.68),
    "skyline": 0.0,  # the backdrop's height as a slope
    "skyline_ragged": 0.0,
    "backdrop": np.zeros((4, 3)),
    "backdrop_scale": (1.0, 1.0),  # texture tiles per turn; tiles per unit of slope
    "backdrop_range": 30.0,  # m at which the ground ends
    "lamps": 9.0,  # standard deviations of noise above which the backdrop is a lamp
    "cone": (0.85, 0.3, 0.18),
    "cone_height": 0.16,  # m
    "cone_band": 0.0,  # whiteness of a reflective band
    "clutter": 0.0,  # chance of a prop for each half metre of road
    "gain": (1.0, 1.0, 1.0),
    "veil": 0.0,  # light added everywhere
    "vignette": (0.0, 0.0, 0.0),
    "glare": np.zeros((3, 5)),  # reflections: bearing (rad), row, half-width and half-height (px), strength
    "blur": (0.0, 0.0),  # across and down, 0..1
    "noise": 0.0,
}

LOOK = np.dtype(
    [("key", np.uint64), ("lens", LENS), *((name, np.float32, np.shape(v)) for name, v in _PLAIN.items())],
    align=True,
)


def _units(*parts: int | Array) -> Array:
    """Uniform in 0..1, and the same in every version of NumPy."""
    return (stream_keys(*parts) >> np.uint64(11)) * 2.0**-53


@functools.cache
def noise_texture() -> Array:
    """(TILE * TILE,) int8 cloudy noise that tiles, with a standard deviation of 32."""
    white = _units(stream_keys(np.arange(TILE * TILE)), 1).reshape(TILE, TILE)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(TILE), np.fft.fftfreq(TILE)))
    cloud = np.fft.irfft2(np.fft.rfft2(white) / (frequency + 0.012) ** 1.8)
    return np.clip((cloud - cloud.mean()) * 32 / cloud.std(), -127, 127).astype(np.int8).ravel()


class _Dice:
    """One random number for each key at every call, so that a look depends on its own key alone."""

    def __init__(self, keys: Array) -> None:
        self._draws = iter(_units(keys, np.arange(1, _MAX_DRAWS)[:, None]))

    def between(self, low: ArrayLike, high: ArrayLike) -> Array:
        return low + np.subtract(high, low) * next(self._draws)

    def spread(self, low: float, high: float) -> Array:
        """Uniform in the logarithm."""
        return np.exp(self.between(np.log(low), np.log(high)))

    def either(self, chance: float, this: ArrayLike, otherwise: ArrayLike) -> Array:
        chosen = self.between(0, 1) < chance
        return np.where(chosen[:, None] if np.ndim(this) == 2 else chosen, this, otherwise)

    def triple(self, low: float, high: float) -> Array:
        return np.stack([self.between(low, high) for _ in range(3)], axis=1)

    def colour(self, hue: tuple, saturation: tuple, value: tuple) -> Array:
        """(n, 3) RGB from ranges of hue (degrees), saturation and value."""
        h, s, v = (self.between(*bounds)[:, None] for bounds in (hue, saturation, value))
        sector = (np.array([5, 3, 1]) + h / 60) % 6
        return v * (1 - s * np.clip(np.minimum(sector, 4 - sector), 0, 1))


def make_looks(keys: Array, lens: Array, variety: Variety, clutter: float) -> Array:
    """One `LOOK` for each uint64 key, seen through a `LENS`.

    `plain` is always the same. `varied` changes everything that differs between two days on one kind of
    track, and shakes the lens a little. `wild` also changes the camera and the sizes of road and paint.
    """
    looks = np.zeros(len(keys), LOOK).view(np.recarray)
    for name, value in _PLAIN.items():
        looks[name] = value
    looks.key, looks.lens, looks.clutter = keys, lens, clutter
    if variety != "plain":
        dice = _Dice(keys)
        for vary in (_vary_surfaces, _vary_light, _vary_backdrop, _vary_camera):
            vary(looks, dice)
        if variety == "wild":
            _vary_sizes(looks, dice)
    return looks


_ANY = (0, 360)


def _vary_surfaces(looks: Array, dice: _Dice) -> None:
    tinted = dice.either(0.6, dice.colour((25, 80), (0.15, 0.6), (0.2, 0.65)), dice.colour(_ANY, (0, 0.4), (0.15, 0.6)))
    looks["road"] = road = dice.either(0.35, tinted, dice.colour(_ANY, (0, 0.15), (0.12, 0.7)))
    brighter = np.maximum(0.6, road.max(axis=1) + 0.2)
    looks["line"] = dice.colour((34, 64), (0.38, 0.95), (brighter, 1.0))
    looks["edge"] = dice.colour((20, 70), (0, 0.16), (brighter, 1.0))
    looks["stain"] = road * dice.between(0.7, 1.3)[:, None] * dice.triple(0.9, 1.1)
    outdoors = dice.either(
        0.6, dice.colour((55, 130), (0.3, 0.8), (0.15, 0.55)), dice.colour((25, 55), (0.1, 0.4), (0.5, 0.9))
    )
    verge = dice.either(0.5, outdoors, dice.colour(_ANY, (0, 0.7), (0.1, 0.85)))
    looks["verge"] = verge = dice.either(0.25, road, verge)
    looks["patch"] = dice.either(0.4, dice.colour(_ANY, (0, 0.6), (0.2, 1)), verge * dice.between(0.6, 1.2)[:, None])
    looks["patch_scale"] = dice.spread(8, 60)
    looks["grain"], looks["grain_scale"] = dice.spread(0.01, 0.12), dice.spread(100, 900)
    looks["line_width"] = dice.between(0.032, 0.04)
    looks["wear"] = dice.either(0.3, dice.between(0, 0.45), 0)
    looks["dash_period"] = dice.spread(0.12, 0.45)
    looks["dash_duty"] = dice.either(0.5, dice.between(0.4, 0.72), 1)
    looks["cone"] = dice.colour((-8, 24), (0.6, 1), (0.65, 1))
    looks["cone_height"] = dice.between(0.12, 0.2)
    looks["cone_band"] = dice.either(0.3, dice.between(0.6, 1), 0)


def _vary_light(looks: Array, dice: _Dice) -> None:
    shade = dice.between(0.3, 0.85)[:, None] * (1 + dice.between(0, 0.25)[:, None] * np.array([-1, 0, 1]))
    looks["shadow"] = dice.either(0.55, shade, 1)
    looks["shadow_level"] = dice.between(-0.3, 1.3)
    looks["shadow_scale"], looks["shadow_edge"] = dice.spread(20, 220), dice.spread(0.7, 8)
    looks["haze"] = dice.either(0.3, dice.between(0, 0.1), 0)
    warmth = dice.between(-0.14, 0.16)[:, None] * np.array([0.6, 0.2, -1.2])
    exposure = (0.4 / (looks["road"] * (1 + looks["shadow"]) / 2).mean(axis=1)) ** 0.3  # Partly automatic.
    looks["gain"] = (exposure * dice.spread(0.65, 1.25))[:, None] * (1 + warmth) * dice.triple(0.95, 1.05)
    looks["veil"] = dice.between(-0.06, 0.1)
    shiny = dice.either(0.4, 1, 0)
    for spot in range(3):
        shape = dice.between(-3.2, 3.2), dice.between(50, 105), dice.spread(4, 30), dice.spread(10, 40)
        looks["glare"][:, spot] = np.stack([*shape, shiny * dice.between(0.1, 0.6)], axis=1)


def _vary_backdrop(looks: Array, dice: _Dice) -> None:
    looks["horizon"] = dice.either(
        0.6, dice.colour((180, 230), (0, 0.3), (0.7, 1)), dice.colour(_ANY, (0, 0.4), (0.05, 0.9))
    )
    looks["zenith"] = looks["horizon"] * dice.between(0.4, 1)[:, None] * np.array([0.8, 0.9, 1.1])
    looks["skyline"] = dice.either(0.8, dice.spread(0.05, 2.5), 0)
    looks["skyline_ragged"] = dice.between(0, 0.8)
    for shade in range(4):
        leafy = dice.colour((20, 130), (0.2, 0.8), (0.05, 0.6))
        looks["backdrop"][:, shade] = dice.either(0.5, leafy, dice.colour(_ANY, (0, 0.6), (0.05, 0.9)))
    looks["backdrop_scale"] = np.stack([np.round(dice.spread(1, 6)), dice.spread(0.05, 0.8)], axis=1)
    looks["backdrop_range"] = dice.spread(5, 30)
    looks["lamps"] = dice.either(0.35, dice.between(1.2, 2.2), 9)


def _vary_camera(looks: Array, dice: _Dice) -> None:
    lens = looks["lens"]
    lens["height"] *= dice.between(0.94, 1.06)
    lens["focal"] *= dice.between(0.96, 1.04)
    lens["pitch"] += np.radians(dice.between(-2.5, 2.5))
    lens["roll"] += np.radians(dice.between(-2, 2))
    lens["yaw"] += np.radians(dice.between(-1, 1))
    looks["vignette"] = dice.either(0.5, dice.between(0, 0.4)[:, None] * dice.triple(0.6, 1.2), 0)
    blur = dice.between(0, 1)
    looks["blur"] = np.stack([blur, blur * dice.between(0.3, 1)], axis=1)
    looks["noise"] = dice.spread(0.003, 0.035)


def _vary_sizes(looks: Array, dice: _Dice) -> None:
    lens = looks["lens"]
    lens["height"] = dice.spread(0.12, 0.32)
    lens["focal"] = dice.spread(52, 130)
    lens["pitch"] = np.arctan((60 - dice.between(5, 62)) / lens["focal"])  # By the horizon's row.
    lens["roll"] = np.radians(dice.between(-6, 6))
    lens["barrel"] = dice.either(0.6, dice.between(0, 0.4) * (lens["focal"] / 100) ** 2, 0)
    looks["line_width"] = dice.either(0.04, 0, dice.spread(0.018, 0.065))
    looks["dash_period"] = dice.spread(0.08, 0.5)
    looks["road_scale"] = dice.spread(0.35, 1.5)
    looks["edge_width"] = dice.either(0.1, 0, dice.spread(0.02, 0.08))
    looks["edge_place"] = dice.either(0.5, 1, dice.between(0.7, 1))
