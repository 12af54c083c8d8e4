"""Reading a run's `metrics.jsonl`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.structures import Array

_MOST_POINTS = 300


def read_history(path: Path) -> list[dict[str, Any]]:
    """A record for each log step and each evaluation."""
    records = []
    for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
        try:
            records.append(json.loads(line))
        except (ValueError, RecursionError):
            continue  # a run that was killed leaves half a line
    return [record for record in records if isinstance(record, dict) and "step" in record]


def series(records: Sequence[Mapping[str, Any]], name: str) -> tuple[Array, Array]:
    """The steps and the values of one figure, averaged down to what a chart can show."""
    pairs = [(record["step"], record[name]) for record in records if record.get(name) is not None]
    points = np.array(pairs, float).reshape(-1, 2)
    points = points[np.isfinite(points[:, 1])]
    if len(points) > _MOST_POINTS:
        points = np.array([part.mean(axis=0) for part in np.array_split(points, _MOST_POINTS)])
    return points[:, 0], points[:, 1]
