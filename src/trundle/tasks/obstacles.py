"""Obstacles as users describe them, the classic map, and random fields."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
import shapely
from pydantic import Field, model_validator
from shapely.geometry.polygon import orient

from trundle.settings import Settings
from trundle.sim import rng, shapes
from trundle.sim.jit import device
from trundle.sim.portable import Array

MAX_PARTS = 20_000

Point = tuple[float, float]


class Obstacles(Settings):
    """Obstacles in metres, x east and y north. Shapely geometry, or a list of it, may stand for the group."""

    circles: tuple[tuple[float, float, Annotated[float, Field(gt=0)]], ...] = ()
    """Each is [x, y, radius]."""
    boxes: tuple[tuple[float, float, float, float], ...] = ()
    """Each is two opposite corners of an upright box: [x, y, x, y]."""
    polygons: tuple[Annotated[tuple[Point, ...], Field(min_length=3)], ...] = ()
    """Each is its corners in order, either way round: [[x, y], [x, y], [x, y], ...]."""
    wkt: tuple[str, ...] = ()
    """Polygons (holes allowed) and lines as well-known text. Shapely geometry is stored here."""

    @model_validator(mode="before")
    @classmethod
    def _from_shapely(cls, value: Any) -> Any:
        if isinstance(value, shapely.Geometry):
            value = [value]
        if isinstance(value, list | tuple) and all(isinstance(item, shapely.Geometry) for item in value):
            return {"wkt": [item.wkt for item in value]}
        if isinstance(value, Mapping) and isinstance(value.get("wkt"), str):
            return {**value, "wkt": [value["wkt"]]}
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.parts()) > MAX_PARTS:
            raise ValueError(f"there are more than {MAX_PARTS:,} circles and edges; simplify them or use a map")
        return self

    def __bool__(self) -> bool:
        return bool(self.circles or self.boxes or self.polygons or self.wkt)

    def outlines(self) -> list[shapely.Geometry]:
        """Every obstacle but the circles, as single polygons and lines."""
        found = [shapely.box(*box) for box in self.boxes] + [shapely.Polygon(corners) for corners in self.polygons]
        for text in self.wkt:
            geometry = shapely.from_wkt(text, on_invalid="ignore") if text.count("COLLECTION") < 16 else None
            if geometry is None:
                raise ValueError(f"'{text[:40]}' is not well-known text, such as POLYGON ((0 0, 1 0, 0 1, 0 0))")
            found += _singles(geometry)
        for geometry in found:
            if geometry.geom_type == "Point":
                raise ValueError(f"{geometry.wkt} has no size; give it one with buffer(), or use a circle")
            if not geometry.is_valid:
                raise ValueError(f"{geometry.wkt[:50]} is not a valid shape ({shapely.is_valid_reason(geometry)})")
        return found

    def geometry(self) -> list[shapely.Geometry]:
        """Every obstacle as Shapely geometry, in the order of `parts`. Circles become 64-gons."""
        return [shapely.Point(x, y).buffer(radius) for x, y, radius in self.circles] + self.outlines()

    def parts(self) -> Array:
        """The obstacles as `sim.shapes` takes them."""
        rows: list[tuple[float, ...]] = [
            (x, y, x, y, radius, owner) for owner, (x, y, radius) in enumerate(self.circles)
        ]
        for owner, geometry in enumerate(self.outlines(), len(self.circles)):
            if isinstance(geometry, shapely.Polygon):
                polygon = orient(geometry)
                rings = [shapely.get_coordinates(ring) for ring in (polygon.exterior, *polygon.interiors)]
            else:  # A line is a polygon with no inside: there and back.
                rings = [line := shapely.get_coordinates(geometry), line[::-1]]
            rows += [(*ring[i], *ring[i + 1], 0.0, owner) for ring in rings for i in range(len(ring) - 1)]
        return np.array(rows, np.float64).reshape(-1, shapes.COLUMNS)


def _singles(geometry: shapely.Geometry) -> list[shapely.Geometry]:
    if hasattr(geometry, "geoms"):
        return [single for part in geometry.geoms for single in _singles(part)]
    return [] if geometry.is_empty else [geometry]


# The original draws (x, z) with z down. Here y = -z, so that headings turn counter-clockwise.
CLASSIC = Obstacles.model_construct(
    circles=((0.0, -2.5, 4.0), (-6.0, 5.0, 3.0), (6.0, 5.0, 3.0)), boxes=((-10.0, -5.0, -7.5, 0.0),)
)
CLASSIC_BOUNDS = (-10.0, -10.0, 10.0, 10.0)
"""Least x, least y, greatest x, greatest y. The border is not an obstacle."""
CLASSIC_START, CLASSIC_GOAL = (0.0, 9.0), (2.5, -9.0)

FIELD_OBSTACLES = (8, 15)
FIELD_COVER = (0.2, 0.3)
FIELD_PARTS = 4 * FIELD_OBSTACLES[1]
"""The rows that a random field may need."""


@device
def _apart(placed: Array, first: int, second: int) -> float:
    """The gap between two obstacles held as boxes with round corners: x, y, half x, half y, radius."""
    dx = max(abs(placed[first, 0] - placed[second, 0]) - placed[first, 2] - placed[second, 2], 0.0)
    dy = max(abs(placed[first, 1] - placed[second, 1]) - placed[first, 3] - placed[second, 3], 0.0)
    return math.sqrt(dx * dx + dy * dy) - placed[first, 4] - placed[second, 4]


@device
def _join(placed: Array, chain: Array, new: int, passage: float) -> bool:
    """Add `new` to the chains of obstacles with no passage between, unless it overlaps or closes a ring."""
    joined = 0  # One bit for each chain.
    for other in range(new):
        gap = _apart(placed, new, other)
        if gap <= 0.0 or (gap < passage and joined >> chain[other] & 1):
            return False
        joined |= (gap < passage) << chain[other]
    for other in range(new):
        chain[other] = new if joined >> chain[other] & 1 else chain[other]
    chain[new] = new
    return True


@device
def draw_field(stream: Array, bounds: Array, passage: float, parts: Array) -> int:
    """Fill `parts` with 8-15 circles and boxes that cover 20-30% of `bounds`; returns the rows used.

    Obstacles do not overlap. They may stand closer than `passage` metres and so form bays, but never a
    closed ring: every open place has a route to every other. `passage` is capped at a tenth of the side.
    """
    width, height = bounds[2] - bounds[0], bounds[3] - bounds[1]
    passage = min(passage, 0.1 * min(width, height))
    placed, chain = np.zeros((FIELD_OBSTACLES[1], 5)), np.zeros(FIELD_OBSTACLES[1], np.int64)
    count = rng.integer(stream, FIELD_OBSTACLES[0], FIELD_OBSTACLES[1])
    cover = rng.uniform(stream, FIELD_COVER[0], FIELD_COVER[1])
    done = tries = 0
    while done < count:
        # Areas fall evenly from 1.6 to 0.4 of their mean: the large ones are easier to place first.
        area = cover * width * height / count * (1.6 - 1.2 * done / (count - 1))
        half_x = half_y = radius = 0.0
        if rng.uniform(stream, 0.0, 1.0) < 0.5:
            radius = math.sqrt(area / math.pi)
        else:
            half_x = 0.5 * math.sqrt(area) * math.exp(rng.uniform(stream, -0.5, 0.5))
            half_y = 0.25 * area / half_x
        placed[done, 0] = rng.uniform(stream, bounds[0] + half_x + radius, bounds[2] - half_x - radius)
        placed[done, 1] = rng.uniform(stream, bounds[1] + half_y + radius, bounds[3] - half_y - radius)
        placed[done, 2], placed[done, 3], placed[done, 4] = half_x, half_y, radius
        tries += 1
        done = 0 if tries % 1000 == 0 else done + _join(placed, chain, done, passage)
    rows = 0
    for owner in range(count):
        x, y = placed[owner, 0], placed[owner, 1]
        if placed[owner, 4] > 0.0:
            shapes.put_circle(parts, rows, x, y, placed[owner, 4], owner)
        else:
            shapes.put_box(parts, rows, x, y, placed[owner, 2], placed[owner, 3], owner)
        rows += 1 if placed[owner, 4] > 0.0 else 4
    return rows
