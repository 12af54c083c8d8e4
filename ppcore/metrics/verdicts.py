"""Pass or fail for whole photos. A photo is rejected when its score is at least the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from ppcore.errors import UserError
from ppcore.structures import Array

CONFIDENCE = 0.95
_ROUNDING = 1e-9  # 0.07 * 100 is a little over 7
_MARGIN = 1e-4  # of a score, by which a threshold clears it: another runtime rounds it differently


class Rate(NamedTuple):
    """So many photos out of so many."""

    hits: int
    total: int

    @property
    def value(self) -> float:
        return self.hits / self.total if self.total else np.nan

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, which holds the true rate 95% of the time, however few the photos."""
        sure = (1 + CONFIDENCE) / 2
        return 1 - upper_bound(self.total - self.hits, self.total, sure), upper_bound(*self, sure)

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:.1%} ({self.hits} of {self.total}; {low:.1%} to {high:.1%})"


def upper_bound(hits: int, total: int, confidence: float = CONFIDENCE) -> float:
    """The highest rate that gives so few hits with a chance of `1 - confidence`. A bundle has no SciPy."""
    if hits >= total:
        return 1.0
    counts = np.arange(hits + 1)
    log_ways = np.concatenate([[0], np.cumsum(np.log((total - counts[:-1]) / counts[1:]))])
    low, high = 0.0, 1.0
    for _ in range(40):
        rate = (low + high) / 2
        chance = np.exp(log_ways + counts * np.log(rate) + (total - counts) * np.log1p(-rate)).sum()
        low, high = (rate, high) if chance > 1 - confidence else (low, rate)
    return high


class GoodThreshold(NamedTuple):
    """A threshold from good photos alone, and the share of new good photos that it will reject."""

    threshold: float
    expected: float  # on average. With too few photos, it is more than was asked for
    bound: float  # at most, with a confidence of 95%


def threshold_from_good(scores: Sequence[float] | Array, max_false_rejects: float) -> GoodThreshold:
    """From the scores of good photos that the model was not fitted on. It assumes nothing of their spread.

    A new photo is as likely to take any of the n + 1 places among them, so it tops the kth highest with a
    chance of k / (n + 1).
    """
    falling = np.sort(np.asarray(scores, float))[::-1]
    count = len(falling)
    rank = int(np.clip(floor(max_false_rejects * (count + 1) + _ROUNDING), 1, count))
    return GoodThreshold(_just_above(falling[rank - 1]), rank / (count + 1), upper_bound(rank - 1, count))


class Roc(NamedTuple):
    """Both rates at each distinct score, from rejecting no photo to rejecting all."""

    false_rejects: Array
    recalls: Array
    thresholds: Array


@dataclass(frozen=True)
class PhotoScores:
    """A score for each photo, and the truth. One that no threshold rejects has the score -inf."""

    scores: Array  # [N], higher for a photo that looks worse
    is_bad: Array  # [N] bool
    good_classes: Sequence[str] = ()  # those of the model's classes that do not count against a photo

    @cached_property
    def good(self) -> Array:
        """The good photos' scores, rising."""
        return np.sort(np.asarray(self.scores, float)[~np.asarray(self.is_bad, bool)])

    @cached_property
    def bad(self) -> Array:
        return np.sort(np.asarray(self.scores, float)[np.asarray(self.is_bad, bool)])

    def roc(self) -> Roc:
        thresholds = np.unique(np.concatenate([self.good, self.bad, [np.inf]]))[::-1]
        rates = (_at_least(scores, thresholds) / max(len(scores), 1) for scores in (self.good, self.bad))
        return Roc(*rates, thresholds)  # type: ignore[call-arg]

    def auroc(self) -> float:
        """The chance that a bad photo scores more than a good one, with half for a tie. NaN without both."""
        if not (len(self.good) and len(self.bad)):
            return np.nan
        roc = self.roc()
        return float(np.trapezoid(roc.recalls, roc.false_rejects))

    def threshold_for_recall(self, recall: float) -> float:
        """That which catches this share of the bad photos, or all it can, with the fewest false rejects."""
        if not len(self.bad):
            raise UserError(
                "--target_recall needs bad photos, and none is. Add some, or use --max_false_rejects."
            )
        caught = self.bad[np.isfinite(self.bad)][::-1][: max(ceil(recall * len(self.bad) - _ROUNDING), 1)]
        if not len(caught):
            raise UserError(
                "The model finds nothing in any bad photo, at any threshold. Train it for longer."
            )
        passed = self.good[self.good < caught[-1]]
        return self._between(passed[-1]) if len(passed) else _just_below(caught[-1])

    def threshold_for_false_rejects(self, share: float) -> float:
        """That which rejects at most this share of the good photos, and catches the most bad ones."""
        if not len(self.good):
            raise UserError("--max_false_rejects needs good photos, and none is. Add some to the data.")
        allowed = floor(share * len(self.good) + _ROUNDING)
        return self._between(self.good[-1 - allowed] if allowed < len(self.good) else -np.inf)

    def _between(self, passed: float) -> float:
        """Above a score that must pass, and midway across the gap below the next bad photo's."""
        caught = self.bad[self.bad > passed]
        if not len(caught):
            highest = self.good[-1]
            if not np.isfinite(highest):
                raise UserError(
                    "The model finds nothing in any photo, at any threshold. Train it for longer."
                )
            return _just_above(
                highest if len(self.bad) else max(passed, self.good[np.isfinite(self.good)][0])
            )
        below = self.good[self.good < caught[0]].max(initial=passed)
        return float((below + caught[0]) / 2) if np.isfinite(below) else _just_below(caught[0])


@dataclass(frozen=True)
class Verdict:
    """What a threshold does to some photos."""

    photos: PhotoScores
    threshold: float
    is_chosen_here: bool = False  # on these same photos, which flatters the rates a little

    @property
    def recall(self) -> Rate:
        return Rate(int(_at_least(self.photos.bad, self.threshold)), len(self.photos.bad))

    @property
    def false_rejects(self) -> Rate:
        return Rate(int(_at_least(self.photos.good, self.threshold)), len(self.photos.good))

    def metrics(self) -> dict[str, float]:
        """For `metrics.json`. A rate is left out where there is no photo of its kind."""
        scores = {"threshold": float(self.threshold)}
        for name, rate in (("image_recall", self.recall), ("false_reject_rate", self.false_rejects)):
            if rate.total:
                scores |= zip(
                    (name, f"{name}/low", f"{name}/high"), (rate.value, *rate.interval), strict=True
                )
        return scores if np.isnan(auroc := self.photos.auroc()) else scores | {"AUROC": auroc}

    @property
    def facts(self) -> dict[str, object]:
        """What a model stores, to give these verdicts from now on."""
        good = {"good_classes": list(self.photos.good_classes)} if self.photos.good_classes else {}
        return {"threshold": float(self.threshold), **good}

    def __str__(self) -> str:
        rates = {"bad photos are caught": self.recall, "good photos are rejected": self.false_rejects}
        lines = [f"  {rate} of the {what}" for what, rate in rates.items() if rate.total]
        return "\n".join([f"At the threshold {self.threshold:.4g}, with 95% confidence intervals:", *lines])


def _at_least(rising: Array, thresholds: Array | float) -> Array:
    return len(rising) - np.searchsorted(rising, thresholds, side="left")


def _just_above(score: float) -> float:
    above = score + max(abs(score), _MARGIN) * _MARGIN
    return float(min(above, (score + 1) / 2) if score < 1 else above)  # a probability stays one


def _just_below(score: float) -> float:
    return float(score - abs(score) * _MARGIN)
