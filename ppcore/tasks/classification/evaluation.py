"""An image classifier's scores and report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ppcore.data.classification.images import ClassedImages
from ppcore.data.tabular.table import write_table
from ppcore.metrics.classification import confusion_counts, score_classes, top_accuracy
from ppcore.processors.classification import Classification
from ppcore.report.classification import ImageClassReport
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

    def __init__(self, dataset: ClassedImages, class_names: Sequence[str]) -> None:
        super().__init__(dataset)
        self.class_names = class_names
        self.probabilities = np.zeros((len(dataset), len(class_names)), np.float32)

    def update(self, index: int, prediction: Classification) -> None:
        self.probabilities[index] = prediction.probabilities

    def result(self) -> ImageClassEvaluation:
        dataset, names, probabilities = self.dataset, self.class_names, self.probabilities
        truth = dataset.class_ids
        counts = confusion_counts(truth, probabilities.argmax(axis=1).tolist(), len(names))
        scores = score_classes(counts, names)
        if len(names) > _TOP:
            scores[f"top{_TOP}_accuracy"] = top_accuracy(truth, probabilities, _TOP)
        report = ImageClassReport(dataset, probabilities, counts)
        return ImageClassEvaluation(
            scores,
            title="Image classification",
            note=f"{np.trace(counts)} of {len(dataset)} images are right",
            sections=report.sections,
            report=report,
        )
