"""Going through many images, or a video or a camera, without holding them all."""

import glob
import logging
import math
import os
import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from PIL import Image

from ppcore.arrays import Array
from ppcore.errors import UserError, is_too_many
from ppcore.media.address import Address
from ppcore.media.bit_depth import Stretch
from ppcore.media.folders import images_in, is_image, is_litter
from ppcore.media.image import as_image
from ppcore.media.live_feed import LiveFeed
from ppcore.media.video import USUAL_FRAME_RATE, VIDEO_SUFFIXES, Camera, Decoded, VideoReader

log = logging.getLogger(__name__)

_FRAMES_AHEAD = 2


@dataclass(frozen=True, eq=False)
class Frame:
    """One image of a stream, and what the model made of it."""

    index: int  # its place among the inputs or in the video, from 0
    time: float | None  # seconds into the video; None for a still image
    image: Array = field(repr=False)  # [H, W, 3] uint8, always RGB
    path: Path | None = None  # the file of a still image
    prediction: Any = None


@dataclass(frozen=True)
class FrameOptions:
    """Which frames of a source are read.

    Args:
        stride: Take every nth frame.
        fps: The frame rate of images or of a raw video, which gives them times. Others have their own.
        duration: Stop after this many seconds of the video.
        reconnects: Tries at a camera or a stream that is cut off, before giving up.
        stretch: The model's own, for images of more than 8 bits.
    """

    stride: int = 1
    fps: float | None = None
    duration: float | None = None
    reconnects: int = 5
    stretch: Stretch = None

    def __post_init__(self) -> None:
        for name, least in (("stride", 1), ("reconnects", 0)):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise UserError(f"{name} takes a whole number from {least}, not {value!r}.")
        for name in ("fps", "duration"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise UserError(f"{name} takes a number above 0, not {value!r}.")

    def within_duration(self, frames: Iterable[Frame]) -> Generator[Frame, None, None]:
        """Counted from the first frame, as a live source may have dropped those before it."""
        end = None
        for frame in frames:
            if self.duration and frame.time is not None:
                end = end or frame.time + self.duration
                if frame.time >= end:
                    return
            yield frame


@dataclass(frozen=True)
class Video:
    """An open source of frames, which is read once."""

    name: str  # for messages; never with a password
    stem: str  # for the files made from it
    frames: Generator[Frame, None, None] = field(repr=False)
    frame_rate: float  # of the frames that are taken
    length: int = 0  # how many those are said to be; 0 if that is not known
    is_live: bool = False
    files: Sequence[Path] = ()  # those that are read


def open_video(source: str | int | os.PathLike[str], reading: FrameOptions | None = None) -> Video:
    """A video file, a folder or a glob of frames, a camera's number, or an RTSP or HTTP address."""
    reading = reading or FrameOptions()
    connect: Callable[[], VideoReader | Camera]
    files = []
    if (number := _camera_number(source)) is not None:
        connect, stem = partial(Camera, number), f"camera{number}"
    elif address := Address.of(source):
        connect, stem = partial(VideoReader, address, reading.fps), "stream"
    elif (path := Path(str(source)).expanduser()).is_file() or path.suffix.lower() in VIDEO_SUFFIXES:
        connect, stem, files = partial(VideoReader, path, reading.fps), path.stem, [path]
    else:
        files, fps = _images_at(path), reading.fps or USUAL_FRAME_RATE
        stem = (path if path.is_dir() else files[0].parent).resolve().name or "frames"
        frames = _ahead(_still_frames(files, replace(reading, fps=fps)))
        return Video(
            str(path), stem, frames, fps / reading.stride, len(files[:: reading.stride]), files=files
        )

    reader = connect()
    if reading.fps and (reader.is_timed or reader.is_live):
        log.warning("fps is not used, as %s gives the time of each frame.", reader.name)
    numbered: Iterator[tuple[int, Decoded]]
    if reader.is_live:
        numbered = LiveFeed(connect, reading.stride, reading.reconnects).frames(reader)
    else:
        numbered = islice(enumerate(reader.decoded()), 0, None, reading.stride)
    frames = reading.within_duration(Frame(index, time, pixels()) for index, (time, pixels) in numbered)
    return Video(
        reader.name,
        stem,
        frames if reader.is_live else _ahead(frames),
        reader.frame_rate / reading.stride,
        0 if reading.duration else math.ceil(reader.stated_frames / reading.stride),
        reader.is_live,
        files,
    )


def is_video(source: Any) -> bool:
    """Whether this names a video file, a camera or a stream, as opposed to images."""
    if not isinstance(source, str | os.PathLike | Integral):
        return False
    if _camera_number(source) is not None or Address.of(source):
        return True
    path = Path(str(source)).expanduser()
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


def frames_of(source: Any, bgr: bool = False, reading: FrameOptions | None = None) -> Iterator[Frame]:
    """What `Predictor.stream` goes over. A source that is not there is refused at once."""
    reading = reading or FrameOptions()
    if is_video(source):
        return open_video(source, reading).frames
    if reading.duration and not reading.fps:
        raise UserError("duration is in seconds, and images have no times. Give fps too.")
    if isinstance(source, str | os.PathLike):
        return _still_frames(_images_at(Path(source).expanduser()), reading)
    is_one = isinstance(source, bytes | Image.Image) or getattr(source, "ndim", 4) != 4
    return _still_frames([source] if is_one or not isinstance(source, Iterable) else source, reading, bgr)


def image_frames(sources: Iterable[Any], bgr: bool = False, stretch: Stretch = None) -> Iterator[Frame]:
    """A frame for each image. Unreadable files are named and skipped; too many are an error at the end."""
    faults, index = [], -1
    for index, source in enumerate(sources):
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        try:
            if path and path.suffix.lower() in VIDEO_SUFFIXES:
                raise UserError(f"{path}: is a video among images. Name it alone.")
            image = as_image(source, bgr, stretch)
        except UserError as error:
            if path is None:
                raise
            faults.append(str(error))
            log.warning("Skipped %s", error)
        else:
            yield Frame(index, None, image, path)
    if is_too_many(len(faults), index + 1):
        raise UserError("\n".join(faults))


def _still_frames(sources: Iterable[Any], reading: FrameOptions, bgr: bool = False) -> Iterator[Frame]:
    def placed(frame: Frame) -> Frame:
        index = frame.index * reading.stride
        return replace(frame, index=index, time=index / reading.fps if reading.fps else None)

    frames = image_frames(islice(sources, 0, None, reading.stride), bgr, reading.stretch)
    return reading.within_duration(map(placed, frames))


def _images_at(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(images_in(path), key=_by_number)
    if path.is_file():
        return [path]
    matches = map(Path, glob.iglob(str(path), recursive=True))  # noqa: PTH207 (a pattern may be absolute)
    if files := [file for file in matches if is_image(file) and not is_litter(file.name) and file.is_file()]:
        return sorted(files, key=_by_number)
    raise UserError(f"{path}: is no file or folder, and matches no image. Check the path.")


def _camera_number(source: Any) -> int | None:
    """On a command line a number is text. A file or a folder of that name comes first."""
    if isinstance(source, Integral) and not 0 <= int(source) < 100:
        raise UserError(f"There is no camera {source}. Their numbers start at 0.")
    if isinstance(source, str) and re.fullmatch(r"[0-9]{1,2}", source) and not Path(source).exists():
        return int(source)
    return int(source) if isinstance(source, Integral) else None


def _ahead(frames: Iterator[Frame]) -> Generator[Frame, None, None]:
    """The same frames, decoded on another thread while the earlier ones are in use."""
    with ThreadPoolExecutor(1, "ppcore-decoder") as thread:
        coming = deque(thread.submit(next, frames, None) for _ in range(_FRAMES_AHEAD))
        while (frame := coming.popleft().result()) is not None:
            coming.append(thread.submit(next, frames, None))
            yield frame


def _by_number(path: Path) -> list[str | int]:
    """Puts 2.jpg before 10.jpg."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", str(path)))]
