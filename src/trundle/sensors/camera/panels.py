"""Upright rectangles: the low walls along a track, and a room's walls and furniture. Rays are cut with each."""

import math
from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32

from trundle.core import records
from trundle.core.jit import device
from trundle.core.portable import Array
from trundle.core.rng import uniform
from trundle.sensors.camera.appearance import Appearance
from trundle.sensors.camera.ground import HALF, ONE, SIGHT, ZERO, Scanline, unit
from trundle.sensors.camera.lens import F32, HEIGHT, WIDTH, Lens, View, project, relative
from trundle.sensors.camera.scenery import off_road

MAX_PANELS = 256
_NEAR = 0.05  # m ahead of the camera at which a panel is cut off.
_BLOCK = 16  # Pixels that are painted or skipped together.

Point = tuple[float, float]


class Panel(records.Record):
    ahead: float = F32  # m, of one end in the camera's frame
    left: float = F32
    dx: float = F32  # m to the other end
    dy: float = F32
    bottom: float = F32  # m above the floor
    top: float = F32
    colour: Array = records.array(3, "f4")
    skirting: float = F32  # m up to which it is darker
    slats: float = F32  # upright bars along it; 0 for a solid one
    rows: Array = records.array(2, "i4")  # the first and last that it may cover
    blocks: Array = records.array(2, "i4")


