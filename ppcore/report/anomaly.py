"""The parts of an anomaly model's report: how the scores are spread, and the worst photos of each kind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from ppcore.data.anomaly.images import InspectedImages
from ppcore.metrics.verdicts import Rate, Verdict
from ppcore.processors.anomaly import Anomaly
from ppcore.report.charts import line_chart
from ppcore.report.examples import Galleries
from ppcore.report.gallery import Card, picture
from ppcore.structures import Array
from ppcore.templates import Markup, render

_SHOWN, _SIDE = 10, 260
_EDGES = np.linspace(0, 1, 41)
_BLUE = (22, 99, 230)


@dataclass
class AnomalyReport:
    dataset: InspectedImages
    found: Sequence[Anomaly]
    promise: str  # what the fitted threshold stands for
    scores: Mapping[str, float]

    def sections(self, verdict: Verdict) -> Iterator[Markup]:
        scores, is_bad = verdict.photos.scores, verdict.photos.is_bad
        rising = np.argsort(scores, kind="stable")
        yield render(
            "anomalies.html",
            promise=self.promise,
            spread=_distributions(verdict),
            kinds=list(self._kinds(verdict)),
            has_masks="pixel_AUROC" in self.scores,
            misses=[self._card(row, verdict) for row in rising[is_bad[rising]][:_SHOWN]],
            alarms=[self._card(row, verdict) for row in rising[~is_bad[rising]][::-1][:_SHOWN]],
        )

    def _kinds(self, verdict: Verdict) -> Iterator[list[object]]:
        class_ids = np.array(self.dataset.class_ids)
        for number, kind in enumerate(self.dataset.class_names):
            if number and len(own := verdict.photos.scores[class_ids == number]):
                auroc = self.scores.get(f"AUROC/{kind}")
                caught = Rate(int((own >= verdict.threshold).sum()), len(own))
                yield [kind, caught, "-" if auroc is None else f"{auroc:.3f}"]

    @cached_property
    def _galleries(self) -> Galleries:
        return Galleries(self.dataset)

    def _card(self, row: int, verdict: Verdict) -> Card:
        image, found = self.dataset.images[row], self.found[row].at(verdict.threshold)
        outcomes = ("passed", "a false alarm"), ("missed", "caught")
        outcome = outcomes[int(verdict.photos.is_bad[row])][int(found.is_anomalous)]

        def paint(pixels: Array) -> Array:
            canvas = found.tinted(pixels)
            if image.path in self.dataset.masks and (defects := self.dataset.defects(row)) is not None:
                small = cv2.resize(
                    defects.astype(np.float32), canvas.shape[1::-1], interpolation=cv2.INTER_AREA
                )
                around = cv2.dilate((small > 0).view(np.uint8), np.ones((5, 5), np.uint8))
                rings, _ = cv2.findContours(around, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
                cv2.drawContours(canvas, rings, -1, _BLUE, 1, cv2.LINE_AA)
            return canvas

        drawing = picture(image, [], _SIDE, paint=paint)
        return self._galleries.card(drawing, image, f"score {found.score:.3f}, {outcome}")


def _distributions(verdict: Verdict) -> Markup:
    """A histogram's outline for each kind of photo, and the threshold."""
    lines = {}
    for name, scores in (("good", verdict.photos.good), ("bad", verdict.photos.bad)):
        if len(scores):
            shares = np.histogram(scores, _EDGES)[0] / len(scores)
            lines[f"{len(scores)} {name}"] = _EDGES.repeat(2), np.pad(shares.repeat(2), 1)
    top = max(shares.max() for _, shares in lines.values())
    lines["threshold"] = np.full(2, verdict.threshold), np.array([0, top])
    return line_chart("Share of the photos at each score", "score", lines, x_top=1)
