"""Draw a map, route, track or recording as it was understood."""

import math
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch
from matplotlib.transforms import Affine2D

from trundle.core.errors import UserError
from trundle.formats import bags
from trundle.formats.barn import BarnWorld
from trundle.formats.frames import read_frames
from trundle.formats.grid import FREE, OCCUPIED, UNKNOWN, GridMap
from trundle.formats.identify import Inspection
from trundle.formats.maps import read_map
from trundle.formats.movingai import Scenarios
from trundle.formats.routes import Route
from trundle.formats.tracks import Track
from trundle.formats.tubs import Tub

_CELLS = {"free": "#ffffff", "partly occupied": "#f2b675", "unknown": "#b8c4cc", "occupied": "#000000"}
_MAP_PIXELS = 1000
_THUMBNAILS = 6


def draw_inspection(inspection: Inspection) -> Figure:
    figure = Figure(figsize=(10, 8), layout="compressed")
    draw: dict[str, Any] = {
        "map": _map, "scenarios": _scenarios, "barn": _barn, "route": _routes,
        "track": _track, "tub": _tub, "bag": _bag, "frames": _frames,
    }  # fmt: skip
    draw[inspection.summary["kind"]](figure, inspection.content)
    return figure


def _plan(axes: Axes) -> Axes:
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    return axes


def _map(figure: Figure, grid: GridMap) -> Axes:
    rank = np.ones(256, np.uint8)  # Indexes into _CELLS, by cell value.
    rank[[FREE, UNKNOWN, OCCUPIED]] = 0, 2, 3
    ranks = rank[grid.cells.view(np.uint8)]
    # A large map keeps the worst cell of each block, so that thin walls still show.
    block = math.ceil(max(ranks.shape) / _MAP_PIXELS)
    for axis in (0, 1):
        ranks = np.maximum.reduceat(ranks, np.arange(0, ranks.shape[axis], block), axis)
    height, width = np.multiply(grid.cells.shape, grid.resolution)
    axes = figure.subplots()
    axes.imshow(
        ranks,
        ListedColormap(list(_CELLS.values())),
        vmin=0,
        vmax=3,
        origin="lower",
        extent=(0, width, 0, height),
        transform=Affine2D().rotate(grid.origin[2]).translate(*grid.origin[:2]) + axes.transData,
    )
    corners = grid.to_world(np.array([[0, 0], [width, 0], [width, height], [0, height]]))
    margin = 0.02 * max(width, height)
    low, high = corners.min(axis=0) - margin, corners.max(axis=0) + margin
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="x (m)", ylabel="y (m)")
    axes.set(aspect="equal", facecolor="#e8ecef")
    present = [Patch(fc=fill, ec="k", label=name) for i, (name, fill) in enumerate(_CELLS.items()) if i in ranks]
    origin = axes.plot(*grid.origin[:2], "r+", markersize=12, label="origin")
    axes.legend(handles=present + origin, loc="upper left", bbox_to_anchor=(1, 1))
    return axes


def _scenarios(figure: Figure, problems: Scenarios) -> None:
    axes = _map(figure, read_map(problems.map_path)) if problems.map_path else _plan(figure.subplots())
    every = math.ceil(len(problems.starts) / 40)
    ends = np.stack([problems.starts, problems.goals], axis=1)[::every] + 0.5
    axes.plot(*ends.T, color="C0", linewidth=0.6)
    axes.plot(*ends[:, 0].T, "o", *ends[:, 1].T, "*", color="C0")
    axes.set(xlabel="cells", ylabel="cells", title=f"{len(ends)} of {len(problems.starts)} problems")


def _barn(figure: Figure, worlds: list[BarnWorld]) -> None:
    shown = worlds[:: math.ceil(len(worlds) / 5)]
    for axes, world in zip(figure.subplots(1, len(shown), sharey=True, squeeze=False)[0], shown, strict=True):
        axes.add_collection(PatchCollection([Circle((x, y), r) for x, y, r in world.cylinders], color="k"))
        axes.plot(*world.path.T, color="C0")
        axes.plot(*world.start[:2], "go", *world.goal, "r*")
        axes.set(aspect="equal", title=f"world {world.index}", xlabel="x (m)")


