"""Showing ppcore's log messages to a person."""

import io
import logging
import sys
from collections.abc import Iterable, Sized
from typing import Any

from tqdm import tqdm

_YELLOW, _PLAIN = "\033[1;33m", "\033[0m"
_MOST_REMEMBERED = 10_000
_SECONDS_A_LINE = 15


class _Console(logging.Handler):
    """Writes above any progress bar, and says each warning once."""

    def __init__(self) -> None:
        super().__init__()
        self.warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.levelno >= logging.WARNING:
            if text in self.warned:
                return
            if len(self.warned) >= _MOST_REMEMBERED:  # a server's warnings can quote its clients' values
                self.warned.clear()
            self.warned.add(text)
            text = f"{_YELLOW}Warning: {text}{_PLAIN}" if sys.stderr.isatty() else f"Warning: {text}"
        tqdm.write(text, sys.stderr)


class _Lines(io.TextIOBase):
    """Takes a progress bar's updates, and logs each as a line."""

    def write(self, text: str) -> int:
        if text.strip():
            logging.getLogger("ppcore").info("%s", text.strip())
        return len(text)


def show_progress(
    items: Iterable[Any] | None, work: str, total: int | None = None, *, is_shown: bool = True
) -> tqdm:
    """The items, or else a counter to `update`: as a bar on a terminal, and a line now and then elsewhere."""
    if sys.stderr.isatty():
        return tqdm(items, work, total, leave=False, delay=1, disable=not is_shown)
    counted = total or isinstance(items, Sized)
    line = "{desc}: {n} of {total}, {remaining} left" if counted else "{desc}: {n} in {elapsed}"
    pace = {"delay": _SECONDS_A_LINE, "mininterval": _SECONDS_A_LINE, "miniters": 1}
    return tqdm(
        items, work, total, False, _Lines(), bar_format=line, position=0, disable=not is_shown, **pace
    )


def show_messages() -> None:
    """Send progress and warnings to standard error, unless the `ppcore` logger has a handler already."""
    for name in ("httpx", "httpx2"):  # Paddle turns the root logger up, which would show every download
        if logging.getLogger(name).level == logging.NOTSET:
            logging.getLogger(name).setLevel(logging.WARNING)
    logger = logging.getLogger("ppcore")
    logger.handlers = [handler for handler in logger.handlers if not isinstance(handler, _Console)]
    if logger.level == logging.NOTSET:
        logger.setLevel(logging.INFO)
    if not logger.handlers:
        logger.addHandler(_Console())
        logger.propagate = False  # Paddle puts a handler of its own on the root logger


def escape_unprintable() -> None:
    """Have standard output escape what its encoding lacks, as standard error does."""
    out = sys.stdout
    if isinstance(out, io.TextIOWrapper) and (out.encoding, out.errors) != ("utf-8", "surrogateescape"):
        out.reconfigure(errors="backslashreplace")
