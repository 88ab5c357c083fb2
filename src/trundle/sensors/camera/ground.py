"""The ground as a camera sees it: which point each pixel shows, where that is on the road, and its colour.

Every inner loop runs along one `Scanline` in float32 vectors. The same
one serves every row in turn, so that it stays in the CPU's nearest cache.
"""

import math
from typing import Any

import numpy as np
from numpy import float32 as f32

from trundle.core import records
from trundle.core.geometry import norm, to_frame
from trundle.core.jit import device, inline, lowest_bit
from trundle.core.lanes import WIDTH as LANES
from trundle.core.lanes import lanes, local, numbers, pick, spread
from trundle.core.portable import Array
from trundle.core.vectors import bits, block, lanes_from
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
    bearing: Array = _PIXELS  # texels round the backdrop; this and the next hold for every row
    skyline: Array = _PIXELS  # the elevation of the backdrop's top
    texels: Array = records.array((3, WIDTH), "u4")  # where its noise is read
    noise: Array = records.array((4, WIDTH), "i1")
    near: float = F32  # the least and greatest `ahead`
    far: float = F32
    summit: float = F32  # the greatest `skyline`


AHEAD, LEFT, DX, DY, HALF_LENGTH, START, LEFT_WIDTH, RIGHT_WIDTH, REACH, OVERLAP, NEAR, FAR, FIELDS = range(13)
"""The rows of a float32 table of road segments. In metres and the camera's frame: each one's middle, its direction as
a unit vector, half its length, its middle's place along the road, and the road's widths. Its slice of road goes `REACH`
to each side and `OVERLAP` each way along it, and lies between `NEAR` and `FAR` ahead."""

Colour = tuple[Any, Any, Any]
"""Vectors of red, green and blue."""

ZERO, HALF, ONE = f32(0.0), f32(0.5), f32(1.0)
_NOWHERE = f32(100.0)
_RUN = 32  # Pixels that share one list of the segments near them.
_WRAP, PER_LEVEL = np.int32(TILE - 1), f32(1 / 32)


@device
def unit(value: f32) -> f32:
    """Clamped to 0..1."""
    value = value if value > ZERO else ZERO
    return value if value < ONE else ONE


@inline
def units(values: Any) -> Any:
    """`unit` in each lane."""
    return np.minimum(np.maximum(values, ZERO), ONE)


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
def gather_segments(out: Array, appearance: Appearance, view: View, road: Array, spacing: float) -> int:
    """Fill the table `out` with the segments in sight, and count them."""
    count = 0
    for index in range(len(road) - 1):
        x0, y0 = relative(view, road[index, 0], road[index, 1])
        if not (-2.0 < x0 < SIGHT and abs(y0) < min(SIGHT, 3.0 * x0 + 5.0)):
            continue
        x1, y1 = relative(view, road[index + 1, 0], road[index + 1, 1])
        length, bend = math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2) + 1e-6, 0.0
        for joint in max(index, 1), min(index + 1, len(road) - 2):
            kink_x = road[joint - 1, 0] - 2.0 * road[joint, 0] + road[joint + 1, 0]
            kink_y = road[joint - 1, 1] - 2.0 * road[joint, 1] + road[joint + 1, 1]
            bend = max(bend, norm(kink_x, kink_y) / spacing)
        left, right = road[index, 2] * appearance.road_scale, road[index, 3] * appearance.road_scale
        reach = max(left, right) + 0.2
        overlap = 0.5 * length + reach * bend + 0.02  # A slice fans out in a bend.
        depth = (abs(x1 - x0) * overlap + abs(y1 - y0) * reach) / length
        x, y, start = 0.5 * (x0 + x1), 0.5 * (y0 + y1), index * spacing + 0.5 * length
        own = (x, y, (x1 - x0) / length, (y1 - y0) / length, 0.5 * length, start, np.float64(left), np.float64(right))
        for field, value in enumerate((*own, reach, overlap, x - depth, x + depth)):
            out[field, count] = value
        count += 1
    return count


@inline
def _list_owners(line: Scanline, column: int, segments: Array, count: int, firsts: Array, owners: Array) -> int:
    """List the segments, of the vectors from `firsts`, whose slices may meet a run of pixels. Returns how many."""
    last, middle, listed = column + _RUN - 1, column + _RUN // 2, 0
    x, y = HALF * (line.ahead[column] + line.ahead[last]), HALF * (line.left[column] + line.left[last])
    half_x, half_y, bow = line.ahead[last] - x, line.left[last] - y, abs(line.ahead[middle] - x)
    for first in firsts:
        at = lanes_from(first, count)
        cos, sin = segments[DX, at], segments[DY, at]
        along, offset = to_frame(x - segments[AHEAD, at], y - segments[LEFT, at], cos, sin)
        long, wide = to_frame(half_x, half_y, cos, sin)
        meets = abs(along) - abs(long) - bow < segments[OVERLAP, at]
        found = bits(meets & (abs(offset) - abs(wide) - bow < segments[REACH, at]) & (numbers(at) < count))
        while found:
            owners[listed], found, listed = first + lowest_bit(found), found & (found - 1), listed + 1
    return listed


