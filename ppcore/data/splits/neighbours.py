"""Finding the images that show nearly the same: a video's adjacent frames, bursts and edited copies."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from ppcore.data.checking.probe import ImageProbe
from ppcore.data.files.naming import SPLIT_WORDS, without_roles
from ppcore.data.splits.duplicates import LEAST_CONTRAST
from ppcore.media.image import THUMBNAIL_SIDE
from ppcore.structures import Array

_EXPORTED = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))?\.rf\..*", re.IGNORECASE)  # Roboflow's ending
_NUMBERED = re.compile(r"(.*?)(\d{1,18})")
_OF_A_VIDEO = re.compile(
    r"((^|[^a-z])(mp4|avi|mov|mkv|webm|m4v|wmv|flv|mts|mpe?g)|frames?)[^a-z]*$|(^|[^a-z])(video|vid|clip|seq)"
    r"[^a-z]*\d[^a-z\d]+$"
)
# Likeness is the correlation of two thumbnails' edges. A copy cropped by 2% has 0.9, and strangers below 0.7.
_COPY, _BURST = 0.9, 0.7
_BLOCK = 1024  # an image is compared with at least this many, and with all of a set of twice that size


class SeriesPlace(NamedTuple):
    """An image's place in a numbered series, as its name tells it."""

    series: tuple[str, ...]
    number: int
    is_video: bool


def series_place(path: Path) -> SeriesPlace | None:
    if not (numbered := _NUMBERED.fullmatch(_EXPORTED.sub("", path.stem).lower())):
        return None
    prefix = numbered[1]
    is_named = bool(re.search(r"[^\W_]", prefix.replace("frame", "")))
    # Every video has a frame_1, so there the folder tells them apart.
    folder = () if is_named else tuple(p for p in without_roles(path.parent) if p not in SPLIT_WORDS)
    return SeriesPlace((*folder, prefix), int(numbered[2]), bool(_OF_A_VIDEO.search(prefix)))


class Neighbours(NamedTuple):
    first: Path
    second: Path
    relation: str  # completes "first is ... second"


def find_neighbours(
    paths: Sequence[Path], probes: Mapping[str, ImageProbe], *, mirrors: bool = True
) -> Sequence[Neighbours]:
    """Pairs that chain up every run of related images. Not each two of a run are a pair."""
    blank = bytes(THUMBNAIL_SIDE**2)
    thumbnails = b"".join(probes[str(p)].facts.thumbnail if str(p) in probes else blank for p in paths)
    return _find_neighbours(tuple(paths), thumbnails, mirrors)


@lru_cache(maxsize=4)  # a run asks several times
def _find_neighbours(paths: tuple[Path, ...], thumbnails: bytes, mirrors: bool) -> Sequence[Neighbours]:
    grey, count = np.frombuffer(thumbnails, np.uint8).reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE), len(paths)
    edges = _edges(grey)
    found = [*_in_series(paths, edges), *((a, b, "a near copy of") for a, b in _look_alikes(edges))]
    if mirrors:
        pairs = map(sorted, _look_alikes(np.vstack([edges, _edges(grey[..., ::-1])])))
        found += [(a, b - count, "a mirrored copy of") for a, b in pairs if a < count <= b != a + count]
    return tuple(Neighbours(paths[a], paths[b], how) for a, b, how in found)


def _in_series(paths: Sequence[Path], edges: Array) -> Iterator[tuple[int, int, str]]:
    series, sources = defaultdict(list), dict[str, int]()
    for index, path in enumerate(paths):
        if frame := series_place(path):
            series[frame.series, frame.is_video].append((frame.number, index))
        source = _EXPORTED.sub("", path.stem)
        if source != path.stem and (first := sources.setdefault(source, index)) != index:
            yield first, index, "made from the same photo as"
    for (_, is_video), frames in series.items():
        pairs = list(pairwise(sorted(frames)))
        usual_step = median([second[0] - first[0] for first, second in pairs if second[0] > first[0]] or [0])
        for (number, index), (later, other) in pairs:
            if is_video and 0 < later - number <= 2 * usual_step:
                yield index, other, "a frame next to"
            elif later > number and edges[index].astype(np.float32) @ edges[other] >= _BURST:
                yield index, other, "the shot next to, and much like,"


def _edges(thumbnails: Array) -> Array:
    """[N, D] float16 unit vectors, or zeros where a picture is blank or was not opened."""
    edges = np.empty((len(thumbnails), 2 * THUMBNAIL_SIDE * (THUMBNAIL_SIDE - 1)), np.float16)
    for start in range(0, len(thumbnails), _BLOCK):
        grey = thumbnails[start : start + _BLOCK].astype(np.float32)
        steps = np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])
        steps = np.sign(steps) * np.sqrt(np.abs(steps))  # or a horizon would outweigh every other edge
        steps[np.ptp(grey, axis=(1, 2)) < LEAST_CONTRAST] = 0
        edges[start : start + _BLOCK] = steps / np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), 1)
    return edges


def _look_alikes(edges: Array) -> Iterator[tuple[int, int]]:
    """Each image with its likest few among those near it in an order that an edit hardly changes."""
    order = np.argsort(edges.sum(axis=1, dtype=np.float32), kind="stable")
    for start in range(0, len(order), _BLOCK):
        rows, columns = order[start : start + _BLOCK], order[start : start + 2 * _BLOCK]
        block = edges[columns].astype(np.float32)
        is_alike = np.triu(block[: len(rows)] @ block.T >= _COPY, 1)
        for row in np.flatnonzero(is_alike.any(axis=1)):
            yield from ((int(rows[row]), int(other)) for other in columns[is_alike[row]][:8])
