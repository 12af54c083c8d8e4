"""Numbers as spreadsheets write them, in one convention or another."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

DecimalMark = Literal[".", ","]

_MISSING = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_CURRENCY = re.compile(r"^([-+]?)[$€£¥] ?|\s?[$€£¥]$")


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    separator = f"[{group}' \u2019]"
    grouped = rf"[1-9]\d{{0,2}}(?:{separator}\d{{2,3}})*{separator}\d{{3}}"
    return re.compile(rf"[-+]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {".": re.compile(r"-?[0-9]{1,99}(\.[0-9]+)?"), ",": re.compile(r"-?[0-9]{1,99}")}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def parse_number(cell: str, mark: DecimalMark) -> float | None:
    """A cell's value with this decimal mark, or None if it is no number that way."""
    if _PLAIN[mark].fullmatch(cell):  # as most cells are
        return float(cell)
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").removeprefix("'").removeprefix("=")
    text = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", text.strip('"'))  # accountants' negatives
    divisor = 100 if text.endswith("%") else 1
    text = _CURRENCY.sub(r"\1", text.removesuffix("%").strip())
    if not _NUMBER[mark].fullmatch(text):
        return None
    value = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", ".")) / divisor
    return value if abs(value) < float("inf") else None


def is_number(cell: str) -> bool:
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def marks_shown(cells: Iterable[str]) -> set[DecimalMark]:
    """The decimal marks that these cells prove. `1,5` proves a comma; `1,500` proves nothing."""
    shown: set[DecimalMark] = set()
    for cell in set(cells):
        by_point, by_comma = parse_number(cell, "."), parse_number(cell, ",")
        if (by_point is None) != (by_comma is None):
            shown.add("." if by_comma is None else ",")
    return shown
