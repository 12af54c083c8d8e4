"""The models that draft and review, each with what it has predicted so far."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

import ppcore
from ppcore import Detections, UserError
from ppcore.ui.working import LOADING, Lookahead, Once, stamp_of

_FAINTEST = 1 / 3  # of a detector's threshold
_MOST_OBJECTS = 300
_MOST_OPEN = 2


class Model:
    def __init__(self, load: Callable[[], Any], by_class: bool, class_names: tuple[str, ...] = ()) -> None:
        self._load, self._by_class, self._class_names = load, by_class, class_names
        self._predictor = Once(self._open)
        self._predictions: dict[tuple[Path, str], Once[Any]] = {}

    def _open(self) -> Any:
        with LOADING:
            return self._load()

    @property
    def threshold(self) -> float:
        """The score from which it is usually right. A classifier always answers."""
        return self._predictor.get().processor.threshold or 0.0

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        return self._predictor.get().keypoint_names

    def predict(self, source: Any) -> Any:
        """With a detector's faint objects too."""
        found = self._predictor.get().predict(source, self.threshold * _FAINTEST or None)
        if not (hasattr(found, "probabilities") if self._by_class else isinstance(found, Detections)):
            raise UserError("This model does not predict what this set labels. Choose another.")
        if self._by_class:
            return found
        return replace(found[:_MOST_OBJECTS], class_names=self._class_names or found.class_names)

    def recall(self, photo: Any) -> Any:
        """Its prediction for a photo of the set, which is made only once."""
        return self._prediction(photo).get()

    def knows(self, photo: Any) -> bool:
        return self._prediction(photo).is_done

    def _prediction(self, photo: Any) -> Once[Any]:
        key = photo.path, stamp_of(photo.path)
        return self._predictions.setdefault(key, Once(lambda: self.predict(photo.path)))


class Models:
    """The last few that were used stay open."""

    def __init__(self) -> None:
        self._open: dict[object, Model] = {}
        self._ahead = Lookahead("drafts")

    def trained(self, weights: str | Path, kind: str | None) -> Model:
        model = Model(lambda: ppcore.load(weights), kind == "class")
        return self._keep((weights, stamp_of(weights), kind == "class"), model)

    def prompted(self, config: str | Path, descriptions: Mapping[str, str]) -> Model:
        """The classes are numbered for it, since a prompt's name cannot hold every sign that theirs can."""
        texts = (text.strip() or name.replace("_", " ") for name, text in descriptions.items())
        prompts = [f"{number}={text}" for number, text in enumerate(texts)]
        model = Model(lambda: ppcore.load(config, {"prompt": prompts}), False, tuple(descriptions))
        return self._keep(tuple(descriptions.items()), model)

    def draft(self, model: Model, photos: Sequence[Any]) -> Any:
        """The prediction for the first, after which the others' are made. A later call takes their place."""
        first, *_ = self._ahead.plan(model.recall, photos)
        try:
            return model.recall(photos[0]) if model.knows(photos[0]) else first.result()
        except CancelledError:
            raise UserError("Another photo's draft took this one's place. Open it again.") from None

    def _keep(self, key: object, new: Model) -> Model:
        model = self._open.setdefault(key, new)
        others = [item for item in [*self._open.items()] if item[0] != key]
        self._open = dict([*others, (key, model)][-_MOST_OPEN:])
        return model

    def close(self) -> None:
        self._ahead.close()
