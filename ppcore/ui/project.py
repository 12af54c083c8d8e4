"""All that the page works on: a set, its runs and its models."""

import hashlib
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ppcore
from ppcore import UserError
from ppcore.ui.models import Models
from ppcore.ui.outlines import Outlines
from ppcore.ui.review import Review
from ppcore.ui.runs import Runs

GIVEN = "--weights"
"""The name of the model that the user named."""


@dataclass(frozen=True)
class Options:
    """The keywords of `ui`."""

    weights: str | Path | None = None
    config: str | Path | None = None
    overrides: tuple[str, ...] = ()
    output_dir: str | Path | None = None
    prompt_config: str | Path = "owlvit_b32"
    mask_weights: str | Path | None = None


class Project:
    def __init__(self, folder: str | Path, options: Options) -> None:
        self.options, self._reading = options, threading.Lock()
        if (
            options.weights
            and "://" not in str(options.weights)
            and not Path(options.weights).expanduser().exists()
        ):
            raise UserError(f"{options.weights}: does not exist. Check --weights.")
        ppcore.load_config(options.config or "quick", options.overrides)
        self._encoding = dict(each.partition("=")[::2] for each in options.overrides).get("encoding")
        self._use(ppcore.edit(folder, encoding=self._encoding))
        self.runs = Runs(self.editor.folder, options.config, options.overrides, options.output_dir)
        self.models, self.outlines = Models(), Outlines(options.mask_weights)
        self.review: Review | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *fault: object) -> None:
        self._replace_review(None)
        self.models.close()
        self.outlines.close()

    def choose(self, kind: Any) -> None:
        """What is labelled."""
        with self._reading:
            self._use(ppcore.edit(self.editor.folder, kind, encoding=self._encoding))
            self._replace_review(None)

    def refresh(self) -> None:
        with self._reading:
            self.editor.refresh()
            self._use(self.editor)

    def _use(self, editor: ppcore.LabelEditor) -> None:
        # The page knows a photo by a hash of its name, so no path of its choosing is ever opened.
        ids = {p.name: hashlib.sha256(os.fsencode(p.name)).hexdigest()[:14] for p in editor.photos}
        self.editor, self.ids, self._names = editor, ids, {key: name for name, key in ids.items()}

    def name(self, photo_id: str) -> str:
        if photo_id not in self._names:
            raise UserError("That photo is no longer in the set.")
        return self._names[photo_id]

    def photo(self, photo_id: str) -> Any:
        return self.editor.photo(self.name(photo_id))

    def filters(self) -> dict[str, Callable[[Any], bool]]:
        doubted = {each.photo for each in self.review.disagreements()} if self.review else set()
        return {
            "all": lambda photo: True,
            "unlabelled": lambda photo: photo.status == "unlabelled",
            "unreviewed": lambda photo: photo.status not in ("reviewed", "conflict"),
            "reviewed": lambda photo: photo.status == "reviewed",
            "problems": lambda photo: bool(photo.problems),
            "errors": lambda photo: photo.name in doubted,
            "conflicts": lambda photo: photo.status == "conflict",
        }

    def weights(self) -> dict[str, str | Path]:
        """Those of each model that is ready, by name, the newest first."""
        own = {
            run.name: run.weights
            for run in self.runs.all()
            if run.weights and run.kind_fits(self.editor.kind)
        }
        return own | ({GIVEN: self.options.weights} if self.options.weights else {})

    def weights_of(self, model: str) -> str | Path:
        if model not in (known := self.weights()):
            raise UserError(f"There is no trained model {model}. Train one first.")
        return known[model]

    def review_by(self, name: str) -> Review:
        model = self.models.trained(self.weights_of(name), self.editor.kind)
        with self._reading:
            if not (self.review and self.review.model is model):
                self._replace_review(Review(self.editor, model))
            assert self.review
            return self.review

    def _replace_review(self, review: Review | None) -> None:
        if self.review:
            self.review.close()
        self.review = review
