"""What stands above the ground in a picture: sky, backdrop, cones and clutter."""

import math
from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from trundle.core import records
from trundle.core.geometry import angle_of
from trundle.core.jit import device
from trundle.core.lanes import lanes, pick
from trundle.core.portable import Array
from trundle.core.rng import uniform
from trundle.sensors.camera.appearance import TILE, Appearance
from trundle.sensors.camera.ground import HALF, ONE, PER_LEVEL, SIGHT, Row, Scanline, texel, texel_index, unit, units
from trundle.sensors.camera.lens import F32, HEIGHT, WIDTH, Lens, View, project, relative
from trundle.worlds.tracks.road import Course

CONE, BOX, TREE, BALL, PERSON = range(5)
MAX_PROPS = 96


class Prop(records.Record):
    ahead: float = F32  # m, in the camera's frame
    left: float = F32
    radius: float = F32
    height: float = F32
    colour: Array = records.array(3, "f4")
    band: float = F32  # whiteness of a stripe round it
    shape: int = records.array((), "i4")


@device
def trace_skyline(line: Scanline, appearance: Appearance, view: View, texture: Array) -> None:
    heading, shift = math.atan2(view[3], view[2]), f32(appearance.key % np.uint64(TILE))
    line.summit = -np.inf
    for c in range(WIDTH):
        turns = (heading + angle_of(np.float64(appearance.lens.focal), WIDTH / 2 - c)) / math.tau + 1.0
        line.bearing[c] = turns * TILE * appearance.backdrop_scale[0]
        ragged = appearance.skyline_ragged * texel(texture, line.bearing[c], shift)
        line.skyline[c] = appearance.skyline * (ONE + ragged)
        line.summit = max(line.summit, line.skyline[c])


