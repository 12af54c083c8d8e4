"""Setting a model's tensors from its data in one go, for a task that learns without gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from ppcore.data.checking.problems import Problems
from ppcore.processors.base import Processor
from ppcore.structures import Array, Batch
from ppcore.tasks.evaluation import Evaluation

Features: TypeAlias = Callable[[Batch], Array]
"""Runs the model's `features` on a preprocessed batch."""


@dataclass(frozen=True)
class Fit:
    """What a model has learnt."""

    tensors: Mapping[str, Array]  # by their names in the model. The others stay as pretrained
    facts: Mapping[str, Any]
    evaluation: Evaluation  # by cross-validation: the run's result, if there is no other data to score
    problems: Problems  # of the training set, which only the model could see
    summary: str  # for the console


class Fitter(ABC):
    """Takes the trainer's place. The run around it is the same: its folder, checkpoints and evaluation."""

    @abstractmethod
    def fit(self, model: Any, dataset: Any, processor: Processor, features: Features) -> Fit:
        """Learn from a training set, whose samples `processor` prepares as it does for prediction."""
