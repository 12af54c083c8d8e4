"""Putting a bundle in place whole, or not at all."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppcore.errors import UserError
from ppcore.outputs import set_aside, workplace
from ppcore.runtime.bundle import listed_files

log = logging.getLogger(__name__)

SLIM_REPORTS = ("slim_report.json", "slim_report.html")  # written after the bundle, and true of it alone


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A new folder, which becomes `target` if the block succeeds.

    Only an empty folder or an earlier bundle gives way. That bundle is set aside whole, and the new one
    gets a copy of any files that were added to it.
    """
    earlier_files = replaceable_files(target)
    target = target.resolve()
    with workplace(target) as work:
        (staging := work / "bundle").mkdir()
        try:
            yield staging
        except Exception:
            _require_room(work, target)
            raise
        if target.exists():
            _copy_added_files(target, staging, [*earlier_files, *SLIM_REPORTS])
            _copy_modes(target, staging)
        if earlier_files:
            moved = set_aside(target.parent, [target]) / target.name
            log.warning("%s held an earlier bundle, now moved to %s.", target, moved)
        elif target.exists():
            target.rmdir()
        staging.rename(target)


def files_in(folder: Path) -> list[str]:
    """Every file and link below a folder, by its relative name."""
    found = [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]
    return sorted(path.relative_to(folder).as_posix() for path in found)


def replaceable_files(target: Path) -> list[str]:
    """The files of the earlier bundle at `target`, if there is one. Anything else there is refused."""
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return []
    try:
        return listed_files(target)
    except UserError:
        raise UserError(
            f"{target}: exists, and is not a bundle that ppcore can replace. Choose another --output_dir."
        ) from None


def _require_room(work: Path, target: Path) -> None:
    """Paddle and the converters cut a file short without a word, so a failure may be a full disk's doing."""
    largest = max(((work / name).stat().st_size for name in files_in(work)), default=0)
    try:
        (work / "probe").write_bytes(bytes(largest + 1))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


def _copy_added_files(earlier: Path, staging: Path, own_files: list[str]) -> None:
    for name in sorted(set(files_in(earlier)) - set(own_files)):
        if (staging / name).exists():
            raise UserError(f"{earlier / name}: is not the bundle's own, and would be overwritten. Move it.")
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(earlier / name, staging / name, follow_symlinks=False)


def _copy_modes(earlier: Path, staging: Path) -> None:
    for name in (*set(files_in(earlier)) & set(files_in(staging)), "."):
        if not (staging / name).is_symlink():
            shutil.copymode(earlier / name, staging / name)
