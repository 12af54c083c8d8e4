"""An image classifier's scores and report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ppcore.data.classes import class_ids_of, listed
from ppcore.data.classification.images import ClassedImages
from ppcore.data.files.naming import means_good
from ppcore.data.tabular.table import write_table
from ppcore.errors import UserError
from ppcore.metrics.classification import balanced_accuracy, confusion_counts, score_classes, top_accuracy
from ppcore.metrics.verdicts import PhotoScores, Verdict
from ppcore.processors.classification import Classification, chance_of_fault
from ppcore.report.advice import TrainingRecord, advise_classifier
from ppcore.report.classification import ImageClassReport
from ppcore.tasks.base import Facts
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.reported import ReportedEvaluation

_TOP = 5


@dataclass(frozen=True, kw_only=True)
class ImageClassEvaluation(ReportedEvaluation):
    report: ImageClassReport

    def write_report(self, folder: Path, history: Path | None = None) -> None:
        super().write_report(folder, history)
        write_table(folder / "label_mistakes.csv", self.report.mistake_rows())


class ImageClassEvaluator(Evaluator):
    """Keeps each image's probabilities, from which the report finds the labels to doubt."""

    def __init__(self, dataset: ClassedImages, facts: Facts) -> None:
        super().__init__(dataset)
        self.class_names, self.facts = facts["class_names"], facts
        self.probabilities = np.zeros((len(dataset), len(self.class_names)), np.float32)
        self.answers = np.zeros(len(dataset), np.int64)
        self.good_classes = facts.get("good_classes") or list(filter(means_good, self.class_names))

    def update(self, index: int, prediction: Classification) -> None:
        self.probabilities[index] = prediction.probabilities
        self.answers[index] = prediction.class_id

    def take_as_good(self, classes: Sequence[str]) -> None:
        self.good_classes = list(classes) or self.good_classes
        if not 0 < len(set(class_ids_of(self.good_classes, self.class_names))) < len(self.class_names):
            raise UserError(
                "A verdict needs classes that pass and classes that fail. Name those that pass with "
                f"--good_classes, from {listed(self.class_names)}."
            )

    def photo_scores(self) -> PhotoScores:
        is_fault = ~np.isin(self.class_names, self.good_classes)
        scores = chance_of_fault(self.probabilities, is_fault)
        return PhotoScores(scores, is_fault[self.dataset.class_ids], self.good_classes)

    def result(self) -> ImageClassEvaluation:
        dataset, names, probabilities = self.dataset, self.class_names, self.probabilities
        truth = dataset.class_ids
        counts = confusion_counts(truth, self.answers.tolist(), len(names))
        scores = score_classes(counts, names) | {"balanced_accuracy": balanced_accuracy(counts)}
        if len(names) > _TOP:
            scores[f"top{_TOP}_accuracy"] = top_accuracy(truth, probabilities, _TOP)
        report = ImageClassReport(dataset, probabilities, counts)
        evaluation = ImageClassEvaluation(
            scores,
            title="Image classification",
            note=f"{np.trace(counts)} of {len(dataset)} images are right",
            sections=report.sections,
            report=report,
            advise=lambda history: advise_classifier(
                names, counts, TrainingRecord.of(history, self.facts, "balanced_accuracy")
            ),
        )
        # Of two classes, the likelier is the one that has half. Of more, it follows from no one threshold.
        threshold = self.facts.get(
            "threshold", 0.5 if len(names) == 2 == len(self.good_classes) + 1 else None
        )
        return (
            evaluation
            if threshold is None
            else evaluation.with_verdict(Verdict(self.photo_scores(), threshold))
        )
