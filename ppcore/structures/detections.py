"""The objects of one image, whatever their shape, be they labels or predictions."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from typing import Any, Self, TypeVar

import numpy as np
from PIL import Image

from ppcore.arrays import Array
from ppcore.errors import UserError
from ppcore.media.image import as_image
from ppcore.structures.affine import Affine, Size
from ppcore.structures.crops import Cut
from ppcore.structures.draw import draw_detections
from ppcore.structures.masks import Masks
from ppcore.structures.polygons import Polygons
from ppcore.templates import render

Rule = TypeVar("Rule")

_NOT_EXTRAS = frozenset(("boxes", "scores", "class_ids", "class_names", "flip_order", "data"))
_SINGULAR = {"boxes": "box", "scores": "score", "masks": "mask", "track_ids": "track_id"}
_ROW_KEYS = {"label", "class_id", "polygons", "corners", "keypoints", *_SINGULAR.values()}
OWN_NAMES = frozenset((*_ROW_KEYS, *_SINGULAR, "labels", "class_ids", "counts", "area", "areas"))
"""What an object's fields are called in its row, or in a record of all the objects."""

_ROWS_SHOWN = 50
_UNSET: Any = object()


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Detections:
    """The objects of one image. A model gives them best first, in the original image's pixels.

    `found[rows]` takes an index, a slice, a list of indices or a boolean mask, and gives `Detections`
    with every field carried along. Iterating gives `Detections` of one row each.

    `data` holds any further columns by name, such as the text that was read in each box.
    """

    boxes: Array  # [N, 4] float32, upright, xyxy
    scores: Array  # [N] float32; a label's is its weight in the loss
    class_ids: Array  # [N] int64
    class_names: tuple[str, ...] = ()
    compact_masks: Masks | None = None  # what `masks` is built from
    polygons: Polygons | None = None
    corners: Array | None = None  # [N, 4, 2], of a rotated box
    keypoints: Array | None = None  # [N, K, 3]: x, y and score, which is 0 for a point that is not seen
    track_ids: Array | None = None  # [N] int64
    flip_order: tuple[int, ...] = ()  # the keypoint that takes each one's place in a mirror
    data: dict[str, Array] = field(default_factory=dict)  # each [N, ...]; a list becomes an array of objects

    def __init__(
        self,
        boxes: Array,
        scores: Array,
        class_ids: Array,
        class_names: tuple[str, ...] = (),
        *,
        masks: Array | Masks | None = _UNSET,
        polygons: Polygons | Iterable[Iterable[Any]] | None = None,
        corners: Array | None = None,
        keypoints: Array | None = None,
        track_ids: Array | None = None,
        flip_order: tuple[int, ...] = (),
        data: Mapping[str, Array | Sequence[Any]] | None = None,
        compact_masks: Masks | None = None,  # for `dataclasses.replace`, in which `masks` overrules it
    ) -> None:
        fields = vars(self)  # one that is absent reads as the class's None
        fields.update(boxes=boxes, scores=scores, class_ids=class_ids)
        fields.update(class_names=class_names, flip_order=flip_order, data=_as_columns(data, len(boxes)))
        if (given := compact_masks if masks is _UNSET else masks) is not None:
            fields["compact_masks"] = given if isinstance(given, Masks) else Masks.of(np.asarray(given))
        if polygons is not None:
            fields["polygons"] = polygons if isinstance(polygons, Polygons) else Polygons.of(polygons)
        if corners is not None:
            fields["corners"] = _shaped("corners", corners, np.float32, 4, 2)
        if keypoints is not None:
            fields["keypoints"] = _shaped("keypoints", keypoints, np.float32, None, 3)
        if track_ids is not None:
            fields["track_ids"] = _shaped("track_ids", track_ids, np.int64)
        for name, column in self.extras.items():
            if len(column) != len(boxes):
                raise UserError(f"There are {len(boxes)} boxes and {len(column)} {name}. Give one a box.")

    @property
    def labels(self) -> list[str]:
        """The class name of each box."""
        return [self.class_names[class_id] for class_id in self.class_ids]

    @property
    def masks(self) -> Array | None:
        """[N, H, W] bool at the image's size. It is built anew at each use, so select rows first."""
        return None if self.compact_masks is None else self.compact_masks.dense()

    @property
    def areas(self) -> Array | None:
        """[N] int64: the pixels in each mask."""
        masks = self.compact_masks
        return None if masks is None else np.array([patch.area for patch in masks], np.int64)

    @property
    def columns(self) -> dict[str, Any]:
        """The fields that are present, each with a row for each object. Masks are in their compact form."""
        return {"boxes": self.boxes, "scores": self.scores, "class_ids": self.class_ids, **self.extras}

    @property
    def extras(self) -> dict[str, Any]:
        """The `columns` other than boxes, scores and classes."""
        if vars(self).keys() <= _NOT_EXTRAS:
            return {}
        return {
            name.removeprefix("compact_"): value
            for name, value in vars(self).items()
            if value is not None and name not in _NOT_EXTRAS
        }

    def with_rules(self, rules: Mapping[str, Rule], purpose: str) -> list[tuple[str, Any, Rule]]:
        """Each of the `extras` with its name and its rule, so that none can be passed over in silence."""
        if not (extras := self.extras):
            return []
        if missing := extras.keys() - rules.keys():
            raise NotImplementedError(f"There is no rule for {purpose} {', '.join(sorted(missing))}.")
        return [(name, column, rules[name]) for name, column in extras.items()]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: int | slice | Sequence[int] | Array) -> Self:
        chosen = np.arange(len(self))[rows].reshape(-1)
        data = {name: column[chosen] for name, column in self._data().items()}
        return self._with({name: column[chosen] for name, column in self.columns.items()} | {"data": data})

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """One object to NumPy, which would otherwise unpack rows of rows without end."""
        whole = np.empty((), object)
        whole[()] = self
        return whole

    def above(self, threshold: float) -> Self:
        """The objects that score at least `threshold`."""
        return self[self.scores >= threshold]

    @classmethod
    def concatenate(cls, parts: Sequence["Detections"]) -> "Detections":
        """The rows of one or more parts, in order. Those that have rows must have the same fields."""
        filled = [part for part in parts if len(part)] or [parts[0]]
        first, tables = filled[0], [part.columns for part in parts]
        names = first.columns.keys()
        for part, table in zip(parts, tables, strict=True):
            if len(part) and (odd := (table.keys() ^ names) | (part.data.keys() ^ first.data.keys())):
                raise UserError(f"Only some of the objects to be joined have {', '.join(sorted(odd))}.")
            if len(part) and tuple(part.class_names) != tuple(first.class_names):
                raise UserError("The objects to be joined have different class_names, so their ids differ.")
        joined = {name: _joined([t[name] for t in tables if name in t]) for name in names}
        data = [part._data() for part in filled]
        return first._with(joined | {"data": {name: _joined([d[name] for d in data]) for name in first.data}})

    def transformed(self, affine: Affine, window: Size | None = None) -> Self:
        """Every shape moved by `affine`, and cut to a new image of (height, width) `window` if one is given.

        No row is dropped. A keypoint that leaves the window scores 0, and a rotated box is never cut.
        """
        boxes = affine.boxes(self.boxes)
        if window:
            np.minimum(np.maximum(boxes, 0.0), np.array(window[::-1] * 2, np.float64), out=boxes)
        moved = {
            name: move(column, affine, window) for name, column, move in self.with_rules(_MOVES, "moving")
        }
        if self.flip_order and affine.mirrors and "keypoints" in moved:
            moved["keypoints"] = moved["keypoints"][:, list(self.flip_order)]
        moved["boxes"] = boxes if self.boxes.dtype == boxes.dtype else boxes.astype(np.float32)
        return self._with(moved)

    def to_dicts(self) -> list[dict[str, Any]]:
        """A JSON-ready row for each object: `label`, `class_id`, `score`, `box`, any other field and `data`.

        A `mask` is in COCO's run-length encoding, and comes with its `area` in pixels. `label` is None if the
        classes have no names.
        """
        table = {
            "label": self.labels if self.class_names else [None] * len(self),
            "class_id": as_json(self.class_ids),
        }
        for name, column in {"scores": self.scores, "boxes": self.boxes, **self.extras}.items():
            table[_SINGULAR.get(name, name)] = as_json(column)
        if (areas := self.areas) is not None:
            table["area"] = as_json(areas)
        table |= self.plain_data()
        return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]

    def crops(self, image: Any, margin: float = 0.0, *, bgr: bool = False) -> list[Array]:
        """An RGB array for each object, straightened if it has `corners`. It takes what `draw` takes.

        `margin` widens each on every side by that share of its size.
        """
        if not margin >= 0:
            raise UserError(f"margin takes a share of the object's size, from 0, not {margin!r}.")
        pixels = as_image(image, bgr, "auto")
        return [cut.pixels(pixels).copy() for cut in self.cuts(pixels.shape[:2], margin)]

    def cuts(self, size: Size, margin: float = 0.0) -> list[Cut]:
        """Where those crops lie in an image of (height, width)."""
        if self.corners is None:
            return [Cut.of_box(box, size, margin) for box in self.boxes]
        return [Cut.of_corners(corners, size, margin) for corners in self.corners]

    def plain_data(self) -> dict[str, list[Any]]:
        """Each column of `data`, as JSON can hold it."""
        return {name: _as_plain(column) for name, column in self._data().items()}

    def draw(self, image: Any, *, bgr: bool = False) -> Image.Image:
        """A copy of the image with the objects on it. It takes what `predict` takes, and `bgr` likewise."""
        return Image.fromarray(draw_detections(as_image(image, bgr, "auto"), self))

    def __repr__(self) -> str:
        names = self.labels if self.class_names else [f"class {each}" for each in self.class_ids]
        tally = ", ".join(f"{names.count(name)} {name}" for name in dict.fromkeys(names)) or "nothing"
        others = ", ".join([*self.extras, *self.data])
        return f"<Detections: {tally}{others and '; with '}{others}>"

    def _repr_html_(self) -> str:
        """A table, for notebooks."""
        rows = self[:_ROWS_SHOWN].to_dicts()
        return render("detections.html", summary=repr(self)[1:-1], rows=rows, count=len(self), brief=_brief)

    def _data(self) -> dict[str, Array]:
        """`data`, with any column that was assigned since checked too."""
        return _as_columns(self.data, len(self))

    def _with(self, columns: dict[str, Any]) -> Self:
        """`replace` without the checks, which the reader would pay for several times a sample."""
        if "masks" in columns:
            columns["compact_masks"] = columns.pop("masks")
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), data=dict(self.data))
        vars(changed).update(columns)
        return changed


