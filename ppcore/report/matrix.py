"""The part of a confusion matrix that a page has room for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppcore.structures import Array

_SHOWN_CLASSES = 96


class ShownMatrix(NamedTuple):
    names: list[str]
    classes: int  # how many of the names are those of classes
    counts: list[list[int]]  # labels by predictions
    totals: list[int]  # of each whole row


def busiest_classes(matrix: Array, class_names: Sequence[str], rest: str | None = None) -> ShownMatrix:
    """`rest` names a last row and column that are no class."""
    traffic = (matrix.sum(axis=0) + matrix.sum(axis=1))[: len(class_names)]
    busiest = np.argsort(-traffic, kind="stable")[:_SHOWN_CLASSES]
    classes = sorted(busiest[traffic[busiest] > 0].tolist())
    shown, names = ([*classes, len(class_names)], [*class_names, rest]) if rest else (classes, class_names)
    rows = matrix[shown]
    return ShownMatrix(
        [names[i] for i in shown], len(classes), rows[:, shown].tolist(), rows.sum(axis=1).tolist()
    )
