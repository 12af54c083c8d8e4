"""What `infer` writes for a model of images. A task gives the writer, and the one at the end suits any."""

import json
import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from os.path import commonpath
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ppcore.console import show_progress
from ppcore.data.tabular.table import write_table
from ppcore.errors import UserError
from ppcore.files import absolute, write_atomically
from ppcore.media.frames import Frame, Video, image_frames
from ppcore.media.image import encode_image
from ppcore.media.image_types import FORMAT_OF
from ppcore.media.recording import Recorder, until_stopped
from ppcore.outputs import kept_current, replacing, write_drawing
from ppcore.processors.base import Processor
from ppcore.processors.options import THRESHOLDS, Threshold
from ppcore.runtime.predictor import Predictor
from ppcore.runtime.records import as_record
from ppcore.structures import Array, Detections, as_json
from ppcore.structures.draw import class_colour, draw_boxes, draw_detections
from ppcore.tasks.result_table import ResultTable, Row, rows_of

log = logging.getLogger(__name__)

TABLE, _RECORDS = "predictions.csv", "predictions.json"
_LONGEST_CELL = 32  # values


@dataclass(frozen=True)
class OutputOptions:
    """The keywords of `infer` that say what is written. None is the writer's default."""

    folder: Path
    visualize: bool | None = None
    draw_threshold: Threshold | None = None
    save_results: bool | None = None
    save_threshold: Threshold | None = None
    save_labels: Any = None  # one of the writer's `label_formats`
    inputs: Sequence[Path] = ()  # files that are read besides the images, and must not be written over
    save_table: Path | None = None

    def __post_init__(self) -> None:
        THRESHOLDS.require("draw_threshold", self.draw_threshold)
        THRESHOLDS.require("save_threshold", self.save_threshold)
        if self.save_table and self.save_table.suffix.lower() != ".csv":
            raise UserError(f"{self.save_table}: --save_table writes CSV. Give a name that ends in .csv.")

    @property
    def given(self) -> list[str]:
        return [
            name
            for name, value in vars(self).items()
            if value is not None and name not in ("folder", "inputs")
        ]

    @property
    def draws(self) -> bool:
        return self.visualize is not False

    @property
    def least_saved(self) -> Threshold | None:
        return self.draw_threshold if self.save_threshold is None else self.save_threshold


class OutputWriter(ABC):
    """Runs a model over images or a video, and writes what the options ask for."""

    takes: ClassVar[Sequence[str]] = ("visualize", "draw_threshold", "save_results", "save_threshold")
    """The options that it heeds. It refuses the others, but for `save_table`, which every writer heeds."""

    label_formats: ClassVar[Sequence[str]] = ()
    """What it takes as `save_labels`."""

    def __init__(self, predictor: Predictor, options: OutputOptions) -> None:
        for name in options.given:
            if name not in (*self.takes, "save_table") and not (name == "save_labels" and self.label_formats):
                raise UserError(f"--{name} is not for this kind of model. Leave it out.")
        if options.save_labels not in (None, *self.label_formats):
            raise UserError(
                f"This model's answers cannot be saved as {options.save_labels}. "
                f"Pass --save_labels {' or '.join(self.label_formats)}."
            )
        self.predictor, self.options = predictor, options

    @abstractmethod
    def for_images(self, files: Sequence[Path], top: Path | None = None) -> Path:
        """Return the folder or file written. `top` is the folder that the user named, if any."""

    def for_video(self, video: Video) -> Path:
        """Likewise, for a task that has `video` among its `infer_inputs`."""
        raise NotImplementedError

    def table_rows(self, prediction: Any) -> Sequence[Row]:
        """What `save_table` holds of a whole prediction, as plain values by column."""
        return rows_of(self._to_save.select(prediction))

    @cached_property
    def _to_save(self) -> Processor:
        return self.predictor.with_options(self.options.least_saved).processor

    @contextmanager
    def tabulating(self, inputs: Sequence[Path]) -> Iterator[Callable[[Row, Any], None]]:
        """Gives a function that adds a whole prediction to the table, after the columns of its source."""
        if (path := self.options.save_table) is None:
            yield lambda *_: None
            return
        table = ResultTable(path)
        with (
            replacing(path.parent, [path.name], inputs=[*inputs, *self.options.inputs]),
            kept_current(table.write) as note_result,
        ):

            def add(source: Row, prediction: Any) -> None:
                table.add(source, self.table_rows(prediction))
                note_result()

            yield add
        log.info("The table is %s", path)


