"""Texts and their labels, from TSV, CSV, JSON Lines or plain lines."""

import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ppcore.data.files.delimited import (
    Line,
    compose_accents,
    header_and_body,
    likeliest_delimiter,
    read_delimited,
    split_cells,
    without_remarks,
)
from ppcore.data.splits.columns import split_column
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.files import read_text

log = logging.getLogger(__name__)

TEXT_SUFFIXES = (".tsv", ".csv", ".jsonl", ".json", ".txt")

_MOST_TITLES = 8
_MOST_KEYS = 1000  # each is a column, with a cell in every row

_PAIRS = (
    *(("text", "text_pair"), ("text_a", "text_b"), ("text1", "text2"), ("sentence1", "sentence2")),
    *(("premise", "hypothesis"), ("question1", "question2"), ("question", "sentence"), ("query", "title")),
)
_SINGLES = ("text", "sentence", "text_a", "review", "content", "comment", "文本", "内容", "评论")
_LABELS = ("label", "labels", "gold_label", "class", "category", "target", "sentiment", "标签", "类别")
_IDS = ("id", "idx", "index", "qid", "")
_KNOWN = {*_SINGLES, *_LABELS, *(name for pair in _PAIRS for name in pair)}


@dataclass(frozen=True, slots=True)
class TextRow:
    """One example. Its label is as the file spells it (in NFC), and empty if it has none."""

    path: Path
    line: int
    text: str
    text_pair: str | None = None
    label: str = ""
    split: str = ""  # if a column states it

    def compose_accents(self) -> "TextRow":
        return replace(
            self,
            text=compose_accents(self.text),
            text_pair=self.text_pair and compose_accents(self.text_pair),
        )

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"


def first_place(rows: Iterable[TextRow]) -> str:
    return min(rows, key=lambda row: (row.path, row.line)).place


@dataclass(frozen=True)
class TextFile:
    """A file's examples, and its cells as they were written."""

    rows: list[TextRow]
    columns: list[str]
    cells: list[list[str]]


def read_texts(
    path: Path,
    text_columns: Sequence[str] = (),
    label_column: str | None = None,
    *,
    labelled: bool,
    encoding: str | None = None,
) -> TextFile:
    """Find the text and label columns, unless they are named. With no header they are `column_1` etc."""
    if path.suffix.lower() in (".jsonl", ".json"):
        columns, body = _json_rows(path, read_text(path, encoding))
    else:
        stated = {*text_columns, label_column or ""} - {""}
        columns, body = _delimited_rows(path, read_delimited(path, encoding), stated)
    if not body:
        raise UserError(f"{path}: holds no examples. Give one a line.")
    raise_together(
        f"{path}: has no column {name}.{did_you_mean(name, columns) or ' It has ' + ', '.join(columns) + '.'}"
        for name in (*text_columns, *filter(None, [label_column]))
        if name not in columns
    )
    values = {name: [cells[index] for _, cells in body] for index, name in enumerate(columns)}
    named = list(text_columns) or _known_texts(columns)
    of_splits, splits = split_column(
        path, {k: v for k, v in values.items() if k not in (*named, label_column)}
    )
    values = {name: cells for name, cells in values.items() if name != of_splits}
    label = label_column or _label_column(
        {k: v for k, v in values.items() if k not in named}, named, labelled
    )
    if labelled and label is None:
        raise UserError(
            f"{path}: no column looks like the labels. Its columns are {', '.join(columns)}. "
            "Add a column called label, or name one with -o label_column=NAME."
        )
    texts = named or [name for name in values if name != label and not _is_id(name, values[name])]
    if len(texts) not in (1, 2):
        raise UserError(
            f"{path}: it is not clear which of {', '.join(columns)} holds the text. "
            "Name it, or the two of a pair, with -o text_columns=[NAME]."
        )
    firsts, seconds = values[texts[0]], values[texts[1]] if texts[1:] else [""] * len(body)
    labels = list(map(compose_accents, values[label])) if label else [""] * len(body)
    splits = splits or [""] * len(body)
    rows = [
        TextRow(path, line, firsts[i], seconds[i] or None, labels[i], splits[i])
        for i, (line, _) in enumerate(body)
    ]
    return TextFile(rows, columns, [cells for _, cells in body])


def _known_texts(columns: Sequence[str]) -> list[str]:
    spelt = {name.casefold(): name for name in columns}
    choices = (*_PAIRS, *((name,) for name in _SINGLES))
    return next(([spelt[name] for name in names] for names in choices if spelt.keys() >= set(names)), [])


def _label_column(values: dict[str, list[str]], texts: Sequence[str], labelled: bool) -> str | None:
    spelt = {name.casefold(): name for name in values}
    if known := next((spelt[name] for name in _LABELS if name in spelt), None):
        return known
    others = [name for name in values if not _is_id(name, values[name])]
    repeating = [name for name in others if 2 * len(set(values[name])) <= len(values[name])]
    if len(repeating) == 1 and (texts or len(others) > 1):
        return repeating[0]
    if labelled and len(others) + bool(texts) == 2:  # too few rows to tell by repeats
        return min(others, key=lambda name: sum(map(len, values[name])))
    return None


def _is_id(name: str, cells: Sequence[str]) -> bool:
    counts_up = len(cells) > 9 and len(set(cells)) == len(cells) and all(map(str.isdecimal, cells))
    return name.casefold() in _IDS or counts_up


