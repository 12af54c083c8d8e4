"""The one rule for output: nothing is written over. What is in the way is set aside, or refused."""

import filecmp
import itertools
import logging
import os
import random
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO
from uuid import uuid4

from filelock import FileLock, Timeout

from ppcore.errors import UserError
from ppcore.files import write_atomically

log = logging.getLogger(__name__)

EARLIER = "earlier"
_WORK_PER_WRITE = 50  # results so far are written again once this many times their last writing has passed
_PATIENCE = 5.0  # seconds for which a run waits for another that is writing the same file
# Image decoders stop before it, and to a video player it is an empty MP4 box. Editing a file drops it.
_MARK = b"\0\0\0\x17freeDrawn by ppcore"

Names = Iterable[str | Path]


@contextmanager
def replacing(
    folder: Path, results: Names = (), *, drawings: Names = (), inputs: Iterable[Path] = ()
) -> Iterator[None]:
    """Make room for the files that the block may write below `folder`, and keep what was there.

    Earlier files end up in `earlier/N/`, with a notice, and new ones take their modes. A file that the
    block did not write again is put back, and a result that came out the same is not kept twice.
    Files that another run is writing are refused.

    Args:
        results: Names that ppcore or a flag chose, such as `metrics.json`.
        drawings: Names taken from the user's photos and videos, which one of those may well have. Only
            what `write_drawing` wrote gives way; anything else is refused before a file is touched.
        inputs: The files being read, which never give way.
    """
    drawn = [folder / name for name in drawings]
    targets = list(dict.fromkeys([*(folder / name for name in results), *drawn]))
    _refuse_to_move(list(filter(os.path.lexists, targets)), inputs, set(drawn))
    with _claiming(folder, targets):
        for path in drawn:
            if os.path.lexists(path) and not is_drawing(path):
                raise UserError(
                    f"{path}: is not marked as a drawing of ppcore's, and would be drawn over. "
                    "Move it, or choose another --output_dir."
                )
        _remove_unfinished(targets)
        in_the_way = list(filter(os.path.lexists, targets))
        with _shelving(folder, in_the_way) if in_the_way else nullcontext():
            yield


@contextmanager
def _claiming(folder: Path, targets: Sequence[Path]) -> Iterator[None]:
    """Hold these files against other runs, which may write others in the same folder.

    A claim is a list of names, which counts for as long as the file beside it is locked.
    """
    names = {str(path.relative_to(folder)) for path in targets}
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    claim, deadline = folder / f".ppcore.{uuid4().hex}.claim", time.monotonic() + _PATIENCE
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(claim.with_suffix(".lock")):
            while True:
                claim.write_bytes(os.fsencode("\0".join(names)))
                if not (shared := names & _claimed_by_others(claim)):
                    break
                claim.unlink()  # or two runs that start together would wait for each other
                if time.monotonic() > deadline:
                    raise UserError(
                        f"{folder / min(shared)}: another run is writing it. Wait for that run, or choose "
                        "another --output_dir."
                    )
                time.sleep(random.SystemRandom().uniform(0.05, 0.2))
            try:
                yield
            finally:
                claim.unlink(missing_ok=True)
    except OSError as error:
        if claim.stem in str(error.filename):
            error.filename = str(folder)
        raise
    finally:
        with suppress(OSError):  # the folders stay if anything was written
            claim.with_suffix(".lock").unlink(missing_ok=True)
            for path in made:
                path.rmdir()


def _claimed_by_others(own: Path) -> set[str]:
    """The claim of a killed run is cleared, and the video that it was writing gets its mark."""
    claimed = set()
    for claim in set(own.parent.glob(".ppcore.*.claim")) - {own}:
        with suppress(FileNotFoundError):  # its run has just ended
            names = os.fsdecode(claim.read_bytes()).split("\0")
            try:
                FileLock(claim.with_suffix(".lock")).acquire(timeout=0).lock.release()
            except (Timeout, PermissionError):
                claimed.update(names)
                continue
            claim.with_suffix(".lock").unlink(missing_ok=True)
            claim.unlink()
            for video in (own.parent / name for name in names if name.endswith(".mp4")):
                if not is_drawing(video):
                    mark_drawing(video)
    return claimed


@contextmanager
def _shelving(folder: Path, in_the_way: Sequence[Path]) -> Iterator[None]:
    shelf = new_shelf(folder)
    moved = {path: shelf / path.relative_to(folder) for path in in_the_way}
    try:
        for path, earlier in moved.items():
            earlier.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, earlier)
        yield
    finally:
        _settle(moved, shelf)


