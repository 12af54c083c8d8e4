"""A trained model with its task and data, from a checkpoint or a bundle alike. A bundle needs no Paddle."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.config import Config
from ppcore.config.node import Node
from ppcore.config.overrides import flag_origin
from ppcore.config.plan import Plan
from ppcore.config.planner import Planner
from ppcore.data.dataset import Dataset
from ppcore.errors import UserError, raise_together
from ppcore.experiment.scoring import score
from ppcore.experiment.settings import Settings
from ppcore.processors.options import Options
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import Bundle
from ppcore.runtime.inputs import describe_input
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Facts, Task
from ppcore.tasks.evaluation import Evaluation, Evaluator
from ppcore.tasks.unseen import load_unseen
from ppcore.weights.files import read_description, read_stored, write_stored

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment
    from ppcore.experiment.slim_plan import SlimPlan
    from ppcore.modeling.model import Model


class LoadedModel(ABC):
    """What `open_model` gives."""

    name: str
    path: Path  # of the checkpoint or the bundle
    task: Task
    facts: Facts
    settings: Settings
    is_main: bool = True  # of the ranks, if there are several
    history: Path | None = None  # where the run's `metrics.jsonl` would be

    @property
    def files(self) -> list[Path]:
        """Those that hold the network."""
        return [self.path]

    @property
    def takes(self) -> Mapping[str, Any]:
        """What an input is, as `runtime.inputs` describes it."""
        return describe_input(self.task.example_input(self.facts))

    @property
    def gives_verdicts(self) -> bool:
        return self.task.gives_verdicts

    def evaluator(self, dataset: Dataset) -> Evaluator:
        return self.task.evaluator(dataset, self.facts)

    @property
    def can_store_facts(self) -> bool:
        return False

    def store_facts(self, facts: Facts) -> None:
        """Change some of them on the disk, such as `threshold`. The network stays as it is."""
        raise NotImplementedError

    @abstractmethod
    def find_source(self, key: str) -> Any:
        """The object that says where a data set is, or None if nothing names that set."""

    @abstractmethod
    def dataset(self, key: str) -> Dataset:
        """Read a data set, in the model's terms."""

    def calibration_set(self) -> Dataset:
        """The examples from which scales for INT8 may be learnt."""
        return self.dataset("TrainDataset")

    @abstractmethod
    def predictor(self, reader_key: str = "TestReader") -> Predictor: ...

    @abstractmethod
    def score(self, evaluator: Evaluator) -> Evaluation:
        """Predict for the evaluator's data set, and return its result."""


class CheckpointModel(LoadedModel):
    """An experiment's network, in eval mode, with the weights at `path`. `options` are `predict`'s."""

    def __init__(
        self, experiment: "Experiment", network: "Model", slim_plan: "SlimPlan", path: Path, options: Options
    ) -> None:
        self.experiment, self.network, self.slim_plan, self.options = experiment, network, slim_plan, options
        self.task, self.facts, self.settings = experiment.task, experiment.facts, experiment.settings
        self.name, self.path, self.is_main = experiment.model_name, path, experiment.ranks.is_main
        self.history = path.with_name("metrics.jsonl")

    @property
    def can_store_facts(self) -> bool:
        return self.path.is_file() and "facts" in read_description(self.path)

    def store_facts(self, facts: Facts) -> None:
        self.task.with_threshold(self.predictor().processor, facts)  # which refuses what it could not use
        contents, description = read_stored(self.path)
        description["facts"].update(facts)
        write_stored(self.path.resolve(), contents, description)

    def find_source(self, key: str) -> Any:
        return self.experiment.parts.get(key)

    def dataset(self, key: str) -> Dataset:
        return self.experiment.dataset(key)

    def predictor(self, reader_key: str = "TestReader") -> Predictor:
        return self.experiment.predictor(self.network, reader_key).with_options(**self.options)

    def score(self, evaluator: Evaluator) -> Evaluation:
        return self.experiment.score(evaluator, self.predictor("EvalReader"))


class BundleModel(LoadedModel):
    """A bundle on a runtime. `config` chooses the data and how it is scored; `options` are `predict`'s."""

    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime,
        task_class: type[Task],
        config: Config,
        options: Options,
        data: Sequence[Path] = (),
    ) -> None:
        self.bundle, self.runtime, self._data = bundle, runtime, data
        if any(value is not None for value in options.values()):
            processor = self._predictor.with_options(**options).processor
            self._predictor.processor = processor
            self.bundle = replace(bundle, description=replace(bundle.description, processor=processor))
        self.name, self.path, self.facts = bundle.description.name, bundle.folder, bundle.description.facts
        self._planner = Planner(config)
        self.task = self._build(self._planner.plan_class(task_class))
        self.settings = self._build(self._planner.plan_class(Settings))

    @cached_property
    def _predictor(self) -> Predictor:
        return self.runtime.predictor(self.bundle)

    def _build(self, plan: Plan | None) -> Any:
        faults, self._planner.faults = self._planner.faults, []
        raise_together(faults)
        return plan and plan.build()

    @property
    def files(self) -> list[Path]:
        return sorted(self.path.glob("model.*"))

    @property
    def takes(self) -> Mapping[str, Any]:
        return self.bundle.description.takes

    @property
    def can_store_facts(self) -> bool:
        return True

    def store_facts(self, facts: Facts) -> None:
        stored = Bundle.open(self.path).description  # without the options of this one request
        processor = self.task.with_threshold(stored.processor, facts)
        replace(stored, facts={**stored.facts, **facts}, processor=processor).write(self.path)

    def find_source(self, key: str) -> Any:
        return self._build(self._planner.plan_key(key))

    def dataset(self, key: str) -> Dataset:
        if (source := self.find_source(key)) is None:
            raise UserError(f"{self.path}: names no {key}. Pass --data with a set that has that split.")
        return load_unseen(self.task, source, self.facts)

    @property
    def given_sets(self) -> Mapping[str, Any]:
        """The settings that `--data` stands for. Only they can name a training set."""
        return self.task.data_settings(list(self._data)) if self._data else {}

    def calibration_set(self) -> Dataset:
        plan = Planner(Config(Node.of(self.given_sets, flag_origin("data")), "")).plan_key("TrainDataset")
        if plan is None:
            raise UserError(
                f"{self.path}: a bundle names no training set to calibrate on. Pass one as --data."
            )
        return self.task.load(plan.build(), self.facts)

    def predictor(self, reader_key: str = "TestReader") -> Predictor:
        predictor = copy(self._predictor)
        if reader_key == "EvalReader":  # padding depends on the batch, so the score may too
            predictor.batch_size = self.bundle.description.eval_batch_size
        return predictor

    def score(self, evaluator: Evaluator) -> Evaluation:
        return score(evaluator, self.predictor("EvalReader"))
