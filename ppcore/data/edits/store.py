"""The stored format: one SQLite table of changes, to which rows are only ever added.

A row with a `photo` holds that photo's objects, and what its label file said when they were saved.
A row without one changes the set: it adds, renames or removes a class, or names a keypoint or the shape.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from ppcore.errors import RunError, UserError, explaining_os_errors
from ppcore.files import absolute

FORMAT_VERSION = 1
STORE = Path(".ppcore/edits.sqlite")

Task: TypeAlias = Literal["objects", "classes"]
"""Whether the objects in the photos are labelled, or the photos as wholes. A set may have edits of both."""

Objects: TypeAlias = list[dict[str, Any]]

_SCHEMA = (
    "CREATE TABLE changes (revision INTEGER PRIMARY KEY, time TEXT NOT NULL, task TEXT NOT NULL,"
    " photo BLOB, change TEXT NOT NULL)",
    "CREATE INDEX by_photo ON changes (photo, revision)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_LATEST = (
    "SELECT max(revision), time, photo, change FROM changes WHERE task = ? AND revision > ?"
    " GROUP BY coalesce(photo, revision) ORDER BY 1"
)
_PATIENCE = 30  # seconds for which one writer waits for another


class Edit(NamedTuple):
    """One saved state of a photo, with its classes called as they were then."""

    revision: int
    time: str
    objects: Objects | None  # None gives the photo back to its label file
    base: Objects  # what that file said
    size: list[int]  # the photo's width and height


class EditStore:
    """The edits of the photos below `folder`. Its file is made by the first of them."""

    def __init__(self, folder: Path, task: Task) -> None:
        self.folder, self.task, self.file = folder, task, folder / STORE
        self.revision = 0
        self.edits: dict[Path, Edit] = {}  # the latest of each photo
        self.changes: dict[int, dict[str, Any]] = {}  # those of the whole set, by revision
        self.update()

    def __bool__(self) -> bool:
        return bool(self.edits or self.changes)

    def update(self) -> None:
        """Take in what has been saved since, by any process."""
        if self.file.is_file():
            with self._connected() as database:
                self._read_new(database)

    def history(self, photo: Path) -> list[Edit]:
        """The newest first."""
        if not self.revision:
            return []
        query = "SELECT revision, time, change FROM changes WHERE photo = ? AND task = ? ORDER BY 1 DESC"
        with self._connected() as database:
            rows = database.execute(query, (self._key(photo), self.task))
            return [Edit(revision, time, **json.loads(change)) for revision, time, change in rows]

    @contextmanager
    def writing(self) -> Iterator[Callable[..., None]]:
        """Gives `add(photo=None, **change)`. All that the block adds is on the disk after it, or none is.

        No other writer comes between what the block reads of this store and what it adds.
        """
        with explaining_os_errors():
            self.file.parent.mkdir(exist_ok=True)
        with self._connected() as database:
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE")
            self._read_new(database)
            for statement in () if self._version(database) else _SCHEMA:
                database.execute(statement)
            now = datetime.now(UTC).isoformat(timespec="seconds")

            def add(photo: Path | None = None, **change: Any) -> None:
                row = (now, self.task, photo and self._key(photo), json.dumps(change, separators=(",", ":")))
                database.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?)", row)

            yield add
            database.execute("COMMIT")
            self._read_new(database)

    def _key(self, photo: Path) -> bytes:
        """Relative, so that the set can be moved. As bytes, since a file's name need not be Unicode."""
        return os.fsencode(Path(os.path.relpath(photo, self.folder)).as_posix())

    def _read_new(self, database: sqlite3.Connection) -> None:
        rows = database.execute(_LATEST, (self.task, self.revision)) if self._version(database) else ()
        for self.revision, time, photo, text in rows:
            change = json.loads(text)
            if photo is None:
                self.changes[self.revision] = change
                continue
            path = absolute(self.folder / os.fsdecode(photo))
            if change["objects"] is None:
                self.edits.pop(path, None)
            else:
                self.edits[path] = Edit(self.revision, time, **change)

    def _version(self, database: sqlite3.Connection) -> int:
        """0 for a file whose first edit was never finished."""
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise UserError(f"{self.file}: holds edits that a later ppcore wrote. Upgrade ppcore.")
        return version

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.file, _PATIENCE, isolation_level=None)) as database:
                yield database
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_PERM")):
                raise UserError(f"{self.file}: is read-only. Edit a copy of the set.") from None
            raise RunError(
                f"{self.file}: cannot be used ({error}). Free some space, or allow writing there, "
                "and try again."
            ) from None
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            raise UserError(
                f"{self.file}: is damaged ({error}). Restore it, or move it away to do without its edits."
            ) from None


def last_task(folder: Path) -> Task | None:
    """That of the newest change in this folder's store."""
    newest = max((EditStore(folder, task) for task in get_args(Task)), key=lambda store: store.revision)
    return newest.task if newest.revision else None


def edited_photos(root: Path) -> set[Path]:
    """Those that have an edit of any task, in the stores for the set at `root`."""
    stores = (EditStore(folder, task) for folder in store_folders(root) for task in get_args(Task))
    return {photo for store in stores for photo in store.edits}


def store_folders(root: Path, photos: Iterable[Path] = ()) -> list[Path]:
    """Those that hold a store for the set at `root`: around it, or in it and around some of its photos.

    The innermost come first. New edits go to the outermost, so that is the order in which they were made.
    """
    homes = {root, *map(Path, {os.path.dirname(photo) for photo in photos})}  # noqa: PTH120 (for its speed)
    folders = {folder for home in homes for folder in (home, *home.parents)}
    found = (folder for folder in folders if os.path.isfile(folder / STORE))  # noqa: PTH113 (it never raises)
    return sorted(found, key=lambda folder: (-len(folder.parts), folder))
