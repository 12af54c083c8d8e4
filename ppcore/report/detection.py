"""`report.html`: one page that explains a detector's score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ppcore.data.dataset import LabelledImages
from ppcore.data.tabular.table import write_table
from ppcore.metrics.detection import DEFAULT_THRESHOLD, class_scores
from ppcore.metrics.errors import ERROR_KINDS, Verdicts, confusion_matrix, error_costs, judge
from ppcore.metrics.mistakes import likely_mistakes
from ppcore.metrics.verdicts import Verdict
from ppcore.metrics.voc import MapType, rank_detections, wanted_counts
from ppcore.report.advice import Advice, TrainingRecord, advise
from ppcore.report.charts import MOST_LINES, learning_curves, line_chart
from ppcore.report.examples import SHOWN_MISTAKES, Galleries
from ppcore.report.matrix import busiest_classes
from ppcore.report.pages import dated, write_page
from ppcore.report.verdicts import verdict_section
from ppcore.structures import Array, Detections
from ppcore.templates import Markup

_SHOWN_CLASSES = 96  # in the curves; the table has all
_SHAPES = {"mask": "mask", "obb": "rotated box", "keypoint": "keypoint"}  # by the prefix of their scores
_CHARTED = ("mAP", "AP", "AP50", "F1", *(f"{shape}_AP" for shape in _SHAPES))


@dataclass
class DetectionReport:
    dataset: LabelledImages
    found: Sequence[Detections]
    scores: Mapping[str, float]
    map_type: MapType
    diagnosis: str = ""  # why the score is near zero, if it is
    record: TrainingRecord = field(default_factory=TrainingRecord)
    subject: str = ""  # which weights these are, in a sentence
    about: Mapping[str, str] = field(default_factory=dict)  # the model, its weights and the data
    verdict: Verdict | None = None  # on whole photos

    def write(self, folder: Path, history: Path | None = None) -> None:
        """Write `report.html` and `label_mistakes.csv`. `history` is a run's `metrics.jsonl`."""
        mistakes = [] if self.diagnosis else likely_mistakes(self.dataset, self.found, self._threshold)
        galleries, between_classes = Galleries(self.dataset), self._confusions[:-1, :-1]
        shapes = [key for key in _SHAPES if f"{key}_AP" in self.scores]
        ranked_by = f"{shapes[0]}_AP" if shapes else "mAP"
        write_page(
            folder / "report.html",
            "detection.html",
            report=self,
            about=dated(self.about),
            wanted=wanted_counts(self.dataset).sum(),
            threshold=self._threshold,
            figures=self._figures(),
            trade=verdict_section(self.verdict),
            shape_aps=[f"{_SHAPES[key]} AP" for key in shapes],
            classes=sorted(
                self._classes(shapes), key=lambda row: self.scores.get(f"{ranked_by}/{row[0]}", -1)
            ),
            costs=self._costs,
            meanings=ERROR_KINDS,
            counts={kind: sum(verdicts.count(kind) for verdicts in self._verdicts) for kind in ERROR_KINDS},
            confused=between_classes.sum() - between_classes.trace(),
            unfound=self._confusions[:, -1].sum(),
            learning=learning_curves(history, _CHARTED),
            curves=self._curves(),
            matrix=busiest_classes(self._confusions, self.dataset.class_names, rest="(nothing)"),
            worst=galleries.worst_images(self._confident, self._verdicts),
            mistakes=list(map(galleries.mistake, mistakes[:SHOWN_MISTAKES])),
            mistake_count=len(mistakes),
        )
        write_table(folder / "label_mistakes.csv", galleries.mistake_rows(mistakes))

    @property
    def _threshold(self) -> float:
        return self.scores.get("best_threshold", DEFAULT_THRESHOLD)

    @cached_property
    def _confident(self) -> list[Detections]:
        return [detections.above(self._threshold) for detections in self.found]

    @cached_property
    def _verdicts(self) -> list[Verdicts]:
        return [judge(*pair) for pair in zip(self.dataset.images, self._confident, strict=True)]

    @cached_property
    def _costs(self) -> dict[str, float]:
        return error_costs(self.dataset, self.found, self.map_type, self._threshold)

    @cached_property
    def _confusions(self) -> Array:
        return confusion_matrix(self.dataset, self._confident)

    @cached_property
    def advice(self) -> list[Advice]:
        """None for a score near zero, which has its diagnosis."""
        if self.diagnosis:
            return []
        return advise(self.dataset, self._verdicts, self._confusions, self._costs, self.scores, self.record)

    def _figures(self) -> dict[str, float]:
        titles = {"mAP": f"VOC mAP ({self.map_type})", "AP": "COCO AP", "AP50": "COCO AP50"}
        titles |= {f"{key}_{ap}": f"{shape} {ap}" for key, shape in _SHAPES.items() for ap in ("AP", "AP50")}
        figures = {title: self.scores[key] for key, title in titles.items() if key in self.scores}
        figures |= {key: self.scores[key] for key in ("precision", "recall", "F1")}
        return figures | {"score threshold": self._threshold}

    def _classes(self, shapes: Sequence[str]) -> Iterator[tuple[str, int, int, list[float | None]]]:
        """Each class that has boxes or detections: its name, those two counts and its scores."""
        scored, wanted = class_scores(self.scores), wanted_counts(self.dataset).tolist()
        detected = self._confusions.sum(axis=0)[:-1].tolist()
        for name, boxes, detections in zip(self.dataset.class_names, wanted, detected, strict=True):
            if name in scored or detections:
                voc, coco, *rates = scored.get(name, (None, None, 0.0, None, None))
                of_shapes = [self.scores.get(f"{key}_AP/{name}") for key in shapes]
                yield name, boxes, detections, [*of_shapes, voc, coco, *rates]

    def _curves(self) -> list[Markup]:
        ranking = rank_detections(self.dataset, self.found)
        by_class = ranking.average_precisions(self.map_type)
        weakest = sorted(by_class, key=by_class.__getitem__)[:_SHOWN_CLASSES]
        charts = []
        for start in range(0, len(weakest), MOST_LINES):
            lines = {
                self.dataset.class_names[i]: ranking.curve(i) for i in weakest[start : start + MOST_LINES]
            }
            charts.append(line_chart("Precision against recall", "recall", lines, 1, 1))
        hits, kept = np.cumsum(ranking.is_hit), np.arange(1, len(ranking.scores) + 1)
        wanted = max(ranking.wanted.sum(), 1)
        rates = {"precision": hits / kept, "recall": hits / wanted, "F1": 2 * hits / (kept + wanted)}
        lines = {name: (ranking.scores, values) for name, values in rates.items()}
        return [line_chart("Choosing a threshold", "score threshold", lines, 1, 1), *charts]
