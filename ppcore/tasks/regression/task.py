"""Predicting numbers from the rows of a table."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.dataset import Dataset
from ppcore.data.reader import Reader
from ppcore.data.several import one_or_list
from ppcore.data.splits.holdout import Split, resolve_unseen, split_of_each
from ppcore.data.tabular.cells import DecimalMark
from ppcore.data.tabular.source import CSVDataSet, TableSplit
from ppcore.data.tabular.table import read_table, write_table
from ppcore.errors import UserError
from ppcore.processors.rows import RowProcessor, folded
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Facts, Task
from ppcore.tasks.regression.evaluation import RegressionEvaluator
from ppcore.tasks.unlabelled import files_at

log = logging.getLogger(__name__)


@register
class RegressionTask(Task):
    """Tabular regression, scored by the root mean squared error in the targets' own units.

    Args:
        decimal: The decimal mark, for a file whose numbers could be read both ways.
        encoding: That of a file which is not Unicode; guessed if unset.
    """

    __shared__ = ("decimal", "encoding")
    score = "rmse"
    higher_is_better = False
    infer_inputs = ("file",)

    def __init__(self, decimal: DecimalMark | None = None, encoding: str | None = None) -> None:
        self.decimal, self.encoding = decimal, encoding

    @classmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        path = one_or_list(paths)
        return {
            "TrainDataset": {"name": "CSVDataSet", "path": path, "split": "train"},
            "EvalDataset": {"name": "CSVDataSet", "path": path, "split": "unseen"},
            "num_features": None,
            "num_targets": None,
        }

    def load(self, source: Any, facts: Facts | None) -> TableSplit:
        if not isinstance(source, CSVDataSet):
            raise UserError(f"Regression reads a CSVDataSet, not {type(source).__name__}. Pass --data FILE.")
        if facts is None:
            return source.load()
        dataset = _load_splits(source, _resolve_splits(source, facts), facts)
        _processor(facts).log_remarks(dataset.rows, dataset.places)
        return dataset

    def learn_facts(self, dataset: TableSplit, plans: Mapping[str, Plan]) -> Facts:
        log.info("Predicting %s from %s.", ", ".join(dataset.targets), ", ".join(dataset.features))
        fitted = RowProcessor.fit(dataset.rows, dataset.features, dataset.targets)
        for name, known in fitted.categories.items():
            counts = Counter(map(folded, known))
            if twins := [value for value in known if counts[folded(value)] > 1]:
                log.warning(
                    "%s: the values %s of %s differ only in case or spacing, but are separate categories.",
                    *(dataset.paths[0], twins[:10], name),
                )
        return asdict(fitted)

    def contents(self, dataset: TableSplit, facts: Facts) -> Sequence[object]:
        columns = sorted({*facts["numbers"], *facts["categories"], *facts["targets"]})
        return [[row.get(name) for name in columns] for row in dataset.rows]

    def training_files(self, source: Any) -> Sequence[Path]:
        return source.paths if isinstance(source, CSVDataSet) else ()

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        if "TrainDataset" not in sources:
            raise UserError("The model's columns and scaling come from its training table. Pass --data FILE.")
        return self.learn_facts(self.load(sources["TrainDataset"], None), plans)

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        return {"num_features": _processor(facts).num_features, "num_targets": len(facts["targets"])}

    def processor(self, model: Any, reader: Reader, facts: Facts) -> RowProcessor:
        if reader.sample_transforms or reader.batch_transforms:
            raise UserError(f"{type(reader).__name__}: regression takes no transforms. Remove them.")
        return _processor(facts)

    def for_training(self, dataset: TableSplit, facts: Facts) -> Dataset:
        rows = _processor(facts)
        return [{"features": rows.features(row), "targets": rows.scaled_targets(row)} for row in dataset.rows]

    def infer_file(self, predictor: Predictor, path: Path, output_dir: Path) -> Path:
        """Write the table again, with a column of predictions for each target."""
        assert isinstance(predictor.processor, RowProcessor)
        table = read_table(path, self.decimal, predictor.processor.categories, self.encoding)
        predictor.processor.log_remarks(table.rows, (f"{path}:{line}" for line in table.line_numbers))
        try:
            predictions = list(predictor.run({"row": row} for row in table.rows))
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        header = [*table.columns, *(f"predicted_{name}" for name in predictor.processor.targets)]
        pairs = zip(table.cells, predictions, strict=True)
        rows = [[*cells, *(f"{value:.7g}" for value in found.values())] for cells, found in pairs]
        output = output_dir / f"{path.stem}_predictions.csv"
        write_table(output, [header, *rows])
        return output

    def inputs_in(self, path: Path) -> Sequence[Any]:
        return read_table(path, self.decimal, encoding=self.encoding).rows

    def add_unlabelled(
        self, labelled: TableSplit, path: Path, teacher: Predictor, known: Sequence[TableSplit]
    ) -> TableSplit:
        def inputs(row: Any) -> str:
            return repr([row.get(name) for name in labelled.features])

        seen = {inputs(row) for dataset in known for row in dataset.rows}
        assert isinstance(teacher.processor, RowProcessor)
        categories = teacher.processor.categories
        tables = [
            read_table(file, self.decimal, categories, self.encoding)
            for file in files_at(path, (".csv", ".tsv"))
        ]
        rows = [row for table in tables for row in table.rows if inputs(row) not in seen]
        guessed = [{**row, **found} for row, found in zip(rows, teacher.predict(rows), strict=True)]
        lines, paths = [*labelled.line_numbers, *[0] * len(rows)], [*labelled.paths, *[path] * len(rows)]
        return replace(labelled, rows=[*labelled.rows, *guessed], line_numbers=lines, paths=paths)

    def example_input(self, facts: Facts) -> Any:
        means = {name: mean for name, (mean, _) in facts["numbers"].items()}
        return means | {name: known[0] for name, known in facts["categories"].items()}

    def evaluator(self, dataset: TableSplit, facts: Facts) -> RegressionEvaluator:
        return RegressionEvaluator(dataset, facts)


def _processor(facts: Facts) -> RowProcessor:
    return RowProcessor(**{field.name: facts[field.name] for field in fields(RowProcessor)})


def _load_splits(source: CSVDataSet, split: Split | Sequence[Split], facts: Facts) -> TableSplit:
    return replace(source, split=split).load(list(facts["targets"]), facts["categories"])


def _resolve_splits(source: CSVDataSet, facts: Facts) -> Split | list[Split]:
    """A table is split by the order of its rows, so an edited one has no held-out side left to go by.

    A model knows its table by the checksum, or by the mean of its targets, which is all that some store.
    """
    splits, known = split_of_each(source.split, len(source.paths)), facts.get("learnt_from", [])
    by_checksum = resolve_unseen(
        splits, source.paths, {"learnt_from": [{**file, "name": None} for file in known]}
    )
    if "unseen" not in splits or "val" in by_checksum:
        return by_checksum
    with suppress(UserError):  # too few rows to have trained on
        rows = _load_splits(source, "train", facts).rows
        means = [np.array([row[name] for row in rows], float).mean() for name in facts["targets"]]
        if np.allclose(means, [mean for mean, _ in facts["targets"].values()], rtol=1e-9, atol=0):
            return splits
    log.info("Evaluating on every row, as this is not the table that the model learnt from.")
    for path in (path for path in source.paths if any(file["name"] == path.name for file in known)):
        log.warning("%s: if this is the training table with changes, its old rows flatter the score.", path)
    return by_checksum
