"""The folder of a new set, which appears only when it is whole."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ppcore.data.detection.model_labels import RECORD
from ppcore.errors import UserError
from ppcore.outputs import set_aside, workplace
from ppcore.report.review import NEXT

log = logging.getLogger(__name__)

IMAGES = Path("images")


def require_room(folder: Path, source: Path) -> None:
    """Refuse a folder that cannot give way to the new set."""
    if source.resolve().is_relative_to(folder.resolve()):
        raise UserError(f"{folder}: holds the photos to be labelled. Choose another --output_dir.")
    if folder.exists() and not (folder / RECORD).is_file() and any(folder.iterdir()):
        raise UserError(
            f"{folder}: holds files that `ppcore label` did not write. Choose another --output_dir."
        )


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A place to write that becomes `folder` only when it is whole. An earlier set is kept beside it."""
    folder = folder.resolve()
    with workplace(folder) as work:
        (stage := work / folder.name).mkdir()
        yield stage
        if folder.exists() and any(folder.iterdir()):
            log.warning("The earlier %s was moved to %s.", folder, set_aside(folder.parent, [folder]))
        if folder.exists():  # an empty one may be the working directory, or a mount
            for path in stage.iterdir():
                path.rename(folder / path.name)
        else:
            stage.rename(folder)


def write_next(stage: Path, images: Iterable[Path]) -> list[Path]:
    """List the images that a person should see to first, and return their names in the set."""
    names = [image.relative_to(stage) for image in images]
    lines = "".join(f"{name.as_posix()}\n" for name in names)
    (stage / NEXT).write_text(lines, encoding="utf-8", errors="surrogateescape")
    return names
