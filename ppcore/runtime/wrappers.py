"""What is wrapped around a predictor: cutting its images into tiles, and following its objects."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ppcore.errors import RunError, UserError
from ppcore.media.frames import Frame, Video
from ppcore.processors.base import Processor
from ppcore.processors.slicing import Slicing
from ppcore.processors.transforms import image_of
from ppcore.structures import Detections, Sample
from ppcore.tracking.base import USUAL_THRESHOLD, Tracker
from ppcore.tracking.running import tracked


class Runner(ABC):
    """Gives whole predictions. A `Predictor` is one, and so is a wrapper, which holds another."""

    processor: Processor

    @abstractmethod
    def run(self, samples: Iterable[Sample]) -> Iterator[Any]:
        """The whole prediction for each sample, in order."""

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
        return self.run_frames(video.frames)


class Sliced(Runner):
    """Shows a detector each image's tiles, and joins what it finds in them."""

    def __init__(self, inner: Runner, slicing: Slicing) -> None:
        self.inner, self.processor, self.slicing = inner, inner.processor, slicing

    def run(self, samples: Iterable[Sample]) -> Iterator[Detections]:
        return map(self._run_tiles, samples)

    def _run_tiles(self, sample: Sample) -> Detections:
        image = image_of(sample, self.processor.stretch)
        windows = self.slicing.windows(*image.shape[:2])
        tiles = (self.processor.sample(image[top:bottom, left:right]) for left, top, right, bottom in windows)
        return self.slicing.join(windows, list(self.inner.run(tiles)))


class Tracked(Runner):
    """Gives a detector's objects `track_ids`. The tracker chooses them, by the detector's threshold."""

    def __init__(self, inner: Runner, tracker: Tracker) -> None:
        if not inner.processor.finds_objects:
            raise UserError("Tracking needs a detector, and this model finds no objects. Choose another.")
        self.inner, self.processor, self.tracker = inner, inner.processor, tracker
        self.threshold = USUAL_THRESHOLD if inner.processor.threshold is None else inner.processor.threshold

    def run(self, samples: Iterable[Sample]) -> Iterator[Detections]:
        frames = (
            Frame(index, None, image_of(each, self.processor.stretch)) for index, each in enumerate(samples)
        )
        return (frame.prediction for frame in self.run_frames(frames))

    def run_frames(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        return self.follow(self.inner.run_frames(frames))

    def run_video(self, video: Video) -> Iterator[Frame]:
        return self.follow(self.inner.run_video(video))

    def follow(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """From frames with whole predictions to frames with tracked objects."""
        return tracked(frames, self.tracker, self.threshold, self.processor.class_thresholds)
