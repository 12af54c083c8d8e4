"""A detector's scores, as a summary, result files and a report."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ppcore.data.dataset import LabelledImages, ShapeKind
from ppcore.files import write_atomically
from ppcore.metrics.detection import (
    class_scores,
    coco_results,
)
from ppcore.metrics.errors import NEAR_ZERO, explain_low_score
from ppcore.metrics.shapes import SCORINGS, shape_results
from ppcore.metrics.voc import MapType
from ppcore.report.advice import TrainingRecord
from ppcore.report.detection import DetectionReport
from ppcore.report.text import text_table
from ppcore.structures import Detections
from ppcore.tasks.base import Evaluation, Facts

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class DetectionEvaluation(Evaluation):
    """The scores, and what is needed to explain them if they are ever shown or written."""

    dataset: LabelledImages
    found: Sequence[Detections]
    map_type: MapType
    model_facts: Facts
    writes_results: bool = True  # false when the detections came from a results file
    shape: ShapeKind = "box"

    @property
    def diagnosis(self) -> str:
        is_near_zero = self.metrics["mAP"] < NEAR_ZERO
        return explain_low_score(self.dataset, self.found, self.map_type) if is_near_zero else ""

    def summary(self) -> str:
        by_class = class_scores(self.metrics)
        by_class["(all)"] = [self.metrics[key] for key in ("mAP", "AP", "precision", "recall", "F1")]
        rows = [[name, *(f"{value:.3f}" for value in values)] for name, values in by_class.items()]
        shown = [key for key in ("mAP", "AP", "AP50", "AP75", "best_threshold") if key in self.metrics]
        lines = [
            text_table(["class", "VOC AP", "COCO AP", "precision", "recall", "F1"], rows),
            "  ".join(f"{key} {self.metrics[key]:.4f}" for key in shown),
        ]
        if scoring := SCORINGS.get(self.shape):
            keys = [f"{scoring.name}_{key}" for key in ("AP", "AP50", "AP75")]
            lines.append("  ".join(f"{key} {self.metrics[key]:.4f}" for key in keys))
        return "\n".join([*lines, f"The score is near zero. {why}"] if (why := self.diagnosis) else lines)

    def write_results(self, folder: Path) -> None:
        super().write_results(folder)
        if self.writes_results:
            write_predictions(folder, self.dataset, self.found, self.shape)

    def write_report(self, folder: Path, history: Path | None = None) -> None:
        record = TrainingRecord.of(history, self.model_facts)
        report = DetectionReport(
            self.dataset,
            self.found,
            self.metrics,
            self.map_type,
            self.diagnosis,
            record,
            self.subject,
            self.about,
        )
        report.write(folder, history)
        titles = "; ".join(advice.title for advice in report.advice)
        log.info("The report is %s%s", folder / "report.html", titles and f"\nIt suggests: {titles}.")


def write_results(folder: Path, rows: Sequence[Mapping[str, Any]], name: str = "bbox") -> None:
    with write_atomically(folder / f"{name}.json") as file:
        file.write(json.dumps(rows).encode())


def write_predictions(
    folder: Path, dataset: LabelledImages, found: Sequence[Detections], shape: ShapeKind
) -> None:
    write_results(folder, coco_results(dataset, found))
    if shape in SCORINGS:
        write_results(folder, shape_results(dataset, found, shape), SCORINGS[shape].name)
