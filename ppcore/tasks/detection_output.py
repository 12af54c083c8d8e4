"""What `infer` writes for a detector: drawn images and videos, results, and pre-labels."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ppcore.data.detection.disk import absolute
from ppcore.data.detection.writers import LabelFormat, PreLabels, coco_shapes
from ppcore.errors import UserError
from ppcore.metrics.coco import result_rows
from ppcore.outputs import replacing, write_drawing
from ppcore.processing.draw import draw_detections
from ppcore.processing.image import IMAGE_SUFFIXES, encode_image
from ppcore.processing.video import VideoReader, VideoWriter
from ppcore.runtime.frames import Frame, image_frames, video_frames
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array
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
        with self._replacing(names, files):
            for name, drawn in self._run(image_frames(files), len(files), lambda frame: names[frame.index]):
                with write_drawing(self.options.folder / name) as file:
                    file.write(encode_image(drawn, name.suffix))

    def for_video(self, file: Path) -> None:
        video, target = VideoReader(file), self.options.folder / f"{file.stem}.mp4"
        if target.resolve() == file.resolve():
            raise UserError(f"{file}: would be drawn over. Choose another --output_dir.")

        def name_of(frame: Frame) -> Path:
            return Path(f"{file.stem}_{frame.index:06}.jpg")

        with closing(VideoWriter(target, video.frame_rate)) as writer:
            for _, drawn in self._run(video_frames(video), video.stated_frames, name_of):
                writer.write(drawn)

    def _replacing(self, drawings: Sequence[Path], inputs: Sequence[Path]) -> AbstractContextManager[None]:
        options = self.options
        results = ["bbox.json"] if options.saves_results else []
        return replacing(options.folder, results, drawings=drawings if options.draws else (), inputs=inputs)

    def _run(
        self, frames: Iterable[Frame], total: int, name_of: Callable[[Frame], Path]
    ) -> Iterator[tuple[Path, Array]]:
        """Yield each drawing with its name in the output folder, and save the rest along the way."""
        options, select = self.options, self.predictor.processor.select
        labels = options.label_format and PreLabels(options.folder, options.label_format, self.class_names)
        rows: list[dict[str, Any]] = []
        counts: Counter[str] = Counter()
        done, predicted = 0, self.predictor.run_frames(frames)
        try:
            for frame in tqdm(predicted, "predicting", total or None, leave=False, disable=None):
                name, found = name_of(frame), frame.prediction
                shown, saved = select(found, options.draw_threshold), select(found, options.save_threshold)
                if options.saves_results:
                    boxes = result_rows(frame.index, saved, self.category_ids)
                    for row, shapes, label in zip(boxes, coco_shapes(saved), saved.labels, strict=True):
                        rows.append(row | shapes | {"file_name": name.as_posix(), "label": label})
                if labels:
                    labels.add(name, frame.image, saved, frame.path)
                counts.update(shown.labels)
                done += 1
                if options.draws:
                    yield name, draw_detections(frame.image, shown)
        except UserError:  # such as too many unreadable files, which must not cost the others' results
            self._finish(done, counts, rows, labels)
            raise
        self._finish(done, counts, rows, labels)

    def _finish(
        self, done: int, counts: Counter[str], rows: list[dict[str, Any]], labels: PreLabels | None
    ) -> None:
        if not done:
            return
        if self.options.saves_results:
            write_results(self.options.folder, rows)
        tally = ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "nothing"
        log.info("Found %s in %d image(s). The output is in %s", tally, done, self.options.folder)
        if labels:
            labels.close()
            log.info("The model-labelled set is %s. Review it before training on it.", labels.folder)


def _image_name(name: Path) -> Path:
    return name if name.suffix.lower() in IMAGE_SUFFIXES else name.with_name(f"{name.name}.jpg")
