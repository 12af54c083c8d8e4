"""A config that has been fitted to the facts of its data, and the objects that it describes."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from importlib.metadata import version
from types import MappingProxyType
from typing import Any, Self

import paddle

from ppcore.data.dataset import Dataset
from ppcore.engine.device import choose_workers
from ppcore.engine.distributed import Ranks
from ppcore.engine.model_backend import LiveModel
from ppcore.engine.run_folder import RunFolder
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.scoring import score, score_on_ranks
from ppcore.kernels import tuned_for_batches
from ppcore.kernels.capabilities import on_accelerator
from ppcore.modeling.model import Model
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Facts
from ppcore.tasks.evaluation import Evaluation, Evaluator
from ppcore.tasks.unseen import load_unseen
from ppcore.weights.freeze import freeze_patterns, select


@dataclass(frozen=True)
class Experiment(CheckedConfig):
    """What `resolve` gives: nothing in it is left open, and nothing in it changes."""

    facts: Facts
    ranks: Ranks

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.run_path)

    @property
    def model_name(self) -> str:
        """For reports: the config's name, and its network's."""
        return f"{self.config.name} ({self.plans['architecture'].cls.__name__})"

    def with_facts(self, more: Mapping[str, Any]) -> Self:
        """A copy with further facts, from which no setting follows."""
        return replace(self, facts=MappingProxyType({**self.facts, **more}))

    def describe(self) -> dict[str, Any]:
        """What a checkpoint holds besides its tensors."""
        config = self.config
        return {
            "ppcore": version("ppcore"),
            "name": config.name,
            "config": dict(config),
            "facts": {**self.facts},
        }

    def dataset(self, key: str) -> Dataset:
        """Read `TrainDataset` or `EvalDataset`, in the terms of the facts."""
        return load_unseen(self.task, self.source(key), self.facts)

    def build_model(self) -> Model:
        """A new model, with the initial weights that the seed decides."""
        paddle.seed(self.settings.seed)
        return self.plans["architecture"].build()

    def frozen_names(self, model: Model) -> list[str]:
        """The tensors that `freeze` chooses."""
        patterns = list(freeze_patterns(self.settings.freeze))
        return select(model, patterns, str(self.config.origin("freeze")))

    def predictor(self, model: Model, reader_key: str = "TestReader") -> Predictor:
        """Prediction with the live model. A config with one of the two readers uses it for both."""
        written = [key for key in (reader_key, "EvalReader", "TestReader") if key in self.config]
        reader = self.parts[written[0] if written else reader_key]
        processor = self.task.processor(model, reader, self.facts)
        return Predictor(processor, LiveModel(model, self.settings.fast_kernels), reader.batch_size)

    def score(self, evaluator: Evaluator, predictor: Predictor) -> Evaluation:
        """Score a live model, which must be in eval mode. Every rank gets the same result."""
        if on_accelerator():  # a CPU has no cores to spare
            predictor = copy(predictor)
            predictor.workers, _ = choose_workers(self.settings.worker_num, "thread")
        with tuned_for_batches():
            if self.ranks.size == 1:
                return score(evaluator, predictor)
            return score_on_ranks(evaluator, predictor, self.ranks)
