"""Outlines from clicks and boxes. SAM is opened when it is first wanted."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ppcore
from ppcore import Detections
from ppcore.ui.working import LOADING, Lookahead, Once


class Outlines:
    def __init__(self, weights: str | Path | None) -> None:
        self._weights, self._outliner = weights, Once(self._open)
        self._ahead = Lookahead("features")

    def _open(self) -> Any:
        with LOADING:
            return ppcore.outliner(self._weights)

    def prepare(self, photos: Iterable[Path]) -> None:
        """Do the slow part for these, in order, while the person works."""
        self._ahead.plan(lambda photo: self._outliner.get().prepare(photo), photos)

    def outline(self, photo: Path, boxes: Any = None, points: Any = None, labels: Any = None) -> Detections:
        return self._outliner.get().outline(photo, boxes, points, labels, tidy=True)

    def close(self) -> None:
        self._ahead.close()