class DrawingWriter(OutputWriter):
    """Goes over the images or the frames. A subclass saves and draws each one's prediction."""

    def for_images(self, files: Sequence[Path], top: Path | None = None) -> Path:
        """Names below `top`, by default the files' common folder, are kept in the output."""
        files = list(dict.fromkeys(map(absolute, files)))
        top = absolute(top) if top else Path(commonpath([file.parent for file in files]))
        names = [_image_name(file.relative_to(top)) for file in files]
        with (
            self._replacing(names, files),
            self.tabulating(files) as tabulate,
            self.saving(is_video=False) as save,
        ):
            frames = image_frames(files, stretch=self.predictor.processor.stretch)
            for frame in show_progress(self.predictor.run_frames(frames), "predicting", len(files)):
                name = names[frame.index]
                shown = save(frame, name)
                tabulate({"image": frame.path}, frame.prediction)
                if self.options.draws:
                    with write_drawing(self.options.folder / name) as file:
                        file.write(encode_image(self.draw(frame.image, shown), name.suffix))
        return self.options.folder

    def for_video(self, video: Video) -> Path:
        name = Path(f"{video.stem}.mp4")
        with (
            self._replacing([name], video.files),
            until_stopped(video.is_live),
            self.tabulating(video.files) as tabulate,
            self.saving(is_video=True) as save,
            closing(Recorder(self.options.folder / name, video.frame_rate)) as recorder,
            closing(video.frames),
        ):
            for frame in show_progress(self.predictor.run_video(video), "predicting", video.length):
                shown = save(frame, Path(f"{video.stem}_{frame.index:06}.jpg"))
                source = {"image": frame.path or video.name, "frame": frame.index, "time": frame.time}
                tabulate(source, frame.prediction)
                if self.options.draws:
                    recorder.add(partial(self.draw, frame.image, shown), frame.time)
        return self.options.folder

    def _replacing(self, drawings: Sequence[Path], inputs: Sequence[Path]) -> AbstractContextManager[None]:
        drawings = drawings if self.options.draws else ()
        own = [absolute(self.options.folder / name) for name in self.result_files()]
        if (table := self.options.save_table) and absolute(table) in own:
            raise UserError(f"{table}: infer writes that file anyway. Give --save_table another name.")
        return replacing(
            self.options.folder,
            self.result_files(),
            drawings=drawings,
            inputs=[*inputs, *self.options.inputs],
        )

    @abstractmethod
    def result_files(self) -> list[str]:
        """The names of the files that `saving` writes."""

    @abstractmethod
    def saving(self, is_video: bool) -> AbstractContextManager[Callable[[Frame, Path], Any]]:
        """Gives a function that saves a frame's prediction under its name, and returns what to draw."""

    @abstractmethod
    def draw(self, image: Array, shown: Any) -> Array:
        """A copy of an RGB image, with the prediction on it."""


class RecordWriter(DrawingWriter):
    """For any prediction: its small fields go in a table, and its single values in a caption.

    With `save_results`, all of its fields go in a JSON file too, as the server sends them.
    """

    takes = ("visualize", "draw_threshold", "save_results")

    def __init__(self, predictor: Predictor, options: OutputOptions) -> None:
        super().__init__(predictor.with_options(options.draw_threshold).for_selection(), options)

    def result_files(self) -> list[str]:
        return [TABLE, _RECORDS] if self.options.save_results else [TABLE]

    def draw(self, image: Array, shown: Any) -> Array:
        if isinstance(shown, Detections):
            return draw_detections(image, shown)
        values = (f"{name} {_cell(value)}" for name, value in as_record(shown).items() if not value.ndim)
        return draw_caption(image, "  ".join(values))

    @contextmanager
    def saving(self, is_video: bool) -> Iterator[Callable[[Frame, Path], Any]]:
        folder, unit = self.options.folder, "frame" if is_video else "image"
        rows: list[dict[str, str]] = []
        records: list[dict[str, Any]] = []

        def save(frame: Frame, name: Path) -> Any:
            shown = self.predictor.processor.select(frame.prediction)
            record, source = as_record(shown), source_of(frame, is_video)
            rows.append({key: _cell(value) for key, value in record.items()} | {"": str(source)})
            if self.options.save_results:
                records.append({unit: source, "prediction": {k: as_json(v) for k, v in record.items()}})
            note_result()
            return shown

        def write() -> None:
            if records:
                with write_atomically(folder / _RECORDS) as file:
                    file.write(json.dumps(records, default=str).encode())
            keys = list(dict.fromkeys(["", *(key for row in rows for key in row)]))
            cells = ([row.get(key, "") for key in keys] for row in rows)
            write_table(folder / TABLE, [[unit, *keys[1:]], *cells])

        try:
            with kept_current(write) as note_result:
                yield save
        finally:
            if rows:
                log.info("The answers for %d %s(s) are in %s", len(rows), unit, folder / TABLE)


def _cell(value: Array) -> str:
    if value.size > _LONGEST_CELL:
        return f"{' x '.join(map(str, value.shape))} values"
    if value.ndim:
        return json.dumps(as_json(value), ensure_ascii=False, default=str)
    return f"{value:.6g}" if value.dtype.kind == "f" else str(value)


def source_of(frame: Frame, is_video: bool) -> int | str:
    """What a table calls a frame: its number in a video, or else its file."""
    return frame.index if is_video else str(frame.path).encode(errors="replace").decode()


def draw_caption(image: Array, caption: str, class_id: int = 0) -> Array:
    """For an answer about a whole image."""
    whole = np.array([[0, 0, image.shape[1], image.shape[0]]])
    return draw_boxes(image, whole, [caption], [class_colour(class_id)])


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(counts).most_common()) or "nothing"


def _image_name(name: Path) -> Path:
    return name if name.suffix.lower() in FORMAT_OF else name.with_name(f"{name.name}.jpg")