def _delimited_rows(path: Path, text: str, stated: set[str]) -> tuple[list[str], list[Line]]:
    plain = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    names = _KNOWN | {name.casefold() for name in stated}
    header_line, delimiter = _known_header(path, plain, names) or (0, _delimiter(path, text, plain))
    titles = [number for number, _ in plain if number < header_line]
    for number in titles:
        log.warning("%s:%d is not a row of the table, and was left out.", path, number)
    if titles:
        text = "\n" * (header_line - 1) + text.split("\n", header_line - 1)[-1]
    lines = _split(path, text, plain[len(titles) :], delimiter)
    # A row with one cell filled may be a text with no label, so only an uneven table can have remarks.
    if not _is_even(lines):
        lines = without_remarks(path, lines)
    return header_and_body(path, lines, partial(_is_header, stated=stated)) if lines else ([], [])


def _known_header(path: Path, plain: Sequence[tuple[int, str]], names: set[str]) -> tuple[int, str] | None:
    """The line and delimiter of a header with a known name, if one is among the first lines."""
    for index, (number, line) in enumerate(plain[: _MOST_TITLES + 1]):
        for delimiter in "\t,;|" if path.suffix.lower() == ".csv" else "\t":
            cells = [cell.strip(' "').casefold() for cell in line.split(delimiter)]
            known = len(names.intersection(cells))
            # Below the first line, one known word could be an example's label.
            above = (text.strip(f'{delimiter} "') for _, text in plain[:index])
            if len(cells) > 1 and (known > 1 or (known and not any(delimiter in text for text in above))):
                return number, delimiter
    return None


def _delimiter(path: Path, text: str, plain: Sequence[tuple[int, str]]) -> str | None:
    """Texts are full of commas and spaces, so only a .csv file is cut at anything but tabs."""
    first = plain[0][1] if plain else ""
    if "\t" in first or 2 * sum("\t" in line for _, line in plain) > len(plain):
        return "\t"
    if path.suffix.lower() != ".csv":
        return None
    return likeliest_delimiter(text, ";,|" if first.count(";") > first.count(",") else ",;|")


def _split(path: Path, text: str, plain: Sequence[tuple[int, str]], delimiter: str | None) -> list[Line]:
    if delimiter is None:
        return [(number, [line.strip()]) for number, line in plain]
    if delimiter != "\t":
        return split_cells(path, text, delimiter, is_prose=True)

    # Spreadsheets quote a TSV's cells. Most published sets do not, and their texts hold stray quotes.
    raw = [(number, [cell.strip() for cell in line.split("\t")]) for number, line in plain]
    try:
        quoted = split_cells(path, text, "\t", is_prose=True)
    except UserError:
        return raw
    return quoted if _is_even(quoted) and (len(quoted) == len(raw) or not _is_even(raw)) else raw


def _is_even(lines: Sequence[Line]) -> bool:
    return len({len(cells) for _, cells in lines}) == 1


def _is_header(first: list[str], others: list[list[str]], stated: set[str]) -> bool:
    """A header has a known name in it, or else a word on top of the labels that is not one of them."""
    columns = [[cells[index] for cells in others] for index in range(len(first))]
    fresh = [top for top, below in zip(first, columns, strict=True) if below.count(top) < 2]
    if any(top in stated or top.casefold() in _KNOWN for top in fresh):
        return True
    label_like = [i for i, below in enumerate(columns) if below and 4 * len(set(below)) <= len(below)]
    is_named = not any(map(str.isdecimal, first)) and all(len(top) <= 30 for top in first)
    return is_named and bool(label_like) and all(first[i] not in columns[i] for i in label_like)


def _json_rows(path: Path, text: str) -> tuple[list[str], list[Line]]:
    """JSON Lines, or one JSON list, whose items are then counted in place of lines."""
    is_list = text.lstrip().startswith("[")
    records: list[tuple[int, Any]] = []
    for number, line in enumerate([text] if is_list else text.split("\n"), 1):
        try:
            if is_list:
                records = list(enumerate(json.loads(line), 1))
            elif line.strip():
                records.append((number, json.loads(line)))
        except RecursionError:
            raise UserError(f"{path}:{number}: is nested too deeply. Write flat objects.") from None
        except json.JSONDecodeError as error:
            place = f"{path}:{number + error.lineno - 1}"
            raise UserError(f"{place}: is not JSON ({error.msg}). Write one object a line.") from None
        except ValueError:
            raise UserError(f"{path}:{number}: has a number that is too long. Put it in quotes.") from None
    for number, record in records:
        if not isinstance(record, dict):
            raise UserError(f'{path}:{number}: is not an object, such as {{"text": "...", "label": "..."}}.')
        if any(isinstance(record.get(name), list) for name in _LABELS):
            raise UserError(f"{path}:{number}: has a list of labels. Give each text one label.")
    columns = list(dict.fromkeys(key for _, record in records for key in record))
    if len(columns) > _MOST_KEYS:
        raise UserError(f"{path}: its objects have over {_MOST_KEYS} different keys. Give each the same few.")
    return columns, [(number, [_as_cell(record.get(key)) for key in columns]) for number, record in records]


def _as_cell(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode().strip()  # JSON can spell half of a surrogate pair
