"""Finding the images that are one picture, saved twice."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ppcore.data.checking.probe import ImageProbe
from ppcore.data.dataset import LabelledImages
from ppcore.structures import Array

_MOST_DIFFERENCE = 6  # grey levels, in any pixel of the thumbnails; re-encoding and resizing stay below it
LEAST_CONTRAST = 40  # grey levels; blank pictures look alike without being related
_NEIGHBOURS = 24
_LARGEST_GROUP = 8  # more look-alikes than this are a fixed camera's frames, not copies


def find_originals(
    splits: Mapping[str, LabelledImages], probes: Mapping[str, ImageProbe]
) -> dict[Path, Path]:
    """For each image, the one that stands for all its copies."""
    paths = [image.path for split in splits.values() for image in split.images if str(image.path) in probes]
    if not paths:
        return {}
    ordered = [probes[str(path)] for path in paths]
    digests = np.array([probe.digest for probe in ordered], np.int64)
    _, distinct, inverse = np.unique(digests, return_index=True, return_inverse=True)
    thumbnails = np.frombuffer(b"".join(ordered[index].facts.thumbnail for index in distinct), np.uint8)
    groups = distinct[_look_alike_groups(thumbnails.reshape(len(distinct), -1))][inverse]
    return {path: paths[group] for path, group in zip(paths, groups.tolist(), strict=True)}


def _look_alike_groups(thumbnails: Array) -> Array:
    """Copies are about equally bright, so each is compared only with its neighbours in that order."""
    order = np.argsort(thumbnails.mean(axis=1), kind="stable")
    order = order[np.ptp(thumbnails, axis=1)[order] >= LEAST_CONTRAST]
    ordered, pairs = thumbnails[order], list[tuple[int, int]]()
    for step in range(1, min(_NEIGHBOURS + 1, len(order))):
        ours, theirs = ordered[:-step], ordered[step:]
        difference = (np.maximum(ours, theirs) - np.minimum(ours, theirs)).max(axis=1)
        places = np.flatnonzero(difference <= _MOST_DIFFERENCE)
        pairs += zip(order[places].tolist(), order[places + step].tolist(), strict=True)
    groups = np.array(connected_components(len(thumbnails), pairs))
    return np.where(np.bincount(groups)[groups] <= _LARGEST_GROUP, groups, np.arange(len(groups)))


def connected_components(count: int, pairs: Iterable[tuple[int, int]]) -> list[int]:
    """For each of `count` items, the one that stands for all that these pairs link it to."""
    parent = list(range(count))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for first, second in pairs:
        parent[root(second)] = root(first)
    return list(map(root, range(count)))
