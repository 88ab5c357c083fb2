"""The ground as a camera sees it: which point each pixel shows, where that is on the road, and its colour.

Every inner loop runs along one `Scanline` in float32 with no branches, which lets LLVM use SIMD. The same
one serves every row in turn, so that it stays in the CPU's nearest cache.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from trundle.core import records
from trundle.core.jit import device, inline
from trundle.core.portable import Array
from trundle.sensors.camera.appearance import TILE, Appearance
from trundle.sensors.camera.lens import F32, HEIGHT, WIDTH, Lens, View, relative

SIGHT = 9.0
"""Metres beyond which neither road nor props are drawn. The road is two pixels below the horizon there."""

_PIXELS = records.array(WIDTH, "f4")


class Row(records.Record):
    rgb: Array = records.array((3, WIDTH), "f4")
    depth: Array = _PIXELS  # m ahead of the nearest panel, which hides props behind it


class Scanline(Row):
    ahead: Array = _PIXELS  # m, of the ground point in the camera's frame
    left: Array = _PIXELS
    elevation: Array = _PIXELS  # of the ray: its rise for each metre of depth
    nearest: Array = _PIXELS  # m², squared distance to the centre line
    along: Array = _PIXELS  # m along the road
    half_width: Array = _PIXELS  # m, of the road on this side; negative on the right
    footprint: Array = _PIXELS  # m that the pixel spans across the road
    grain: Array = _PIXELS  # brightness
    patch: Array = _PIXELS  # noise, in standard deviations
    shade: Array = _PIXELS  # 0..1
    line_paint: Array = _PIXELS  # the share of the pixel that each covers
    edge_paint: Array = _PIXELS
    asphalt: Array = _PIXELS
    other_edge: Array = _PIXELS  # 1 where the edge has its other colour
    bearing: Array = _PIXELS  # texels round the backdrop; this and the next hold for every row
    skyline: Array = _PIXELS  # the elevation of the backdrop's top
    texels: Array = records.array((3, WIDTH), "u4")  # where its noise is read
    noise: Array = records.array((4, WIDTH), "i1")
    near: float = F32  # the least and greatest `ahead`
    far: float = F32
    summit: float = F32  # the greatest `skyline`


class Segment(records.Record):
    ahead: float = F32  # m, of its first point in the camera's frame
    left: float = F32
    dx: float = F32  # its direction, as a unit vector
    dy: float = F32
    length: float = F32  # m
    start: float = F32  # m along the road
    left_width: float = F32  # m
    right_width: float = F32
    near: float = F32  # m ahead between which its slice of road lies
    far: float = F32


ZERO, HALF, ONE = f32(0.0), f32(0.5), f32(1.0)
_NOWHERE = f32(100.0)
_WRAP, PER_LEVEL = np.int32(TILE - 1), f32(1 / 32)
_BLOCK = 32  # Pixels that are skipped together when a segment is out of their reach.


@device
def unit(value: f32) -> f32:
    """Clamped to 0..1."""
    value = value if value > ZERO else ZERO
    return value if value < ONE else ONE


@device
def texel_index(u: f32, v: f32) -> np.uint32:
    return np.uint32(np.int32(np.int32(u) & _WRAP) * np.int32(TILE) + np.int32(np.int32(v) & _WRAP))


@device
def texel(texture: Array, u: f32, v: f32) -> f32:
    """Tiling noise at texel (u, v), in standard deviations."""
    return f32(texture[texel_index(u, v)]) * PER_LEVEL


@device
def cast_rays(line: Scanline, lens: Lens, row: int) -> None:
    pitch_cos, pitch_sin = f32(math.cos(lens.pitch)), f32(math.sin(lens.pitch))
    roll_cos, roll_sin = f32(math.cos(lens.roll)), f32(math.sin(lens.roll))
    per_pixel, barrel, height = ONE / lens.focal, lens.barrel, lens.height
    v = f32(row + 0.5 - HEIGHT / 2) * per_pixel
    for c in range(WIDTH):
        u = (f32(np.int32(c)) + f32(0.5 - WIDTH / 2)) * per_pixel
        stretch = ONE + barrel * (u * u + v * v)
        right, below = stretch * (u * roll_cos - v * roll_sin), stretch * (v * roll_cos + u * roll_sin)
        down = pitch_sin + below * pitch_cos
        reach = height / (down if down > f32(1e-3) else f32(1e-3))
        line.ahead[c], line.left[c] = reach * (pitch_cos - below * pitch_sin), -reach * right
        line.elevation[c] = -down
    near = far = line.ahead[WIDTH - 1]
    for c in range(0, WIDTH, 8):
        near, far = min(near, line.ahead[c]), max(far, line.ahead[c])
    line.near, line.far = near, far


@device
def gather_segments(out: Sequence[Segment], appearance: Appearance, view: View, road: Array, spacing: float) -> int:
    """Fill `out` with the stretches of road in sight, and count them."""
    count = 0
    for index in range(len(road) - 1):
        x0, y0 = relative(view, road[index, 0], road[index, 1])
        if not (-2.0 < x0 < SIGHT and abs(y0) < min(SIGHT, 3.0 * x0 + 5.0)):
            continue
        x1, y1 = relative(view, road[index + 1, 0], road[index + 1, 1])
        segment, length = out[count], math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2) + 1e-6
        segment.ahead, segment.left, segment.length, segment.start = x0, y0, length, index * spacing
        segment.dx, segment.dy = (x1 - x0) / length, (y1 - y0) / length
        segment.left_width = road[index, 2] * appearance.road_scale
        segment.right_width = road[index, 3] * appearance.road_scale
        # The slice of road that this segment owns fans out in a bend.
        fan = (max(segment.left_width, segment.right_width) + 0.1) * (abs(y1 - y0) / spacing + 0.12)
        segment.near, segment.far = min(x0, x1) - fan, max(x0, x1) + fan
        count += 1
    return count


@device
def find_road(line: Scanline, lens: Lens, segments: Sequence[Segment]) -> None:
    """Give each pixel its place on the nearest stretch of road."""
    for c in range(WIDTH):
        line.nearest[c], line.along[c], line.half_width[c], line.footprint[c] = _NOWHERE, ZERO, ONE, ONE
    near, far, per_height = line.near, line.far, ONE / lens.height
    for segment in segments:
        if near <= segment.far and far >= segment.near:
            _claim(line, segment, per_height)
    per_pixel = ONE / lens.focal
    for c in range(WIDTH):
        span = (abs(line.ahead[c]) + f32(0.08)) * per_pixel * line.footprint[c] + f32(1e-4)
        line.footprint[c] = span if line.nearest[c] < _NOWHERE else ONE


@inline
def _claim(line: Scanline, segment: Segment, per_height: f32) -> None:
    x0, y0, dx, dy, start = segment.ahead, segment.left, segment.dx, segment.dy, segment.start
    left, right, half = segment.left_width, segment.right_width, HALF * segment.length
    reach = max(left, right) + f32(0.2)
    for block in range(WIDTH // _BLOCK):
        leftmost, rightmost = line.left[block * _BLOCK], line.left[block * _BLOCK + _BLOCK - 1]
        if max(leftmost, rightmost) < y0 - reach or min(leftmost, rightmost) > y0 + reach:
            continue
        for pixel in range(_BLOCK):
            c = np.uint64(block * _BLOCK + pixel)
            ahead, side = line.ahead[c], line.left[c]
            along, offset = (ahead - x0) * dx + (side - y0) * dy, (side - y0) * dx - (ahead - x0) * dy
            beyond = abs(along - half) - half
            beyond = beyond if beyond > ZERO else ZERO
            squared = offset * offset + beyond * beyond
            footprint = abs(dx) + abs(side * dx - ahead * dy) * per_height  # In pixel widths.
            # A blend, not a branch: without AVX-512, conditional stores keep the loop from using SIMD.
            nearer = f32(squared < line.nearest[c])
            kept = ONE - nearer
            line.nearest[c] = squared if squared < line.nearest[c] else line.nearest[c]
            line.along[c] = nearer * (start + along) + kept * line.along[c]
            line.half_width[c] = nearer * (left if offset > ZERO else -right) + kept * line.half_width[c]
            line.footprint[c] = nearer * footprint + kept * line.footprint[c]


@device
def _stripe(distance: f32, width: float, per_footprint: f32) -> f32:
    """The share of a pixel that a stripe covers, when their centres are `distance` apart."""
    inside = unit((HALF * width - abs(distance)) * per_footprint + HALF)
    most = per_footprint * width
    return inside if inside < most else most


@device
def paint_ground(line: Scanline, appearance: Appearance, view: View, texture: Array) -> None:
    shift = f32(appearance.key % np.uint64(TILE) + np.uint64(64 * TILE))
    x0, y0, cos, sin = f32(view[0]), f32(view[1]), f32(view[2]), f32(view[3])
    fine, broad, leafy = appearance.grain_scale, appearance.patch_scale, appearance.shadow_scale
    lengthwise = fine * appearance.grain_stretch
    for c in range(WIDTH):
        x = x0 + line.ahead[c] * cos - line.left[c] * sin
        y = y0 + line.ahead[c] * sin + line.left[c] * cos
        line.texels[0, c] = texel_index(x * lengthwise, y * fine)
        line.texels[1, c] = texel_index(x * broad + shift, y * broad + shift)
        line.texels[2, c] = texel_index(y * leafy + shift, x * leafy + shift)
    for c in range(WIDTH):  # Apart, since look-ups would keep the loop above from using SIMD.
        for layer in range(3):
            line.noise[layer, c] = texture[line.texels[layer, c]]

    width, edge_width, edge_place = appearance.line_width, appearance.edge_width, appearance.edge_place
    per_period, duty, wear = ONE / appearance.dash_period, appearance.dash_duty, appearance.wear
    grain, level, sharpness = appearance.grain, appearance.shadow_level, appearance.shadow_edge
    dash_edge = appearance.dash_period * appearance.lens.focal * appearance.lens.height
    solid, edge_dashed, swaps = ONE if duty >= ONE else ZERO, appearance.edge_dashed, HALF * appearance.edge_swaps
    for c in range(WIDTH):
        distance, ahead = f32(math.sqrt(line.nearest[c])), line.ahead[c]
        per_footprint, half_width = ONE / line.footprint[c], abs(line.half_width[c])
        speck, leaves = f32(line.noise[0, c]) * PER_LEVEL, f32(line.noise[2, c]) * PER_LEVEL
        line.patch[c] = f32(line.noise[1, c]) * PER_LEVEL
        phase = line.along[c] * per_period
        phase -= np.floor(phase)
        inside = (HALF * duty - abs(phase - HALF)) * dash_edge / (ahead * ahead + f32(0.1))
        dash = unit(inside + HALF + solid * _NOWHERE)
        fresh = ONE - wear * unit(speck + HALF)
        line.line_paint[c] = _stripe(distance, width, per_footprint) * dash * fresh
        fresh *= ONE + edge_dashed * (dash - ONE)
        line.edge_paint[c] = _stripe(distance - edge_place * half_width, edge_width, per_footprint) * fresh
        turn = line.along[c] * swaps + (f32(0.25) if line.half_width[c] > ZERO else f32(0.75))
        line.other_edge[c] = ONE if turn - np.floor(turn) > HALF else ZERO
        line.asphalt[c] = unit((half_width - distance) * per_footprint + HALF)
        line.shade[c] = unit((leaves - level) * sharpness)
        line.grain[c] = ONE + grain * speck / (ONE + HALF * abs(ahead))
    if appearance.tile[0] > ZERO:
        _lay_tiles(line, appearance, view)
    if appearance.start_period > ZERO:
        _add_start_lines(line, appearance)

    for channel in range(3):
        verge, patch = appearance.verge[channel], appearance.patch[channel]
        road, stain = appearance.road[channel], appearance.stain[channel]
        edge, paint, shadow = appearance.edge[channel], appearance.line[channel], appearance.shadow[channel]
        change = appearance.other_edge[channel] - edge
        horizon, haze, out = appearance.horizon[channel], appearance.haze, line.rgb[channel]
        for c in range(WIDTH):
            colour = verge + (patch - verge) * unit((line.patch[c] - f32(0.7)) * f32(5.0))
            surface = road + (stain - road) * unit(line.patch[c] * f32(0.3) + HALF)
            colour = (colour + (surface - colour) * line.asphalt[c]) * line.grain[c]
            colour += (edge + change * line.other_edge[c] - colour) * line.edge_paint[c]
            colour += (paint - colour) * line.line_paint[c]
            colour *= ONE + (shadow - ONE) * line.shade[c]
            out[c] = colour + (horizon - colour) * unit(haze * line.ahead[c])
    if appearance.ceiling[0] > ZERO:
        _mirror_lamps(line, appearance, view)


@device
def _from_middle(place: f32) -> f32:
    """How far a number lies from the middle between two whole ones."""
    return abs(place - np.floor(place) - HALF)


@device
def _lay_tiles(line: Scanline, appearance: Appearance, view: View) -> None:
    x0, y0, cos, sin = f32(view[0]), f32(view[1]), f32(view[2]), f32(view[3])
    length, width, stagger = appearance.tile[0], appearance.tile[1], appearance.stagger
    joint, joint_tone, tile_tone = appearance.joint_width, appearance.joint_tone, appearance.tile_tone
    height, focal = appearance.lens.height, appearance.lens.focal
    for c in range(WIDTH):
        dx, dy = line.ahead[c] * cos - line.left[c] * sin, line.ahead[c] * sin + line.left[c] * cos
        across = (y0 + dy) / width
        along = (x0 + dx) / length + stagger * np.floor(across)
        sharp = focal * height / (abs(line.ahead[c]) + HALF * height)
        in_joint = _stripe((HALF - _from_middle(along)) * length, joint, sharp / (height + abs(dx)))
        in_joint += _stripe((HALF - _from_middle(across)) * width, joint, sharp / (height + abs(dy)))
        tone = _from_middle(np.floor(along) * np.floor(across + f32(7.0)) * f32(0.377) + np.floor(across) * f32(0.618))
        line.grain[c] *= (ONE + tile_tone * (tone + tone - HALF)) * (ONE + joint_tone * unit(in_joint))


@device
def _add_start_lines(line: Scanline, appearance: Appearance) -> None:
    period, width = appearance.start_period, appearance.edge_width
    sharp = appearance.lens.focal * appearance.lens.height
    for c in range(WIDTH):
        per_footprint = sharp / (line.ahead[c] * line.ahead[c] + f32(0.1))
        paint = _stripe(_from_middle(line.along[c] / period) * period, width, per_footprint) * line.asphalt[c]
        line.edge_paint[c] = unit(line.edge_paint[c] + paint)


@device
def _mirror_lamps(line: Scanline, appearance: Appearance, view: View) -> None:
    """Rows of ceiling lamps in a shiny floor. Being far above, they slide past ten times slower than the floor."""
    strength, spacing, half_length, half_width, sharpness = appearance.ceiling
    x0, y0, cos, sin = f32(0.1 * view[0]), f32(0.1 * view[1]), f32(view[2]), f32(view[3])
    per_length, per_width = sharpness / half_length, sharpness / half_width
    for c in range(WIDTH):
        x, y = x0 + line.ahead[c] * cos - line.left[c] * sin, y0 + line.ahead[c] * sin + line.left[c] * cos
        lit = unit((half_length - _from_middle(x * spacing)) * per_length + HALF)
        lit *= unit((half_width - _from_middle(y * spacing)) * per_width + HALF)
        lit *= strength * unit(f32(1.5) - line.ahead[c])
        for channel in range(3):
            line.rgb[channel, c] += lit
