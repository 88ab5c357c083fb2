"""A front camera on a road, rendered on the CPU: ground, then backdrop, then props, then the sensor."""

import functools
import math

import numpy as np
from numpy import float32 as f32

from trundle.core import threads
from trundle.core.jit import borrow, device, kernel
from trundle.core.portable import Array, Record
from trundle.sensors.camera.ground import (
    HALF,
    ONE,
    SCANLINE,
    SEGMENT,
    View,
    cast_rays,
    find_road,
    gather_segments,
    paint_ground,
    unit,
)
from trundle.sensors.camera.lens import HEIGHT, WIDTH, eye
from trundle.sensors.camera.looks import noise_texture
from trundle.sensors.camera.scenery import MAX_PROPS, PROP, gather_props, paint_backdrop, paint_props, trace_skyline

MAX_CONES = 16

SHOT = np.dtype(
    [
        ("x", np.float64),  # m, the car's centre
        ("y", np.float64),
        ("heading", np.float64),
        ("road", np.int64),  # which of the roads
        ("points", np.int64),  # how many of its rows are used
        ("spacing", np.float64),  # m between them
        ("frame", np.int64),  # picks the sensor's noise
        ("cone_count", np.int64),
        ("cones", np.float64, (MAX_CONES, 3)),  # x, y, radius
    ]
)

_SPECKLES = 1 << 14
_ROW = np.dtype([("rgb", f32, (3, WIDTH))])
_SENSOR = np.dtype([("padded", f32, (3, WIDTH + 16)), ("levels", np.int32, (3, WIDTH))])


def render(shots: Array, looks: Array, roads: Array, out: Array | None = None) -> Array:
    """Take each `SHOT` with its `LOOK`, and return (n, 120, 160, 3) uint8 RGB pictures.

    `roads` is (any, points, 4) float32: evenly spaced x, y of the centre line and the road's width to its
    left and right, in metres. A loop repeats its first point.
    """
    out = np.empty((len(shots), HEIGHT, WIDTH, 3), np.uint8) if out is None else out
    flat = out.reshape(len(shots), HEIGHT, WIDTH * 3)
    arguments = np.asarray(shots), np.asarray(looks), roads, noise_texture(), _speckles(), flat
    threads.split(_render, len(shots), *arguments, grain=2)
    return out


@functools.cache
def _speckles() -> Array:
    return np.random.default_rng(0).standard_normal(_SPECKLES + WIDTH, f32)


@kernel
def _render(
    first: int,
    stop: int,
    shots: Array,
    looks: Array,
    roads: Array,
    texture: Array,
    speckles: Array,
    out: Array,
) -> None:
    line, sensor, rows = np.zeros(1, SCANLINE), np.zeros(1, _SENSOR), np.zeros(HEIGHT, _ROW)
    segments, props = np.zeros(roads.shape[1], SEGMENT), np.zeros(MAX_PROPS, PROP)
    texture, speckles, out = borrow(texture), borrow(speckles), borrow(out)
    for index in range(first, stop):
        shot, look = shots[index], looks[index]
        road = roads[shot.road, : shot.points]
        view = eye(look.lens, shot.x, shot.y, shot.heading)
        count = gather_segments(segments, look, view, road, shot.spacing)
        _paint_scene(rows, line[0], look, view, segments[:count], texture)
        count = gather_props(props, look, view, road, shot.spacing, shot.cones[: shot.cone_count])
        paint_props(rows, look.lens, props[:count], texture)
        _add_glare(rows, look, shot.heading)
        _expose(rows, sensor[0], look, speckles, shot.frame, out[index])


@device
def _paint_scene(rows: Array, line: Record, look: Record, view: View, segments: Array, texture: Array) -> None:
    trace_skyline(line, look, view, texture)
    for row in range(HEIGHT):
        cast_rays(line, look.lens, row)
        if line.near < look.backdrop_range * 1.5:
            find_road(line, look.lens, segments)
            paint_ground(line, look, view, texture)
        if line.far >= look.backdrop_range:
            paint_backdrop(line, look, texture)
        kept = rows[row]
        for channel in range(3):
            for c in range(WIDTH):
                kept.rgb[channel, c] = line.rgb[channel, c]


@device
def _add_glare(rows: Array, look: Record, heading: float) -> None:
    """Lamps mirrored in a shiny floor."""
    profile = np.empty(WIDTH, f32)
    for spot in range(len(look.glare)):
        bearing, middle, half_width, half_height, strength = look.glare[spot]
        if strength <= 0.0:
            continue
        # Twice in each half turn, so that one is usually in view.
        column = WIDTH / 2 + ((heading - bearing) % (math.pi / 2) - math.pi / 4) * (WIDTH + 60) / (math.pi / 2)
        for c in range(WIDTH):
            profile[c] = max(0.0, 1.0 - ((c - column) / half_width) ** 2) ** 2
        for row in range(max(0, int(middle - half_height)), min(HEIGHT, int(middle + half_height))):
            amount = f32(strength * max(0.0, 1.0 - ((row - middle) / half_height) ** 2) ** 2)
            for channel in range(3):
                values = rows[row].rgb[channel]
                for c in range(WIDTH):
                    values[c] += amount * profile[c] * (ONE - values[c])


@device
def _expose(rows: Array, sensor: Record, look: Record, speckles: Array, frame: int, out: Array) -> None:
    """Blur, darken the corners, add noise and round to bytes."""
    beside, apart = look.blur[0] * f32(0.24), look.blur[0] * look.blur[0] * f32(0.12)
    middle = ONE - f32(2.0) * (beside + apart)
    vertical, veil, noise = look.blur[1] * f32(0.3), look.veil, look.noise
    luck = look.key + np.uint64(frame) * np.uint64(0x9E3779B97F4A7C15)
    for row in range(HEIGHT):
        above, here, below = rows[max(row - 1, 0)], rows[row], rows[min(row + 1, HEIGHT - 1)]
        for channel in range(3):
            padded = sensor.padded[channel]
            for c in range(WIDTH):
                value = here.rgb[channel, c]
                padded[c + 2] = value + vertical * (above.rgb[channel, c] + below.rgb[channel, c] - value - value)
            padded[0] = padded[1] = padded[2]
            padded[WIDTH + 2] = padded[WIDTH + 3] = padded[WIDTH + 1]
        rise = f32((row - HEIGHT / 2) ** 2)
        for channel in range(3):
            luck = luck * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            first = (luck >> np.uint64(40)) % np.uint64(_SPECKLES)
            gain, vignette, padded = look.gain[channel], look.vignette[channel] * f32(1e-4), sensor.padded[channel]
            for c in range(WIDTH):
                value = middle * padded[c + 2] + beside * (padded[c + 1] + padded[c + 3])
                value += apart * (padded[c] + padded[c + 4])
                aside = f32(np.int32(c)) - f32(WIDTH / 2)
                value = value * gain * (ONE - vignette * (aside * aside + rise)) + veil
                value += noise * speckles[first + np.uint64(c)]
                sensor.levels[channel, c] = np.int32(unit(value) * f32(255.0) + HALF)
        pixels = out[row]
        for c in range(WIDTH):
            for channel in range(3):
                pixels[3 * c + channel] = sensor.levels[channel, c]
