"""The parts of a classifier's report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppcore.data.classification.images import ClassedImages
from ppcore.metrics.classification import doubted_labels, score_classes
from ppcore.report.examples import SHOWN_MISTAKES, Galleries
from ppcore.report.gallery import picture
from ppcore.report.markup import Markup, section, table, tag
from ppcore.report.matrix import confusion_grid
from ppcore.structures import Array

_SHOWN_IMAGES = 15
_KINDS = ("precision", "recall", "F1")


def class_sections(counts: Array, names: Sequence[str], unit: str) -> Iterator[Markup]:
    """Each class's scores, and the confusion matrix. `unit` is what has a class, such as `texts`."""
    scores, totals = score_classes(counts, names), dict(zip(names, counts.sum(axis=1), strict=True))
    scored = sorted((name for name in names if f"F1/{name}" in scores), key=lambda name: scores[f"F1/{name}"])
    rows: list[list[object]] = [
        [name, totals[name], *(f"{scores[f'{kind}/{name}']:.3f}" for kind in _KINDS)] for name in scored
    ]
    note = "Each one against the rest, the weakest first."
    yield section("Classes", note, table(["class", unit, *_KINDS], rows), id_="classes")
    note = "Rows are labels, and columns are predictions."
    yield section("Confusion matrix", note, confusion_grid(counts, names), id_="confusion")


@dataclass
class ImageClassReport:
    dataset: ClassedImages
    probabilities: Array  # [N, C]
    counts: Array  # [C, C], as `confusion_counts` gives them

    def sections(self) -> Iterator[Markup]:
        yield from class_sections(self.counts, self.dataset.class_names, "images")
        worst = np.argsort(self._of_label, kind="stable")[:_SHOWN_IMAGES]
        note = f"Those whose label the model finds least likely. The paths start at {self._galleries.root}."
        yield section("Worst images", note, self._cards(worst), id_="worst")
        note = (
            "Where the model most firmly disagrees with the label; either may be the one that is wrong. "
            f"label_mistakes.csv lists all {len(self._doubted):,}."
        )
        cards = self._cards(self._doubted[:SHOWN_MISTAKES])
        note = note if len(self._doubted) else "None stand out."
        yield section("Likely labelling mistakes", note, cards, id_="mistakes")

    def mistake_rows(self) -> Iterator[list[str]]:
        """The lines of `label_mistakes.csv`."""
        yield ["image", "suspicion", "label", "prediction"]
        for row in self._doubted:
            path = str(self.dataset.images[row].path).encode(errors="replace").decode()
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

    def _cards(self, rows: Array) -> Markup:
        cards = []
        for row in rows:
            image, (label, found) = self.dataset.images[row], self._names(row)
            other = f"predicted {found} ({self.probabilities[row].max():.2f})"
            lines = f"labelled {label} ({self._of_label[row]:.2f})", "right" if found == label else other
            cards.append(self._galleries.card(picture(image, [], 220), image, *lines))
        return tag("div", *cards, class_="cards")
