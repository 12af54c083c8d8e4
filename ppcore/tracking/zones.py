"""The lines and zones at which objects are counted, and how users write them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, TypeAlias

import cv2
import numpy as np

from ppcore.errors import UserError
from ppcore.structures import Array

Point: TypeAlias = tuple[float, float]
Places: TypeAlias = str | Sequence[Any] | Mapping[str, Any]
"""One place, a list of them, or a mapping by name. Each is `[NAME=]x1,y1,x2,y2,...`, numbers, or points."""


@dataclass(frozen=True)
class Line:
    name: str
    points: tuple[Point, ...]

    @cached_property
    def normal(self) -> Point:
        """The unit vector across the line that points mainly right, or mainly down."""
        (x1, y1), (x2, y2) = self.points
        x, y = (np.array([y2 - y1, x1 - x2]) / np.hypot(x2 - x1, y2 - y1)).tolist()
        return (x, y) if (x if abs(x) >= abs(y) else y) > 0 else (-x, -y)

    @property
    def directions(self) -> tuple[str, str]:
        """The names of a crossing along the normal, and of one against it."""
        return ("right", "left") if abs(self.normal[0]) >= abs(self.normal[1]) else ("down", "up")

    def distance(self, point: Point) -> float:
        """Along the normal, from the endless line."""
        (x, y), (across, down) = self.points[0], self.normal
        return (point[0] - x) * across + (point[1] - y) * down

    def is_passed_through(self, before: Point, after: Point) -> bool:
        """Whether a step from one side to the other goes between the two ends."""
        step_x, step_y = after[0] - before[0], after[1] - before[1]
        first, second = (step_x * (y - before[1]) - step_y * (x - before[0]) for x, y in self.points)
        return first * second <= 0


@dataclass(frozen=True)
class Zone:
    name: str
    points: tuple[Point, ...]

    @cached_property
    def _outline(self) -> Array:
        return np.array(self.points, np.float32)

    def depth(self, point: Point) -> float:
        """The distance from the outline, which is negative outside."""
        return cv2.pointPolygonTest(self._outline, point, True)


def lines_of(given: Places) -> list[Line]:
    lines = [Line(name, points) for name, points in _named("line", given)]
    for line in lines:
        if len(line.points) != 2 or line.points[0] == line.points[1]:
            raise UserError(f"--line {line.name}: takes two different points, as x1,y1,x2,y2.")
    return lines


def zones_of(given: Places) -> list[Zone]:
    zones = []
    for name, points in _named("zone", given):
        if len(points) == 2:
            (left, top), (right, bottom) = points
            points = (left, top), (right, top), (right, bottom), (left, bottom)
        if not cv2.contourArea(np.array(points, np.float32)):
            raise UserError(
                f"--zone {name}: has no area. Give two opposite corners of a rectangle, or a polygon's "
                "corners in order."
            )
        zones.append(Zone(name, points))
    return zones


def _named(kind: str, given: Places) -> list[tuple[str, tuple[Point, ...]]]:
    entries: Iterable[tuple[Any, Any]]
    if isinstance(given, Mapping):
        entries = given.items()
    else:
        entries = ((None, place) for place in ([given] if _is_one(given) else given))
    found: dict[str, tuple[Point, ...]] = {}
    for number, (name, place) in enumerate(entries, 1):
        if isinstance(place, str) and "=" in place:
            name, _, place = place.rpartition("=")
        name = str(name or "").strip() or f"{kind}{number}"
        if name in found:
            raise UserError(f"--{kind} {name}: is given twice. Rename one.")
        found[name] = _points(f"--{kind} {name}", place)
    return list(found.items())


def _is_one(given: Any) -> bool:
    """Whether this is a single place, as text, numbers or points, and not a list of places."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return True
    first = next(iter(given), "")
    is_point = isinstance(first, list | tuple | np.ndarray) and len(first) == 2 and isinstance(first[0], Real)
    return is_point or isinstance(first, Real)


def _points(label: str, place: Any) -> tuple[Point, ...]:
    try:
        numbers = re.findall(r"[^\s,;()\[\]]+", place) if isinstance(place, str) else place
        points = np.array(numbers, float).reshape(-1, 2)
    except (TypeError, ValueError):
        points = np.zeros((0, 2))
    if len(points) < 2 or not (np.abs(points) < 1e7).all():
        raise UserError(f"{label}: {place!r} is not a list of points. Write them as NAME=x1,y1,x2,y2.")
    if np.abs(points).max() <= 1:
        raise UserError(f"{label}: its points look like fractions of the frame. Give them in pixels.")
    return tuple((x, y) for x, y in points.tolist())
