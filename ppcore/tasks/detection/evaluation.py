"""A detector's scores, as a summary, result files and a report."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.data.classes import ClassChanges, class_ids_of
from ppcore.data.dataset import LabelledImages, ShapeKind
from ppcore.files import write_atomically
from ppcore.metrics.coco import coco_results
from ppcore.metrics.detection import DEFAULT_THRESHOLD, class_scores, score_detections
from ppcore.metrics.errors import NEAR_ZERO, explain_low_score
from ppcore.metrics.shapes import SCORINGS, shape_results, shape_scores
from ppcore.metrics.verdicts import PhotoScores, Verdict
from ppcore.metrics.voc import MapType
from ppcore.report.advice import TrainingRecord, summarise
from ppcore.report.detection import DetectionReport
from ppcore.report.text import text_table
from ppcore.structures import Detections
from ppcore.tasks.base import Facts
from ppcore.tasks.evaluation import Evaluation, Evaluator

log = logging.getLogger(__name__)

_SHOWN = {"mAP": " (IoU 0.5)", "AP": " (IoU 0.5 to 0.95)", "best_threshold": ""}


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

    @property
    def _shape_score(self) -> str | None:
        return f"{SCORINGS[self.shape].name}_AP" if self.shape in SCORINGS else None

    def summary(self) -> str:
        by_class = class_scores(self.metrics)
        by_class["(all)"] = [self.metrics[key] for key in ("mAP", "AP", "precision", "recall", "F1")]
        header = ["mAP", "AP", "precision", "recall", "F1"]
        if own := self._shape_score:
            header = [own.replace("_", " "), *(f"box {title}" for title in header)]
            scores = {"(all)": self.metrics[own]}
            scores |= {name: self.metrics.get(f"{own}/{name}", np.nan) for name in class_scores(self.metrics)}
            by_class = {name: [scores[name], *values] for name, values in by_class.items()}
        rows = [[name, *(f"{value:.3f}" for value in values)] for name, values in by_class.items()]
        shown = [
            f"{key} {self.metrics[key]:.4f}{gloss}" for key, gloss in _SHOWN.items() if key in self.metrics
        ]
        lines = [text_table(["class", *header], rows), "  ".join(shown)]
        if scoring := SCORINGS.get(self.shape):
            keys = [f"{scoring.name}_{key}" for key in ("AP", "AP50", "AP75")]
            lines.append("  ".join(f"{key} {self.metrics[key]:.4f}" for key in keys))
        if self.verdict:
            lines.append(str(self.verdict))
        return "\n".join([*lines, f"The score is near zero. {why}"] if (why := self.diagnosis) else lines)

    def write_results(self, folder: Path) -> None:
        super().write_results(folder)
        if self.writes_results:
            write_predictions(folder, self.dataset, self.found, self.shape)

    def write_report(self, folder: Path, history: Path | None = None) -> None:
        record = TrainingRecord.of(history, self.model_facts, self._shape_score or "AP")
        report = DetectionReport(
            self.dataset,
            self.found,
            self.metrics,
            self.map_type,
            self.diagnosis,
            record,
            self.subject,
            self.about,
            self.verdict,
        )
        report.write(folder, history)
        log.info("The report is %s", folder / "report.html")
        if report.advice:
            log.info("%s", summarise(report.advice))


@dataclass(frozen=True, kw_only=True)
class _Unscored(Evaluation):
    recorder: "DetectionRecorder"

    def write_results(self, folder: Path) -> None:
        write_predictions(folder, self.recorder.dataset, self.recorder.found, self.recorder.shape)
        log.info("Wrote %s", folder / "bbox.json")


class DetectionRecorder(Evaluator):
    """Keeps each image's detections for the result files."""

    def __init__(self, dataset: LabelledImages, shape: ShapeKind) -> None:
        super().__init__(dataset)
        self.shape: ShapeKind = shape
        self.found: list[Detections] = []

    def update(self, index: int, prediction: Detections) -> None:
        self.found.append(prediction)

    def result(self) -> Evaluation:
        return _Unscored({}, recorder=self)


class DetectionEvaluator(DetectionRecorder):
    """Average precision ranks the detections of the whole set together, so those too are kept."""

    def __init__(
        self,
        dataset: LabelledImages,
        shape: ShapeKind,
        map_type: MapType,
        changes: ClassChanges,
        facts: Facts,
        writes_results: bool = True,
    ) -> None:
        super().__init__(dataset, shape)
        self.map_type: MapType = map_type
        self.facts, self.writes_results = facts, writes_results
        self.is_scored = np.array([not changes.excludes(name) for name in dataset.class_names], bool)
        self.good_ids = class_ids_of(facts.get("good_classes", ()), dataset.class_names)

    def update(self, index: int, prediction: Detections) -> None:
        # A class that is left out, or that this image's set never labelled, has no false alarms.
        unlabelled = self.dataset.unlabelled.get(self.dataset.images[index].part, ())
        is_scored = self.is_scored & [name not in unlabelled for name in self.dataset.class_names]
        if not is_scored.all():
            prediction = prediction[is_scored[prediction.class_ids]]
        super().update(index, prediction)

    def take_as_good(self, classes: Sequence[str]) -> None:
        self.good_ids = class_ids_of(classes, self.dataset.class_names) or self.good_ids

    def photo_scores(self) -> PhotoScores:
        """A photo is bad if it has an object, and its score is that of its best detection."""
        counts = self.is_scored.copy()
        counts[self.good_ids] = False
        scores = [found.scores[counts[found.class_ids]].max(initial=-np.inf) for found in self.found]
        is_bad = [counts[image.class_ids].any() for image in self.dataset.images]
        good_classes = [self.dataset.class_names[i] for i in self.good_ids]
        return PhotoScores(np.array(scores, float), np.array(is_bad, bool), good_classes)

    def result(self) -> DetectionEvaluation:
        scores = score_detections(self.dataset, self.found, map_type=self.map_type)
        if self.shape in SCORINGS:
            scores |= shape_scores(self.dataset, self.found, self.shape)
        evaluation = DetectionEvaluation(
            scores,
            {"threshold": scores.get("best_threshold", DEFAULT_THRESHOLD)},
            dataset=self.dataset,
            found=self.found,
            map_type=self.map_type,
            model_facts=self.facts,
            writes_results=self.writes_results,
            shape=self.shape,
        )
        photos = self.photo_scores()
        if not (self.facts and len(photos.good) and len(photos.bad)):
            return evaluation
        return evaluation.with_verdict(Verdict(photos, self.facts.get("threshold", DEFAULT_THRESHOLD)))


def write_results(folder: Path, rows: Sequence[Mapping[str, Any]], name: str = "bbox") -> None:
    with write_atomically(folder / f"{name}.json") as file:
        file.write(json.dumps(rows).encode())


def write_predictions(
    folder: Path, dataset: LabelledImages, found: Sequence[Detections], shape: ShapeKind
) -> None:
    write_results(folder, coco_results(dataset, found))
    if shape in SCORINGS:
        write_results(folder, shape_results(dataset, found, shape), SCORINGS[shape].name)
