"""What `infer` writes for a detector: drawn images and videos, results, and pre-labels."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from ppcore.data.detection.formats.coco_writer import coco_shapes
from ppcore.data.detection.pre_labels import LabelFormat, PreLabels
from ppcore.media.frames import Frame
from ppcore.metrics.coco import result_rows
from ppcore.outputs import kept_current
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array, Detections
from ppcore.structures.draw import draw_detections
from ppcore.tasks.base import Facts
from ppcore.tasks.detection.evaluation import write_results
from ppcore.tasks.image_output import DrawingWriter, OutputOptions, listed

log = logging.getLogger(__name__)


class DetectionOutput(DrawingWriter):
    label_formats = get_args(LabelFormat)

    def __init__(self, predictor: Predictor, facts: Facts, options: OutputOptions) -> None:
        super().__init__(predictor.covering(options.draw_threshold, options.least_saved), options)
        self.class_names = facts["class_names"]
        self.keypoint_names = facts.get("keypoint_names", ())
        self.category_ids = facts.get("category_ids") or range(len(self.class_names))

    def result_files(self) -> list[str]:
        return ["bbox.json"] if self.options.save_results else []

    def draw(self, image: Array, shown: Detections) -> Array:
        return draw_detections(image, shown)

    @contextmanager
    def saving(self, is_video: bool) -> Iterator[Callable[[Frame, Path], Detections]]:
        options = self.options
        to_show, to_save = (
            self.predictor.with_options(least).processor
            for least in (options.draw_threshold, options.least_saved)
        )
        labels = options.save_labels and PreLabels(
            options.folder, options.save_labels, self.class_names, self.keypoint_names
        )
        rows: list[dict[str, Any]] = []
        tally, summary = _Tally(), _found_in_video if is_video else _found_in_images

        def save(frame: Frame, name: Path) -> Detections:
            found = frame.prediction
            shown, saved = to_show.select(found), to_save.select(found)
            if options.save_results:
                boxes = result_rows(frame.index, saved, self.category_ids)
                if (areas := saved.areas) is not None:
                    boxes = [row | {"area": area} for row, area in zip(boxes, areas.tolist(), strict=True)]
                for key, column in saved.plain_data().items():
                    boxes = [row | {key: value} for row, value in zip(boxes, column, strict=True)]
                for row, shapes, label in zip(boxes, coco_shapes(saved), saved.labels, strict=True):
                    rows.append(row | shapes | {"file_name": name.as_posix(), "label": label})
            if labels:
                labels.add(name, frame.image, saved, frame.path)
            tally.add(shown.labels)
            note_result()
            return shown

        def write() -> None:
            if options.save_results:
                write_results(options.folder, rows)
            if labels:
                labels.close()

        try:
            with kept_current(write) as note_result:
                yield save
        finally:
            if tally.frames:
                log.info("%s The output is in %s", summary(tally), options.folder)
            if tally.frames and labels:
                log.info("The model-labelled set is %s. Review it before training on it.", labels.folder)
            elif labels and not any(labels.folder.iterdir()):
                labels.folder.rmdir()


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
