"""Putting a bundle in place whole, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppcore.errors import UserError
from ppcore.runtime.bundle import listed_files


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A new folder, which becomes `target` if the block succeeds.

    It replaces only an empty folder or an earlier bundle, and keeps any files that were added to that.
    """
    earlier_files = _replaceable_files(target)
    target = target.resolve()
    staging, earlier = (target.with_name(f".{target.name}.{os.getpid()}.{end}") for end in ("partial", "old"))
    staging.mkdir(parents=True)
    try:
        yield staging
        if target.exists():
            _copy_added_files(target, staging, earlier_files)
            target.rename(earlier)
        staging.rename(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        for leftover in (staging, earlier):
            shutil.rmtree(leftover, ignore_errors=True)


def files_in(folder: Path) -> list[str]:
    """Every file and link below a folder, by its relative name."""
    found = [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _replaceable_files(target: Path) -> list[str]:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return []
    try:
        return listed_files(target)
    except UserError:
        raise UserError(
            f"{target}: exists, and is not a bundle that ppcore can replace. Choose another --output_dir."
        ) from None


def _copy_added_files(earlier: Path, staging: Path, own_files: list[str]) -> None:
    for name in sorted(set(files_in(earlier)) - set(own_files)):
        if (staging / name).exists():
            raise UserError(f"{earlier / name}: is not the bundle's own, and would be overwritten. Move it.")
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(earlier / name, staging / name, follow_symlinks=False)
