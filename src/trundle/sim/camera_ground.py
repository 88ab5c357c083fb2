"""The ground as a camera sees it: which point each pixel shows, where that is on the road, and its colour.

Every inner loop runs along one `SCANLINE` in float32 with no branches, which lets LLVM use SIMD.
"""

import math

import numpy as np
from numpy import float32 as f32

from trundle.sim.camera_lens import HEIGHT, WIDTH, relative
from trundle.sim.camera_looks import TILE
from trundle.sim.jit import device
from trundle.sim.portable import Array, Record

View = tuple[float, float, float, float]

SIGHT = 9.0
"""Metres beyond which neither road nor props are drawn. The road is two pixels below the horizon there."""

_PER_PIXEL = (
    "ahead",  # m, of the ground point in the camera's frame
    "left",
    "slope",  # of the ray, positive up
    "nearest",  # m², squared distance to the centre line
    "along",  # m along the road
    "half_width",  # m, of the road on this side
    "footprint",  # m that the pixel spans across the road
    "grain",  # brightness
    "patch",  # noise, in standard deviations
    "shade",  # 0..1
    "line_paint",  # the share of the pixel that each covers
    "edge_paint",
    "asphalt",
)
SCANLINE = np.dtype(
    [
        ("rgb", f32, (3, WIDTH)),
        *((name, f32, (WIDTH,)) for name in _PER_PIXEL),
        ("texels", np.uint32, (3, WIDTH)),  # where its noise is read
        ("noise", np.int8, (4, WIDTH)),
        ("near", f32),  # the least and greatest `ahead`
        ("far", f32),
        ("padding", f32, (14,)),  # to whole cache lines
    ]
)

ZERO, HALF, ONE = f32(0.0), f32(0.5), f32(1.0)
_NOWHERE = f32(100.0)
_WRAP, _PER_LEVEL = np.int32(TILE - 1), f32(1 / 32)
_BLOCK = 32  # Pixels that are skipped together when a segment is out of their reach.


@device
def unit(value: f32) -> f32:
    """Clamped to 0..1."""
    value = value if value > ZERO else ZERO
    return value if value < ONE else ONE


@device
def _texel_index(u: f32, v: f32) -> np.uint32:
    return np.uint32(np.int32(np.int32(u) & _WRAP) * np.int32(TILE) + np.int32(np.int32(v) & _WRAP))


@device
def texel(texture: Array, u: f32, v: f32) -> f32:
    """Tiling noise at texel (u, v), in standard deviations."""
    return f32(texture[_texel_index(u, v)]) * _PER_LEVEL


@device
def cast_rays(lines: Array, lens: Record) -> None:
    pitch_cos, pitch_sin = f32(math.cos(lens.pitch)), f32(math.sin(lens.pitch))
    roll_cos, roll_sin = f32(math.cos(lens.roll)), f32(math.sin(lens.roll))
    per_pixel, barrel, height = ONE / lens.focal, lens.barrel, lens.height
    for row in range(HEIGHT):
        line = lines[row]
        v = f32(row + 0.5 - HEIGHT / 2) * per_pixel
        for c in range(WIDTH):
            u = (f32(np.int32(c)) + f32(0.5 - WIDTH / 2)) * per_pixel
            stretch = ONE + barrel * (u * u + v * v)
            right, below = stretch * (u * roll_cos - v * roll_sin), stretch * (v * roll_cos + u * roll_sin)
            down = pitch_sin + below * pitch_cos
            reach = height / (down if down > f32(1e-3) else f32(1e-3))
            line.ahead[c], line.left[c] = reach * (pitch_cos - below * pitch_sin), -reach * right
            line.slope[c] = -down
            line.nearest[c], line.along[c] = _NOWHERE, ZERO
            line.half_width[c], line.footprint[c] = ONE, ONE
        line.near = line.far = line.ahead[WIDTH - 1]
        for c in range(0, WIDTH, 8):
            line.near, line.far = min(line.near, line.ahead[c]), max(line.far, line.ahead[c])


@device
def find_road(lines: Array, look: Record, view: View, road: Array, spacing: float) -> None:
    """Give each pixel its place on the nearest stretch of road."""
    for index in range(len(road) - 1):
        x0, y0 = relative(view, road[index, 0], road[index, 1])
        if not (-2.0 < x0 < SIGHT and abs(y0) < min(SIGHT, 3.0 * x0 + 5.0)):
            continue
        x1, y1 = relative(view, road[index + 1, 0], road[index + 1, 1])
        left, right = road[index, 2] * look.road_scale, road[index, 3] * look.road_scale
        # The slice of road that this segment owns fans out in a bend.
        fan = (max(left, right) + 0.1) * (abs(y1 - y0) / spacing + 0.12)
        near, far = min(x0, x1) - fan, max(x0, x1) + fan
        segment = f32(x0), f32(y0), f32(x1 - x0), f32(y1 - y0)
        for row in range(HEIGHT - 1, -1, -1):
            if lines[row].near > far:
                break
            if lines[row].far >= near:
                _claim(lines[row], look.lens, segment, f32(index * spacing), left, right)


