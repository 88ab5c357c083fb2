"""A user's map file as a grid to drive on."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field

from trundle.core.errors import UserError
from trundle.core.portable import Array
from trundle.core.settings import Settings
from trundle.formats.grid import OCCUPIED, GridMap
from trundle.formats.maps import MAX_RESOLUTION, MIN_RESOLUTION, read_map
from trundle.worlds import occupancy
from trundle.worlds.occupancy import Grid, Places

_KEPT = 2
_grids: dict[tuple[object, ...], Grid] = {}


class MapSettings(Settings):
    """The settings of a task that can run on a map."""

    map: Path | None = None
    """A ROS map (.yaml), a MovingAI grid (.map) or a picture of a floor plan to drive on. Unknown cells block."""
    obey_free_thresh: bool = False
    """Let a ROS map's `free_thresh` make grey 205 free. Map savers mean it as unknown."""
    cell_m: float = Field(1.0, ge=0.01, le=100)
    """Metres along a cell of a MovingAI grid, which states no scale."""
    pixel_m: float | None = Field(None, ge=MIN_RESOLUTION, le=MAX_RESOLUTION)
    """Metres along a pixel of a map that is only a picture. White is free, and anything darker blocks."""
    keep_out: Path | None = None
    """A Nav2 keep-out mask (.yaml) over the map. Its occupied cells are walls to planner, lidar and guard."""

    def unused_by_map(self) -> dict[str, str]:
        """As `TaskConfig.unused`."""
        if self.map is None:
            return dict.fromkeys(MapSettings.model_fields.keys() - {"map"}, "there is no map")
        suffix = self.map.suffix.lower()
        unused = {} if suffix == ".map" else {"cell_m": "the map is no MovingAI grid"}
        return unused if suffix in (".yaml", ".yml") else unused | {"obey_free_thresh": "the map is no ROS map"}


def load_grid(settings: MapSettings) -> Grid:
    """The grid of `settings.map`, or `no_grid()`. Simulators on the same map share it: do not write to it."""
    if settings.map is None:
        return occupancy.no_grid()
    found = read_map(settings.map, settings.obey_free_thresh, settings.cell_m, settings.pixel_m)
    blocked = found.blocked
    if settings.keep_out:
        blocked |= _masked(found, read_map(settings.keep_out, obey_free_thresh=True))
    key = (hashlib.sha256(blocked.tobytes()).digest(), blocked.shape, found.resolution, *found.origin)
    if key not in _grids:
        if len(_grids) == _KEPT:
            del _grids[next(iter(_grids))]
        _grids[key] = occupancy.make_grid(blocked, found.resolution, found.origin)
    return _grids[key]


def _masked(found: GridMap, mask: GridMap) -> Array:
    """The cells of a map that a mask forbids. Each has an origin and a resolution of its own."""
    to_world = []
    for grid in found, mask:
        centres = grid.to_world((np.array([(0, 0), (1, 0), (0, 1)]) + 0.5) * grid.resolution) - found.origin[:2]
        to_world.append(np.vstack([np.column_stack([*(centres[1:] - centres[0]), centres[0]]), (0, 0, 1)]))
    width = 2 * int(0.5 * found.resolution / mask.resolution + 0.49) + 1  # A thin line must not slip between cells.
    lethal = cv2.dilate((mask.cells == OCCUPIED).view(np.uint8), np.ones((width, width), np.uint8))
    onto_mask, flags = np.linalg.solve(to_world[1], to_world[0])[:2], cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(lethal, onto_mask, found.cells.shape[::-1], flags=flags).view(bool)


def find_room(grid: Grid, name: object, to_pass: float, to_stand: float, span: float = 0.0) -> Places:
    """`occupancy.find_places`, or an error that says why the map called `name` has none."""
    places = occupancy.find_places(grid, to_pass, to_stand, span)
    if len(places.cells):
        return places
    widest = float(grid.clearance.max())
    if widest == 0.0:
        raise UserError(f"The map {name} has no free space; check its negate and free_thresh keys.")
    if widest <= to_stand:
        raise UserError(
            f"The map {name} has no room for the robot, which needs {to_stand:.2f} m clear all round "
            f"where the most is {widest:.2f} m; check the map's resolution or choose a smaller robot."
        )
    raise UserError(
        f"The map {name} has no space {span:g} m across that the robot can travel; "
        "check the map's resolution, or ask for shorter routes or a smaller robot."
    )
