"""The confusion matrix, as a shaded table."""

from collections.abc import Sequence

import numpy as np

from ppcore.report.markup import Markup, tag
from ppcore.structures import Array

_SHOWN_CLASSES = 96


def confusion_grid(matrix: Array, class_names: Sequence[str], rest: str | None = None) -> Markup:
    """The busiest classes of a matrix of labels by predictions. `rest` names a last row that is no class."""
    traffic = (matrix.sum(axis=0) + matrix.sum(axis=1))[: len(class_names)]
    busiest = np.argsort(-traffic, kind="stable")[:_SHOWN_CLASSES]
    shown, names = sorted(busiest[traffic[busiest] > 0].tolist()), list(class_names)
    if rest:
        shown, names = [*shown, len(names)], [*names, rest]

    def cell(row: int, column: int) -> Markup:
        if not (count := matrix[row, column]):
            return tag("td")
        colour = "30,158,90" if row == column else "217,58,58"
        shade = f"background:rgba({colour},{0.12 + 0.55 * count / matrix[row].sum():.2f})"
        return tag("td", count, style=shade, title=f"labelled {names[row]}, predicted {names[column]}")

    def heading(index: int) -> Markup:
        """Long names are cut, so a number ties each column to its row."""
        number = [tag("i", shown.index(index) + 1)] * (index < len(class_names))
        return tag("th", tag("span", *number, names[index]), title=names[index])

    head = tag("tr", tag("th"), *map(heading, shown))
    body = (tag("tr", heading(row), *(cell(row, column) for column in shown)) for row in shown)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body), class_="matrix"), class_="scroll")
