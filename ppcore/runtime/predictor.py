"""The one path from an input to a prediction. Only the back end differs between its users."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any, Self, TypeAlias

import numpy as np

from ppcore.errors import UserError
from ppcore.media.frames import Frame, FrameOptions, Video, frames_of, is_video, open_video
from ppcore.media.image import as_image
from ppcore.processors.base import Processor
from ppcore.processors.options import Threshold, check_options, takes_options
from ppcore.processors.slicing import Slicing
from ppcore.runtime.wrappers import Runner, Sliced, Tracked
from ppcore.structures import Array, Batch, Sample
from ppcore.tracking.base import Tracker
from ppcore.tracking.running import TrackerChoice, build_tracker

Backend: TypeAlias = Callable[[Batch], dict[str, Array]]
"""Runs a network: the live model, or an exported one."""


class Predictor(Runner):
    """A model that is ready to use."""

    def __init__(
        self, processor: Processor, backend: Backend, batch_size: int = 1, *, has_fixed_size: bool = False
    ) -> None:
        self.processor, self.backend, self.batch_size = processor, backend, batch_size
        self.has_fixed_size = has_fixed_size  # the back end's graph takes images of one size only
        self.workers = 0  # threads that pre- and post-process while the back end runs

    @property
    def class_names(self) -> tuple[str, ...]:
        """The name of each class id. A model that has no classes has none."""
        return tuple(self.processor.class_names)

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        """The name of each keypoint, in the order of `Detections.keypoints`. Other models have none."""
        return tuple(self.processor.keypoint_names or ())

    @property
    def slicing(self) -> Slicing | None:
        """How large images are cut into tiles, if they are."""
        return self.processor.slicing

    @takes_options
    def predict(
        self, source: Any, threshold: Threshold | None = None, *, bgr: bool = False, **options: Any
    ) -> Any:
        """Predict for one input, or for each of a list or of a [B, H, W, 3] array.

        A detector takes a path, a file's bytes, a Pillow image or an array, and gives `Detections`. A
        regression model takes a row as a mapping from column to value, and gives one from target to value.

        Args:
            bgr: Arrays are in OpenCV's channel order. Without it they are taken as RGB.
        """
        model = self.with_options(threshold, **options).for_selection()
        is_many = isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 4
        sources = source if is_many else [source]
        if bgr:
            sources = (
                as_image(each, bgr, self.processor.stretch) if isinstance(each, np.ndarray) else each
                for each in sources
            )
        found = model.run(map(model.processor.sample, sources))
        predictions = list(map(model.processor.select, found))
        return predictions if is_many else predictions[0]

    @takes_options
    def stream(
        self,
        source: Any,
        threshold: Threshold | None = None,
        *,
        bgr: bool = False,
        track: bool | TrackerChoice = False,
        stride: int = 1,
        fps: float | None = None,
        duration: float | None = None,
        reconnects: int = FrameOptions.reconnects,
        **options: Any,
    ) -> Iterator[Frame]:
        """Predict frame by frame, as the frames are asked for.

        Args:
            source: A video file, a camera's number, an RTSP or HTTP address, a folder, a glob, or a list
                or an iterator of images. A camera or a live stream drops the frames that come too fast.
            track: Give the objects `track_ids`. It is True for the default tracker, or a tracker's name, a
                YAML file that chooses one, or its settings with the class as `name`. The tracker then says
                which objects are returned, by thresholds that follow `threshold`.
            stride: Take every nth frame.
            fps: The frame rate of images, which gives them times. A video has its own.
            duration: Stop after this many seconds of the video.
            reconnects: Tries at a camera or a stream that is cut off, before giving up.
        """
        model = self.with_options(threshold, **options)
        reading = FrameOptions(stride, fps, duration, reconnects, self.processor.stretch)
        tracker = build_tracker(None if track is True else track) if track else None
        runner = model.for_selection() if tracker is None else model.tracking(tracker)
        if is_video(source):
            frames = runner.run_video(open_video(source, reading))
        else:
            frames = runner.run_frames(frames_of(source, bgr, reading))
        if track:
            return frames
        return (replace(frame, prediction=model.processor.select(frame.prediction)) for frame in frames)

    @takes_options
    def with_options(self, threshold: Threshold | None = None, **options: Any) -> Self:
        """A predictor on the same network, for which these options of `predict` are the defaults."""
        if not (given := check_options({"threshold": threshold, **options})):
            return self
        processor = self.processor.with_options(given)
        if self.has_fixed_size and "image_size" in given:
            raise UserError(
                "This bundle's graph takes one size only, so it takes no image_size. Leave that out, or "
                "export the checkpoint again at the size that you want."
            )
        return self._using(processor)

    def for_selection(self) -> Self:
        """One whose predictions are good only for `processor.select`, and may cost less."""
        return self._using(self.processor.for_selection())

    def covering(self, *thresholds: Any) -> Self:
        """One whose whole predictions lack nothing that any of these would select. None is its own."""
        return self

    def tracking(self, tracker: Tracker) -> Tracked:
        """A runner that gives the objects `track_ids`."""
        return Tracked(self, tracker)

    def with_networks(self, change: Callable[["Predictor"], "Predictor"]) -> "Predictor":
        """With the predictor of each network changed. A pipeline has several."""
        return change(self)

    def run(self, samples: Iterable[Sample]) -> Iterator[Any]:
        if slicing := self.slicing:
            unsliced = replace(self.processor, slicing=None)  # type: ignore[type-var]
            return Sliced(self._using(unsliced), slicing).run(samples)
        return self._run_whole(samples)

    def run_video(self, video: Video) -> Iterator[Frame]:
        """`run_frames`, tuned for throughput or, where the video is live, for the least delay."""
        model = copy(self)
        if video.is_live:
            model.batch_size, model.workers = 1, 0
        else:
            model.workers = max(1, self.workers)
        return model.run_frames(video.frames)

    def run_batch(self, batch: Batch) -> Sequence[Any]:
        """The whole prediction for each sample of a preprocessed batch."""
        return self.processor.postprocess(self.backend(batch), batch)

    def _using(self, processor: Processor) -> Self:
        changed = copy(self)
        changed.processor = processor
        return changed

    def _run_whole(self, samples: Iterable[Sample]) -> Iterator[Any]:
        remaining = iter(samples)
        if self.workers:
            yield from self._run_overlapped(iter(lambda: list(islice(remaining, self.batch_size)), []))
        while chunk := list(islice(remaining, self.batch_size)):
            batch = self.processor.preprocess(chunk)
            chunk.clear()  # a server's images need not wait for the network at full size
            yield from self.run_batch(batch)

    def _run_overlapped(self, chunks: Iterable[list[Sample]]) -> Iterator[Any]:
        """The back end stays on the calling thread, which holds the device."""
        with ThreadPoolExecutor(self.workers, "ppcore-predictor") as pool:
            batches = _in_order((pool.submit(self.processor.preprocess, c) for c in chunks), self.workers)
            finishing = (pool.submit(self.processor.postprocess, self.backend(b), b) for b in batches)
            for predictions in _in_order(finishing, self.workers):
                yield from predictions


def _in_order(futures: Iterable[Future[Any]], ahead: int) -> Iterator[Any]:
    """Their results, with this many more already started."""
    started: deque[Future[Any]] = deque()
    for future in futures:
        started.append(future)
        if len(started) > ahead:
            yield started.popleft().result()
    yield from (future.result() for future in started)
