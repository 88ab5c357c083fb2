"""A front camera on a road, rendered on the CPU: ground, backdrop, panels, props, and then the sensor."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32 as f32

from trundle.core import records, threads
from trundle.core.jit import device, kernel
from trundle.core.lanes import lanes, numbers
from trundle.core.portable import Array
from trundle.sensors.camera import ground, panels, scenery
from trundle.sensors.camera.appearance import Appearance, noise_texture
from trundle.sensors.camera.ground import HALF, ONE, Row, Scanline, units
from trundle.sensors.camera.lens import HEIGHT, WIDTH, View, camera_view
from trundle.sensors.camera.panels import Panel
from trundle.worlds.tracks.road import POSE, Course, Pose


class _Sensor(records.Record):
    padded: Array = records.array((3, WIDTH + 16), "f4")
    levels: Array = records.array((3, WIDTH), "i4")


_SPECKLES = 1 << 14
_OPEN = f32(1e6)  # The depth of a pixel with no panel.
_SCANLINE, _SENSOR, _ROW = map(records.dtype, (Scanline, _Sensor, Row))
_PROP, _PANEL = records.dtype(scenery.Prop), records.dtype(Panel)


def render(cars: Array, frames: Array, courses: Array, appearances: Array, roads: Array, out: Array) -> Array:
    """Fill `out`, (n, 120, 160, 3) uint8 RGB, from n `Pose`s, `Course`s and `Appearance`s. `frames` seed the noise."""
    # Bare poses, or Numba would compile the renderer again for each record that extends them.
    shots = cars[list(POSE.names or ())].astype(POSE), frames.copy(), courses, appearances, roads
    threads.split(_render, len(cars), shots, noise_texture(), _speckles(), out.reshape(-1, HEIGHT, 3 * WIDTH), grain=2)
    return out


@functools.cache
def _speckles() -> Array:
    return np.random.default_rng(0).standard_normal(_SPECKLES + WIDTH, f32)


@kernel
def _render(first: int, stop: int, shots: tuple[Array, ...], texture: Array, speckles: Array, out: Array) -> None:
    cars, frames, courses, appearances, roads = shots
    line, sensor = np.zeros(1, _SCANLINE), np.zeros(1, _SENSOR)
    rows: Any = np.zeros(HEIGHT, _ROW)
    segments = np.zeros((ground.FIELDS, roads.shape[1]), f32)
    props: Any = np.zeros(scenery.MAX_PROPS, _PROP)
    upright: Any = np.zeros(panels.MAX_PANELS, _PANEL)
    for index in range(first, stop):
        car: Pose = cars[index]
        course: Course = courses[index]
        appearance: Appearance = appearances[index]
        road, view = roads[course.road, : course.points], camera_view(appearance.lens, car)
        count = ground.gather_segments(segments, appearance, view, road, course.spacing)
        standing = panels.gather_walls(upright, appearance, view, road, course.spacing)
        standing += panels.gather_furniture(upright[standing:], appearance, view, road, course.spacing)
        _paint_scene(rows, line[0], appearance, view, segments, count, upright[:standing], texture)
        count = scenery.gather_props(props, appearance, view, road, course)
        scenery.paint_props(rows, appearance.lens, props[:count], texture)
        if appearance.gloss > 0.0:
            _mirror_room(rows, appearance)
        _add_glare(rows, appearance, car.heading)
        _expose(rows, sensor[0], appearance, speckles, frames[index], out[index])


@device
def _paint_scene(
    rows: Sequence[Row],
    line: Scanline,
    appearance: Appearance,
    view: View,
    segments: Array,
    count: int,
    upright: Sequence[Panel],
    texture: Array,
) -> None:
    scenery.trace_skyline(line, appearance, view, texture)
    for row in range(HEIGHT):
        ground.cast_rays(line, appearance.lens, row)
        if line.near < appearance.backdrop_range * 1.5:
            ground.find_road(line, appearance.lens, segments, count)
            ground.paint_ground(line, appearance, view, texture)
        if line.far >= appearance.backdrop_range:
            scenery.paint_backdrop(line, appearance, texture)
        for c in range(WIDTH):
            line.depth[c] = _OPEN
        panels.paint_panels(line, appearance.lens, upright, row)
        kept = rows[row]
        for c in range(WIDTH):
            kept.depth[c] = line.depth[c]
        for channel in range(3):
            for c in range(WIDTH):
                kept.rgb[channel, c] = line.rgb[channel, c]


@device
def _mirror_room(rows: Sequence[Row], appearance: Appearance) -> None:
    """A shiny floor shows what is above the horizon, smeared downward, and most at a grazing angle."""
    horizon = int(HEIGHT / 2 - appearance.lens.focal * math.tan(appearance.lens.pitch)) + 3
    if not 0 < horizon < HEIGHT:
        return
    smeared, blur = rows[horizon].rgb.copy(), f32(0.6) * appearance.gloss
    for row in range(horizon + 1, HEIGHT):
        above, here = rows[max(2 * horizon - row, 0)], rows[row]
        amount = appearance.gloss * f32(0.7 * math.exp((horizon - row) / 25))
        for channel in range(3):
            for c in range(WIDTH):
                smeared[channel, c] += blur * (above.rgb[channel, c] - smeared[channel, c])
                change = amount * (smeared[channel, c] - here.rgb[channel, c])
                here.rgb[channel, c] += change if here.depth[c] == _OPEN else f32(0.0)


@device
def _add_glare(rows: Sequence[Row], appearance: Appearance, heading: float) -> None:
    """Lamps mirrored in a shiny floor."""
    profile = np.empty(WIDTH, f32)
    for spot in range(len(appearance.glare)):
        bearing, middle, half_width, half_height, strength = appearance.glare[spot]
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
def _expose(
    rows: Sequence[Row], sensor: _Sensor, appearance: Appearance, speckles: Array, frame: int, out: Array
) -> None:
    """Blur, darken the corners, add noise and round to bytes."""
    beside, apart = appearance.blur[0] * f32(0.24), appearance.blur[0] * appearance.blur[0] * f32(0.12)
    middle = ONE - f32(2.0) * (beside + apart)
    vertical, veil, noise = appearance.blur[1] * f32(0.3), appearance.veil, appearance.noise
    bits = appearance.key + np.uint64(frame) * np.uint64(0x9E3779B97F4A7C15)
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
            bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            first = (bits >> np.uint64(40)) % np.uint64(_SPECKLES)
            gain, padded = appearance.gain[channel], sensor.padded[channel]
            vignette = appearance.vignette[channel] * f32(1e-4)
            far_left, left, centre, right, far_right = padded, padded[1:], padded[2:], padded[3:], padded[4:]
            grains = speckles[first:]
            for at in lanes(WIDTH):
                value = middle * centre[at] + beside * (left[at] + right[at]) + apart * (far_left[at] + far_right[at])
                aside = numbers(at) - WIDTH / 2
                value = value * (gain - gain * vignette * (aside * aside + rise)) + (veil + noise * grains[at])
                sensor.levels[channel, at] = units(value) * 255 + HALF
        pixels = out[row]
        for c in range(WIDTH):
            for channel in range(3):
                pixels[3 * c + channel] = sensor.levels[channel, c]
