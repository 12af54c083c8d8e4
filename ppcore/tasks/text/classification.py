"""Giving each text, or pair of texts, one class."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.console import show_progress
from ppcore.data.classes import CLASS_SETTINGS, ClassChanges, Name, distinct_names
from ppcore.data.reader import Reader
from ppcore.data.text.files import TEXT_SUFFIXES, TextRow
from ppcore.data.text.source import EncodedTexts, TextDataSet, Texts
from ppcore.errors import UserError
from ppcore.metrics.classification import score_classes
from ppcore.processors.classification import Classification
from ppcore.processors.text import TextClassProcessor
from ppcore.report.advice import TrainingRecord, advise_classifier
from ppcore.report.classification import class_sections
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array
from ppcore.tasks.base import Facts
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.reported import MISTAKES_SHOWN, ReportedEvaluation
from ppcore.tasks.text.base import TextTask
from ppcore.tasks.unlabelled import files_at
from ppcore.templates import Markup, render

log = logging.getLogger(__name__)


@register
class TextClassificationTask(TextTask):
    """Text classification, scored by accuracy and macro F1.

    Args:
        class_names: The classes, in order, which labels may then number from 0. Unset, they are the labels.
        keep_classes: Use only these classes of the data.
        drop_classes: Leave these out.
        rename_classes: New names by old, as in `{lorry: truck}`. Keeping and dropping go by the new ones.
        merge_classes: The old names for each new one, as in `{vehicle: [car, bus]}`.
    """

    __shared__ = (*TextTask.__shared__, "class_names", *CLASS_SETTINGS)
    is_labelled = True

    def __init__(
        self,
        max_length: int | None = None,
        reserved_tokens: Sequence[str] = (),
        text_columns: Sequence[str] = (),
        label_column: str | None = None,
        class_names: Sequence[str] = (),
        keep_classes: Sequence[Name] | None = None,
        drop_classes: Sequence[Name] | None = None,
        rename_classes: Mapping[Name, Name] | None = None,
        merge_classes: Mapping[Name, Sequence[Name]] | None = None,
        encoding: str | None = None,
    ) -> None:
        super().__init__(max_length, reserved_tokens, text_columns, label_column, encoding)
        self.class_names = distinct_names(class_names)
        self.class_changes = ClassChanges.of(keep_classes, drop_classes, rename_classes, merge_classes)

    def load(self, source: Any, facts: Facts | None) -> Texts:
        texts = self._load_changed(source, facts)
        if facts:
            texts = texts.within(facts["class_names"])
            texts.encoded(self.tokenizer(facts))
        return texts

    def require_known_classes(self, source: Any, facts: Facts) -> None:
        self._load_changed(source, facts).class_ids(facts["class_names"])

    def _load_changed(self, source: Any, facts: Facts | None) -> Texts:
        texts = super().load(source, facts)
        self.class_changes.check_names(texts.class_names(), facts, texts.path)
        return texts.with_changes(changes) if (changes := self.class_changes.over(facts)) else texts

    def learn_facts(self, dataset: Texts, plans: Mapping[str, Plan]) -> Facts:
        names = self.class_names or dataset.class_names()
        counts = np.bincount(dataset.class_ids(names), minlength=len(names))
        if np.count_nonzero(counts) < 2:
            raise UserError(
                f"{dataset.path}: every text has the same label. Check label_column, or add others."
            )
        if len(dataset) >= 20 and 2 * np.sum(counts == 1) > len(dataset):
            raise UserError(
                f"{dataset.path}: most labels occur once, so they are not classes. Name the column of the "
                "classes with -o label_column=NAME."
            )
        folded = [name.casefold() for name in names]
        if twins := [name for name in names if folded.count(name.casefold()) > 1]:
            log.warning(
                "%s: the labels %s differ only in case, but are separate classes.", dataset.path, twins
            )
        shown = ", ".join(f"{name} ({count})" for name, count in zip(names[:20], counts, strict=False))
        log.info("The %d classes are %s%s", len(names), shown, ", ..." if names[20:] else ".")
        return {**super().learn_facts(dataset, plans), "class_names": names, **self.class_changes.as_facts()}

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        facts = super().stated_facts(sources, plans)
        names = self.class_names or facts.get("class_names")
        if not names and "TrainDataset" in sources:
            names = self.load(sources["TrainDataset"], None).class_names()
        count = plans["architecture"].arguments.get("num_classes", 2)
        return {**facts, "class_names": names or [str(index) for index in range(count)]}

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        return super().model_settings(facts) | {"num_classes": len(facts["class_names"])}

    def processor(self, model: Any, reader: Reader, facts: Facts) -> TextClassProcessor:
        self.refuse_transforms(reader)
        if len(facts["class_names"]) < 2:
            raise UserError("The model has one output, so it scores texts and does not classify them.")
        return TextClassProcessor(self.tokenizer(facts), facts["class_names"])

    def for_training(self, dataset: Texts, facts: Facts) -> EncodedTexts:
        labels = [{"label": np.int64(index)} for index in dataset.class_ids(facts["class_names"])]
        return EncodedTexts(dataset.encoded(self.tokenizer(facts)), labels)

    def add_unlabelled(
        self, labelled: Texts, path: Path, teacher: Predictor, known: Sequence[Texts]
    ) -> Texts:
        seen = {(row.text, row.text_pair) for dataset in known for row in dataset.rows}
        files = (TextDataSet(file, encoding=self.encoding) for file in files_at(path, TEXT_SUFFIXES))
        rows = [row for file in files for row in file.load(self.text_columns, labelled=False).rows]
        rows = [row for row in rows if (row.text, row.text_pair) not in seen]
        found = teacher.run(show_progress([Texts(path, [row])[0] for row in rows], "labelling"))
        guessed = [replace(row, label=prediction.label) for row, prediction in zip(rows, found, strict=True)]
        return replace(labelled, rows=[*labelled.rows, *guessed])

    def example_input(self, facts: Facts) -> str:
        return "A short example of a text."

    def evaluator(self, dataset: Texts, facts: Facts) -> Evaluator:
        return _TextClassEvaluator(dataset, facts)

    def shown(self, prediction: Classification) -> str:
        return "\t".join(self.cells(prediction))

    def cells(self, prediction: Classification) -> tuple[str, str]:
        return prediction.label, f"{prediction.score:.4f}"


class _TextClassEvaluator(Evaluator):
    def __init__(self, dataset: Texts, facts: Facts) -> None:
        super().__init__(dataset)
        self.facts, class_names = facts, facts["class_names"]
        self.class_names, self.truth = class_names, dataset.class_ids(class_names)
        self.counts = np.zeros((len(class_names),) * 2, np.int64)  # by true and by predicted class
        self.wrong: list[tuple[TextRow, str, Classification]] = []

    def update(self, index: int, prediction: Classification) -> None:
        truth = self.truth[index]
        self.counts[truth, prediction.class_id] += 1
        if truth != prediction.class_id:
            self.wrong.append((self.dataset.rows[index], self.class_names[truth], prediction))

    def result(self) -> ReportedEvaluation:
        return ReportedEvaluation(
            score_classes(self.counts, self.class_names),
            title="Text classification",
            note=f"{np.trace(self.counts)} of {len(self.dataset)} texts are right",
            sections=partial(_sections, self.wrong, self.class_names, self.counts),
            advise=lambda history: advise_classifier(
                self.class_names, self.counts, TrainingRecord.of(history, self.facts, "accuracy"), "texts"
            ),
        )


def _sections(
    wrong: Sequence[tuple[TextRow, str, Classification]], names: Sequence[str], counts: Array
) -> Iterator[Markup]:
    yield class_sections(counts, names, "texts")
    rows = [
        [
            Path(row.place).name,
            " | ".join(filter(None, [row.text, row.text_pair]))[:500],
            truth,
            found.label,
            f"{found.score:.3f}",
        ]
        for row, truth, found in sorted(wrong, key=lambda case: -case[2].score)[:MISTAKES_SHOWN]
    ]
    note = "The surest first. Wrong labels often show up here."
    yield render(
        "mistakes.html", note=note, header=["line", "text", "label", "prediction", "score"], rows=rows
    )
