"""A regression model's scores, in the targets' own units."""

from collections.abc import Mapping

import numpy as np

from ppcore.data.tabular.source import TableSplit
from ppcore.tasks.evaluation import Evaluation, Evaluator


class RegressionEvaluator(Evaluator):
    """Keeps only the sums of each target's errors."""

    def __init__(self, dataset: TableSplit) -> None:
        super().__init__(dataset)
        self.truth = np.array([[row[name] for name in dataset.targets] for row in dataset.rows], float)
        self.squared, self.absolute = np.zeros((2, len(dataset.targets)))

    def update(self, index: int, prediction: Mapping[str, float]) -> None:
        errors = np.array([prediction[name] for name in self.dataset.targets], float) - self.truth[index]
        self.squared += errors**2
        self.absolute += np.abs(errors)

    def result(self) -> Evaluation:
        targets, squared = self.dataset.targets, self.squared / len(self.truth)
        explained = 1 - squared / np.maximum(self.truth.var(axis=0), np.finfo(float).eps)
        metrics = {
            "rmse": np.sqrt(squared.mean()),
            "mae": self.absolute.mean() / len(self.truth),
            "r2": explained.mean(),
        }
        if len(targets) > 1:
            metrics |= {f"rmse/{name}": np.sqrt(error) for name, error in zip(targets, squared, strict=True)}
        return Evaluation({name: float(value) for name, value in metrics.items()})
