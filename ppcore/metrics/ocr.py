"""Scores for recognised lines of text."""

from collections.abc import Sequence

import numpy as np


def edit_distance(first: str, second: str) -> int:
    """The fewest insertions, deletions and replacements that turn one text into the other."""
    row = list(range(len(second) + 1))
    for count, character in enumerate(first, 1):
        above, row = row, [count]
        for place, other in enumerate(second):
            row.append(min(above[place] + (character != other), above[place + 1] + 1, row[place] + 1))
    return row[-1]


def error_share(truth: str, found: str) -> float:
    """The edit distance over the longer text's length: from 0 to 1."""
    return 0.0 if truth == found else edit_distance(truth, found) / max(len(truth), len(found))


def score_lines(pairs: Sequence[tuple[str, str]]) -> dict[str, float]:
    """From (truth, found) pairs. Higher is better for each score, as PaddleOCR reports them."""
    return {
        "accuracy": float(np.mean([truth == found for truth, found in pairs])),
        "norm_edit_dis": 1 - float(np.mean([error_share(*pair) for pair in pairs])),
        "loose_accuracy": float(np.mean([_loose(truth) == _loose(found) for truth, found in pairs])),
    }


def _loose(text: str) -> str:
    """Only letters and digits, in one case, as most scene-text benchmarks compare them."""
    return "".join(filter(str.isalnum, text.casefold())) or text
