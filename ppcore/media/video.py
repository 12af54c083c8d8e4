"""Decoding and encoding video, in RGB. PyAV is imported only when a video is opened."""

import importlib.util
import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np

from ppcore.arrays import Array
from ppcore.errors import RunError, UserError, missing_extra
from ppcore.media.address import Address
from ppcore.media.display import as_displayed, is_hdr

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv"),
    *(".ts", ".mts", ".m2ts", ".3gp", ".ogv", ".h264", ".264", ".h265", ".hevc", ".mjpeg"),
)
USUAL_FRAME_RATE = 30.0

Decoded: TypeAlias = tuple[float, Callable[[], Array]]
"""A frame's time in seconds, and what makes its pixels, so that a skipped frame is never converted."""

_TIMEOUT = 10.0  # seconds of silence from a server
_NO_TIMESTAMPS = 0x80  # FFmpeg's flag for a raw format
_TICK = Fraction(1, 90_000)
# OpenCV's YUV, in FFmpeg's numbers: BT.601's matrix and limited range. Browsers heed only a full set.
_COLOURS = {"colorspace": 6, "color_range": 1, "color_primaries": 1, "color_trc": 1}


class VideoReader:
    """The frames of a file or a stream, as a player shows them: [H, W, 3] uint8."""

    def __init__(self, source: Path | Address, fps: float | None = None) -> None:
        """`fps` is for a raw file, whose frames have no times."""
        _require_av()
        self.name, self._container = str(source), _open(source)
        container, stream = self._container, self._container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise UserError(f"{self.name}: is not a video that can be decoded. Save it as MP4 (H.264).")
        self._stream = stream
        self.is_timed = not container.format.flags & _NO_TIMESTAMPS
        # A raw stream's average is always FFmpeg's default, and the guess is from the codec's own header.
        rate = stream.average_rate if self.is_timed else fps
        self.frame_rate = _believable(rate or stream.guessed_rate)
        seconds = (container.duration or 0) / 1e6
        self.stated_frames: int = stream.frames or round(seconds * self.frame_rate)
        has_end = seconds > 0 or ((container.size or 0) > 0 and container.format.name != "hls")
        self.is_live = isinstance(source, Address) and not has_end
        if not self.is_live:  # decoding several frames at once delays each of them
            stream.codec_context.thread_type = "AUTO"

    def __iter__(self) -> Iterator[Array]:
        return (pixels() for _, pixels in self.decoded())

    def decoded(self) -> Generator[Decoded, None, None]:
        """Each frame, with times that start at 0 and always rise."""
        import av

        converter, step = av.video.reformatter.VideoReformatter(), 1 / self.frame_rate
        count, origin, last, aspect = 0, None, -step, self._stream.sample_aspect_ratio or 1
        with self._container:
            for count, frame in enumerate(self._frames(), 1):
                if count == 1 and is_hdr(frame):
                    log.info("%s is HDR, and is mapped to ordinary colours.", self.name)
                stamp = frame.time if self.is_timed else time.perf_counter() if self.is_live else None
                stamp = (count - 1) * step if stamp is None else stamp
                if origin is None or stamp - origin <= last:  # joined recordings start their clock again
                    origin = stamp - (last + step)
                last = stamp - origin
                yield last, partial(as_displayed, frame, converter, aspect)
        if self.is_live:
            return
        if not count:
            raise UserError(f"{self.name}: is not a video that can be decoded. Save it as MP4 (H.264).")
        if max(count, last / step + 1) < 0.9 * self.stated_frames:  # in some containers it is an estimate
            log.warning(
                "%s ends after %d of its %d frames. It may be cut short.",
                *(self.name, count, self.stated_frames),
            )

    def _frames(self) -> Iterator[Any]:
        import av

        damaged = 0
        try:
            for packet in self._container.demux(self._stream):
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    damaged += 1
        except av.InvalidDataError:
            log.warning("%s is damaged, and was read up to the damage.", self.name)
        except av.FFmpegError as error:
            raise RunError(f"{self.name}: broke off ({_cause(error)}).") from None
        if damaged:
            log.warning("%s has %d damaged frame(s), which were left out.", self.name, damaged)


