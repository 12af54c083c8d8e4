"""What `infer` writes for a detector: drawn images and videos, results, and pre-labels."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from os.path import commonpath
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ppcore.data.detection.disk import absolute
from ppcore.data.detection.writers import LabelFormat, PreLabels, coco_shapes
from ppcore.metrics.coco import result_rows
from ppcore.outputs import replacing, write_drawing
from ppcore.processing.draw import draw_detections
from ppcore.processing.image import encode_image
from ppcore.processing.image_types import FORMAT_OF
from ppcore.runtime.frames import Frame, Video, image_frames
from ppcore.runtime.predictor import Predictor
from ppcore.runtime.recording import Recorder, until_stopped
from ppcore.structures import Detections
from ppcore.tasks.base import Facts
from ppcore.tasks.detection import write_results

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutputOptions:
    """A threshold of None is the model's own."""

    folder: Path
    draws: bool = True
    draw_threshold: float | None = None
    saves_results: bool = False
    save_threshold: float | None = None
    label_format: LabelFormat | None = None


class DetectionOutput:
    """Runs a detector over images or a video, and writes what the options ask for."""

    def __init__(self, predictor: Predictor, facts: Facts, options: OutputOptions) -> None:
        self.predictor, self.options = predictor, options
        self.class_names = facts["class_names"]
        self.category_ids = facts.get("category_ids") or range(len(self.class_names))

    def for_images(self, files: Sequence[Path], top: Path | None = None) -> None:
        """Names below `top`, by default the files' common folder, are kept in the output."""
        files = list(dict.fromkeys(map(absolute, files)))
        top = absolute(top) if top else Path(commonpath([file.parent for file in files]))
        names = [_image_name(file.relative_to(top)) for file in files]
        with self._replacing(names, files), self._saving(_found_in_images) as save:
            frames = image_frames(files, stretch=self.predictor.stretch)
            for frame in with_progress(self.predictor.run_frames(frames), len(files)):
                name = names[frame.index]
                shown = save(frame, name)
                if self.options.draws:
                    with write_drawing(self.options.folder / name) as file:
                        file.write(encode_image(draw_detections(frame.image, shown), name.suffix))

    def for_video(self, video: Video) -> None:
        name = Path(f"{video.stem}.mp4")
        with (
            self._replacing([name], video.files),
            until_stopped(video.is_live),
            self._saving(_found_in_video) as save,
            closing(Recorder(self.options.folder / name, video.frame_rate)) as recorder,
            closing(video.frames),
        ):
            for frame in with_progress(self.predictor.run_video(video), video.length):
                shown = save(frame, Path(f"{video.stem}_{frame.index:06}.jpg"))
                if self.options.draws:
                    recorder.add(partial(draw_detections, frame.image, shown), frame.time)

    def _replacing(self, drawings: Sequence[Path], inputs: Sequence[Path]) -> AbstractContextManager[None]:
        options = self.options
        results = ["bbox.json"] if options.saves_results else []
        return replacing(options.folder, results, drawings=drawings if options.draws else (), inputs=inputs)

    @contextmanager
    def _saving(self, summary: Callable[["_Tally"], str]) -> Iterator[Callable[[Frame, Path], Detections]]:
        """Gives a function that saves a frame's objects under its name, and returns those to be drawn."""
        options, select = self.options, self.predictor.processor.select
        labels = options.label_format and PreLabels(options.folder, options.label_format, self.class_names)
        rows: list[dict[str, Any]] = []
        tally = _Tally()

        def save(frame: Frame, name: Path) -> Detections:
            found = frame.prediction
            shown, saved = select(found, options.draw_threshold), select(found, options.save_threshold)
            if options.saves_results:
                boxes = result_rows(frame.index, saved, self.category_ids)
                for row, shapes, label in zip(boxes, coco_shapes(saved), saved.labels, strict=True):
                    rows.append(row | shapes | {"file_name": name.as_posix(), "label": label})
            if labels:
                labels.add(name, frame.image, saved, frame.path)
            tally.add(shown.labels)
            return shown

        try:
            yield save
        finally:  # unreadable files, a lost camera or Ctrl-C must not cost the results so far
            if tally.frames and options.saves_results:
                write_results(options.folder, rows)
            if tally.frames:
                log.info("%s The output is in %s", summary(tally), options.folder)
            if tally.frames and labels:
                labels.close()
                log.info("The model-labelled set is %s. Review it before training on it.", labels.folder)


class _Tally:
    def __init__(self) -> None:
        self.frames = 0
        self.total: Counter[str] = Counter()
        self.most: Counter[str] = Counter()  # in any one frame

    def add(self, labels: Sequence[str]) -> None:
        self.frames += 1
        self.total.update(labels)
        self.most |= Counter(labels)


def _found_in_images(tally: _Tally) -> str:
    return f"Found {listed(tally.total)} in {tally.frames} image(s)."


def _found_in_video(tally: _Tally) -> str:
    """A sum over frames would read as a count of objects."""
    if not tally.most:
        return f"Found nothing in {tally.frames} frame(s)."
    return f"The most in any one of {tally.frames} frame(s): {listed(tally.most)}."


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(counts).most_common()) or "nothing"


def with_progress(frames: Iterable[Frame], total: int) -> Iterable[Frame]:
    return tqdm(frames, "predicting", total or None, leave=False, disable=None)


def _image_name(name: Path) -> Path:
    return name if name.suffix.lower() in FORMAT_OF else name.with_name(f"{name.name}.jpg")