def as_json(column: Any) -> Any:
    """Nested lists. JSON has no NaN or infinity, so those become null."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f" and not np.isfinite(column).all():
        column = np.where(np.isfinite(column), column.astype(object), np.array(None))
    return column.tolist()


def _as_columns(data: Mapping[str, Array | Sequence[Any]] | None, count: int) -> dict[str, Array]:
    columns = {}
    for name, values in (data or {}).items():
        if name in _ROW_KEYS:
            raise UserError(f"data cannot have a column '{name}', as objects have their own. Rename it.")
        if isinstance(values, str | bytes | Mapping) or not np.iterable(values):
            raise UserError(f"data['{name}'] is not a list or an array. Give one value a box.")
        columns[name] = values if isinstance(values, np.ndarray) else np.fromiter(values, object)
        if len(columns[name]) != count:
            raise UserError(f"There are {count} boxes and {len(columns[name])} {name}. Give one a box.")
    return columns


def _as_plain(value: Any) -> Any:
    """A column of `data`, or any part of it, as JSON can hold it."""
    if isinstance(value, Detections):
        return value.to_dicts()
    if isinstance(value, float | np.generic) or (isinstance(value, np.ndarray) and value.dtype != object):
        return as_json(np.asarray(value))
    if is_dataclass(value):  # less the fields that are too long to print
        value = {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.repr}
    if isinstance(value, Mapping):
        return {name: _as_plain(item) for name, item in value.items()}
    return list(map(_as_plain, value)) if isinstance(value, list | tuple | np.ndarray) else value


def _shaped(name: str, values: Any, dtype: type, *row: int | None) -> Array:
    array: Array = np.asarray(values, dtype)
    if array.ndim != len(row) + 1 or any(
        n not in (m, None) for n, m in zip(row, array.shape[1:], strict=True)
    ):
        wanted = ", ".join(["N", *(str(n or "K") for n in row)])
        raise UserError(f"{name} must have the shape [{wanted}], not {list(array.shape)}.")
    return array


def _joined(columns: list[Any]) -> Any:
    return np.concatenate(columns) if isinstance(columns[0], np.ndarray) else columns[0].concatenate(columns)


def _moved_keypoints(keypoints: Array, affine: Affine, window: Size | None) -> Array:
    moved = keypoints.copy()
    moved[..., :2] = points = affine.points(keypoints[..., :2])
    if window:
        moved[..., 2] *= ((points >= 0) & (points <= window[::-1])).all(axis=-1)
    return moved


_MOVES: dict[str, Callable[[Any, Affine, Size | None], Any]] = {
    "masks": Masks.transformed,
    "polygons": Polygons.transformed,
    "corners": lambda corners, affine, _: affine.points(corners).astype(np.float32),
    "keypoints": _moved_keypoints,
    "track_ids": lambda track_ids, *_: track_ids,
}


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        is_mask = value.keys() == {"size", "counts"}
        return " x ".join(map(str, value["size"])) if is_mask else _brief(list(value.values()))
    if isinstance(value, list):
        is_nested = any(isinstance(item, list) for item in value)
        return f"({len(value)})" if is_nested else ", ".join(map(_brief, value))
    return f"{value:.2f}" if isinstance(value, float) else str(value)
