"""Video files, a frame at a time, in RGB."""

import logging
from collections.abc import Iterator
from pathlib import Path

import cv2

from ppcore.errors import UserError
from ppcore.structures import Array

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv")


class VideoReader:
    """The upright frames of a local file: [H, W, 3] uint8."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise UserError(f"{path}: there is no such file. Check the path.")
        self.path = path
        self._capture = cv2.VideoCapture(str(path.absolute()))
        if not self._capture.grab():
            raise UserError(f"{path}: is not a video that can be decoded. Save it as MP4 (H.264).")
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.frame_rate = rate if 0 < rate <= 1000 else 25.0
        self.stated_frames = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def __iter__(self) -> Iterator[Array]:
        return (frame for _, frame in self.timed())

    def timed(self) -> Iterator[tuple[float, Array]]:
        """Each frame after its time in seconds."""
        count = 0
        try:
            is_read, frame = self._capture.retrieve()
            while is_read:
                count += 1
                yield self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
                is_read, frame = self._capture.read()
        finally:
            self._capture.release()
        if count < 0.9 * self.stated_frames:  # the stated count is only an estimate in some containers
            log.warning(
                "%s ends after %d of its %d frames. It may be cut short.",
                self.path,
                count,
                self.stated_frames,
            )


class VideoWriter:
    """An MP4 file that takes its size from the first frame."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self.path, self.frame_rate = path, frame_rate
        self._writer: cv2.VideoWriter | None = None

    def write(self, frame: Array) -> None:
        if self._writer is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (frame.shape[1], frame.shape[0])
            self._writer = cv2.VideoWriter(str(self.path), codec, round(self.frame_rate, 2), size)
            if not self._writer.isOpened():
                raise UserError(f"{self.path}: cannot be written as a video. Choose another --output_dir.")
        self._writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer:
            self._writer.release()
