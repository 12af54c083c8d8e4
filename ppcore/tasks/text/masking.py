"""Predicting the tokens that are hidden in a text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.reader import Reader
from ppcore.data.text.files import first_place
from ppcore.data.text.source import EncodedTexts, MaskTokens, Texts
from ppcore.errors import UserError
from ppcore.processors.text import Fills, MaskFillProcessor, places_to_hide
from ppcore.processors.wordpiece import MASK
from ppcore.report.markup import Markup, section, table
from ppcore.tasks.base import Facts
from ppcore.tasks.reported import MISTAKES_SHOWN, ReportedEvaluation
from ppcore.tasks.text.base import TextTask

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

    def evaluate(self, dataset: Texts, predictions: Sequence[Fills], facts: Facts) -> ReportedEvaluation:
        tokenizer = self.tokenizer(facts)
        cases = [
            (row, tokenizer.tokens[answer], guesses)
            for row, encoding, fills in zip(
                dataset.rows, dataset.encoded(tokenizer), predictions, strict=True
            )
            for answer, guesses in zip(
                encoding.ids[places_to_hide(encoding.ids, tokenizer)], fills.tokens.tolist(), strict=True
            )
        ]
        if not cases:
            raise UserError(f"{dataset.path}: {_NO_WORDS}")
        right = sum(answer == guesses[0] for _, answer, guesses in cases)
        among_best = float(np.mean([answer in guesses for _, answer, guesses in cases]))

        def sections() -> list[Markup]:
            missed = [
                [Path(row.place).name, row.text[:500], a, ", ".join(g)] for row, a, g in cases if a not in g
            ]
            shown = table(["line", "text", "hidden token", "guesses"], missed[:MISTAKES_SHOWN])
            return [section("Mistakes", "Tokens that were not among the guesses.", shown, id_="mistakes")]

        return ReportedEvaluation(
            {"accuracy": right / len(cases), "top5_accuracy": among_best},
            title="Masked language model",
            note=f"{right} of {len(cases)} hidden tokens are right",
            sections=sections,
        )

    def shown(self, prediction: Fills) -> str:
        return "\n".join(
            "  ".join(f"{token} {score:.4f}" for token, score in zip(tokens, scores, strict=True))
            for tokens, scores in zip(prediction.tokens, prediction.scores, strict=True)
        )

    def cells(self, prediction: Fills) -> tuple[str, str]:
        return " ".join(prediction.tokens[:, 0]), " ".join(
            f"{score:.4f}" for score in prediction.scores[:, 0]
        )
