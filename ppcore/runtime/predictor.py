"""The one path from an input to a prediction. Only the back end differs between its users."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any, Literal, Protocol, Self, TypeAlias, TypedDict, Unpack

import numpy as np

from ppcore.errors import RunError, UserError, did_you_mean
from ppcore.media.bit_depth import Stretch
from ppcore.media.frames import Frame, Reading, Video, frames_of, is_video, open_video
from ppcore.media.image import as_image
from ppcore.processors.detection import DetectionProcessor
from ppcore.processors.slicing import Slicing
from ppcore.processors.transforms import image_of, stretch_of
from ppcore.structures import Array, Batch, Detections, Sample
from ppcore.tracking.running import TrackerChoice, build_tracker, tracked

Backend: TypeAlias = Callable[[Batch], dict[str, Array]]
"""Runs a network: the live model, or an exported one."""


class Processor(Protocol):
    """A task's work on either side of the network. It is a registered dataclass, free of Paddle."""

    def sample(self, source: Any) -> Sample:
        """What a user passed to `predict`, as a sample."""

    def preprocess(self, samples: Sequence[Sample]) -> Batch: ...

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> Sequence[Any]:
        """A prediction for each sample, with everything that evaluation needs."""

    def select(self, prediction: Any, threshold: float | None) -> Any:
        """The part of a prediction that a user should see."""


class Options(TypedDict, total=False):
    """How a detector predicts. None, like leaving one out, means the model's own."""

    classes: Iterable[str | int] | str | int | None
    image_size: int | Sequence[int] | None
    iou: float | None
    slice_infer: bool | None
    slice_size: int | Sequence[int] | None
    overlap_ratio: float | Sequence[float] | None
    combine_method: Literal["nms", "concat"] | None
    match_threshold: float | None
    match_metric: Literal["ios", "iou"] | None


