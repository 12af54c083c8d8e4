"""The rows in which a spreadsheet sums up the others."""

import logging
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ppcore.data.files.delimited import Line
from ppcore.data.tabular.cells import DecimalMark, is_number, parse_number

log = logging.getLogger(__name__)

_TOTAL = re.compile(
    r"(\w+ )?(sub-?)?totals?|total \w+|sum|(gesamt|zwischen)?summe|(ins)?gesamt|totale|totaal|suma|somme|"
    r"[合总總小][计計]|합계|총계|소계",
    re.IGNORECASE,
)
_MEAN = re.compile(r"average|avg|mean|mittelwert|durchschnitt|moyenne|平均[值値]?|평균", re.IGNORECASE)
_LEAST_ROWS = 5  # in fewer, an ordinary row can look like a total by chance
_FOOTER_ROWS = 3
_MARKS: tuple[DecimalMark, ...] = (".", ",")


def without_totals(path: Path, body: Sequence[Line]) -> list[Line]:
    """Less totals, subtotals and a row of means, each with a notice."""
    kept: list[Line] = []
    start = 0  # of the rows that a subtotal would add up
    for index, (number, cells) in enumerate(body):
        name = next((cell for cell in cells[:3] if _TOTAL.fullmatch(cell.rstrip(": "))), "")
        is_subtotal = name and any(map(is_number, cells)) and all(_agreements(cells, kept[start:]))
        if is_subtotal or (len(body) - index <= _FOOTER_ROWS and _is_footer(name, cells, kept)):
            shown = next(filter(None, [name, *cells]))[:40]
            log.warning("%s:%d: the row '%s' sums up others, and was left out.", path, number, shown)
        else:
            kept.append((number, cells))
        if name:
            start = len(kept)
    return kept


def _is_footer(name: str, cells: list[str], above: Sequence[Line]) -> bool:
    """Total or Average may also be a category, so the rows above have to bear the name out."""
    if len(above) < _LEAST_ROWS:
        return any(_agreements(cells, above)) if name else False
    if name:
        return all(name not in other[:3] for _, other in above)
    is_mean = any(_MEAN.fullmatch(cell.rstrip(": ")) for cell in cells[:3])
    return sum(map(is_number, cells)) > 1 and all(_agreements(cells, above, is_mean))


def _agreements(cells: list[str], above: Sequence[Line], is_mean: bool = False) -> Iterator[bool]:
    """For each number in a row, whether it is the sum or the mean of its column, as rounded."""
    for column in (column for column, cell in enumerate(cells) if is_number(cell)):
        yield any(_agrees(cells[column], [row[column] for _, row in above], m, is_mean) for m in _MARKS)


def _agrees(cell: str, others: Sequence[str], mark: DecimalMark, is_mean: bool) -> bool:
    if not (stated := parse_number(cell, mark)):
        return False
    values = [value for other in others if (value := parse_number(other, mark)) is not None]
    if len(values) < 2:
        return False
    return math.isclose(
        stated, sum(values) / (len(values) if is_mean else 1), rel_tol=0.01 if is_mean else 0.001
    )