@inline
def _claim(line: Scanline, lens: Lens, at: Any, segments: Array, owners: Array) -> None:
    ahead, left = line.ahead[at], line.left[at]
    nearest, place, half_width, dx, dy = spread(_NOWHERE), spread(ZERO), spread(ONE), spread(ONE), spread(ZERO)
    for one in owners:
        cos, sin = segments[DX, one], segments[DY, one]
        along, offset = to_frame(ahead - segments[AHEAD, one], left - segments[LEFT, one], cos, sin)
        beyond = np.maximum(abs(along) - segments[HALF_LENGTH, one], 0)
        squared = offset * offset + beyond * beyond
        nearer, nearest = squared < nearest, np.minimum(nearest, squared)
        side = pick(offset > 0, segments[LEFT_WIDTH, one], -segments[RIGHT_WIDTH, one])
        place, half_width = pick(nearer, segments[START, one] + along, place), pick(nearer, side, half_width)
        dx, dy = pick(nearer, cos, dx), pick(nearer, sin, dy)
    pixels = abs(dx) + abs(left * dx - ahead * dy) / lens.height
    line.nearest[at], line.along[at], line.half_width[at] = nearest, place, half_width
    line.footprint[at] = pick(nearest < _NOWHERE, (abs(ahead) + 0.08) * pixels / lens.focal + 1e-4, 1)


