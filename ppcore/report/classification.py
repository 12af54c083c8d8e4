"""The parts of a classifier's report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppcore.data.classification.images import ClassedImages
from ppcore.metrics.classification import doubted_labels, score_classes
from ppcore.report.examples import SHOWN_MISTAKES, Galleries
from ppcore.report.gallery import Card, picture
from ppcore.report.matrix import busiest_classes
from ppcore.structures import Array
from ppcore.templates import Markup, render

_SHOWN_IMAGES = 15
_KINDS = ("precision", "recall", "F1")


def class_sections(counts: Array, names: Sequence[str], unit: str) -> Markup:
    """Each class's scores, and the confusion matrix. `unit` is what has a class, such as `texts`."""
    scores, totals = score_classes(counts, names), dict(zip(names, counts.sum(axis=1), strict=True))
    scored = sorted((name for name in names if f"F1/{name}" in scores), key=lambda name: scores[f"F1/{name}"])
    rows = [[name, totals[name], *(f"{scores[f'{kind}/{name}']:.3f}" for kind in _KINDS)] for name in scored]
    return render("classes.html", unit=unit, rows=rows, matrix=busiest_classes(counts, names))


@dataclass
class ImageClassReport:
    dataset: ClassedImages
    probabilities: Array  # [N, C]
    counts: Array  # [C, C], as `confusion_counts` gives them

    def sections(self) -> Iterator[Markup]:
        yield class_sections(self.counts, self.dataset.class_names, "images")
        yield render(
            "classed_images.html",
            worst=map(self._card, np.argsort(self._of_label, kind="stable")[:_SHOWN_IMAGES]),
            mistakes=list(map(self._card, self._doubted[:SHOWN_MISTAKES])),
            mistake_count=len(self._doubted),
        )

    def mistake_rows(self) -> Iterator[list[str]]:
        """The lines of `label_mistakes.csv`."""
        yield ["image", "suspicion", "label", "prediction"]
        for row in self._doubted:
            path = self._galleries.place_of(self.dataset.images[row])
            yield [path, f"{self.probabilities[row].max() - self._of_label[row]:.3f}", *self._names(row)]

    @cached_property
    def _of_label(self) -> Array:
        return self.probabilities[np.arange(len(self.dataset)), self.dataset.class_ids]

    @cached_property
    def _doubted(self) -> Array:
        return doubted_labels(self.dataset.class_ids, self.probabilities)

    @cached_property
    def _galleries(self) -> Galleries:
        return Galleries(self.dataset)

    def _names(self, row: int) -> tuple[str, str]:
        """The label and the prediction."""
        names = self.dataset.class_names
        return names[self.dataset.images[row].class_ids[0]], names[self.probabilities[row].argmax()]

    def _card(self, row: int) -> Card:
        image, (label, found) = self.dataset.images[row], self._names(row)
        other = f"predicted {found} ({self.probabilities[row].max():.2f})"
        lines = f"labelled {label} ({self._of_label[row]:.2f})", "right" if found == label else other
        return self._galleries.card(picture(image, [], 220), image, *lines)