@contextmanager
def kept_current(write: Callable[[], object]) -> Iterator[Callable[[], None]]:
    """For a file of all the results so far, so that even a killed run leaves them. `write` must be atomic.

    Call the function that it gives after each result. The last are written however the block ends.
    """
    due, is_behind = 0.0, False

    def note_result() -> None:
        nonlocal due, is_behind
        is_behind = True
        if (start := time.monotonic()) >= due:
            write()
            due, is_behind = start + (time.monotonic() - start) * _WORK_PER_WRITE, False

    try:
        yield note_result
    finally:
        if is_behind:
            write()


@contextmanager
def write_drawing(path: Path) -> Iterator[BinaryIO]:
    """`write_atomically` for a drawn image or MP4 video, which gets a mark by which a later run knows it."""
    with write_atomically(path) as file:
        yield file
        file.seek(0, os.SEEK_END)
        file.write(_MARK)


def mark_drawing(path: Path, *, is_cut: bool = False) -> None:
    """Give that mark to a video that was written in place. If a full disk cut it, its tail makes room."""
    with path.open("r+b") as file:
        file.seek(max(0, path.stat().st_size - is_cut * len(_MARK)))
        file.write(_MARK)


def is_drawing(path: Path) -> bool:
    """Whether the file is as `write_drawing` left it."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(-len(_MARK), os.SEEK_END)
        return file.read() == _MARK
    return False


def set_aside(folder: Path, paths: Iterable[Path]) -> Path:
    """Move files or folders to a new `earlier/N/` in `folder`, and return that. The caller says so."""
    shelf = new_shelf(folder)
    for path in paths:
        path.rename(shelf / path.name)
    return shelf


@contextmanager
def workplace(target: Path) -> Iterator[Path]:
    """A hidden folder beside the target, locked while it is in use. Those of killed runs are removed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    for lock in target.parent.glob(".*.partial/.ppcore.lock"):
        with suppress(OSError):  # such as the timeout, when its run is still running
            FileLock(lock).acquire(timeout=0).lock.release()
            shutil.rmtree(lock.parent)
    with (
        TemporaryDirectory(".partial", f".{target.name}.", target.parent) as work,
        FileLock(Path(work, ".ppcore.lock")),
    ):
        yield Path(work)


def unused_folder(parent: Path, name: str) -> Path:
    """Make `name`, or else `name_2` and so on: an existing folder of pre-labels may hold corrections."""
    return _make_first(parent / (name + f"_{number}" * (number > 1)) for number in itertools.count(1))


def new_shelf(folder: Path) -> Path:
    return _make_first(folder / EARLIER / str(number) for number in itertools.count(1))


def _make_first(folders: Iterator[Path]) -> Path:
    """The first that is free. Making it is what keeps another run from choosing it too."""
    while True:
        (folder := next(folders)).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
            return folder


def _refuse_to_move(in_the_way: Sequence[Path], inputs: Iterable[Path], drawn: Set[Path]) -> None:
    read = {path.resolve() for path in inputs} if in_the_way else set()
    for path in in_the_way:
        if path.resolve() in read:
            verb = "drawn" if path in drawn else "written"
            raise UserError(f"{path}: is an input, and would be {verb} over. Send the output elsewhere.")
        if path.exists() and not path.is_file():
            raise UserError(f"{path}: cannot be used (it is not a plain file). Choose another path.")


def _remove_unfinished(targets: Sequence[Path]) -> None:
    """Remove what a killed `write_atomically` left of these files."""
    wanted = set(targets)
    for parent in {path.parent for path in targets}:
        for partial in parent.glob(".*.[0-9]*.partial"):
            if parent / partial.name[1:].rsplit(".", 2)[0] in wanted and partial.is_file():
                partial.unlink(missing_ok=True)


def _settle(moved: dict[Path, Path], shelf: Path) -> None:
    replaced = {}
    for path, earlier in moved.items():
        if not os.path.lexists(path):
            shutil.move(earlier, path)
        elif os.path.lexists(earlier):
            replaced[path] = earlier
    plain = {path: earlier for path, earlier in replaced.items() if not earlier.is_symlink()}
    for path, earlier in plain.items():
        shutil.copymode(earlier, path)
    if plain == replaced and all(filecmp.cmp(*pair, shallow=False) for pair in plain.items()):
        shutil.rmtree(shelf)
        with suppress(OSError):  # it holds other shelves
            shelf.parent.rmdir()
        return
    first, *others = replaced
    more = f" and {len(others)} more file(s) were" if others else " was"
    log.warning("The earlier %s%s moved to %s.", first, more, shelf)