class Predictor:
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
        return tuple(getattr(self.processor, "class_names", ()))

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        """The name of each keypoint, in the order of `Detections.keypoints`. Other models have none."""
        return tuple(getattr(self.processor, "keypoint_names", None) or ())

    @property
    def slicing(self) -> Slicing | None:
        """How large images are cut into tiles, if they are."""
        return getattr(self.processor, "slicing", None)

    @property
    def stretch(self) -> Stretch:
        """The levels of a 16-bit image that become black and white, if the model was trained with any."""
        return stretch_of(self.processor)

    def predict(
        self, source: Any, threshold: float | None = None, *, bgr: bool = False, **options: Unpack[Options]
    ) -> Any:
        """Predict for one input, or for each of a list or of a [B, H, W, 3] array.

        A detector takes a path, a file's bytes, a Pillow image or an array, and gives `Detections`. A
        regression model takes a row as a mapping from column to value, and gives one from target to value.

        Args:
            threshold: The least score of the objects that are returned; the model's own by default.
            bgr: Arrays are in OpenCV's channel order. Without it they are taken as RGB.
            classes: Report only these classes, given by name or by id.
            image_size: The side, or the height and width, at which the network sees an image or a tile.
            iou: The overlap above which NMS drops the lesser of two boxes.
            slice_infer: Whether to predict on tiles too. A model that was trained on tiles does by default.
            slice_size: A tile's side, or its height and width, in the image's pixels. It turns slicing on,
                as do `overlap_ratio`, `combine_method`, `match_threshold` and `match_metric`.
        """
        model = self.with_options(**options)._for_selection(threshold)
        is_many = isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 4
        sources = source if is_many else [source]
        if bgr:
            sources = (
                as_image(each, bgr, self.stretch) if isinstance(each, np.ndarray) else each
                for each in sources
            )
        found = model.run(map(model.processor.sample, sources))
        predictions = [model.processor.select(prediction, threshold) for prediction in found]
        return predictions if is_many else predictions[0]

    def stream(
        self,
        source: Any,
        threshold: float | None = None,
        *,
        bgr: bool = False,
        track: bool | TrackerChoice = False,
        stride: int = 1,
        fps: float | None = None,
        duration: float | None = None,
        reconnects: int = Reading.reconnects,
        **options: Unpack[Options],
    ) -> Iterator[Frame]:
        """Predict frame by frame, as the frames are asked for. The options are those of `predict`.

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
        model = self.with_options(**options)
        reading = Reading(stride, fps, duration, reconnects, self.stretch)
        if track:
            tracker = build_tracker(None if track is True else track)
            usual_score = model.tracking_threshold(threshold)
        else:
            model = model._for_selection(threshold)
        if is_video(source):
            frames = model.run_video(open_video(source, reading))
        else:
            frames = model.run_frames(frames_of(source, bgr, reading))
        if track:
            return tracked(frames, tracker, usual_score)
        return (
            replace(frame, prediction=model.processor.select(frame.prediction, threshold)) for frame in frames
        )

    def tracking_threshold(self, given: float | None = None) -> float:
        """The score above which this detector is usually right, which a tracker's thresholds follow."""
        if not isinstance(self.processor, DetectionProcessor):
            raise UserError("Tracking needs a detector, and this model finds no objects. Choose another.")
        return self.processor.with_options(given).threshold

    def with_options(self, threshold: float | None = None, **options: Unpack[Options]) -> Self:
        """A predictor on the same network, for which these options of `predict` are the defaults."""
        known = ["threshold", *Options.__annotations__]
        for name in options.keys() - known:
            hint = did_you_mean(name, known) or f" The options are {', '.join(known)}."
            raise UserError(f"There is no option {name}.{hint}")
        asked = {"threshold": threshold, **options}
        if not (given := {name: value for name, value in asked.items() if value is not None}):
            return self
        if not hasattr(self.processor, "with_options"):
            raise UserError(f"{next(iter(given))} is for detectors. Leave it out.")
        if self.has_fixed_size and "image_size" in given:
            raise UserError(
                "This bundle's graph takes one size only, so it takes no image_size. Leave that out, or "
                "export the checkpoint again at the size that you want."
            )
        changed = copy(self)
        changed.processor = self.processor.with_options(**given)
        return changed

    def run(self, samples: Iterable[Sample]) -> Iterator[Any]:
        """The whole prediction for each sample, in order."""
        if slicing := self.slicing:
            return (self._run_sliced(sample, slicing) for sample in samples)
        return self._run_whole(samples)

    def run_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Each frame with its whole prediction."""
        waiting: deque[Frame] = deque()
        faults: list[Exception] = []

        def samples() -> Iterator[Sample]:
            try:
                for frame in frames:
                    waiting.append(frame)
                    yield self.processor.sample(frame.image)
            except (UserError, RunError) as fault:  # it must not cost the frames of an unfinished batch
                faults.append(fault)

        for prediction in self.run(samples()):
            yield replace(waiting.popleft(), prediction=prediction)
        if faults:
            raise faults[0]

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

    def _for_selection(self, threshold: float | None) -> Self:
        if not isinstance(self.processor, DetectionProcessor):
            return self
        changed = copy(self)
        changed.processor = self.processor.for_selection(threshold)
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

    def _run_sliced(self, sample: Sample, slicing: Slicing) -> Detections:
        image = image_of(sample, self.stretch)
        windows = slicing.windows(*image.shape[:2])
        tiles = (self.processor.sample(image[top:bottom, left:right]) for left, top, right, bottom in windows)
        return slicing.join(windows, list(self._run_whole(tiles)))


def _in_order(futures: Iterable[Future[Any]], ahead: int) -> Iterator[Any]:
    """Their results, with this many more already started."""
    started: deque[Future[Any]] = deque()
    for future in futures:
        started.append(future)
        if len(started) > ahead:
            yield started.popleft().result()
    yield from (future.result() for future in started)
