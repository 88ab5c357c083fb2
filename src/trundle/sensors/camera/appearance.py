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


def _plain(value: ArrayLike) -> Any:
    """A float32 field, and its value in Unity's generated track."""
    return np.dtype(("f4", np.shape(value)), metadata={"plain": value})


class Appearance(records.Record):
    """Colours are RGB in 0..1."""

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
    other_edge: Array = _plain((0.9, 0.9, 0.9))  # the right edge's colour, and the start line's
    edge_swaps: float = _plain(0.0)  # times in a metre that the edges trade colours
    edge_dashed: float = _plain(0.0)  # 1 if the edges are dashed as the line is
    start_period: float = _plain(0.0)  # m between stripes across the road; 0 for none
    tile: Array = _plain((0.0, 0.0))  # m, a tile's or plank's length and width; 0 for a seamless floor
    stagger: float = _plain(0.0)  # of a tile's length, from one row to the next
    tile_tone: float = _plain(0.0)  # how much tiles differ in brightness
    joint_width: float = _plain(0.0)  # m
    joint_tone: float = _plain(0.0)  # brightness added in a joint
    grain_stretch: float = _plain(1.0)  # below 1, the grain runs along the planks
    gloss: float = _plain(0.0)  # how much of the room the floor mirrors
    ceiling: Array = _plain((0.0, 0.1, 0.1, 0.1, 1.0))  # mirrored lamps: strength, per metre, two half-sizes, sharpness
    wall_height: float = _plain(0.0)  # m, of walls along both edges; 0 for none
    wall_points: float = _plain(3.0)  # points of the road that one of its panels spans
    walls: Array = _plain(np.ones((2, 3)))  # panels take these colours in turn
    furniture: float = _plain(0.0)  # chance of a piece, or of a room's wall, for each half metre of road
    room: Array = _plain((0.8, 0.8, 0.8))  # the colour of the room's walls


APPEARANCE = records.dtype(Appearance)


def uniforms(*parts: int | Array) -> Array:
    """Uniform in 0..1, and the same in every version of NumPy."""
    return (mix_keys(*parts) >> np.uint64(11)) * 2.0**-53


@functools.cache
def noise_texture() -> Array:
    """(TILE * TILE,) int8 cloudy noise that tiles, with a standard deviation of 32."""
    white = uniforms(mix_keys(np.arange(TILE * TILE)), 1).reshape(TILE, TILE)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(TILE), np.fft.fftfreq(TILE)))
    cloud = np.fft.irfft2(np.fft.rfft2(white) / (frequency + 0.012) ** 1.8)
    return np.clip((cloud - cloud.mean()) * 32 / cloud.std(), -127, 127).astype(np.int8).ravel()
