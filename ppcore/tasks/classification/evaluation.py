"""An image classifier's scores and report."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ppcore.data.classification.images import ClassedImages
from ppcore.data.tabular.table import write_table
from ppcore.metrics.classification import confusion_counts, score_classes, top_accuracy
from ppcore.processors.classification import Classification
from ppcore.report.advice import TrainingRecord, advise_classifier, summarise
from ppcore.report.classification import ImageClassReport
from ppcore.tasks.base import Facts
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.reported import ReportedEvaluation

log = logging.getLogger(__name__)

_TOP = 5


@dataclass(frozen=True, kw_only=True)
class ImageClassEvaluation(ReportedEvaluation):
    report: ImageClassReport
    model_facts: Facts

    def write_report(self, folder: Path, history: Path | None = None) -> None:
        record = TrainingRecord.of(history, self.model_facts, "accuracy")
        advice = advise_classifier(self.report.dataset.class_names, self.report.counts, record)
        advised = replace(self, sections=partial(self.report.sections, advice))
        ReportedEvaluation.write_report(advised, folder, history)
        if advice:
            log.info("%s", summarise(advice))
        write_table(folder / "label_mistakes.csv", self.report.mistake_rows())


class ImageClassEvaluator(Evaluator):
    """Keeps each image's probabilities, from which the report finds the labels to doubt."""

    def __init__(self, dataset: ClassedImages, facts: Facts) -> None:
        super().__init__(dataset)
        self.class_names, self.facts = facts["class_names"], facts
        self.probabilities = np.zeros((len(dataset), len(self.class_names)), np.float32)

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
            model_facts=self.facts,
        )
