"""A file of texts as a data set."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np

from ppcore.config import register
from ppcore.data.augment import Augmentation, Context
from ppcore.data.classes import ClassChanges, listed, note_left_out
from ppcore.data.files.delimited import compose_accents
from ppcore.data.several import as_list
from ppcore.data.splits.columns import stated_side
from ppcore.data.splits.holdout import Split, check_share, side_of, split_of_each
from ppcore.data.text.files import TextRow, first_place, read_texts
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.processors.text import NOT_HIDDEN, as_inputs, places_to_hide
from ppcore.processors.wordpiece import MASK, Encoding, WordPiece
from ppcore.structures import Sample

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Texts:
    """One split of one or more files, shortest first, so that evaluation pads little."""

    path: Path  # the first file
    rows: Sequence[TextRow]
    needs_masking: bool = False  # some tokens of each text are to be hidden from the model

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Sample:
        row = self.rows[index]
        return {"text": row.text, "text_pair": row.text_pair, "needs_masking": self.needs_masking}

    def encoded(self, tokenizer: WordPiece) -> list[Encoding]:
        """Every text's tokens, with a notice of how many texts were too long."""
        encodings = [tokenizer.encode(row.text, row.text_pair) for row in self.rows]
        if cut := [row for row, encoding in zip(self.rows, encodings, strict=True) if encoding.was_cut]:
            log.warning(
                "%s: the ends of texts with more than max_length (%d) tokens are not read; there are %d.",
                *(first_place(cut), tokenizer.max_length, len(cut)),
            )
        return encodings

    def class_names(self) -> list[str]:
        """The labels that occur: numbers in their order, or else alphabetically."""
        names = sorted({_tidy(row.label) for row in self.rows})
        return sorted(names, key=int) if all(re.fullmatch(r"-?\d+", name) for name in names) else names

    def class_ids(self, class_names: Sequence[str]) -> list[int]:
        """Each row's class. A label that is none of them is refused."""
        ids = self._ids(class_names)
        strays = [row for row, i in zip(self.rows, ids, strict=True) if i < 0]
        strays.sort(key=lambda row: (row.path, row.line))
        raise_together(
            f"{first_place(row for row in strays if row.label == label)}: the label {label!r} is not one of "
            f"the model's classes.{did_you_mean(label, class_names) or f' They are {listed(class_names)}.'}"
            for label in list(dict.fromkeys(row.label for row in strays))[:10]
        )
        return ids

    def _ids(self, class_names: Sequence[str]) -> list[int]:
        """A label is a class's name, in any case. If no name is a number, it may be a class's index."""
        class_names = list(map(compose_accents, class_names))
        known = {name.casefold(): index for index, name in enumerate(class_names)}
        known |= {name: index for index, name in enumerate(class_names)}
        if not any(name.isdecimal() for name in class_names):
            known |= {str(index): index for index in range(len(class_names))}
        return [known.get(_tidy(row.label), known.get(row.label.casefold(), -1)) for row in self.rows]

    def with_changes(self, changes: ClassChanges) -> "Texts":
        """With the new labels, and less the rows of the classes that are dropped."""
        labels = [changes.new_name(_tidy(row.label)) for row in self.rows]
        pairs = zip(self.rows, labels, strict=True)
        return replace(self, rows=[replace(row, label=label) for row, label in pairs if label])

    def within(self, class_names: Sequence[str]) -> "Texts":
        """Less the rows of other classes, which are named. If those are all there is, they are refused."""
        ids = self._ids(class_names)
        if max(ids) < 0:
            self.class_ids(class_names)
        strays = [row for row, i in zip(self.rows, ids, strict=True) if i < 0]
        if strays:
            note_left_out(Counter(row.label for row in strays), "texts", class_names, first_place(strays))
        return replace(self, rows=[row for row, i in zip(self.rows, ids, strict=True) if i >= 0])


