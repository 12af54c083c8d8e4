"""What `infer` does for any model whose answers can be drawn: going over images or a video, and drawing."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial
from os.path import commonpath
from pathlib import Path
from typing import Any, ClassVar

from tqdm import tqdm

from ppcore.errors import UserError
from ppcore.files import absolute
from ppcore.media.frames import Frame, Video, image_frames
from ppcore.media.image import encode_image
from ppcore.media.image_types import FORMAT_OF
from ppcore.media.recording import Recorder, until_stopped
from ppcore.outputs import replacing, write_drawing
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array


@dataclass(frozen=True)
class OutputOptions:
    """A threshold of None is the model's own."""

    folder: Path
    draws: bool = True
    draw_threshold: float | None = None
    saves_results: bool = False
    save_threshold: float | None = None
    label_format: Any = None  # one of the output's `label_formats`


class ImageOutput(ABC):
    """Runs a model over images or a video, and writes what the options ask for."""

    label_formats: ClassVar[Sequence[str]]

    def __init__(self, predictor: Predictor, options: OutputOptions) -> None:
        if options.label_format not in (None, *self.label_formats):
            raise UserError(
                f"This model's answers cannot be saved as {options.label_format}. "
                f"Pass --save_labels {' or '.join(self.label_formats)}."
            )
        self.predictor, self.options = predictor, options

    def for_images(self, files: Sequence[Path], top: Path | None = None) -> None:
        """Names below `top`, by default the files' common folder, are kept in the output."""
        files = list(dict.fromkeys(map(absolute, files)))
        top = absolute(top) if top else Path(commonpath([file.parent for file in files]))
        names = [_image_name(file.relative_to(top)) for file in files]
        with self._replacing(names, files), self._saving(is_video=False) as save:
            frames = image_frames(files, stretch=self.predictor.stretch)
            for frame in with_progress(self.predictor.run_frames(frames), len(files)):
                name = names[frame.index]
                shown = save(frame, name)
                if self.options.draws:
                    with write_drawing(self.options.folder / name) as file:
                        file.write(encode_image(self._drawn(frame.image, shown), name.suffix))

    def for_video(self, video: Video) -> None:
        name = Path(f"{video.stem}.mp4")
        with (
            self._replacing([name], video.files),
            until_stopped(video.is_live),
            self._saving(is_video=True) as save,
            closing(Recorder(self.options.folder / name, video.frame_rate)) as recorder,
            closing(video.frames),
        ):
            for frame in with_progress(self.predictor.run_video(video), video.length):
                shown = save(frame, Path(f"{video.stem}_{frame.index:06}.jpg"))
                if self.options.draws:
                    recorder.add(partial(self._drawn, frame.image, shown), frame.time)

    def _replacing(self, drawings: Sequence[Path], inputs: Sequence[Path]) -> AbstractContextManager[None]:
        drawings = drawings if self.options.draws else ()
        return replacing(self.options.folder, self._result_files(), drawings=drawings, inputs=inputs)

    @abstractmethod
    def _result_files(self) -> list[str]: ...

    @abstractmethod
    def _saving(self, is_video: bool) -> AbstractContextManager[Callable[[Frame, Path], Any]]:
        """Gives a function that saves a frame's prediction under its name, and returns what to draw."""

    @abstractmethod
    def _drawn(self, image: Array, shown: Any) -> Array: ...


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in Counter(counts).most_common()) or "nothing"


def with_progress(frames: Iterable[Frame], total: int) -> Iterable[Frame]:
    return tqdm(frames, "predicting", total or None, leave=False, disable=None)


def _image_name(name: Path) -> Path:
    return name if name.suffix.lower() in FORMAT_OF else name.with_name(f"{name.name}.jpg")