def _lines(axes: Axes, lines: list[np.ndarray]) -> None:
    axes.add_collection(LineCollection(lines, colors=[f"C{i}" for i in range(10)], linewidths=1))
    size = 8 if len(lines) == 1 else 2
    axes.plot(*np.transpose([line[0] for line in lines]), "go", markersize=size, label="start")
    axes.plot(*np.transpose([line[-1] for line in lines]), "rs", markersize=size, label="end")
    _plan(axes).legend(loc="upper right")


def _routes(figure: Figure, routes: list[Route]) -> None:
    _lines(figure.subplots(), [route.points for route in routes])


def _track(figure: Figure, track: Track) -> None:
    axes, points = _plan(figure.subplots()), track.points
    ahead = np.roll(points, -1, 0) - np.roll(points, 1, 0) if track.closed else np.gradient(points, axis=0)
    ahead /= np.maximum(np.linalg.norm(ahead, axis=1, keepdims=True), 1e-12)
    order = np.arange(len(points) + track.closed) % len(points)
    axes.plot(*points[order].T, color="goldenrod", linewidth=1, label="centre line")
    for name, widths, side in (("left edge", track.left, 1), ("right edge", track.right, -1)):
        if widths is not None:
            edge = points + side * widths[:, None] * ahead[:, ::-1] * (-1, 1)
            axes.plot(*edge[order].T, color="C0" if side > 0 else "C3", linewidth=1, label=name)
    axes.plot(*points[0], "go", label="start")
    axes.quiver(*points[0], *ahead[0], color="g", scale=14, width=0.005, zorder=3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _thumbnails(axes: Axes, images: list[np.ndarray]) -> None:
    axes.imshow(np.hstack(images))
    axes.set_axis_off()


def _tub(figure: Figure, tub: Tub) -> None:
    every = max(1, math.ceil(len(tub.records) / _THUMBNAILS))
    sample = Tub(tub.path, tub.version, tub.records[::every], {})
    figure.set_size_inches(10, 5)
    top, bottom = figure.subplots(2, height_ratios=(1, 2))
    _thumbnails(top, [image for _, image in sample.frames()])
    index, steering, throttle = np.transpose([(r.index, r.steering, r.throttle) for r in tub.records])
    bottom.plot(index, steering, label="steering (right is positive)")
    bottom.plot(index, throttle, label="throttle")
    bottom.set(xlabel="record", ylim=(-1.05, 1.05))
    bottom.legend(loc="lower right")


def _frames(figure: Figure, path: Path) -> None:
    _thumbnails(figure.subplots(), [frame.image for frame in islice(read_frames(path), _THUMBNAILS)])


def _bag(figure: Figure, bag: bags.Bag) -> None:
    """The odometry with scans laid along it, where a wrong mount smears the walls; or one scan alone."""
    scans, routes = bag.topics_of(bags.SCAN), [bag.odometry(name) for name in bag.topics_of(bags.ODOMETRY)]
    if not scans and not routes:
        raise UserError(f"The bag {bag.path} has no scans or odometry to draw; leave out --out.")
    axes = _plan(figure.subplots())
    for name in scans:
        sample = list(islice(bag.scans(name), 0, None if routes else 1, bag.topics[name].messages // 100 + 1))
        mount = bag.mount(sample[0].frame, routes[0].body_frame if routes else sample[0].frame)
        hits = [_hits(scan, mount or bags.Mount(0, 0, 0, False)) for scan in sample]
        if routes:
            rows = np.searchsorted(routes[0].times, [scan.time for scan in sample]).clip(1) - 1
            poses = routes[0].poses[rows]
            hits = [x + 1j * y + np.exp(1j * yaw) * z for (x, y, yaw), z in zip(poses, hits, strict=True)]
        cloud = np.concatenate(hits)
        axes.plot(cloud.real, cloud.imag, ".", color="0.2", markersize=1 if routes else 3)
    if routes:
        _lines(axes, [route.poses[:, :2] for route in routes])
    else:
        axes.plot(0, 0, "g>")
        axes.set_title("the first scan, in the sensor's frame")


def _hits(scan: bags.Scan, mount: bags.Mount) -> np.ndarray:
    """The valid readings as complex points in the body's frame."""
    beams = np.flatnonzero((scan.ranges >= scan.range_min) & (scan.ranges < scan.range_max))
    angles = (scan.angle_min + beams * scan.angle_increment) * (-1 if mount.upside_down else 1)
    return mount.x + 1j * mount.y + scan.ranges[beams] * np.exp(1j * (angles + mount.yaw))
