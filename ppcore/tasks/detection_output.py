"""What `infer` writes for a detector: drawn images and videos, results, and pre-labels."""

import logging
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from ppcore.data.detection.disk import absolute
from ppcore.data.detection.problems import is_too_many
from ppcore.data.detection.writers import LabelFormat, PreLabels
from ppcore.errors import UserError
from ppcore.metrics.coco import result_rows
from ppcore.processing.draw import draw_detections
from ppcore.processing.image import IMAGE_SUFFIXES, read_image, write_image
from ppcore.processing.video import VideoReader, VideoWriter
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array, Detections, Sample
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


class _Picture(NamedTuple):
    number: int  # its `image_id`: the place among the inputs, or the frame
    name: Path  # relative to the output folder
    pixels: Array
    file: Path | None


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
        targets = {(self.options.folder / file.relative_to(top)).resolve() for file in files}
        if self.options.draws and (
            clash := next((file for file in files if file.resolve() in targets), None)
        ):
            raise UserError(f"{clash}: would be drawn over. Choose another --output_dir.")
        faults = []

        def readable() -> Iterator[_Picture]:
            for number, file in enumerate(files):
                name = file.relative_to(top)
                try:
                    pixels = read_image(file)
                except UserError as error:
                    faults.append(str(error))
                    continue
                is_named_so = name.suffix.lower() in IMAGE_SUFFIXES
                yield _Picture(
                    number, name if is_named_so else name.with_name(f"{name.name}.jpg"), pixels, file
                )

        for picture, drawn in self._run(readable(), len(files)):
            write_image(self.options.folder / picture.name, drawn)
        if is_too_many(len(faults), len(files)):
            raise UserError("\n".join(faults))
        for fault in faults:
            log.warning("Skipped %s", fault)

    def for_video(self, file: Path) -> None:
        video, target = VideoReader(file), self.options.folder / f"{file.stem}.mp4"
        if target.resolve() == file.resolve():
            raise UserError(f"{file}: would be drawn over. Choose another --output_dir.")
        frames = (_Picture(n, Path(f"{file.stem}_{n:06}.jpg"), frame, None) for n, frame in enumerate(video))
        with closing(VideoWriter(target, video.frame_rate)) as writer:
            for _, drawn in self._run(frames, video.stated_frames):
                writer.write(drawn)

    def _run(self, pictures: Iterable[_Picture], total: int) -> Iterator[tuple[_Picture, Array]]:
        """Yield the drawn pictures, and save the rest along the way."""
        options, select = self.options, self.predictor.processor.select
        labels = options.label_format and PreLabels(options.folder, options.label_format, self.class_names)
        rows: list[dict[str, Any]] = []
        counts: Counter[str] = Counter()
        done = 0
        for picture, found in tqdm(
            self._predicted(pictures), "predicting", total or None, leave=False, disable=None
        ):
            shown, saved = select(found, options.draw_threshold), select(found, options.save_threshold)
            counts.update(shown.labels)
            done += 1
            if options.saves_results:
                for row, label in zip(
                    result_rows(picture.number, saved, self.category_ids), saved.labels, strict=True
                ):
                    rows.append(row | {"file_name": picture.name.as_posix(), "label": label})
            if labels:
                labels.add(picture.name, picture.pixels, saved, picture.file)
            if options.draws:
                yield picture, draw_detections(picture.pixels, shown)
        if not done:
            return
        if options.saves_results:
            write_results(options.folder, rows)
        tally = ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "nothing"
        log.info("Found %s in %d image(s). The output is in %s", tally, done, options.folder)
        if labels:
            labels.close()
            log.info("The model-labelled set is %s. Review it before training on it.", labels.folder)

    def _predicted(self, pictures: Iterable[_Picture]) -> Iterator[tuple[_Picture, Detections]]:
        waiting: deque[_Picture] = deque()  # no more than one batch

        def samples() -> Iterator[Sample]:
            for picture in pictures:
                waiting.append(picture)
                yield self.predictor.processor.sample(picture.pixels)

        return ((waiting.popleft(), found) for found in self.predictor.run(samples()))
