"""What the tasks share when a teacher labels more examples for them."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ppcore.console import show_progress
from ppcore.media.folders import images_in
from ppcore.media.image import read_image
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array


def new_images(folder: Path, teacher: Predictor, known: Iterable[Path]) -> Iterator[tuple[Path, Array]]:
    """Each image that is not one of the `known` files, with its pixels as the teacher reads them."""
    for file in show_progress(_other_than(known, images_in(folder)), "labelling"):
        yield file, read_image(file, stretch=teacher.processor.stretch)


def count_new_images(folder: Path, known: Iterable[Path]) -> int:
    """How many there are to label. A wrong path is named later, where the teacher is set up."""
    return len(_other_than(known, images_in(folder))) if folder.is_dir() else 0


def _other_than(known: Iterable[Path], files: Iterable[Path]) -> list[Path]:
    seen = {file.resolve() for file in known}
    return [file for file in files if file.resolve() not in seen]


def files_at(path: Path, suffixes: Collection[str]) -> list[Path]:
    return [path] if path.is_file() else sorted(f for f in path.iterdir() if f.suffix.lower() in suffixes)
