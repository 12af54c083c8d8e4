"""Work that goes on beside the page's requests."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

LOADING = threading.Lock()
"""Held while a model is opened, which changes Paddle's state for a moment."""


class Once(Generic[Result]):
    """A result that the first thread to ask works out, while the others wait. A failure is tried again."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work, self._lock = work, threading.Lock()
        self._results: list[Result] = []

    @property
    def is_done(self) -> bool:
        return bool(self._results)

    def get(self) -> Result:
        with self._lock:
            self._results = self._results or [self._work()]
        return self._results[0]


class Lookahead:
    """A thread that does what will soon be asked for. A fault shows only then."""

    def __init__(self, name: str) -> None:
        self._pool = ThreadPoolExecutor(1, f"ppcore-{name}")
        self._planned: list[Future[Any]] = []

    def plan(self, work: Callable[[Any], object], items: Iterable[Any]) -> list[Future[Any]]:
        """In place of whatever has not begun."""
        for future in self._planned:
            future.cancel()
        self._planned = planned = [self._pool.submit(work, item) for item in items]
        return planned

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def stamp_of(path: str | Path) -> str:
    """It changes when the file does."""
    with suppress(OSError):
        status = Path(path).stat()
        return f"{status.st_mtime_ns:x}-{status.st_size:x}"
    return ""
