"""One model against all the labels of a set. It can be read while it is still at work."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from ppcore import LabelEditor, UserError
from ppcore.ui.models import Model

_CONTEXT = 300  # photos that are judged with any that changed, to show which classes the model has learnt


class Review:
    def __init__(self, editor: LabelEditor, model: Model) -> None:
        self.editor, self.model = editor, model
        self.predictions: dict[str, Any] = {}
        self._tried: set[str] = set()
        self._found: list[Any] = []
        self._versions: dict[str, int] = {}  # of the labels that were judged
        self._judging = threading.Lock()
        self._closed, self._pool = threading.Event(), ThreadPoolExecutor(1, "ppcore-review")
        self._work = self._pool.submit(self._predict)

    def progress(self) -> tuple[int, int]:
        """The photos that are predicted, and all that are labelled. It raises what stopped the work."""
        left = len(self._left())
        if self._work.done():
            finished, self._work = self._work, self._pool.submit(self._predict)
            finished.result()
        return len(self._tried), len(self._tried) + left

    def disagreements(self) -> list[Any]:
        """With the labels as they are now."""
        photos = {p.name: p for p in self.editor.photos if p.name in self.predictions}
        with self._judging:
            changed = [
                name for name, photo in photos.items() if self._versions.get(name) != photo.fingerprint
            ]
            if changed:
                batch = {name: self.predictions[name] for name in [*islice(photos, _CONTEXT), *changed]}
                found = self.editor.disagreements(batch, self.model.threshold)
                found += [each for each in self._found if each.photo not in batch]
                self._found = sorted(found, key=lambda each: -each.suspicion)
                self._versions |= {name: photos[name].fingerprint for name in batch}
            return [each for each in self._found if each.photo in photos]

    def _left(self) -> list[Any]:
        """Those that the model has not learnt come first, as it doubts their labels most freely."""
        photos = (p for p in self.editor.photos if p.status != "unlabelled" and p.name not in self._tried)
        return sorted(photos, key=lambda photo: photo.split == "train")

    def _predict(self) -> None:
        for photo in self._left():
            if self._closed.is_set():
                return
            try:
                self.predictions[photo.name] = self.model.recall(photo)
            except UserError:
                if _is_readable(photo):
                    raise
            self._tried.add(photo.name)

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown()


def _is_readable(photo: Any) -> bool:
    try:
        photo.pixels()
    except UserError:
        return False
    return True
