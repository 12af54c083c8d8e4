"""A table file as a data set."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np

from ppcore.config import register
from ppcore.data.several import as_list
from ppcore.data.splits.columns import split_column, stated_side
from ppcore.data.splits.holdout import Split, check_share, first_share, note_held_out, split_of_each
from ppcore.data.tabular.cells import DecimalMark
from ppcore.data.tabular.table import Table, read_table
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.processors.rows import Row
from ppcore.structures import Sample

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableSplit:
    """One split of a table."""

    rows: Sequence[Row]
    features: Sequence[str]
    targets: Sequence[str]
    line_numbers: Sequence[int]
    paths: Sequence[Path]  # each row's file

    @property
    def places(self) -> list[str]:
        return [f"{path}:{line}" for path, line in zip(self.paths, self.line_numbers, strict=True)]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Sample:
        return {"row": self.rows[index]}


@register
@dataclass(frozen=True)
class CSVDataSet:
    """Rows of a CSV, TSV or whitespace-separated file.

    Args:
        path: The file, or several with the same columns in any order.
        split: All its rows, or one side of a split that is the same in every run, or that its `split`
            column states. `unseen` is all that the model was not trained on, but for `test` rows.
            A list has one for each file.
        target: The column or columns to predict; the last numeric one if unset.
        ignore_columns: Columns that are not features, such as an id.
        text_columns: Columns to treat as categories although they hold numbers, such as a postcode.
        val_fraction: The share of rows that the split holds out.
        decimal: The decimal mark, for a file whose numbers could be read both ways.
        encoding: That of a file which is not Unicode; guessed if unset.
    """

    __shared__ = ("target", "ignore_columns", "text_columns", "val_fraction", "decimal", "encoding")

    path: Path | Sequence[str]
    split: Split | Sequence[Split] = "all"
    target: str | Sequence[str] = ()
    ignore_columns: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    val_fraction: float = 0.2
    decimal: DecimalMark | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        check_share(self.val_fraction)
        if not as_list(self.path):
            raise ValueError("path is an empty list. Name a file.")
        split_of_each(self.split, len(self.paths))

    @property
    def paths(self) -> list[Path]:
        return [Path(path).expanduser() for path in as_list(self.path)]

    def load(self, targets: Sequence[str] = (), text_columns: Collection[str] = ()) -> TableSplit:
        """Read the split. A trained model passes the targets and the text columns that it knows."""
        as_text = {*self.text_columns, *text_columns}
        tables = {path: read_table(path, self.decimal, as_text, self.encoding) for path in self.paths}
        stated = [self.target] if isinstance(self.target, str) else list(self.target)
        if stated and targets and stated != list(targets):
            raise UserError(f"target is {stated}, but the model predicts {list(targets)}. Leave it unset.")
        is_trained, first = bool(targets), next(iter(tables.values()))
        unused = {*self.ignore_columns, *(_split_column(*each)[0] for each in tables.items())}
        candidates = [name for name in first.numeric if name not in unused]
        targets = list(targets) or stated or candidates[-1:]
        self._check_columns(tables, targets)
        if not is_trained:  # a model checks each row against its own columns
            self._check_alike(tables, unused)

        splits = dict(zip(self.paths, split_of_each(self.split, len(self.paths)), strict=True))
        chosen = [(p, i) for p, table in tables.items() for i in self._chosen(p, table, targets, splits[p])]
        features = [name for name in first.columns if name not in (*targets, *unused)]
        rows = [tables[path].rows[index] for path, index in chosen]
        lines = [tables[path].line_numbers[index] for path, index in chosen]
        return TableSplit(rows, features, targets, lines, [path for path, _ in chosen])

    def _chosen(self, path: Path, table: Table, targets: Sequence[str], split: Split) -> list[int]:
        usable = [i for i, row in enumerate(table.rows) if all(row[name] is not None for name in targets)]
        if skipped := sorted(set(range(len(table.rows))) - set(usable)):
            line = table.line_numbers[skipped[0]]
            log.warning("%s:%d: rows with no target are left out; there are %d.", path, line, len(skipped))
        stated = _split_column(path, table)[1]
        stated = stated and [stated[index] for index in usable]
        if not (chosen := stated_side(usable, stated, split, partial(self._side, split=split))):
            marked = f" that are marked {split} and" * bool(stated or split == "test")
            raise UserError(f"{path}: has too few rows{marked} with a value for {', '.join(targets)}.")
        if split in ("val", "unseen"):
            note_held_out(len(chosen), len(usable), path)
        return chosen

    def _check_columns(self, tables: Mapping[Path, Table], targets: Sequence[str]) -> None:
        anywhere = {name for table in tables.values() for name in table.columns}
        misspelt = [name for name in self.ignore_columns if name not in anywhere]
        for path, table in tables.items():
            raise_together(
                f"{path}: has no column {name}.{did_you_mean(name, table.columns)}"
                for name in (*targets, *misspelt, *self.text_columns)
                if name not in table.columns
            )
            if not targets or not set(targets) <= set(table.numeric):
                choice = ", ".join(table.numeric) or "none"
                raise UserError(f"{path}: target must be a column of numbers. The file has {choice}.")
            if not set(table.columns) - {*targets, *self.ignore_columns}:
                raise UserError(f"{path}: no column is left to predict from. Ignore fewer of them.")

    def _check_alike(self, tables: Mapping[Path, Table], unused: Collection[str | None]) -> None:
        faults = []
        for (path, table), (other_path, other) in permutations(tables.items(), 2):
            for name in (name for name in table.columns if name not in unused):
                if name not in other.columns:
                    faults.append(
                        f"{other_path}: has no column {name}, which {path} has. "
                        "Add it, or set ignore_columns."
                    )
                elif name not in other.numeric and any(isinstance(row[name], float) for row in table.rows):
                    faults.append(
                        f"{path}: {name} holds numbers, but text in {other_path}. "
                        "Mend it, or set text_columns."
                    )
        raise_together(faults)

    def _side(self, indices: list[int], split: Split) -> list[int]:
        if split in ("all", "trainval", "test"):
            return [] if split == "test" else indices
        shuffled = np.random.RandomState(0).permutation(indices).tolist()  # a stream that NumPy keeps fixed
        held_out = first_share(shuffled, self.val_fraction) or set(indices)  # a lone row can still be scored
        return [index for index in indices if (index in held_out) == (split != "train")]


def _split_column(path: Path, table: Table) -> tuple[str | None, list[str]]:
    return split_column(path, dict(zip(table.columns, zip(*table.cells, strict=True), strict=True)))