class Camera:
    """A camera of this machine, by its number. OpenCV knows how each system numbers them."""

    is_live, is_timed, stated_frames = True, True, 0

    def __init__(self, number: int) -> None:
        self.name, self._capture = f"camera {number}", cv2.VideoCapture(number)
        if not self._capture.isOpened():
            raise UserError(
                f"{self.name}: cannot be opened. Check its number, that no other program is using it, "
                "and that this one may."
            )
        self.frame_rate = _believable(self._capture.get(cv2.CAP_PROP_FPS))

    def decoded(self) -> Generator[Decoded, None, None]:
        origin = None
        try:
            while (image := self._capture.read()[1]) is not None:
                now = time.perf_counter()
                origin = origin or now
                yield now - origin, partial(cv2.cvtColor, image, cv2.COLOR_BGR2RGB)
        finally:
            self._capture.release()


class VideoWriter:
    """An H.264 MP4 file that takes its size from the first frame.

    It is written in fragments and indexed at `close`, so even a killed run leaves a file that plays.
    """

    def __init__(self, path: Path, frame_rate: float) -> None:
        _require_av()
        self.path, self.frame_rate = path, frame_rate
        self._container: Any = None
        self._count, self._last_tick = 0, -1

    def write(self, image: Array, time: float | None = None) -> None:
        """Add a frame that shows at `time` seconds, or else at the frame rate."""
        import av

        if image.shape[0] % 2 or image.shape[1] % 2:  # browsers play only even sizes
            image = np.pad(image, [(0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)], "edge")
        planes: Array = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        tick = round((self._count / self.frame_rate if time is None else time) / _TICK)
        frame.pts = self._last_tick = max(tick, self._last_tick + 1)
        frame.time_base = _TICK
        self._count += 1
        with self._explained():
            if self._container is None:
                self._start(frame.width, frame.height)
            self._encode(frame)

    def close(self) -> None:
        if self._container is not None:
            with self._explained():
                self._encode(None)
                self._container.close()
            self._container = None

    def _start(self, width: int, height: int) -> None:
        import av

        self.path.parent.mkdir(parents=True, exist_ok=True)
        layout = {"movflags": "hybrid_fragmented", "frag_duration": "1000000", "flush_packets": "1"}
        self._container = av.open(str(self.path.absolute()), "w", "mp4", container_options=layout)
        rate = Fraction(self.frame_rate).limit_denominator(1001)
        # The slower presets halve the file, but take the cores from the network.
        self._stream = self._container.add_stream("libx264", rate, {"preset": "ultrafast"})
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.time_base = width, height, "yuv420p", _TICK
        codec.thread_type = "FRAME"
        for name, value in _COLOURS.items():
            setattr(codec, name, value)

    def _encode(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = round(1 / self.frame_rate / packet.time_base)  # it counts for the last one
            self._container.mux(packet)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        import av

        try:
            yield
        except av.FFmpegError as error:
            failed, self._container = self._container, None
            if failed:
                with suppress(av.FFmpegError):
                    failed.close()
            if isinstance(error, PermissionError | IsADirectoryError):
                raise
            advice = "Free some space, or choose another --output_dir." if isinstance(error, OSError) else ""
            raise RunError(f"{self.path}: cannot be written ({error.strerror}). {advice}".strip()) from None


def _require_av() -> None:
    if importlib.util.find_spec("av") is None:
        raise missing_extra("av", "video")


def _open(source: Path | Address) -> Any:
    import av

    try:
        if isinstance(source, Address):  # UDP only if TCP is refused: lost packets smear the picture
            rtsp = {"rtsp_flags": "prefer_tcp"} if source.url.lower().startswith("rtsp") else {}
            options = {"analyzeduration": "1000000", **rtsp}
            return av.open(source.url, container_options=options, timeout=_TIMEOUT)
        if not source.is_file():
            raise UserError(f"{source}: there is no such file. Check the path.")
        return av.open(str(source.absolute()))
    except av.FFmpegError as error:  # its own message holds the whole address
        if isinstance(source, Address):
            fault = f"cannot be opened ({_cause(error)}). Check the address, and any name and password."
        elif isinstance(error, PermissionError):
            fault = f"cannot be read ({error.strerror}). Check the path."
        else:
            fault = "is not a video that can be decoded. Save it as MP4 (H.264)."
    raise UserError(f"{source}: {fault}")


def _cause(error: Any) -> str:
    import av

    return f"no answer in {_TIMEOUT:g} seconds" if isinstance(error, av.ExitError) else error.strerror


def _believable(frame_rate: Fraction | float | None) -> float:
    return float(frame_rate) if frame_rate and 0 < frame_rate <= 1000 else USUAL_FRAME_RATE