@device
def find_road(line: Scanline, lens: Lens, segments: Array, count: int) -> None:
    """Give each pixel its place on the nearest of `count` segments."""
    firsts, owners, crossed = local(count // LANES + 1, np.int64), local(count, np.uint32), 0
    for first in range(0, count, LANES):
        at, firsts[crossed] = lanes_from(first, count), first
        crossed += bits((line.near <= segments[FAR, at]) & (line.far >= segments[NEAR, at])) != 0
    for column in range(0, WIDTH, _RUN):
        listed = _list_owners(line, column, segments, count, firsts[:crossed], owners)
        for first in range(column, column + _RUN, LANES):
            _claim(line, lens, block(first), segments, owners[:listed])


@inline
def _stripe(distance: Any, width: float, per_footprint: Any) -> Any:
    """The share of each pixel that a stripe covers, when their centres are `distance` apart."""
    return np.minimum(units((HALF * width - abs(distance)) * per_footprint + HALF), per_footprint * width)


@device
def _read_noise(line: Scanline, appearance: Appearance, view: View, texture: Array, layers: int) -> None:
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
    for layer in range(layers):  # Apart, since look-ups would keep the loop above from using SIMD.
        for c in range(WIDTH):
            line.noise[layer, c] = texture[line.texels[layer, c]]


@inline
def _markings(line: Scanline, appearance: Appearance, at: Any, distance: Any, per_footprint: Any) -> tuple[Any, Any]:
    """The share of each pixel that the centre line covers, and that the edges do."""
    lens, ahead, duty = appearance.lens, line.ahead[at], appearance.dash_duty
    fresh = dash = spread(ONE)
    if appearance.wear > ZERO:
        fresh = ONE - appearance.wear * units(line.noise[0, at] * PER_LEVEL + HALF)
    if duty < ONE:
        phase, sharp = (
            line.along[at] * (ONE / appearance.dash_period),
            appearance.dash_period * lens.focal * lens.height,
        )
        dash = units((HALF * duty - _from_middles(phase)) * sharp / (ahead * ahead + 0.1) + HALF)
    edge = _stripe(distance - appearance.edge_place * abs(line.half_width[at]), appearance.edge_width, per_footprint)
    return (
        _stripe(distance, appearance.line_width, per_footprint) * dash * fresh,
        edge * fresh * (ONE + appearance.edge_dashed * (dash - ONE)),
    )


@inline
def _blend(colour: Colour, to: Any, share: Any) -> Colour:
    red, green, blue = colour
    return red + (to[0] - red) * share, green + (to[1] - green) * share, blue + (to[2] - blue) * share


@inline
def _spread(colour: Array) -> Colour:
    return spread(colour[0]), spread(colour[1]), spread(colour[2])


@device
def paint_ground(line: Scanline, appearance: Appearance, view: View, texture: Array) -> None:
    shadow = appearance.shadow
    shady = shadow[0] != ONE or shadow[1] != ONE or shadow[2] != ONE
    _read_noise(line, appearance, view, texture, 2 + shady)
    for at in lanes(WIDTH):
        line.grain[at] = ONE + appearance.grain * PER_LEVEL * line.noise[0, at] / (ONE + HALF * abs(line.ahead[at]))
    if appearance.tile[0] > ZERO:
        _lay_tiles(line, appearance, view)
    for at in lanes(WIDTH):
        distance, per_footprint, patch = (
            np.sqrt(line.nearest[at]),
            ONE / line.footprint[at],
            line.noise[1, at] * PER_LEVEL,
        )
        asphalt = units((abs(line.half_width[at]) - distance) * per_footprint + HALF)
        # Most runs of pixels are all road or all verge, and hold no paint.
        colour = surface = _blend(_spread(appearance.road), appearance.stain, units(patch * 0.3 + HALF))
        if bits(asphalt < ONE):
            colour = _blend(_spread(appearance.verge), appearance.patch, units((patch - 0.7) * 5))
            colour = _blend(colour, surface, asphalt)
        colour = colour[0] * line.grain[at], colour[1] * line.grain[at], colour[2] * line.grain[at]
        off_edge = abs(distance - appearance.edge_place * abs(line.half_width[at])) - HALF * appearance.edge_width
        off_paint = np.minimum(off_edge, distance - HALF * appearance.line_width)
        if appearance.start_period > ZERO or bits(off_paint < HALF * line.footprint[at]):
            colour = _paint_markings(line, appearance, at, colour, distance, per_footprint, asphalt)
        if shady:
            shade = units((line.noise[2, at] * PER_LEVEL - appearance.shadow_level) * appearance.shadow_edge)
            colour = _blend(colour, (colour[0] * shadow[0], colour[1] * shadow[1], colour[2] * shadow[2]), shade)
        if appearance.haze > ZERO:
            colour = _blend(colour, appearance.horizon, units(appearance.haze * line.ahead[at]))
        line.rgb[0, at], line.rgb[1, at], line.rgb[2, at] = colour
    if appearance.ceiling[0] > ZERO:
        _mirror_lamps(line, appearance, view)


@inline
def _paint_markings(
    line: Scanline, appearance: Appearance, at: Any, colour: Colour, distance: Any, per_footprint: Any, asphalt: Any
) -> Colour:
    (centre, edge), ahead = _markings(line, appearance, at, distance, per_footprint), line.ahead[at]
    if appearance.start_period > ZERO:
        period = appearance.start_period
        sharp = appearance.lens.focal * appearance.lens.height / (ahead * ahead + 0.1)
        edge = units(
            edge + _stripe(_from_middles(line.along[at] / period) * period, appearance.edge_width, sharp) * asphalt
        )
    turn = line.along[at] * HALF * appearance.edge_swaps + pick(line.half_width[at] > 0, 0.25, 0.75)
    tape = _blend(_spread(appearance.edge), appearance.other_edge, pick(turn - np.floor(turn) > HALF, ONE, ZERO))
    return _blend(_blend(colour, tape, edge), appearance.line, centre)


@inline
def _from_middles(places: Any) -> Any:
    """How far each number lies from the middle between two whole ones."""
    return abs(places - np.floor(places) - HALF)


@device
def _lay_tiles(line: Scanline, appearance: Appearance, view: View) -> None:
    length, width, stagger = appearance.tile[0], appearance.tile[1], appearance.stagger
    joint, joint_tone, tile_tone = appearance.joint_width, appearance.joint_tone, appearance.tile_tone
    height, focal = appearance.lens.height, appearance.lens.focal
    for at in lanes(WIDTH):
        dx, dy = to_frame(line.ahead[at], line.left[at], view[2], -view[3])
        across = (view[1] + dy) / width
        along = (view[0] + dx) / length + stagger * np.floor(across)
        sharp = focal * height / (abs(line.ahead[at]) + HALF * height)
        in_joint = _stripe((HALF - _from_middles(along)) * length, joint, sharp / (height + abs(dx)))
        in_joint += _stripe((HALF - _from_middles(across)) * width, joint, sharp / (height + abs(dy)))
        tone = _from_middles(np.floor(along) * np.floor(across + 7) * 0.377 + np.floor(across) * 0.618)
        line.grain[at] *= (ONE + tile_tone * (tone + tone - HALF)) * (ONE + joint_tone * units(in_joint))


@device
def _mirror_lamps(line: Scanline, appearance: Appearance, view: View) -> None:
    """Rows of ceiling lamps in a shiny floor. Being far above, they slide past ten times slower than the floor."""
    strength, spacing, half_length, half_width, sharpness = appearance.ceiling
    per_length, per_width = sharpness / half_length, sharpness / half_width
    for at in lanes(WIDTH):
        x, y = to_frame(line.ahead[at], line.left[at], view[2], -view[3])
        lit = units((half_length - _from_middles((0.1 * view[0] + x) * spacing)) * per_length + HALF)
        lit *= units((half_width - _from_middles((0.1 * view[1] + y) * spacing)) * per_width + HALF)
        lit *= strength * units(1.5 - line.ahead[at])
        for channel in range(3):
            line.rgb[channel, at] += lit
