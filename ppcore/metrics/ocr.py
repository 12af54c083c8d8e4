"""Scores for recognised lines of text."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein


def error_share(truth: str, found: str) -> float:
    """The edit distance over the longer text's length: from 0 to 1."""
    return Levenshtein.normalized_distance(truth, found)


def score_lines(pairs: Sequence[tuple[str, str]]) -> dict[str, float]:
    """From (truth, found) pairs. Higher is better for each score, as PaddleOCR reports them."""
    return {
        "accuracy": float(np.mean([truth == found for truth, found in pairs])),
        "norm_edit_dis": 1 - float(np.mean([error_share(*pair) for pair in pairs])),
        "loose_accuracy": float(np.mean([loose_text(truth) == loose_text(found) for truth, found in pairs])),
    }


def loose_text(text: str) -> str:
    """Only letters and digits, in one case, as most scene-text benchmarks compare them."""
    return "".join(filter(str.isalnum, text.casefold())) or text