@device
def _claim(line: Record, lens: Record, segment: tuple[f32, f32, f32, f32], start: f32, left: f32, right: f32) -> None:
    x0, y0, dx, dy = segment
    length = f32(math.sqrt(dx * dx + dy * dy)) + f32(1e-6)
    dx, dy = dx / length, dy / length
    per_pixel, per_height = ONE / lens.focal, ONE / lens.height
    reach = max(left, right) + f32(0.2)
    for block in range(WIDTH // _BLOCK):
        leftmost, rightmost = line.left[block * _BLOCK], line.left[block * _BLOCK + _BLOCK - 1]
        if max(leftmost, rightmost) < y0 - reach or min(leftmost, rightmost) > y0 + reach:
            continue
        for pixel in range(_BLOCK):
            c = np.uint64(block * _BLOCK + pixel)
            ahead, side = line.ahead[c], line.left[c]
            along, offset = (ahead - x0) * dx + (side - y0) * dy, (side - y0) * dx - (ahead - x0) * dy
            beyond = abs(along - HALF * length) - HALF * length
            beyond = beyond if beyond > ZERO else ZERO
            squared = offset * offset + beyond * beyond
            if squared < line.nearest[c]:
                line.nearest[c], line.along[c] = squared, start + along
                line.half_width[c] = left if offset > ZERO else right
                across = abs(dx) + abs(side * dx - ahead * dy) * per_height
                line.footprint[c] = (abs(ahead) + f32(0.08)) * per_pixel * across + f32(1e-4)


@device
def _stripe(distance: f32, width: f32, per_footprint: f32) -> f32:
    """The share of a pixel that a stripe covers, when their centres are `distance` apart."""
    inside = unit((HALF * width - abs(distance)) * per_footprint + HALF)
    most = width * per_footprint
    return inside if inside < most else most


@device
def paint_ground(line: Record, look: Record, view: View, texture: Array) -> None:
    shift = f32(look.key % np.uint64(TILE) + np.uint64(64 * TILE))
    x0, y0, cos, sin = f32(view[0]), f32(view[1]), f32(view[2]), f32(view[3])
    fine, broad, leafy = look.grain_scale, look.patch_scale, look.shadow_scale
    for c in range(WIDTH):
        x = x0 + line.ahead[c] * cos - line.left[c] * sin
        y = y0 + line.ahead[c] * sin + line.left[c] * cos
        line.texels[0, c] = _texel_index(x * fine, y * fine)
        line.texels[1, c] = _texel_index(x * broad + shift, y * broad + shift)
        line.texels[2, c] = _texel_index(y * leafy + shift, x * leafy + shift)
    for c in range(WIDTH):  # Apart, since look-ups would keep the loop above from using SIMD.
        for layer in range(3):
            line.noise[layer, c] = texture[line.texels[layer, c]]

    width, edge_width, edge_place = look.line_width, look.edge_width, look.edge_place
    per_period, duty, wear, grain = ONE / look.dash_period, look.dash_duty, look.wear, look.grain
    level, sharpness = look.shadow_level, look.shadow_edge
    dash_edge = look.dash_period * look.lens.focal * look.lens.height
    solid = ONE if duty >= ONE else ZERO
    for c in range(WIDTH):
        distance, ahead = f32(math.sqrt(line.nearest[c])), line.ahead[c]
        per_footprint = ONE / line.footprint[c]
        speck, leaves = f32(line.noise[0, c]) * _PER_LEVEL, f32(line.noise[2, c]) * _PER_LEVEL
        line.patch[c] = f32(line.noise[1, c]) * _PER_LEVEL
        phase = line.along[c] * per_period
        phase -= np.floor(phase)
        dash = unit(
            (HALF * duty - abs(phase - HALF)) * dash_edge / (ahead * ahead + f32(0.1)) + HALF + solid * _NOWHERE
        )
        fresh = ONE - wear * unit(speck + HALF)
        line.line_paint[c] = _stripe(distance, width, per_footprint) * dash * fresh
        line.edge_paint[c] = _stripe(distance - edge_place * line.half_width[c], edge_width, per_footprint) * fresh
        line.asphalt[c] = unit((line.half_width[c] - distance) * per_footprint + HALF)
        line.shade[c] = unit((leaves - level) * sharpness)
        line.grain[c] = ONE + grain * speck / (ONE + HALF * abs(ahead))

    for channel in range(3):
        verge, patch, road, stain = (
            look.verge[channel],
            look.patch[channel],
            look.road[channel],
            look.stain[channel],
        )
        edge, paint, shadow = look.edge[channel], look.line[channel], look.shadow[channel]
        horizon, haze, out = look.horizon[channel], look.haze, line.rgb[channel]
        for c in range(WIDTH):
            colour = verge + (patch - verge) * unit((line.patch[c] - f32(0.7)) * f32(5.0))
            surface = road + (stain - road) * unit(line.patch[c] * f32(0.3) + HALF)
            colour = (colour + (surface - colour) * line.asphalt[c]) * line.grain[c]
            colour += (edge - colour) * line.edge_paint[c]
            colour += (paint - colour) * line.line_paint[c]
            colour *= ONE + (shadow - ONE) * line.shade[c]
            out[c] = colour + (horizon - colour) * unit(haze * line.ahead[c])
