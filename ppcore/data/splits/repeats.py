"""Telling a repeated view from a shared background, among the photos of a fixed camera."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ppcore.data.checking.probe import ImageProbe
from ppcore.structures import Array

LEAST_SCENE = 9  # fewer look-alikes than this are copies of one photo
_REPEAT = 0.1  # of the usual squared distance in a scene: a correlation of 0.9 once the background is gone
_MOST_COMPARED, _BLOCK = 200, 1024


def repeated_views(
    learnt: Sequence[Path], scored: Sequence[Path], probes: Mapping[str, ImageProbe]
) -> set[tuple[Path, Path]]:
    """Pairs, one from each side of a scene, that are far more alike than its photos usually are."""
    learnt, scored = ([path for path in paths if str(path) in probes] for paths in (learnt, scored))
    if not (learnt and scored):
        return set()
    thumbnails = b"".join(probes[str(path)].facts.thumbnail for path in (*learnt, *scored))
    views = np.frombuffer(thumbnails, np.uint8).reshape(len(learnt) + len(scored), -1).astype(np.float32)
    views -= views.mean(axis=0)
    views -= views.mean(axis=1, keepdims=True)  # or a flicker would hide a repeat
    some = views[:: len(views) // _MOST_COMPARED + 1]
    limit = _REPEAT * np.median(_squared_distances(some, some))
    pairs = set()
    for start in range(0, len(scored), _BLOCK):
        block = views[len(learnt) + start :][:_BLOCK]
        rows, columns = np.nonzero(_squared_distances(views[: len(learnt)], block) < limit)
        pairs |= {(learnt[row], scored[start + column]) for row, column in zip(rows, columns, strict=True)}
    return pairs


def _squared_distances(ours: Array, theirs: Array) -> Array:
    return np.square(ours).sum(axis=1)[:, None] + np.square(theirs).sum(axis=1) - 2 * ours @ theirs.T
