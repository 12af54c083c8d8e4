"""The report's galleries: the worst images, and the labels that may be wrong."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.files import nearby
from ppcore.metrics.errors import EXCUSED, HIT, Verdicts
from ppcore.metrics.mistakes import Mistake
from ppcore.report.gallery import Card, Marks, picture
from ppcore.structures import Array, Detections
from ppcore.templates import Markup

SHOWN_MISTAKES = 40
_SHOWN_IMAGES = 12
_MOST_MARKS = 200  # of each colour, in one picture
_NAMED_CLASSES = 4  # under one picture


@dataclass
class Galleries:
    dataset: LabelledImages

    @cached_property
    def _root(self) -> Path:
        """Where the images' paths start: above the folder that holds them all, so that each names one."""
        folders = {image.path.absolute().parent for image in self.dataset.images}
        is_on_one_drive = len({folder.anchor for folder in folders}) == 1
        return Path(os.path.commonpath(list(folders))).parent if is_on_one_drive else Path()

    def worst_images(self, found: Sequence[Detections], verdicts: Sequence[Verdicts]) -> list[Card]:
        rows = []
        for image, detections, judged in zip(self.dataset.images, found, verdicts, strict=True):
            wrong = np.flatnonzero((judged.kinds != HIT) & (judged.kinds != EXCUSED))
            unfound = np.flatnonzero(~(judged.is_found | image.difficult | image.crowd))
            if errors := len(wrong) + len(unfound):
                rows.append((errors, image, detections, wrong, unfound))
        return [self._errors_in(*row[1:]) for row in sorted(rows, key=lambda row: -row[0])[:_SHOWN_IMAGES]]

    def _errors_in(self, image: LabelledImage, found: Detections, wrong: Array, unfound: Array) -> Card:
        right = np.setdiff1d(np.arange(len(found)), wrong)
        layers = [
            self._marks(found[wrong[:_MOST_MARKS]], "error"),
            self._marks(image.objects[unfound[:_MOST_MARKS]], "label"),
            self._marks(found[right[:_MOST_MARKS]], "hit"),
        ]
        lines = [
            self._tally(image.class_ids[unfound], "not found"),
            self._tally(found.class_ids[wrong], "wrong"),
        ]
        if max(len(wrong), len(unfound), len(right)) > _MOST_MARKS:
            lines.append(f"Only {_MOST_MARKS} of each colour are drawn.")
        return self.card(picture(image, layers, 360), image, *lines)

    def _tally(self, class_ids: Array, what: str) -> str:
        counts = Counter(self.dataset.class_names[class_id] for class_id in class_ids)
        named = [f"{count:,} {name}" for name, count in counts.most_common(_NAMED_CLASSES)]
        listed = ", ".join(named + ["and others"] * (len(counts) > _NAMED_CLASSES))
        return f"{len(class_ids):,} {what}: {listed}" if counts else ""

    def mistake(self, mistake: Mistake) -> Card:
        layers = []
        if mistake.found_row is not None:
            layers.append(self._marks(mistake.found[mistake.found_row], "error"))
        if mistake.label_row is not None:
            layers.append(self._marks(mistake.image.objects[mistake.label_row], "label"))
        return self.card(picture(mistake.image, layers, 220, zoom=True), mistake.image, str(mistake))

    def _marks(self, objects: Detections, style: str) -> Marks:
        captions = [
            self.dataset.class_names[class_id] + ("" if style == "label" else f" {score:.2f}")
            for class_id, score in zip(objects.class_ids, objects.scores, strict=True)
        ]
        return Marks(objects, captions, style)

    def card(self, drawing: Markup, image: LabelledImage, *lines: str) -> Card:
        return Card(drawing, self._title(image), lines, nearby(image.path))

    def _title(self, image: LabelledImage) -> str:
        path = image.path.absolute()
        return path.relative_to(self._root).as_posix() if path.is_relative_to(self._root) else path.name

    def place_of(self, image: LabelledImage) -> str:
        """An image's path in `label_mistakes.csv`."""
        return (nearby(image.path) or self._title(image)).encode(errors="replace").decode()

    def mistake_rows(self, mistakes: Sequence[Mistake]) -> Iterator[list[str]]:
        """The lines of `label_mistakes.csv`."""
        yield ["image", "kind", "suspicion", "label", "prediction", "x1", "y1", "x2", "y2"]
        for mistake in mistakes:
            sides = [mistake.label, mistake.prediction]
            names = [side[0] if side else "" for side in sides]
            corners = [f"{value:.1f}" for value in next(side[1] for side in sides if side)]
            yield [self.place_of(mistake.image), mistake.kind, f"{mistake.suspicion:.3f}", *names, *corners]
