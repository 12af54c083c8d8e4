"""What a model saw in each photo, kept on the disk under the photo's digest."""

import os
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from ppcore.data.files.disk import stamp_of
from ppcore.files import cache_dir, write_atomically
from ppcore.workflows.label.photos import short_hash

Entry = TypeVar("Entry")


class FeatureCache:
    """For the model in `files`. `identity` is whatever else than they and the photo decides an entry."""

    def __init__(self, files: Iterable[Path], *identity: object) -> None:
        key = ascii([*identity, *((file.resolve(), stamp_of(file)) for file in files)])
        self.folder = cache_dir() / "features" / short_hash(key.encode())

    def __contains__(self, digest: str) -> bool:
        return self._file(digest).is_file()

    def get(self, digest: str, kind: Callable[..., Entry]) -> Entry | None:
        """None for an entry that is lost or damaged."""
        damaged = OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile
        with suppress(*damaged), self._file(digest).open("rb") as file:
            return kind(**np.load(file))
        return None

    def put(self, digest: str, arrays: NamedTuple) -> None:
        with write_atomically(self._file(digest)) as file:
            np.savez(file, **arrays._asdict())

    def keep_newest(self, count: int) -> None:
        with suppress(FileNotFoundError):  # another process is removing them too
            for file in sorted(self.folder.glob("*.npz"), key=os.path.getmtime)[:-count]:
                file.unlink()

    def _file(self, digest: str) -> Path:
        return self.folder / f"{digest}.npz"