@device
def paint_backdrop(line: Scanline, appearance: Appearance, texture: Array) -> None:
    """Paint the sky and whatever is too far to move as the car does, over the far ground."""
    end, lamps = appearance.backdrop_range, appearance.lamps
    for at in lanes(WIDTH):
        height, beyond = units(line.elevation[at] * 3), line.ahead[at] >= end
        for channel in range(3):
            sky = appearance.horizon[channel] + (appearance.zenith[channel] - appearance.horizon[channel]) * height
            line.rgb[channel, at] = pick(beyond, sky, line.rgb[channel, at])
    if min(line.elevation[0], line.elevation[WIDTH // 2], line.elevation[WIDTH - 1]) > line.summit + f32(0.05):
        return
    rise, shift = appearance.backdrop_scale[1] * f32(TILE), f32(appearance.key % np.uint64(TILE)) + f32(TILE)
    for c in range(WIDTH):
        across, up = line.bearing[c], line.elevation[c] * rise + shift
        line.texels[0, c], line.texels[1, c] = texel_index(across, up), texel_index(up + up, across + across)
    for c in range(WIDTH):
        line.noise[0, c], line.noise[1, c] = texture[line.texels[0, c]], texture[line.texels[1, c]]
    shades = appearance.backdrop
    for at in lanes(WIDTH):
        shade, detail = (line.noise[0, at] * PER_LEVEL * 0.3 + HALF) * 3.99, line.noise[1, at] * PER_LEVEL
        shows = (line.ahead[at] >= end) & (line.elevation[at] < line.skyline[at])
        for channel in range(3):
            lower = pick(shade < 1, shades[0, channel], shades[1, channel])
            colour = pick(shade < 2, lower, pick(shade < 3, shades[2, channel], shades[3, channel]))
            lit = pick(detail > lamps, 1.3, colour * (1 + 0.25 * detail))
            line.rgb[channel, at] = pick(shows, lit, line.rgb[channel, at])


@device
def _in_sight(ahead: float, left: float) -> bool:
    return 0.0 < ahead < SIGHT and abs(left) < 2.0 * ahead + 0.8


@device
def gather_props(props: Sequence[Prop], appearance: Appearance, view: View, road: Array, course: Course) -> int:
    """Fill `props` with the cones and the clutter in sight, and count them.

    Clutter is stored nowhere: each half metre of road draws its prop anew from the appearance's key.
    """
    count, cones, spacing = 0, course.cones, course.spacing
    for cone in range(course.cone_count):
        ahead, left = relative(view, cones[cone, 0], cones[cone, 1])
        if _in_sight(ahead, left) and count < len(props):
            prop = props[count]
            prop.ahead, prop.left, prop.radius, prop.height = ahead, left, cones[cone, 2], appearance.cone_height
            prop.shape, prop.band = CONE, appearance.cone_band
            for channel in range(3):
                prop.colour[channel] = appearance.cone[channel]
            count += 1
    rng, draws = np.empty(1, np.uint64), np.empty(9)
    for index in range(0, len(road) - 1 if appearance.clutter > 0 else 0, max(1, int(0.5 / spacing + 0.5))):
        if count == len(props) or abs(road[index, 0] - view[0]) + abs(road[index, 1] - view[1]) > 2 * SIGHT:
            continue
        rng[0] = appearance.key + np.uint64(index)
        for draw in range(len(draws)):
            draws[draw] = uniform(rng, 0.0, 1.0)
        if draws[0] > appearance.clutter:
            continue
        prop = props[count]
        _random_prop(prop, draws, appearance.furniture > 0.0)
        clear = max(road[index, 2], road[index, 3]) * appearance.road_scale + prop.radius
        aside = math.copysign(clear + 0.05 + 10.0 * (draws[1] - 0.5) ** 2, draws[1] - 0.5) / spacing
        x = road[index, 0] - aside * (road[index + 1, 1] - road[index, 1])
        y = road[index, 1] + aside * (road[index + 1, 0] - road[index, 0])
        prop.ahead, prop.left = relative(view, x, y)
        if _in_sight(prop.ahead, prop.left) and off_road(road, x, y, clear):
            count += 1
    return count


@device
def off_road(road: Array, x: float, y: float, clearance: float) -> bool:
    for index in range(0, len(road), 3):
        if (road[index, 0] - x) ** 2 + (road[index, 1] - y) ** 2 < clearance**2:
            return False
    return True


@device
def _random_prop(prop: Prop, draws: Array, indoors: bool) -> None:
    """A prop from nine uniform draws."""
    prop.shape, prop.band, rgb = int(draws[2] * 4), 0.0, prop.colour
    prop.radius, prop.height = 0.04 + 0.3 * draws[3] ** 2, 0.08 + 1.2 * draws[4] ** 2
    for channel in range(3):
        rgb[channel] = (0.5 * draws[5 + channel] + 0.5 * draws[5]) ** 1.5
    if prop.shape == TREE and indoors:
        prop.shape, prop.radius, prop.height = PERSON, 0.15 + 0.1 * draws[3], 1.2 + 0.6 * draws[4]
        return
    if prop.shape == TREE:
        prop.radius, prop.height = 0.25 + 0.4 * draws[3], 0.8 + draws[4]
        rgb[0], rgb[1], rgb[2] = 0.1 + 0.25 * draws[5], 0.2 + 0.25 * draws[5], 0.15 * draws[6]
    elif prop.shape == BOX:
        prop.band = draws[8] if draws[8] > 0.6 else 0.0
    else:
        prop.radius = 0.04 + 0.1 * draws[3]
        prop.height = prop.radius * (3.0 if prop.shape == CONE else 0.8 + 1.2 * draws[4])
    if prop.shape != TREE and draws[8] < 0.35:  # Red to yellow, to be taken for paint.
        rgb[0], rgb[1], rgb[2] = 0.7 + 0.3 * draws[5], 0.15 + 0.7 * draws[6], 0.25 * draws[7]


@device
def _half_width(shape: int, up: float) -> float:
    """A prop's outline, as a share of its radius, at a share of its height."""
    if shape == CONE:
        return 1.0 if up < 0.08 else 0.85 - 0.73 * up
    if shape in (BOX, PERSON):
        return 1.0
    if shape == TREE:
        return 0.12 if up < 0.3 else math.sqrt(max(0.0, 1.0 - ((up - 0.64) / 0.36) ** 2))
    return math.sqrt(max(0.0, 1.0 - (2.0 * up - 1.0) ** 2))


@device
def paint_props(rows: Sequence[Row], lens: Lens, props: Sequence[Prop], texture: Array) -> None:
    """Paint props as cut-outs that face the camera, the farthest first."""
    for _ in range(len(props)):
        prop = props[0]
        for other in props:
            if other.ahead > prop.ahead:
                prop = other
        foot_column, foot, foot_depth = project(lens, prop.ahead, prop.left, 0.0)
        top_column, top, top_depth = project(lens, prop.ahead, prop.left, prop.height)
        ahead, prop.ahead = prop.ahead, -1.0
        if foot_depth <= 0.0 or top_depth <= 0.0 or foot - top < 0.5:
            continue
        radius = prop.radius * lens.focal / foot_depth
        base = radius * min(1.0, lens.height / foot_depth) if prop.shape == CONE else 0.0  # Its round foot.
        for row in range(max(0, int(top + 1.0)), min(HEIGHT, int(foot + base + 1.0))):
            up = max(0.0, (foot - row) / (foot - top))
            half = radius * _half_width(prop.shape, up) * (1.0 + up * (min(2.0, foot_depth / top_depth) - 1.0))
            if abs(row - foot) < base:
                disc = radius * math.sqrt(1.0 - ((row - foot) / base) ** 2)
                half = disc if row > foot else max(half, disc)
            middle, legs = foot_column + up * (top_column - foot_column), prop.shape == PERSON and up < 0.5
            if legs:
                _paint_span(rows[row], prop, ahead, middle - 0.65 * half, 0.3 * half, up, texture)
                middle, half = middle + 0.65 * half, 0.3 * half
            _paint_span(rows[row], prop, ahead, middle, half, up, texture)


@device
def _paint_span(row: Row, prop: Prop, ahead: float, middle: float, half: float, up: float, texture: Array) -> None:
    white = prop.band if 0.45 < up < 0.65 else 0.0
    leaves = prop.shape == TREE and up > 0.3
    for c in range(max(0, int(middle - half)), min(WIDTH, int(middle + half + 2.0))):
        if row.depth[c] < ahead:
            continue
        cover = unit(f32(half - abs(c - middle) + 0.5))
        across = (c - middle) / (half + 0.5)
        light = 0.85 + 0.2 * across
        if leaves:
            leaf = texel(texture, f32(300.0 + 60.0 * across), f32(150.0 * up + 999.0 * prop.radius))
            light += 0.35 * np.float64(leaf)
            cover *= unit(f32(leaf + 2.0 - 2.5 * abs(across)))
        for channel in range(3):
            colour = (prop.colour[channel] + white * (1.0 - prop.colour[channel])) * light
            row.rgb[channel, c] += (colour - row.rgb[channel, c]) * cover
