"""Commands of ppcore's that run on their own, so that they outlive the page and are found by the next."""

import json
import shlex
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

_TAIL = 4000  # bytes of the log


def command_line(arguments: Sequence[str]) -> str:
    return shlex.join(["ppcore", *arguments])


class Process:
    """It is known by a small JSON file, beside which lies its log."""

    def __init__(self, file: Path) -> None:
        self._file, self._log = file, file.with_suffix(".log")
        self.record: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self.record = json.loads(file.read_bytes())

    def start(self, arguments: Sequence[str], **notes: Any) -> None:
        self._note(**notes, command=command_line(arguments), is_stopped=False)
        with self._log.open("wb") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "ppcore", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that the page's Ctrl-C does not reach it
            )
        self._note(pid=child.pid, born=psutil.Process(child.pid).create_time())
        threading.Thread(target=child.wait, daemon=True).start()

    def stop(self) -> None:
        if process := self._alive():
            with suppress(psutil.NoSuchProcess):
                process.terminate()
            self._note(is_stopped=True)

    @property
    def is_running(self) -> bool:
        return self._alive() is not None

    def last_words(self) -> str:
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - _TAIL, 0))
            return log.read().decode(errors="replace").strip()
        return ""

    def _alive(self) -> psutil.Process | None:
        """Its number alone may since have gone to another process."""
        with suppress(psutil.Error, KeyError):
            process = psutil.Process(self.record["pid"])
            if (
                abs(process.create_time() - self.record["born"]) < 2
                and process.status() != psutil.STATUS_ZOMBIE
            ):
                return process
        return None

    def _note(self, **notes: Any) -> None:
        self.record |= notes
        self._file.parent.mkdir(parents=True, exist_ok=True)
        partial = self._file.with_suffix(".partial")
        partial.write_text(json.dumps(self.record), "utf-8")
        partial.replace(self._file)
