"""An anomaly model's scores and report."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Self

import numpy as np

from ppcore.data.anomaly.images import InspectedImages
from ppcore.metrics.anomaly import PixelScores
from ppcore.metrics.verdicts import PhotoScores, Verdict
from ppcore.processors.anomaly import FITTED_THRESHOLD, Anomaly
from ppcore.report.anomaly import AnomalyReport
from ppcore.tasks.base import Facts
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.reported import ReportedEvaluation

LIKENESS = "likeness"
"""1 less the mean score of the good photos, or of all if none is good."""

_KEPT_SIDE = 128  # of a heat map for the report


def how_sure(facts: Facts) -> str:
    """What the fitted threshold stands for, in a few sentences."""
    known = facts["calibration"]
    share, count = known["max_false_rejects"], known["photos"]
    text = (
        f"The threshold {FITTED_THRESHOLD} is set to reject {100 * share:g}% of good parts, from {count} "
        "good photos that were each judged by a memory of others. With 95% confidence it rejects at most "
        f"{known['bound']:.1%}, of parts that are made and photographed as these were."
    )
    if known["is_extrapolated"]:
        text += (
            " So few photos cannot show that share, so the threshold is an estimate that errs towards "
            f"passing parts. It takes {ceil(1 / share) - 1} photos to measure it."
        )
    return text


@dataclass(frozen=True, kw_only=True)
class AnomalyEvaluation(ReportedEvaluation):
    report: AnomalyReport

    def with_verdict(self, verdict: Verdict) -> Self:
        """Which photos are misses and false alarms follows the threshold."""
        judged = ReportedEvaluation.with_verdict(self, verdict)
        return replace(judged, sections=partial(self.report.sections, verdict))


class AnomalyEvaluator(Evaluator):
    """Keeps each photo's score and a small heat map, and counts the pixels of those that have masks."""

    dataset: InspectedImages

    def __init__(self, dataset: InspectedImages, facts: Facts, is_cross_validation: bool = False) -> None:
        super().__init__(dataset)
        self.facts, self.is_cross_validation = facts, is_cross_validation
        self.found: list[Anomaly] = []
        self.pixels = PixelScores()
        self._has_masks = not dataset.masks.keys().isdisjoint(dataset.paths)

    def update(self, index: int, prediction: Anomaly) -> None:
        if self._has_masks and (defects := self.dataset.defects(index)) is not None:
            self.pixels.add(prediction.heat_at(prediction.size), defects)
        rows, columns = np.minimum(prediction.patch_scores.shape, _KEPT_SIDE).tolist()
        self.found.append(replace(prediction, patch_scores=prediction.heat_at((rows, columns))))

    def photo_scores(self) -> PhotoScores:
        return PhotoScores(np.array([each.score for each in self.found]), self.dataset.is_bad)

    def result(self) -> ReportedEvaluation:
        photos = self.photo_scores()
        scores = {LIKENESS: 1 - float(np.mean(photos.good if len(photos.good) else photos.bad))}
        if not np.isnan(pixel_auroc := self.pixels.auroc()):
            scores["pixel_AUROC"] = pixel_auroc
        for number, kind in enumerate(self.dataset.class_names if len(photos.good) else ()):
            if number and (rows := np.isin(self.dataset.class_ids, (0, number)))[photos.is_bad].any():
                scores[f"AUROC/{kind}"] = PhotoScores(photos.scores[rows], photos.is_bad[rows]).auroc()
        note = f"{len(photos.good)} good and {len(photos.bad)} bad photos"
        if self.is_cross_validation:
            note = f"{len(photos.good)} good photos, each judged by a memory of others"
        promise = how_sure(self.facts) if "calibration" in self.facts else ""
        report = AnomalyReport(self.dataset, self.found, promise, scores)
        verdict = Verdict(photos, self.found[0].threshold, self.is_cross_validation)
        return AnomalyEvaluation(
            scores, title="Anomalies", note=note, sections=tuple, report=report
        ).with_verdict(verdict)
