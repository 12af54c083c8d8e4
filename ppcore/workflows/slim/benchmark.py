"""Scoring and timing exported models, as a user would run them."""

import os
import platform
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ppcore.config import Config
from ppcore.data.dataset import Dataset
from ppcore.engine.device import on_device
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.opening import open_checkpoint
from ppcore.experiment.resolving import ALONE
from ppcore.experiment.scoring import score
from ppcore.exporter.formats import Choices
from ppcore.report.slim import Measured, SlimReport
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import ONNX, Bundle
from ppcore.slim.rounding import remove_rounding
from ppcore.slim.scales import Learnt
from ppcore.tasks.base import Facts, Task
from ppcore.workflows.export import export_checkpoint

_TIMED_SAMPLES, _ROUNDS = 16, 3


def export_float(config: Config, output_dir: Path) -> tuple[Bundle, list[Learnt]]:
    """The float bundle of a config's `weights`, and any scales that they have learnt."""
    with on_device("cpu"):  # where exports are checked
        loaded = open_checkpoint(CheckedConfig.of(config), ALONE)
        learnt = remove_rounding(loaded.network)
        return export_checkpoint(loaded, output_dir, Choices()), learnt


def drawn(dataset: Dataset, count: int, seed: int = 0) -> list[int]:
    """The indices of at most `count` examples, the same in every run."""
    return sorted(np.random.default_rng(seed).permutation(len(dataset))[:count].tolist())


class BundleEvaluator:
    """Measures the bundles of one task on one engine."""

    def __init__(self, task: Task, facts: Facts, runtime: Runtime) -> None:
        # Sessions take turns here, and the idle ones must not spin on the cores.
        self.task, self.facts, self.runtime = task, facts, replace(runtime, shares_cores=True)

    def score(self, bundle: Bundle, dataset: Dataset) -> float:
        return self.scores(bundle, dataset)[0]

    def scores(self, bundle: Bundle, dataset: Dataset) -> list[float]:
        """Each of the task's `slim_scores`."""
        predictor = self.runtime.predictor(bundle)
        predictor.batch_size = bundle.description.eval_batch_size
        evaluation = score(self.task.evaluator(dataset, self.facts), predictor)
        return [evaluation.metrics[name] for name in self.task.slim_scores(dataset)]

    def drop(self, before: float, after: float) -> float:
        """Points of a score. An error has the data's own units, so its growth is given as a share."""
        return before - after if self.task.higher_is_better else (after - before) / max(before, 1e-12)

    def latencies(self, bundles: Sequence[Bundle], dataset: Dataset) -> list[float]:
        """Milliseconds from one input, as a file where it is one, to what `predict` returns.

        The models take turns and each input counts with its best time, so other work disturbs little.
        """
        predictors = [self.runtime.predictor(bundle).for_selection() for bundle in bundles]
        indices = drawn(dataset, _TIMED_SAMPLES)
        # On one thread, processor time is the latency, less any wait for a busy machine.
        clock = time.process_time if self.runtime.threads == 1 else time.perf_counter
        seconds = np.zeros((_ROUNDS, len(bundles), len(indices)))
        for turn, model, place in np.ndindex(seconds.shape):
            sample, start = dataset[indices[place]], clock()
            next(predictors[model].run([sample]))
            seconds[turn, model, place] = clock() - start
        return (1000 * seconds.min(axis=0).mean(axis=1)).tolist()

    def compare(
        self,
        verb: str,
        bundles: Mapping[str, Bundle],
        dataset: Dataset,
        split: str,
        scores: Mapping[str, float] | None = None,
    ) -> SlimReport:
        """A report with the first bundle as baseline and the last as result. `scores` may be known."""
        times = self.latencies(list(bundles.values()), dataset)
        rows = [
            Measured(name, scores[name] if scores else self.score(bundle, dataset), latency, size_of(bundle))
            for (name, bundle), latency in zip(bundles.items(), times, strict=True)
        ]
        machine = (
            f"{platform.machine()}, {self.runtime.threads or os.cpu_count()} threads, {self.runtime.backend}"
        )
        drop = self.drop(rows[0].score, rows[-1].score)
        return SlimReport(verb, self.task.slim_scores(dataset)[0], split, machine, rows[0], rows[-1], drop)


def size_of(bundle: Bundle) -> int:
    return bundle.file(ONNX).stat().st_size
