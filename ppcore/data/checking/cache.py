"""Keeping a checked set until one of the files that it came from changes."""

import hashlib
import json
import logging
import zipfile
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.data.checking.checked import CheckedSet
from ppcore.data.checking.probe import ImageProbe, probe_images
from ppcore.data.checking.problems import Cause, Problem, Problems
from ppcore.data.dataset import KeypointLayout, LabelledImage, LabelledImages
from ppcore.data.files.disk import Disk, stamp_of
from ppcore.files import cache_dir, write_atomically
from ppcore.media.image import THUMBNAIL_SIDE, ImageFacts
from ppcore.structures import Array

log = logging.getLogger(__name__)

_COLUMNS = ("boxes", "class_ids", "difficult", "crowd", "areas")
_DAMAGED = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)


class CheckCache:
    """One stored result. It is only ever a shortcut: a damaged or unwritable one is passed over."""

    def __init__(self, *key: object) -> None:
        name = hashlib.sha256(ascii((_version(), *key)).encode()).hexdigest()[:32]
        self.file = cache_dir() / "checks" / f"{name}.npz"

    def result(self) -> CheckedSet | None:
        try:
            with np.load(self.file) as stored:
                if any(stamp_of(path) != stamp for path, stamp in _from_json(stored["stamps"]).items()):
                    return None
                header = _from_json(stored["header"])
                splits = {name: _unpack(name, split, stored) for name, split in header["splits"].items()}
                problems = Problems(*(Problem(Cause[name], *rest) for name, *rest in header["problems"]))
                return CheckedSet(Path(header["root"]), header["format"], splits, problems, self.probes)
        except _DAMAGED:
            return None

    def probes(self) -> dict[str, ImageProbe]:
        """The images as they were last seen, so that editing a label does not decode them all again."""
        try:
            with np.load(self.file) as stored:
                rows = zip(
                    _from_json(stored["probed"]), stored["probes"].tolist(), stored["thumbnails"], strict=True
                )
                return {
                    path: ImageProbe(
                        stamp, digest, ImageFacts(width, height, turn, thumbnail.tobytes(), bool(is_flat))
                    )
                    for path, (stamp, digest, width, height, turn, is_flat), thumbnail in rows
                }
        except _DAMAGED:
            return {}

    def store(self, checked: CheckedSet, stamps: Mapping[str, int], probes: Mapping[str, ImageProbe]) -> None:
        header = {
            "root": str(checked.root),
            "format": checked.format,
            "splits": {name: _describe(split) for name, split in checked.splits.items()},
            "problems": [(problem.cause.name, problem.count, problem.places) for problem in checked.problems],
        }
        rows = [
            (p.stamp, p.digest, p.facts.width, p.facts.height, p.facts.orientation, p.facts.is_flat)
            for p in probes.values()
        ]
        thumbnails = np.frombuffer(b"".join(probe.facts.thumbnail for probe in probes.values()), np.uint8)
        arrays: dict[str, Any] = {
            "header": _to_json(header),
            "stamps": _to_json(stamps),
            "probed": _to_json(list(probes)),
            "probes": np.array(rows, np.int64),
            "thumbnails": thumbnails.reshape(-1, THUMBNAIL_SIDE**2),
        }
        for name, split in checked.splits.items():
            for column in _COLUMNS:
                arrays[f"{name}.{column}"] = np.concatenate(
                    [getattr(image, column) for image in split.images]
                )
            if any(image.packed_shapes for image in split.images):
                shapes = [
                    s for image in split.images for s in image.packed_shapes or [b""] * len(image.boxes)
                ]
                arrays[f"{name}.shapes"] = np.frombuffer(b"".join(shapes), np.uint8)
                arrays[f"{name}.shape_ends"] = np.cumsum([0, *map(len, shapes)])
        try:
            with write_atomically(self.file) as file:
                np.savez(file, **arrays)
        except OSError as error:
            log.info("The check is not cached, as %s cannot be written (%s).", self.file, error.strerror)


def probe_with_cache(paths: Iterable[Path], disk: Disk, purpose: str) -> dict[str, ImageProbe | str]:
    """`probe_images`, for labels that cost too little to read to be cached themselves."""
    stored = CheckCache(str(disk.root), purpose)
    earlier = stored.probes()
    outcomes = probe_images(paths, disk, earlier)
    probes = {path: probe for path, probe in outcomes.items() if isinstance(probe, ImageProbe)}
    if probes != earlier:
        stored.store(CheckedSet(disk.root, purpose, {}, Problems()), {}, probes)
    return outcomes


@cache
def _version() -> str:
    """A hash of the reading code, so that no result outlives the rules that made it."""
    package = Path(__file__).parents[2]
    code = [
        *sorted(package.glob("data/**/*.py")),
        package / "files.py",
        *sorted(package.glob("media/image*.py")),
        *(package / f"{name}.py" for name in ("media/bit_depth", "media/folders", "ops/run_lengths")),
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in code)).hexdigest()


def _to_json(value: object) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _from_json(stored: Array) -> Any:
    return json.loads(stored.tobytes())


def _describe(split: LabelledImages) -> dict[str, object]:
    images = [(str(i.path), i.image_id, i.width, i.height, len(i.boxes)) for i in split.images]
    return {
        "class_names": split.class_names,
        "category_ids": split.category_ids,
        "keypoints": split.keypoints,
        "images": images,
        "attributes": [image.attributes for image in split.images],
    }


def _unpack(name: str, described: dict[str, Any], stored: Mapping[str, Array]) -> LabelledImages:
    columns = [stored[f"{name}.{column}"] for column in _COLUMNS]
    spans = pairwise(np.cumsum([0, *(row[-1] for row in described["images"])]).tolist())
    shapes: tuple[bytes, ...] = ()
    if f"{name}.shapes" in stored:
        joined, ends = stored[f"{name}.shapes"].data, stored[f"{name}.shape_ends"].tolist()
        shapes = tuple(bytes(joined[start:end]) for start, end in pairwise(ends))
    images = [
        LabelledImage(
            Path(path),
            *facts,
            *[column[start:end] for column in columns],
            packed_shapes=shapes[start:end],
            attributes=tuple(attributes),
        )
        for (path, *facts, _), (start, end), attributes in zip(
            described["images"], spans, described["attributes"], strict=True
        )
    ]
    layout = described["keypoints"] and KeypointLayout(*_as_tuples(described["keypoints"]))
    return LabelledImages(images, tuple(described["class_names"]), tuple(described["category_ids"]), layout)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
