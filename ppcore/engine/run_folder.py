"""The folder that one run writes to, and the checkpoints in it."""

import logging
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ppcore.errors import UserError
from ppcore.outputs import set_aside
from ppcore.structures import Array
from ppcore.weights.files import DamagedFileError, read_description, read_stored, write_stored

log = logging.getLogger(__name__)

WEIGHTS, STATE = ".pdparams", ".pdopt"
FINAL, BEST = "model_final", "best_model"
_PERIODIC = re.compile(r"(step_)?\d+")


@dataclass(frozen=True)
class Checkpoint:
    """A run's whole state at one step."""

    path: Path  # of the state file
    state: dict[str, Any]
    description: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read and verify the checkpoint of this stem, or of which this is one file."""
        stem = path.with_suffix("") if path.suffix in (WEIGHTS, STATE) else path
        weights_file, state_file = Path(f"{stem}{WEIGHTS}"), Path(f"{stem}{STATE}")
        if not weights_file.is_file() and not state_file.is_file():
            raise UserError(f"{weights_file}: there is no such checkpoint. -r auto finds the newest.")
        if weights_file.is_file():
            read_stored(weights_file)
        state, description = read_stored(state_file) if state_file.is_file() else ({}, {})
        if not description:
            raise UserError(
                f"{stem}: has no {STATE} file written by ppcore, so its run cannot be continued. "
                f"To train on from its weights, pass -o pretrain_weights={weights_file} in place of -r."
            )
        return cls(state_file, state, description)


class RunFolder:
    """Each checkpoint is two self-contained files: weights to use, and state to resume from."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.metrics, self.config = path / "metrics.jsonl", path / "config.yml"

    def weights(self, stem: str) -> Path:
        return self.path / f"{stem}{WEIGHTS}"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other runs. The system lets go if this process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise UserError(
                f"{self.path}: another run is writing here. Wait for it, or pass -o save_dir=ELSEWHERE."
            ) from None
        with lock:
            for unfinished in self.path.glob(".*.partial"):
                unfinished.unlink()
            yield

    def save(
        self,
        stem: str,
        weights: Mapping[str, Array],
        state: Mapping[str, Any],
        description: Mapping[str, Any],
    ) -> None:
        # The state goes last: once it is there, the weights are too.
        write_stored(self.weights(stem), weights, description)
        write_stored(self.path / f"{stem}{STATE}", state, description)

    def keep_newest(self, count: int) -> None:
        """Delete all but the newest periodic checkpoints. Those under other names stay."""
        periodic = [path for path in self._newest_first(STATE) if _PERIODIC.fullmatch(path.stem)]
        for state_file in periodic[count:]:
            if _step(state_file) >= 0:  # what ppcore cannot identify, it does not delete
                state_file.with_suffix(WEIGHTS).unlink(missing_ok=True)
                state_file.unlink()

    def newest_checkpoint(self) -> Checkpoint | None:
        """The latest one that is whole. Damaged ones are named and passed over."""
        # A file too damaged to show its step may have been the newest, so it is tried, and named, first.
        for path in sorted(self._newest_first(STATE), key=lambda path: _step(path) >= 0):
            try:
                return Checkpoint.read(path)
            except DamagedFileError as error:
                log.warning("Passing over a checkpoint. %s", error)
        return None

    def start_afresh(self) -> None:
        """Make room for a new run, without losing an earlier one."""
        if any(self.path.glob(f"*{WEIGHTS}")) or any(self.path.glob(f"*{STATE}")):
            files = [path for path in self.path.iterdir() if path.is_file() and path.name != ".lock"]
            shelf = set_aside(self.path, files)
            log.warning("%s held an earlier run, now moved to %s. -r auto continues a run.", self.path, shelf)
        elif files := list(filter(Path.exists, [self.config, self.metrics])):
            names = " and ".join(path.name for path in files)
            log.warning("%s held %s, now moved to %s.", self.path, names, set_aside(self.path, files))

    def continue_from(self, checkpoint: Checkpoint) -> None:
        """Make the folder what it was when the checkpoint was written, wherever that was."""
        source, step = RunFolder(checkpoint.path.parent), checkpoint.description["step"]
        if source.path.resolve() != self.path.resolve():
            self.start_afresh()
            best = [path for path in source.path.glob(f"{BEST}.pd*") if 0 <= _step(path) <= step]
            for path in filter(Path.exists, [source.metrics, *best]):
                shutil.copyfile(path, self.path / path.name)
            return
        later = [path for kind in (WEIGHTS, STATE) for path in self._newest_first(kind) if _step(path) > step]
        if later:
            shelf = set_aside(self.path, later)
            if self.metrics.exists():
                shutil.copy(self.metrics, shelf)
            log.warning("What was saved after step %d has been moved to %s.", step, shelf)

    def _newest_first(self, suffix: str) -> list[Path]:
        return sorted(self.path.glob(f"*{suffix}"), key=lambda path: (_step(path), path.name), reverse=True)


def _step(path: Path) -> int:
    return read_description(path).get("step", -1)
