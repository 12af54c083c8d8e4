"""CSV and its relatives, as rows of cells. What the cells mean is left to the table and text readers."""

import csv
import io
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from ppcore.data.tabular.cells import is_number
from ppcore.errors import UserError
from ppcore.files import read_text

log = logging.getLogger(__name__)

Line: TypeAlias = tuple[int, list[str]]  # its number in the file, and its cells


def read_delimited(path: Path, encoding: str | None = None) -> str:
    """The file's text, less Excel's hint at the delimiter."""
    return re.sub(r'\A"?sep=."?[,;\t]*(?=\n)', "", read_text(path, encoding))


def compose_accents(text: str) -> str:
    """With a letter and its accent as one character (NFC), where macOS and some exports write two."""
    return unicodedata.normalize("NFC", text)


def split_cells(path: Path, text: str, delimiter: str, *, is_prose: bool = False) -> list[Line]:
    """The lines that hold anything. In prose, a quote after a space is text, and a stray one is refused."""
    if delimiter == " ":
        text = _single_spaced(text)
    written, lines, start = text.split("\n"), [], 1
    # A table may have `"Big" house` in a cell, but a quote that runs on past its line must be sound.
    reader = _reader(text + "\n\n", delimiter, strict=is_prose, skipinitialspace=not is_prose)
    try:
        with _cells_up_to(len(text) + 2):
            for cells in reader:
                if reader.line_num > start and not is_prose:
                    row = "\n".join(written[start - 1 : reader.line_num])
                    list(_reader(row.replace('" ', '"'), delimiter, strict=True, skipinitialspace=True))
                    _note_swallowed_rows(path, start, row, delimiter, len(cells))
                lines.append((start, [cell.strip().strip("" if is_prose else "\u200b") for cell in cells]))
                start = reader.line_num + 1
    except csv.Error:
        raise UserError(
            f"{path}:{start}: a quote is out of place, or never closed. Quote the whole cell, and double "
            "the quotes inside."
        ) from None
    return [line for line in lines if any(line[1])]


def _reader(text: str, delimiter: str, **dialect: Any) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, **dialect)


def _single_spaced(text: str) -> str:
    return "\n".join(line.replace("\t", " ").strip() for line in text.split("\n"))


@contextmanager
def _cells_up_to(length: int) -> Iterator[None]:
    """The limit belongs to the whole process, so it is put back."""
    before = csv.field_size_limit(max(csv.field_size_limit(), min(length, 2**31 - 1)))
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _note_swallowed_rows(path: Path, start: int, row: str, delimiter: str, width: int) -> None:
    """Two stray quotes, such as ditto marks, make one sound cell of all the rows between them."""
    lines = row.split("\n")
    if width > 1 and all(line.count(delimiter) == width - 1 for line in lines):
        log.warning(
            "%s:%d: a quote opens here and closes on line %d, so those lines are read as one row. If they "
            "are rows of their own, remove the quotes.",
            *(path, start, start + len(lines) - 1),
        )


def likeliest_delimiter(text: str, candidates: Iterable[str]) -> str:
    """The first of those that give most lines the same number of cells."""
    head = "\n".join(text.split("\n", 200)[:200])

    def regularity(delimiter: str) -> float:
        rows = _reader(_single_spaced(head) if delimiter == " " else head, delimiter, skipinitialspace=True)
        widths = Counter(len(cells) for cells in rows if any(map(str.strip, cells)))
        alike = max((count for width, count in widths.items() if width > 1), default=0)
        return round(alike / max(widths.total(), 1), 1)

    with _cells_up_to(len(head)):
        return max(candidates, key=regularity)


def usual_width(lines: Sequence[Line]) -> int:
    return Counter(len(cells) for _, cells in lines).most_common(1)[0][0] if lines else 0


def without_remarks(path: Path, lines: Sequence[Line]) -> list[Line]:
    """Less a title above the table and notes below it, each with a notice."""

    def is_remark(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        is_prose = filled[0].startswith("#") or (len(filled) == 1 and not is_number(filled[0]))
        return is_prose and len(filled) < width

    kept, width = list(lines), usual_width(lines)
    for end in (0, -1):
        while kept and is_remark(kept[end][1]):
            log.warning("%s:%d is not a row of the table, and was left out.", path, kept.pop(end)[0])
    return kept


def header_and_body(
    path: Path, lines: Sequence[Line], is_header: Callable[[list[str], list[list[str]]], bool]
) -> tuple[list[str], list[Line]]:
    """The columns' names, which are `column_1` and so on unless the first line `is_header` of the others."""
    number, first = lines[0]
    for other, cells in lines:
        if len(cells) != len(first):
            raise UserError(
                f"{path}:{other}: has {len(cells)} cells, where line {number} has {len(first)}. "
                "Give every row all its cells, and quote a cell that holds the delimiter."
            )
    if not is_header(first, [cells for _, cells in lines[1:]]):
        return [f"column_{index + 1}" for index in range(len(first))], list(lines)
    if repeated := [name for name, count in Counter(first).items() if name and count > 1]:
        raise UserError(f"{path}:{number}: two columns are named {repeated[0]}. Rename one.")
    return first, [line for line in lines if line[1] != first]  # joined files repeat their header
