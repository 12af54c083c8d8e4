"""A regression model's scores, in the targets' own units, and its report."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ppcore.data.tabular.source import TableSplit
from ppcore.report.advice import Advice, TrainingRecord
from ppcore.report.advice_for_tables import advise_regressor
from ppcore.structures import Array
from ppcore.tasks.base import Facts
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.reported import MISTAKES_SHOWN, ReportedEvaluation
from ppcore.templates import Markup, render


class RegressionEvaluator(Evaluator):
    def __init__(self, dataset: TableSplit, facts: Facts) -> None:
        super().__init__(dataset)
        self.facts = facts
        self.truth = np.array([[row[name] for name in dataset.targets] for row in dataset.rows], float)
        self.found = np.zeros_like(self.truth)

    def update(self, index: int, prediction: Mapping[str, float]) -> None:
        self.found[index] = [prediction[name] for name in self.dataset.targets]

    def result(self) -> ReportedEvaluation:
        targets, errors = self.dataset.targets, self.found - self.truth
        squared = np.square(errors).mean(axis=0)
        explained = 1 - squared / np.maximum(self.truth.var(axis=0), np.finfo(float).eps)
        metrics = {"rmse": np.sqrt(squared.mean()), "mae": np.abs(errors).mean(), "r2": explained.mean()}
        if len(targets) > 1:
            metrics |= {f"rmse/{name}": np.sqrt(error) for name, error in zip(targets, squared, strict=True)}
        return ReportedEvaluation(
            {name: float(value) for name, value in metrics.items()},
            title="Regression",
            note=f"{len(errors)} rows",
            sections=self._sections,
            advise=self._advise,
        )

    @property
    def _by_row(self) -> Array:
        return np.square(self.found - self.truth).sum(axis=1)

    def _advise(self, history: Path | None) -> list[Advice]:
        record = TrainingRecord.of(history, {}, "rmse")
        return advise_regressor(self.dataset, self._by_row, self.facts["categories"], record)

    def _sections(self) -> list[Markup]:
        places, pairs = self.dataset.places, np.stack([self.truth, self.found], axis=2)
        rows = [
            [Path(places[row]).name, *(f"{value:.6g}" for value in pairs[row].ravel())]
            for row in np.argsort(-self._by_row, kind="stable")[:MISTAKES_SHOWN]
        ]
        header = ["line", *(title for name in self.dataset.targets for title in (name, f"predicted {name}"))]
        return [render("mistakes.html", note="The largest errors first.", header=header, rows=rows)]
