"""Delimited text files as rows of numbers and text."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ppcore.data.tabular.cells import DecimalMark, is_missing, is_number, marks_shown, parse_number
from ppcore.errors import UserError
from ppcore.files import read_text, write_atomically
from ppcore.processing.rows import Row

log = logging.getLogger(__name__)

Line = tuple[int, list[str]]  # its number in the file, and its cells


@dataclass(frozen=True)
class Table:
    """A file's rows. A file without a header has the columns `column_1`, `column_2` and so on."""

    columns: list[str]
    numeric: list[str]
    rows: list[Row]
    line_numbers: list[int]
    cells: list[list[str]]  # as they were written


def read_table(path: Path, decimal: DecimalMark | None = None, text_columns: Collection[str] = ()) -> Table:
    """Find the delimiter, the header and each column's type. What would be a guess is refused."""
    delimiter, lines = _split(path, read_text(path))
    columns, body = _header_and_body(path, lines)
    by_column = {name: [cells[index] for _, cells in body] for index, name in enumerate(columns)}
    numeric = [name for name in columns if name not in text_columns and _is_numeric(by_column[name])]
    line_numbers = [number for number, _ in body]
    shown = {name: marks_shown(by_column[name]) for name in numeric}
    table_marks = set().union(*shown.values()) or ({"."} if delimiter == "," else set())

    values: dict[str, Sequence[float | str | None]] = {}
    for name, cells in by_column.items():
        if name in numeric:
            marks = {decimal} if decimal else shown[name] or table_marks
            places = (f"{path}:{number}: {name}" for number in line_numbers)
            values[name] = [_value(cell, marks, place) for cell, place in zip(cells, places, strict=True)]
        else:
            values[name] = [cell or None for cell in cells]
    rows: list[Row] = [dict(zip(columns, row, strict=True)) for row in zip(*values.values(), strict=True)]
    return Table(columns, numeric, rows, line_numbers, [cells for _, cells in body])


def write_table(path: Path, rows: Iterable[Sequence[str]]) -> None:
    """Write CSV in which a spreadsheet will take no cell for a formula."""
    text = io.StringIO()
    for cells in rows:
        is_formula = [cell.startswith(("=", "+", "-", "@")) and not _is_plain(cell) for cell in cells]
        csv.writer(text).writerow("'" * risky + cell for risky, cell in zip(is_formula, cells, strict=True))
    with write_atomically(path) as file:
        file.write(text.getvalue().encode())


def _is_plain(cell: str) -> bool:
    return not cell.startswith("=") and (is_number(cell) or is_missing(cell))


def _split(path: Path, text: str) -> tuple[str, list[Line]]:
    """Split by the delimiter that gives most lines the same number of cells."""
    text = re.sub(r'\A"?sep=."?(?=\n)', "", text)  # Excel's hint
    head = "\n".join(text.split("\n", 200)[:200])

    def regularity(delimiter: str) -> float:
        widths = Counter(len(cells) for _, cells in _lines(head, delimiter))
        return max((count for width, count in widths.items() if width > 1), default=0) / max(
            widths.total(), 1
        )

    try:
        delimiter = max("\t;|, ", key=lambda delimiter: round(regularity(delimiter), 1))
        return delimiter, _lines(text, delimiter)
    except csv.Error as error:
        raise UserError(f"{path}: is not a table ({error}). Look for a quote that is not closed.") from None


def _lines(text: str, delimiter: str) -> list[Line]:
    if delimiter == " ":
        text = "\n".join(line.replace("\t", " ").strip() for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    lines = [(reader.line_num, [cell.strip().strip("\u200b") for cell in cells]) for cells in reader]
    return [(number, cells) for number, cells in lines if any(cells)]


def _header_and_body(path: Path, lines: list[Line]) -> tuple[list[str], list[Line]]:
    used = {index for _, cells in lines for index, cell in enumerate(cells) if cell}
    lines = [(number, [cell for i, cell in enumerate(cells) if i in used]) for number, cells in lines]

    def is_remark(cells: list[str]) -> bool:
        filled = [cell for cell in cells if cell]
        return filled[0].startswith("#") or (len(filled) == 1 and not is_number(filled[0]))

    width = Counter(len(cells) for _, cells in lines).most_common(1)[0][0] if lines else 0
    for end in (0, -1):  # a title above the table, and notes below it
        while lines and is_remark(lines[end][1]) and sum(map(bool, lines[end][1])) < width:
            log.warning("%s:%d is not a row of the table, and was left out.", path, lines.pop(end)[0])
    if width < 2 or not lines:
        raise UserError(f"{path}: holds no table. Give rows of two or more columns, as CSV or TSV.")

    first = lines[0][1]
    has_header = not all(map(is_number, first)) and not _reads_like(first, [cells for _, cells in lines[1:]])
    columns = [(cell if has_header else "") or f"column_{index + 1}" for index, cell in enumerate(first)]
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise UserError(f"{path}:{lines[0][0]}: two columns are named {repeated[0]}. Rename one.")
    body = [line for line in lines if not (has_header and line[1] == first)]
    if not body:
        raise UserError(f"{path}: has a header but no rows.")
    for number, cells in body:
        if len(cells) != len(columns):
            raise UserError(
                f"{path}:{number}: has {len(cells)} cells, where line {lines[0][0]} has {len(columns)}. "
                "Give every row all its cells, and quote a cell that holds the delimiter."
            )
    return columns, body


def _reads_like(first: list[str], others: list[list[str]]) -> bool:
    """Whether the first line has numbers wherever the following ones have."""
    columns = zip(first, *others[:50], strict=False)
    tops = [top for top, *below in columns if any(map(is_number, below)) and _is_numeric(below)]
    return any(map(is_number, tops)) and all(is_number(top) or is_missing(top) for top in tops)


def _is_numeric(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) >= len(present)


def _value(cell: str, marks: set[DecimalMark], place: str) -> float | None:
    if is_missing(cell):
        return None
    if len(marks) > 1 and (own := marks_shown([cell])):
        marks = own
    readings = {parse_number(cell, mark) for mark in marks or (".", ",")}
    if len(readings) > 1:
        raise UserError(f'{place} is {cell}, which reads two ways. Set decimal: "." or decimal: ",".')
    if (value := readings.pop()) is None:
        raise UserError(
            f"{place} is {cell!r}, in a column of numbers. Mend or empty it, or set text_columns."
        )
    return value