@device
def _place(panel: Panel, lens: Lens, view: View, start: Point, end: Point, bottom: float, top: float) -> bool:
    """Put a panel between two points of the world, and say whether any of it may show."""
    x0, y0 = relative(view, start[0], start[1])
    x1, y1 = relative(view, end[0], end[1])
    if max(x0, x1) <= _NEAR or min(x0, x1) > SIGHT:
        return False
    panel.ahead, panel.left, panel.dx, panel.dy = x0, y0, x1 - x0, y1 - y0
    panel.bottom, panel.top, panel.skirting, panel.slats = bottom, top, 0.0, 0.0
    first = (_NEAR - x0) / (x1 - x0) if x0 < _NEAR else 0.0
    last = (_NEAR - x0) / (x1 - x0) if x1 < _NEAR else 1.0
    left, right, high, low = math.inf, -math.inf, math.inf, -math.inf
    for corner in range(9):  # A wide lens bends its sides, so their middles count too.
        along, up = first + (last - first) * (corner // 3) / 2, bottom + (top - bottom) * (corner % 3) / 2
        column, row, depth = project(lens, x0 + along * (x1 - x0), y0 + along * (y1 - y0), up)
        if depth <= 0.0:
            left, right, high = -math.inf, math.inf, -math.inf
        else:
            left, right, high, low = min(left, column), max(right, column), min(high, row), max(low, row)
    margin = 2.0 + 0.2 * lens.barrel * min(max(right - left, low - high), WIDTH)
    if right < -margin or left > WIDTH + margin or low < -margin or high > HEIGHT + margin:
        return False
    panel.rows[0], panel.rows[1] = max(high - margin, 0.0), min(low + margin, HEIGHT)
    panel.blocks[0], panel.blocks[1] = max(left - margin, 0.0) / _BLOCK, min(right + margin, WIDTH - 1) / _BLOCK
    return True


@device
def _beside(road: Array, index: int, left: float, spacing: float) -> Point:
    ahead = min(index + 1, len(road) - 1)
    dx, dy = road[ahead, 0] - road[ahead - 1, 0], road[ahead, 1] - road[ahead - 1, 1]
    return road[index, 0] - left * dy / spacing, road[index, 1] + left * dx / spacing


@device
def gather_walls(panels: Sequence[Panel], appearance: Appearance, view: View, road: Array, spacing: float) -> int:
    """Fill `panels` with the track's walls in sight, and count them."""
    count, span = 0, int(appearance.wall_points)
    for index in range(0, len(road) - 1 if appearance.wall_height > 0 else 0, span):
        end = min(index + span, len(road) - 1)
        for side in range(2):
            scale = appearance.road_scale * (1.0 - 2.0 * side)
            start = _beside(road, index, road[index, 2 + side] * scale, spacing)
            stop = _beside(road, end, road[end, 2 + side] * scale, spacing)
            panel = panels[count]
            if count < len(panels) - 1 and _place(
                panel, appearance.lens, view, start, stop, 0.0, np.float64(appearance.wall_height)
            ):
                light = 0.88 + 0.12 * math.cos(2.0 * math.atan2(stop[1] - start[1], stop[0] - start[0]))
                for channel in range(3):
                    panel.colour[channel] = appearance.walls[index // span % 2, channel] * light
                count += 1
    return count


@device
def gather_furniture(panels: Sequence[Panel], appearance: Appearance, view: View, road: Array, spacing: float) -> int:
    """As `gather_walls`. Like clutter, furniture is drawn anew from the appearance's key for every picture."""
    count, rng, draws = 0, np.empty(1, np.uint64), np.empty(12)
    for index in range(0, len(road) - 1 if appearance.furniture > 0 else 0, max(1, int(0.5 / spacing + 0.5))):
        rng[0] = ~appearance.key + np.uint64(index)
        if count == len(panels) or uniform(rng, 0.0, 1.0) > appearance.furniture:
            continue
        for draw in range(len(draws)):
            draws[draw] = uniform(rng, 0.0, 1.0)
        is_wall, clear = draws[0] < 0.25, max(road[index, 2], road[index, 3]) * appearance.road_scale + 0.08
        half = 0.7 + 2.0 * draws[1] if is_wall else 0.1 + 0.6 * draws[1]
        x, y = _beside(road, index, math.copysign(clear + 0.1 + 1.8 * draws[2] ** 2, draws[3] - 0.5), spacing)
        angle = math.atan2(road[index + 1, 1] - road[index, 1], road[index + 1, 0] - road[index, 0])
        angle += 0.0 if is_wall or draws[4] < 0.4 else 8.0 * draws[4]
        dx, dy = half * math.cos(angle), half * math.sin(angle)
        bottom = 0.0 if is_wall or draws[5] < 0.75 else 0.4 * draws[6]
        panel, top = panels[count], 2.5 if is_wall else bottom + 0.1 + draws[7]
        shows = _place(panel, appearance.lens, view, (x - dx, y - dy), (x + dx, y + dy), bottom, top)
        steps = int(half / 0.3) + 1
        for step in range(-steps, steps + 1):
            shows = shows and off_road(road, x + dx * step / steps, y + dy * step / steps, clear)
        if not shows:
            continue
        for channel in range(3):
            own = draws[8] ** 2 * (1.0 - draws[6] ** 2 * draws[9 + channel])
            panel.colour[channel] = appearance.room[channel] * (0.7 + 0.3 * draws[8]) if is_wall else own
        panel.skirting = 0.1 * draws[6] if draws[5] < 0.5 else 0.0
        panel.slats = 0.0 if is_wall or draws[0] < 0.7 else math.ceil(6.0 * draws[7])
        count += 1
    return count


@device
def paint_panels(line: Scanline, lens: Lens, panels: Sequence[Panel], row: int) -> None:
    height, focal = lens.height, lens.focal
    for panel in panels:
        if not panel.rows[0] <= row <= panel.rows[1]:
            continue
        x0, y0, dx, dy, bottom, top = panel.ahead, panel.left, panel.dx, panel.dy, panel.bottom, panel.top
        red, green, blue = panel.colour[0], panel.colour[1], panel.colour[2]
        skirting, slats = panel.skirting, panel.slats
        for block in range(panel.blocks[0], panel.blocks[1] + 1):
            for pixel in range(_BLOCK):
                c = np.uint64(block * _BLOCK + pixel)
                ahead, left, rise = line.ahead[c], line.left[c], line.elevation[c]
                per_cross = ONE / (ahead * dy - left * dx)
                share, along = (x0 * dy - y0 * dx) * per_cross, (x0 * left - y0 * ahead) * per_cross
                depth = share * height / (-rise if rise < f32(-1e-3) else f32(1e-3))  # Along the lens's axis.
                up, distance, bar = height + rise * depth, share * ahead, along * slats
                cover = unit((up - bottom if up - bottom < top - up else top - up) * focal / depth + HALF)
                hit = (share > ZERO) & (along >= ZERO) & (along <= ONE) & (distance < line.depth[c])
                cover = cover if hit & (bar - np.floor(bar) < f32(0.25)) else ZERO
                light = f32(0.45) if (up < skirting) & (skirting > ZERO) else ONE
                line.depth[c] = distance if cover > HALF else line.depth[c]
                line.rgb[0, c] += cover * (red * light - line.rgb[0, c])
                line.rgb[1, c] += cover * (green * light - line.rgb[1, c])
                line.rgb[2, c] += cover * (blue * light - line.rgb[2, c])
