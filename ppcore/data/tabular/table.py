"""Delimited text files as rows of numbers and text."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ppcore.data.files.delimited import (
    Line,
    header_and_body,
    likeliest_delimiter,
    read_delimited,
    split_cells,
    usual_width,
    without_remarks,
)
from ppcore.data.tabular.cells import DecimalMark, is_missing, is_number, marks_shown, parse_number
from ppcore.data.tabular.totals import without_totals
from ppcore.errors import UserError
from ppcore.files import write_atomically
from ppcore.processors.rows import Row


@dataclass(frozen=True)
class Table:
    """A file's rows. A file without a header has the columns `column_1`, `column_2` and so on."""

    columns: list[str]
    numeric: list[str]
    rows: list[Row]
    line_numbers: list[int]
    cells: list[list[str]]  # as they were written


def read_table(
    path: Path,
    decimal: DecimalMark | None = None,
    text_columns: Collection[str] = (),
    encoding: str | None = None,
) -> Table:
    """Find the delimiter, the header and each column's type. What would be a guess is refused."""
    text = read_delimited(path, encoding)
    delimiter = likeliest_delimiter(text, "\t;|, ")
    columns, body = _columns_and_rows(path, split_cells(path, text, delimiter))
    body = without_totals(path, body)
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
    csv.writer(text).writerows(map(as_text, cells) for cells in rows)
    with write_atomically(path) as file:
        file.write(text.getvalue().encode())


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will not take for a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _is_plain(cell) else cell


def _is_plain(cell: str) -> bool:
    return not cell.startswith("=") and (is_number(cell) or is_missing(cell))


def _columns_and_rows(path: Path, lines: list[Line]) -> tuple[list[str], list[Line]]:
    used = {index for _, cells in lines for index, cell in enumerate(cells) if cell}
    lines = [(number, [cell for i, cell in enumerate(cells) if i in used]) for number, cells in lines]
    if usual_width(lines) < 2 or not (lines := without_remarks(path, lines)):
        raise UserError(f"{path}: holds no table. Give rows of two or more columns, as CSV or TSV.")
    columns, body = header_and_body(path, lines, _is_header)
    if not body:
        raise UserError(f"{path}: has a header but no rows.")
    columns = [name or f"column_{index + 1}" for index, name in enumerate(columns)]
    if len(set(columns)) < len(columns):
        raise UserError(f"{path}:{lines[0][0]}: a column has no name, and its number is taken. Name it.")
    return columns, body


def _is_header(first: list[str], others: list[list[str]]) -> bool:
    return not all(map(is_number, first)) and not _reads_like(first, others)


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
