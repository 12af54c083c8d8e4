"""The table of `infer --save_table`: a row for each object, and one for each photo that has none."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ppcore.data.tabular.table import write_table
from ppcore.runtime.records import as_record
from ppcore.structures import Detections, as_json

Row = Mapping[str, Any]

_SIDES = ("x1", "y1", "x2", "y2")
OBJECT_COLUMNS = dict.fromkeys(("label", "class_id", "score", *_SIDES))
_OUTLINES = ("mask", "polygons")  # too long for a cell


def rows_of(prediction: Any) -> Sequence[Row]:
    """The objects of `Detections`, or else one row of a prediction's single values."""
    if isinstance(prediction, Detections):
        return prediction.to_dicts() or [OBJECT_COLUMNS]
    return [{name: as_json(value) for name, value in as_record(prediction).items() if not value.ndim}]


class ResultTable:
    """Rows may differ in their columns, and a value that is a mapping has a column for each of its keys."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rows: list[dict[str, str]] = []

    def add(self, source: Row, rows: Sequence[Row]) -> None:
        """`source` has the first columns, which say which photo or frame these rows are of."""
        self._rows += [dict(_cells({**source, **row, **source})) for row in rows or [{}]]

    def write(self) -> None:
        names = dict.fromkeys(name for row in self._rows for name in row)
        # An answer that is missing in one row has no keys there.
        columns = [name for name in names if not any(other.startswith(f"{name}.") for other in names)]
        write_table(self.path, [columns, *([row.get(name, "") for name in columns] for row in self._rows)])


def _cells(row: Row, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in _without_outlines(row).items():
        if name == "box" and value is not None:
            yield from _cells(dict(zip(_SIDES, value, strict=True)), prefix)
        elif isinstance(value, Mapping):
            yield from _cells(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            yield f"{prefix}{name}", json.dumps(value, ensure_ascii=False, default=str)
        else:
            yield f"{prefix}{name}", "" if value is None else str(value).encode(errors="replace").decode()


def _without_outlines(value: Any) -> Any:
    """With numbers cut to the digits that a network's have."""
    if isinstance(value, Mapping):
        return {name: _without_outlines(item) for name, item in value.items() if name not in _OUTLINES}
    if isinstance(value, list):
        return list(map(_without_outlines, value))
    return float(f"{value:.7g}") if isinstance(value, float) else value
