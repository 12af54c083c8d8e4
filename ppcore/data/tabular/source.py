"""A table file as a data set."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ppcore.config import register
from ppcore.data.holdout import check_share, first_share
from ppcore.data.tabular.cells import DecimalMark
from ppcore.data.tabular.table import Table, read_table
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.processing.rows import Row
from ppcore.structures import Sample

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rows:
    """One split of a table."""

    rows: Sequence[Row]
    features: Sequence[str]
    targets: Sequence[str]
    line_numbers: Sequence[int]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Sample:
        return {"row": self.rows[index]}


@register
@dataclass(frozen=True)
class CSVDataSet:
    """Rows of a CSV, TSV or whitespace-separated file.

    Args:
        path: The file.
        split: All its rows, or one side of a split that is the same in every run.
        target: The column or columns to predict; the last numeric one if unset.
        ignore_columns: Columns that are not features, such as an id.
        text_columns: Columns to treat as categories although they hold numbers, such as a postcode.
        val_fraction: The share of rows that the split holds out.
        decimal: The decimal mark, for a file whose numbers could be read both ways.
    """

    __shared__ = ("target", "ignore_columns", "text_columns", "val_fraction", "decimal")

    path: Path
    split: Literal["train", "val", "all"] = "all"
    target: str | Sequence[str] = ()
    ignore_columns: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    val_fraction: float = 0.2
    decimal: DecimalMark | None = None

    def __post_init__(self) -> None:
        check_share(self.val_fraction)

    def load(self, targets: Sequence[str] = (), text_columns: Collection[str] = ()) -> Rows:
        """Read the split. A trained model passes the targets and the text columns that it knows."""
        table = read_table(self.path, self.decimal, {*self.text_columns, *text_columns})
        stated = [self.target] if isinstance(self.target, str) else list(self.target)
        if stated and targets and stated != list(targets):
            raise UserError(f"target is {stated}, but the model predicts {list(targets)}. Leave it unset.")
        candidates = [name for name in table.numeric if name not in self.ignore_columns]
        targets = list(targets) or stated or candidates[-1:]
        self._check_columns(table, targets)

        usable = [i for i, row in enumerate(table.rows) if all(row[name] is not None for name in targets)]
        if skipped := sorted(set(range(len(table.rows))) - set(usable)):
            line = table.line_numbers[skipped[0]]
            log.warning(
                "%s:%d: rows with no target are left out; there are %d.", self.path, line, len(skipped)
            )
        chosen = self._side(usable)
        if not chosen:
            raise UserError(f"{self.path}: has too few rows with a value for {', '.join(targets)}.")
        features = [name for name in table.columns if name not in (*targets, *self.ignore_columns)]
        return Rows(
            [table.rows[i] for i in chosen], features, targets, [table.line_numbers[i] for i in chosen]
        )

    def _check_columns(self, table: Table, targets: Sequence[str]) -> None:
        raise_together(
            f"{self.path}: has no column {name}.{did_you_mean(name, table.columns)}"
            for name in (*targets, *self.ignore_columns, *self.text_columns)
            if name not in table.columns
        )
        if not targets or not set(targets) <= set(table.numeric):
            choice = ", ".join(table.numeric) or "none"
            raise UserError(f"{self.path}: target must be a column of numbers. The file has {choice}.")
        if not set(table.columns) - {*targets, *self.ignore_columns}:
            raise UserError(f"{self.path}: no column is left to predict from. Ignore fewer of them.")

    def _side(self, indices: list[int]) -> list[int]:
        if self.split == "all":
            return indices
        shuffled = np.random.RandomState(0).permutation(indices).tolist()  # a stream that NumPy keeps fixed
        held_out = first_share(shuffled, self.val_fraction) or set(indices)  # a lone row can still be scored
        return [index for index in indices if (index in held_out) == (self.split == "val")]