def _tidy(label: str) -> str:
    """A column of integers with one gap is saved as 1.0, 0.0 and so on."""
    return label.removesuffix(".0") if re.fullmatch(r"-?\d+\.0", label) else label


@register
@dataclass(frozen=True)
class TextDataSet:
    """Texts, or pairs of them, in a TSV, CSV, JSON Lines or plain text file.

    Args:
        path: The file, or several.
        split: All its rows, or one side of a split that is the same in every run, or that its `split`
            column states. `unseen` is all that the model was not trained on, but for `test` rows.
            A list has one for each file.
        val_fraction: The share of rows that the split holds out.
        encoding: That of a file which is not Unicode; guessed if unset.
    """

    __shared__ = ("val_fraction", "encoding")

    path: Path | Sequence[str]
    split: Split | Sequence[Split] = "all"
    val_fraction: float = 0.1
    encoding: str | None = None

    def __post_init__(self) -> None:
        check_share(self.val_fraction)
        split_of_each(self.split, len(self.paths))

    @property
    def paths(self) -> list[Path]:
        return [Path(path).expanduser() for path in as_list(self.path)]

    def load(
        self, text_columns: Sequence[str] = (), label_column: str | None = None, *, labelled: bool
    ) -> Texts:
        chosen: list[TextRow] = []
        for path, split in zip(self.paths, split_of_each(self.split, len(self.paths)), strict=True):
            file = read_texts(path, text_columns, label_column, labelled=labelled, encoding=self.encoding)
            rows = _usable(file.rows, labelled)
            hold_out = partial(
                side_of, key=attrgetter("text"), split=split, share=self.val_fraction, place=path
            )
            if not (side := stated_side(rows, [row.split for row in rows if row.split], split, hold_out)):
                raise UserError(f"{path}: its split column marks no row as {split}. Mark some.")
            chosen += map(TextRow.compose_accents, side)  # only now: the split goes by the text as written
        chosen.sort(key=lambda row: len(row.text) + len(row.text_pair or ""))
        return Texts(self.paths[0], chosen, needs_masking=not labelled)


def _usable(rows: Sequence[TextRow], labelled: bool) -> list[TextRow]:
    usable = [row for row in rows if row.text and (row.label or not labelled)]
    if not usable:
        raise UserError(
            f"{rows[0].path}: no row has both a text and a label. Check text_columns and label_column."
        )
    if lost := set(rows) - set(usable):
        log.warning(
            "%s: rows with no text or no label are left out; there are %d.", first_place(lost), len(lost)
        )
    return usable


class EncodedTexts:
    """Texts as the trainer takes them. The loader batches them by their `lengths`."""

    def __init__(self, encodings: Sequence[Encoding], extras: Sequence[Sample]) -> None:
        self._encodings, self._extras = encodings, extras
        self.lengths = [len(encoding.ids) for encoding in encodings]

    def __len__(self) -> int:
        return len(self._encodings)

    def __getitem__(self, index: int) -> Sample:
        inputs = as_inputs(self._encodings[index])
        return {name: ids.copy() for name, ids in inputs.items()} | self._extras[index]


@register
@dataclass(frozen=True)
class MaskTokens(Augmentation):
    """Choose 15% of a text's tokens for the model to predict: most become [MASK], and some a random token."""

    def __call__(self, sample: Sample, context: Context) -> Sample:
        if "tokenizer" not in sample:
            raise UserError("MaskTokens is for a MaskedLanguageModel. Remove it from TrainReader.")
        tokenizer, ids = sample["tokenizer"], sample["input_ids"]
        places = places_to_hide(ids, tokenizer, context.rng)
        sample["hidden_ids"] = np.full_like(ids, NOT_HIDDEN)
        sample["hidden_ids"][places] = ids[places]
        fate = context.rng.random(len(places))
        random_ids = context.rng.integers(len(tokenizer.tokens), size=len(places))
        ids[places] = np.select([fate < 0.8, fate < 0.9], [tokenizer.ids[MASK], random_ids], ids[places])
        return sample
