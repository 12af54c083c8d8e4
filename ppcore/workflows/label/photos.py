"""The photos to label, from a folder or from a video."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ppcore.console import show_progress
from ppcore.data.detection.model_labels import RECORD
from ppcore.data.files.disk import stamp_of
from ppcore.errors import UserError
from ppcore.files import absolute, cache_dir, read_bytes
from ppcore.media.folders import images_in
from ppcore.media.frames import Frame, frames_of
from ppcore.media.image import write_image
from ppcore.media.video import VIDEO_SUFFIXES
from ppcore.structures import Array

log = logging.getLogger(__name__)

_THUMBNAIL, _SKETCH = (64, 64), (8, 8)
_COMPARED = 16  # the kept frames with the nearest sketches; comparing all would take quadratic time
_VISIBLE = 12  # levels by which a cell of the thumbnail must change; noise and compression stay below it
_LEAST_CHANGE, _CUT = 0.01, 0.9  # the share of cells that makes a frame new after a while, and at once


class Photo(NamedTuple):
    name: Path  # in the labelled set
    path: Path
    digest: str  # of its bytes, by which a copy under another name is known

    @classmethod
    def of(cls, name: Path, path: Path) -> "Photo":
        return cls(name, path, short_hash(read_bytes(path)))


def short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def photos_at(source: Path, frame_gap: float) -> list[Photo]:
    """A folder's images, less those of labelled sets that ppcore wrote inside it, or a video's frames."""
    source = absolute(source)
    if source.is_file() and source.suffix.lower() in VIDEO_SUFFIXES:
        return _frames(source, frame_gap)
    if not source.is_dir():
        raise UserError(f"{source}: is no folder of photos, and no video. Check the path.")
    files = images_in(source)
    folders = {folder for file in files for folder in file.parents if source in folder.parents}
    written = {folder for folder in folders if (folder / RECORD).is_file()}
    files = [file for file in files if written.isdisjoint(file.parents)] or files
    return [Photo.of(file.relative_to(source), file) for file in files]


def _frames(video: Path, gap: float) -> list[Photo]:
    folder = cache_dir() / "frames" / short_hash(ascii((video, stamp_of(video))).encode())
    photos, frames = [], show_progress(frames_of(video), "thinning frames")
    for frame in drop_close_frames(frames, gap):
        name = Path(f"{video.stem}_{frame.index:06d}.jpg")
        if not (folder / name).is_file():
            write_image(folder / name, frame.image)
        photos.append(Photo.of(name, folder / name))
    log.info("%s: %d frames differ enough to be labelled.", video, len(photos))
    return photos


def drop_close_frames(frames: Iterable[Frame], gap: float) -> Iterator[Frame]:
    """The frames that are unlike every kept one. Within `gap` seconds of the last, it takes far more."""
    kept: list[Array] = []
    sketches, last = np.empty((0, _SKETCH[0] * _SKETCH[1] * 3), np.uint8), 0.0
    for frame in frames:
        small, time = cv2.resize(frame.image, _THUMBNAIL, interpolation=cv2.INTER_AREA), frame.time or 0.0
        needed = max(_LEAST_CHANGE, _CUT * (1 - abs(time - last) / gap) if gap else 0)
        if kept and _changed_share(small, kept[-1]) < needed:
            continue
        sketch = cv2.resize(small, _SKETCH, interpolation=cv2.INTER_AREA).reshape(1, -1)
        if all(_changed_share(small, kept[index]) >= _LEAST_CHANGE for index in _nearest(sketch, sketches)):
            kept.append(small)
            sketches, last = np.vstack([sketches, sketch]), time
            yield frame


def _nearest(sketch: Array, others: Array) -> list[int]:
    matches = cv2.BFMatcher(cv2.NORM_L1).knnMatch(sketch, others, _COMPARED)[0] if len(others) else ()
    return [match.trainIdx for match in matches]


def _changed_share(thumbnail: Array, other: Array) -> float:
    is_same = cv2.inRange(cv2.absdiff(thumbnail, other), np.zeros(3), np.full(3, float(_VISIBLE)))
    return 1 - cv2.countNonZero(is_same) / is_same.size
