"""Predicting the tokens that are hidden in a text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.reader import Reader
from ppcore.data.text.files import first_place
from ppcore.data.text.source import EncodedTexts, MaskTokens, Texts
from ppcore.errors import UserError
from ppcore.processors.text import Fills, MaskFillProcessor, places_to_hide
from ppcore.processors.wordpiece import MASK, WordPiece
from ppcore.report.advice import TrainingRecord, most_promising, still_improving
from ppcore.tasks.base import Facts
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.reported import MISTAKES_SHOWN, ReportedEvaluation
from ppcore.tasks.text.base import TextTask
from ppcore.templates import Markup, render

_NO_WORDS = "the model's vocabulary has none of its words. Choose a model for this language."


@register
class MaskedLanguageTask(TextTask):
    """Masked language modelling, scored on 15% of each text's tokens, which are the same in every run."""

    is_labelled = False

    def load(self, source: Any, facts: Facts | None) -> Texts:
        texts = super().load(source, facts)
        if masked := [row for row in texts.rows if MASK in row.text or MASK in (row.text_pair or "")]:
            raise UserError(
                f"{first_place(masked)}: holds {MASK}. Training and evaluation hide tokens themselves, "
                "so give whole texts. To fill these masks, use ppcore infer --infer_file."
            )
        return texts

    def learn_facts(self, dataset: Texts, plans: Mapping[str, Plan]) -> Facts:
        if not any(plan.cls is MaskTokens for plan in plans["TrainReader"].walk()):
            place = plans["TrainReader"].origin
            raise UserError(
                f"{place}: nothing is hidden from the model. Add MaskTokens to sample_transforms."
            )
        return super().learn_facts(dataset, plans)

    def processor(self, model: Any, reader: Reader, facts: Facts) -> MaskFillProcessor:
        self.refuse_transforms(reader)
        return MaskFillProcessor(self.tokenizer(facts))

    def for_training(self, dataset: Texts, facts: Facts) -> EncodedTexts:
        tokenizer = self.tokenizer(facts)
        encodings = [
            found for found in dataset.encoded(tokenizer) if len(places_to_hide(found.ids, tokenizer))
        ]
        if not encodings:
            raise UserError(f"{dataset.path}: {_NO_WORDS}")
        return EncodedTexts(encodings, [{"tokenizer": tokenizer}] * len(encodings))

    def example_input(self, facts: Facts) -> str:
        return f"A {MASK} of tea."

    def evaluator(self, dataset: Texts, facts: Facts) -> Evaluator:
        return _FillEvaluator(dataset, self.tokenizer(facts))

    def shown(self, prediction: Fills) -> str:
        return "\n".join(
            "  ".join(f"{token} {score:.4f}" for token, score in zip(tokens, scores, strict=True))
            for tokens, scores in zip(prediction.tokens, prediction.scores, strict=True)
        )

    def cells(self, prediction: Fills) -> tuple[str, str]:
        return " ".join(prediction.tokens[:, 0]), " ".join(
            f"{score:.4f}" for score in prediction.scores[:, 0]
        )


class _FillEvaluator(Evaluator):
    def __init__(self, dataset: Texts, tokenizer: WordPiece) -> None:
        super().__init__(dataset)
        self.tokenizer, self.encodings = tokenizer, dataset.encoded(tokenizer)
        self.hidden = self.right = self.among_best = 0  # tokens
        self.missed: list[list[str]] = []  # the first few, as the report's rows

    def update(self, index: int, prediction: Fills) -> None:
        row, ids = self.dataset.rows[index], self.encodings[index].ids
        answers = [self.tokenizer.tokens[answer] for answer in ids[places_to_hide(ids, self.tokenizer)]]
        for answer, guesses in zip(answers, prediction.tokens.tolist(), strict=True):
            self.hidden += 1
            self.right += answer == guesses[0]
            self.among_best += answer in guesses
            if answer not in guesses and len(self.missed) < MISTAKES_SHOWN:
                self.missed.append([Path(row.place).name, row.text[:500], answer, ", ".join(guesses)])

    def result(self) -> ReportedEvaluation:
        if not self.hidden:
            raise UserError(f"{self.dataset.path}: {_NO_WORDS}")
        return ReportedEvaluation(
            {"accuracy": self.right / self.hidden, "top5_accuracy": self.among_best / self.hidden},
            title="Masked language model",
            note=f"{self.right} of {self.hidden} hidden tokens are right",
            sections=self._sections,
            advise=lambda history: most_promising(
                still_improving(TrainingRecord.of(history, {}, "accuracy"))
            ),
        )

    def _sections(self) -> list[Markup]:
        header = ["line", "text", "hidden token", "guesses"]
        note = "Tokens that were not among the guesses."
        return [render("mistakes.html", note=note, header=header, rows=self.missed)]
