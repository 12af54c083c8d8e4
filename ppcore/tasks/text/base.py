"""What the text tasks share: their data, and the facts that come with a pretrained encoder."""

import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from ppcore.config.plan import Plan
from ppcore.data.reader import Reader
from ppcore.data.splits.holdout import assign_files, resolve_unseen, sources_for
from ppcore.data.tabular.table import write_table
from ppcore.data.text.files import TEXT_SUFFIXES, TextRow, first_place, read_texts
from ppcore.data.text.source import TextDataSet, Texts
from ppcore.errors import UserError
from ppcore.outputs import kept_current
from ppcore.processors.wordpiece import WordPiece
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Facts, Task
from ppcore.tasks.unlabelled import files_at

log = logging.getLogger(__name__)

_ENCODER = "TextEncoder"


class TextTask(Task):
    """A task on BERT's tokens.

    Args:
        max_length: The most tokens that are read of a text or pair; the encoder's limit if unset.
        reserved_tokens: Tokens to keep whole, besides BERT's own and `[unused0]` to `[unused99]`.
        text_columns: The column of the text, or the two of a pair; found by their names if unset.
        label_column: The column of the label; found by its name or its few values if unset.
        encoding: That of a file which is not Unicode; guessed if unset.
    """

    __shared__: ClassVar[Sequence[str]] = (
        "max_length",
        "reserved_tokens",
        "text_columns",
        "label_column",
        "encoding",
    )
    score = "accuracy"
    is_labelled: ClassVar[bool]
    infer_inputs = ("file", "text")

    def __init__(
        self,
        max_length: int | None = None,
        reserved_tokens: Sequence[str] = (),
        text_columns: Sequence[str] = (),
        label_column: str | None = None,
        encoding: str | None = None,
    ) -> None:
        if max_length is not None and max_length < 5:
            raise ValueError(f"max_length is {max_length}, which leaves no room for text. Give at least 5.")
        if any(token.split() != [token] for token in reserved_tokens):
            raise ValueError("reserved_tokens cannot be empty or hold white space.")
        self.max_length, self.reserved_tokens = max_length, reserved_tokens
        self.text_columns, self.label_column, self.encoding = text_columns, label_column, encoding

    @classmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        wanted = "TSV, CSV, JSON Lines or text file, such as train.tsv"
        found = [assign_files(path, files_at(path, TEXT_SUFFIXES), wanted) for path in paths]
        return {**sources_for("TextDataSet", "path", found), "num_classes": None}

    def load(self, source: Any, facts: Facts | None) -> Texts:
        if not isinstance(source, TextDataSet):
            raise UserError(
                f"A text model reads a TextDataSet, not {type(source).__name__}. Pass --data PATH."
            )
        source = replace(source, split=resolve_unseen(source.split, source.paths, facts))
        return source.load(self.text_columns, self.label_column, labelled=self.is_labelled)

    def learn_facts(self, dataset: Texts, plans: Mapping[str, Plan]) -> Facts:
        facts = self._pretrained_facts(plans, "pretrain_weights")
        if "word_embeddings" in str(plans["settings"].arguments.get("freeze")):
            marks = ("[unused", *self.reserved_tokens)
            used = [row for row in dataset.rows if any(m in f"{row.text} {row.text_pair}" for m in marks)]
            if used:
                log.warning(
                    "%s has a reserved token, but the token embeddings are frozen, so it can learn little "
                    "meaning of its own. Pass -o freeze=null.",
                    first_place(used),
                )
        return {"encoder": facts["encoder"], "tokenizer": facts["tokenizer"]}

    def contents(self, dataset: Texts, facts: Facts) -> Sequence[object]:
        return [(row.text, row.text_pair) for row in dataset.rows]

    def training_files(self, source: Any) -> Sequence[Path]:
        return source.paths if isinstance(source, TextDataSet) else ()

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        return self._pretrained_facts(plans, "weights", "pretrain_weights")

    def _pretrained_facts(self, plans: Mapping[str, Plan], *keys: str) -> dict[str, Any]:
        from ppcore.weights.text_checkpoint import describe_text_model

        settings = plans["settings"]
        location = next(filter(None, map(settings.arguments.get, keys)), None)
        if location is None:
            raise UserError(
                f"{settings.origin}: a text model takes its vocabulary from a pretrained one. Name it, as in "
                "-o pretrain_weights=hf://distilbert/distilbert-base-uncased."
            )
        facts = describe_text_model(location)
        own = [plan.arguments for plan in plans["architecture"].walk() if plan.cls.__name__ == _ENCODER]
        fixed = {key: value for key, value in facts["encoder"].items() if key in ("family", "vocab_size")}
        facts["encoder"] = {**facts["encoder"], **own[0], **fixed} if own else {}
        tokenizer = self.tokenizer(facts)
        if len(tokenizer.tokens) > fixed.get("vocab_size", len(tokenizer.tokens)):
            raise UserError(
                f"{location}: its vocabulary has {len(tokenizer.tokens)} tokens, but its encoder has "
                f"rows for {fixed['vocab_size']}. Use the tokenizer files that were saved with these weights."
            )
        kept = {name: getattr(tokenizer, name) for name in ("vocabulary", "reserved_tokens", "max_length")}
        return facts | {"tokenizer": facts["tokenizer"] | kept}

    def leaves_model_open(self, config: Mapping[str, Any]) -> bool:
        return "family" not in (config.get(_ENCODER) or {})

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        return {f"{_ENCODER}.{key}": value for key, value in facts["encoder"].items()}

    def tokenizer(self, facts: Facts) -> WordPiece:
        """The model's own, with what the config adds."""
        limit = facts["encoder"].get("max_positions", 512)
        if (self.max_length or 0) > limit:
            raise UserError(f"max_length is {self.max_length}, but the encoder reads at most {limit} tokens.")
        tokenizer = WordPiece(**{"max_length": limit, **facts["tokenizer"]}).reserving(self.reserved_tokens)
        return replace(tokenizer, max_length=self.max_length or tokenizer.max_length)

    def refuse_transforms(self, reader: Reader) -> None:
        if reader.sample_transforms or reader.batch_transforms:
            raise UserError(f"{type(reader).__name__}: a text model takes no transforms here. Remove them.")

    def infer_text(self, predictor: Predictor, texts: Sequence[str]) -> str:
        """The answer for one text, or for a pair, for the console."""
        if len(texts) > 2:
            raise UserError("--infer_text takes one text, or the two of a pair. Put each in quotes.")
        return self.shown(predictor.predict(dict(zip(("text", "text_pair"), texts, strict=False))))

    def infer_file(self, predictor: Predictor, path: Path, output_dir: Path) -> Path:
        """Write the file again as CSV, with the prediction and its score in two more columns."""
        file, samples = read_texts(path, self.text_columns, labelled=False, encoding=self.encoding), []
        for row in map(TextRow.compose_accents, file.rows):
            try:
                samples.append(predictor.processor.sample({"text": row.text, "text_pair": row.text_pair}))
            except UserError as error:
                raise UserError(f"{path}:{row.line}: {error}") from None
        order = sorted(range(len(samples)), key=lambda index: len(samples[index]["encoding"].ids))
        rows, output = [[*cells, "", ""] for cells in file.cells], output_dir / f"{path.stem}_predictions.csv"
        with kept_current(
            lambda: write_table(output, [[*file.columns, "prediction", "score"], *rows])
        ) as note:
            for index, found in zip(order, predictor.run(samples[index] for index in order), strict=True):
                rows[index][-2:] = self.cells(found)
                note()
        return output

    @abstractmethod
    def shown(self, prediction: Any) -> str:
        """A prediction, for the console."""

    @abstractmethod
    def cells(self, prediction: Any) -> tuple[str, str]:
        """A prediction and its score, for a table."""
