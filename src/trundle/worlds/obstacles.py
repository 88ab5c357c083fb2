"""Obstacles as users describe them, and those of the classic map."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
import shapely
from pydantic import Field, model_validator
from shapely.geometry.polygon import orient

from trundle.core.portable import Array
from trundle.core.settings import Settings
from trundle.worlds import shapes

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
        """The obstacles as `worlds.shapes` takes them."""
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
