"""Evaluating a run's model as it would be saved, and writing up how it did."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ppcore.data.dataset import Dataset
from ppcore.engine.model_backend import as_saved
from ppcore.engine.run_folder import BEST, FINAL
from ppcore.experiment.core import Experiment
from ppcore.modeling.model import Model
from ppcore.tasks.evaluation import Evaluation
from ppcore.tasks.unseen import is_all_learnt
from ppcore.weights.files import read_description, read_weights

log = logging.getLogger(__name__)

_BATCHES_TIMED = 8
_WRITING_SECONDS, _WRITING_SHARE = 2.0, 0.5  # the second is of the time to predict


class RunScorer:
    """Scores one run on its validation set. Every rank must make the same calls."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.ranks = experiment, experiment.ranks
        self.dataset: Dataset = experiment.dataset("EvalDataset")
        self.latest: Evaluation | None = None

    @property
    def has_nothing_new(self) -> bool:
        experiment = self.experiment
        return is_all_learnt(
            experiment.task, experiment.source("EvalDataset"), self.dataset, experiment.facts
        )

    def score(self, model: Model, averages: Mapping[str, Any]) -> dict[str, float]:
        """The metrics of the model with its averaged weights."""
        self.latest = self._evaluate(model, averages)
        return self.latest.metrics

    def time_closing(self, model: Model) -> float:
        """About how many seconds the last evaluation and the report will take."""
        with as_saved(model, {}, self.ranks), self.ranks.no_timeout():
            predictor = self.experiment.predictor(model, "EvalReader")
            count = min(_BATCHES_TIMED * predictor.batch_size, len(self.dataset))
            list(predictor.run([self.dataset[0]]))  # the first call loads kernels
            start = time.monotonic()
            list(predictor.run(self.dataset[index] for index in range(count)))
            seconds = (time.monotonic() - start) / count * len(self.dataset) / self.ranks.size
        return _WRITING_SECONDS + (1 + _WRITING_SHARE) * seconds

    def write(self, model: Model, last_step: int) -> dict[str, float]:
        """Write the results of `best_model`, which is the one that gets exported, and return its metrics."""
        assert self.latest is not None
        best, run = self._of_best(model, self.latest, last_step), self.experiment.folder
        folder = self.experiment.settings.output_eval or run.path
        with self.ranks.no_timeout():
            if self.ranks.is_main:
                best.write(folder, run.metrics)
                log.info("%s", best.summary())
        return best.metrics

    def _of_best(self, model: Model, final: Evaluation, last_step: int) -> Evaluation:
        path = self.experiment.folder.weights(BEST)
        with self.ranks.no_timeout():
            is_earlier = self.ranks.is_main and read_description(path).get("step", last_step) != last_step
            weights = read_weights(path) if is_earlier else None
        if (weights := self.ranks.share(weights)) is None:
            return self._add_subject(final, FINAL, "These are the final weights.")
        score = self.experiment.task.selection_score
        subject = (
            f"This is {path.name}, from epoch {weights.description['epoch'] + 1}. The final weights have "
            f"{score} {final.metrics[score]:.3f}."
        )
        log.info("%s", subject)
        return self._add_subject(self._evaluate(model, weights.tensors), BEST, subject)

    def _add_subject(self, evaluation: Evaluation, checkpoint: str, subject: str) -> Evaluation:
        experiment = self.experiment
        weights, source = experiment.folder.weights(checkpoint).absolute(), experiment.parts["EvalDataset"]
        return replace(evaluation, subject=subject).of(experiment.model_name, weights, source, self.dataset)

    def _evaluate(self, model: Model, tensors: Mapping[str, Any]) -> Evaluation:
        experiment = self.experiment
        with as_saved(model, tensors, self.ranks):
            evaluator = experiment.task.evaluator(self.dataset, experiment.facts)
            evaluation = experiment.score(evaluator, experiment.predictor(model, "EvalReader"))
        if evaluation.verdict and "threshold" in evaluation.facts:  # which these weights are saved with
            return evaluation.with_verdict(
                replace(evaluation.verdict, threshold=evaluation.facts["threshold"])
            )
        return evaluation
