"""Tables whose header says which columns hold an image, its class and its split."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ppcore.data.files.delimited import likeliest_delimiter, split_cells
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import fold, words
from ppcore.data.splits.columns import IS_VALID, SPLIT_COLUMNS
from ppcore.media.folders import is_image

_CLASS_COLUMNS = (
    *("label", "class", "category", "class name", "label name", "labels", "class id", "target"),
    *("species", "breed", "diagnosis", "dx"),
)
_ID_COLUMNS = ("image id", "image name", "image", "filename", "file name", "file", "id code", "id", "name")
_BIT = re.compile(r"[01](\.0*)?")


class Row(NamedTuple):
    number: int
    line: str  # the image and its class, as a list has them
    split: str = ""  # as it is written


def read_table(file: Path, text: str, disk: Disk) -> list[Row]:
    """Nothing, unless one column has the class, or each class has a column of 0 and 1."""
    if file.suffix.lower() not in (".csv", ".tsv"):
        return []
    lines = split_cells(file, text, likeliest_delimiter(text, ",;\t"))
    start = next((n for n, (_, cells) in enumerate(lines) if any(is_image(Path(c)) for c in cells)), 1)
    if not 0 < start < len(lines):
        return []
    titles, first = lines[start - 1][1], lines[start][1]
    header = [" ".join(words(title)) for title in titles]
    if (path := _image_column(header, first, disk)) is None:
        return []
    label, split = _column(header, _CLASS_COLUMNS), _column(header, SPLIT_COLUMNS)
    others = [n for n, title in enumerate(titles) if title and n not in (path, split)]
    if label is None and len(others) == 1 and (split is not None or not is_image(Path(first[path]))):
        label = others[0]
    if label is None and not (others[1:] and _are_bits(first, others)):
        return []

    rows = []
    for number, cells in lines[start:]:
        is_whole = max(path, label or 0) < len(cells) <= len(header)
        if not is_whole or (label is None and not _are_bits(cells, others)):
            rows.append(Row(number, ",".join(cells)))
            continue
        names = [titles[n] for n in others if float(cells[n])] if label is None else [cells[label]]
        stated = cells[split] if split is not None and split < len(cells) else ""
        if split is not None and header[split] == "is valid":
            stated = IS_VALID.get(stated.lower(), stated)
        if names:  # a row of zeros leaves its image unused
            written = ";".join(names) if names[1:] else f'"{names[0]}"'
            rows.append(Row(number, f"{_with_suffix(cells[path], disk)} {written}", stated))
    return rows


def _column(header: list[str], names: Sequence[str]) -> int | None:
    return next((header.index(name) for name in names if name in header), None)


def _image_column(header: list[str], cells: Sequence[str], disk: Disk) -> int | None:
    ids = [header.index(name) for name in _ID_COLUMNS if name in header[: len(cells)]]
    paths = [n for n, cell in enumerate(cells) if is_image(Path(cell))]
    return next(iter(paths or [n for n in ids if is_image(Path(_with_suffix(cells[n], disk)))]), None)


def _with_suffix(cell: str, disk: Disk) -> str:
    """Competitions name an image by its stem."""
    images = [] if is_image(Path(cell)) else disk.by_stem.get(fold(Path(cell).name), [])
    return cell + next((image.suffix for image in images if is_image(image)), "")


def _are_bits(cells: Sequence[str], columns: Sequence[int]) -> bool:
    return all(n < len(cells) and _BIT.fullmatch(cells[n]) for n in columns)
