"""What a search has done so far, and how much of its time is left. It outlives the process."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ppcore.errors import UserError
from ppcore.files import write_atomically
from ppcore.outputs import EARLIER, set_aside

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_FILE = "search.json"


class SearchState:
    """The results of a search's steps, by name. A search that starts again passes quickly over them.

    Args:
        question: All that the results depend on. An earlier search for something else is set aside.
    """

    def __init__(self, folder: Path, question: Mapping[str, Any], seconds: float) -> None:
        self.folder, self.budget = folder, seconds
        self._state: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "question": question,
            "seconds": 0.0,
            "results": {},
        }
        if (earlier := self._earlier()) is not None:
            if all(earlier.get(key) == self._state[key] for key in ("format_version", "question")):
                self._state = earlier
                log.info("Continuing the search in %s, after %.1f minutes.", folder, earlier["seconds"] / 60)
            else:
                shelf = set_aside(folder, [path for path in folder.glob("[!.]*") if path.name != EARLIER])
                log.warning("%s held a search with other weights, data or limits, now in %s.", folder, shelf)
        self._started = time.monotonic() - self._state["seconds"]
        self.save()

    def _earlier(self) -> dict[str, Any] | None:
        if all(path.name.startswith(".") or path.name == EARLIER for path in self.folder.glob("*")):
            return None
        with suppress(OSError, ValueError, AttributeError):
            if (state := json.loads((self.folder / _FILE).read_bytes())).keys() >= {
                "format_version",
                "question",
            }:
                return state
        raise UserError(f"{self.folder}: is not a search of ppcore's. Choose another --output_dir.")

    @property
    def seconds(self) -> float:
        """Spent so far, over all sittings."""
        return time.monotonic() - self._started

    @property
    def seconds_left(self) -> float:
        return self.budget - self.seconds

    def __contains__(self, name: str) -> bool:
        return name in self._state["results"]

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """Do a step unless it has been done. Its result must be JSON."""
        if name not in self:
            self._state["results"][name] = work()
            self.save()
        return self._state["results"][name]

    def save(self) -> None:
        with write_atomically(self.folder / _FILE) as file:
            file.write(json.dumps(self._state | {"seconds": self.seconds}, indent=1).encode())
