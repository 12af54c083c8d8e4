"""Going through many images, or a video, without holding them all."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from ppcore.data.detection.image_folder import images_in
from ppcore.data.detection.naming import is_image, is_litter
from ppcore.data.detection.problems import is_too_many
from ppcore.errors import UserError
from ppcore.processing.image import as_image
from ppcore.processing.video import VIDEO_SUFFIXES, VideoReader
from ppcore.structures import Array

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of a stream, and what the model made of it."""

    index: int  # its place among the inputs or in the video, from 0
    time: float | None  # seconds into the video; None for a still image
    image: Array = field(repr=False)  # [H, W, 3] uint8, always RGB
    path: Path | None = None  # the file of a still image
    prediction: Any = None


def frames_of(source: Any, bgr: bool = False) -> Iterator[Frame]:
    """What `Predictor.stream` goes over. A source that is not there is refused at once."""
    if isinstance(source, int) or (isinstance(source, str) and "://" in source):
        raise UserError("stream reads files, not cameras or addresses. Pass it an iterator of the frames.")
    if not isinstance(source, str | os.PathLike):
        is_one = isinstance(source, bytes | Image.Image) or getattr(source, "ndim", 4) != 4
        return image_frames([source] if is_one or not isinstance(source, Iterable) else source, bgr)
    path = Path(source).expanduser()
    if path.is_dir():
        return image_frames(sorted(images_in(path), key=_by_number))
    if path.is_file():
        is_video = path.suffix.lower() in VIDEO_SUFFIXES
        return video_frames(VideoReader(path)) if is_video else image_frames([path])
    matches = map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207 (a pattern may be absolute)
    if files := [file for file in matches if is_image(file) and not is_litter(file.name) and file.is_file()]:
        return image_frames(sorted(files, key=_by_number))
    raise UserError(f"{source}: is no file or folder, and matches no image. Check the path.")


def image_frames(sources: Iterable[Any], bgr: bool = False) -> Iterator[Frame]:
    """A frame for each image. Unreadable files are named and skipped; too many are an error at the end."""
    faults, index = [], -1
    for index, source in enumerate(sources):
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        try:
            if path and path.suffix.lower() in VIDEO_SUFFIXES:
                raise UserError(f"{path}: is a video among images. Name it alone.")
            image = as_image(source, bgr)
        except UserError as error:
            if path is None:
                raise
            faults.append(str(error))
            log.warning("Skipped %s", error)
        else:
            yield Frame(index, None, image, path)
    if is_too_many(len(faults), index + 1):
        raise UserError("\n".join(faults))


def video_frames(video: VideoReader) -> Iterator[Frame]:
    return (Frame(index, time, image) for index, (time, image) in enumerate(video.timed()))


def _by_number(path: Path) -> list[str | int]:
    """Puts 2.jpg before 10.jpg."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", str(path)))]
