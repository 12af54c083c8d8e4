"""A trained model with its task and data, from a checkpoint or a bundle alike. A bundle needs no Paddle."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tqdm import tqdm

from ppcore.compat import paddleocr
from ppcore.compat.ignored_keys import drop_retired
from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.node import Node, Origin
from ppcore.config.overrides import Overrides, flag_origin, partition
from ppcore.config.plan import Plan
from ppcore.config.planner import Planner
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import register_packages, registered
from ppcore.data.dataset import Dataset
from ppcore.data.splits.holdout import split_as_trained
from ppcore.errors import UserError, raise_together
from ppcore.experiment.compose import Paths, data_paths
from ppcore.experiment.settings import Settings
from ppcore.processors.options import Options
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DESCRIPTION, Bundle, Description
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Facts, Task

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment

_BUNDLE_SOURCES = ("EvalDataset", "TestDataset")


class LoadedModel(Protocol):
    """What evaluation and inference ask of a model."""

    name: str
    path: Path  # of the checkpoint or the bundle
    task: Task
    facts: Facts
    settings: Settings
    is_main: bool  # of the ranks, if there are several
    history: Path | None  # where the run's `metrics.jsonl` would be

    def find_source(self, key: str) -> Any:
        """The object that says where a data set is, or None if nothing names that set."""

    def dataset(self, key: str) -> Dataset: ...

    def predictor(self, reader_key: str = "TestReader") -> Predictor: ...

    def predict_all(self, predictor: Predictor, dataset: Dataset) -> Sequence[Any]: ...


class CheckpointModel:
    """An experiment with its weights loaded. `options` are those of `predict`."""

    def __init__(self, experiment: "Experiment", options: Options | None = None) -> None:
        self.options: Options = options or {}
        self.experiment, self.model = experiment, experiment.trained_model()
        self.task, self.facts, self.settings = experiment.task, experiment.facts, experiment.settings
        self.name, self.path = experiment.model_name, experiment.weights_file
        self.is_main = experiment.ranks.is_main
        self.history: Path | None = experiment.weights_file.with_name("metrics.jsonl")

    def find_source(self, key: str) -> Any:
        return self.experiment.checked.parts.get(key)

    def dataset(self, key: str) -> Dataset:
        return self.experiment.dataset(key)

    def predictor(self, reader_key: str = "TestReader") -> Predictor:
        return self.experiment.predictor(self.model, reader_key).with_options(**self.options)

    def predict_all(self, predictor: Predictor, dataset: Dataset) -> Sequence[Any]:
        return self.experiment.predict_all(predictor, dataset)


class BundleModel:
    """A bundle on a runtime.

    The model is the bundle's own. A `config`, `data` and `overrides` choose the data and how it is scored.
    Overrides of the keys of `infer_cfg.yml`, such as `processor.threshold`, change those.
    `options` are those of `predict`.
    """

    is_main = True
    history: Path | None = None

    def __init__(
        self,
        path: str | Path,
        runtime: Runtime,
        *,
        config: Config | str | Path | None = None,
        data: Paths | None = None,
        overrides: Overrides | None = None,
        flags: Mapping[str, Any] | None = None,
        options: Options | None = None,
    ) -> None:
        own, overrides = partition(overrides, arguments_of(Description))
        self.bundle, self.runtime = Bundle.open(path, own), runtime
        if options and any(value is not None for value in options.values()):
            processor = self._predictor.with_options(**options).processor
            self._predictor.processor = processor
            self.bundle = replace(
                self.bundle, description=replace(self.bundle.description, processor=processor)
            )
        self.name, self.path = self.bundle.description.name, self.bundle.folder
        self.facts: Facts = self.bundle.description.facts
        register_packages("ppcore.data", "ppcore.tasks")
        stored = {**self.bundle.description.task, **self.bundle.description.datasets}
        origin, task_name = Origin(str(self.bundle.folder / DESCRIPTION)), stored.pop("name", None)
        if task_name not in registered:
            raise UserError(f"{origin}: ppcore has no task {task_name}. Upgrade it, or pass the --plugin.")
        task_class: type[Task] = registered[task_name]
        readable = dict.fromkeys(
            [*_BUNDLE_SOURCES, "output_eval", "encoding", "split_by", *arguments_of(task_class)]
        )

        chosen = Config(Node.of(stored, origin), self.bundle.description.name)
        if config is not None:
            given = config if isinstance(config, Config) else read_config(config)
            given = paddleocr.translate(given) if paddleocr.is_paddleocr(given) else given
            given = given.without(*(key for key in given if key not in readable))
            chosen = chosen.without(*given).overlaid(given)
        if data is not None:
            settings = task_class.data_settings(data_paths(data))
            sources = {key: settings[key] for key in _BUNDLE_SOURCES if settings.get(key) is not None}
            chosen = chosen.without(*settings).override(sources, flag_origin("data"))
        chosen = chosen.with_flags(flags or {}).with_overrides(overrides)
        raise_together(
            f"{chosen.origin(key)}: {key} has no effect on a bundle. "
            f"Set image_size, processor, {', '.join(name for name in readable if name != key)}."
            for key in chosen
            if key not in readable or (key == "tiles" and chosen.origin(key).is_given)
        )
        chosen, faults = drop_retired(chosen)
        raise_together(faults)
        self._planner = Planner(chosen)
        self.task: Task = self._build(self._planner.plan_class(task_class))
        self.settings: Settings = self._build(self._planner.plan_class(Settings))

    @cached_property
    def _predictor(self) -> Predictor:
        return self.runtime.predictor(self.bundle)

    def _build(self, plan: Plan | None) -> Any:
        faults, self._planner.faults = self._planner.faults, []
        raise_together(faults)
        return plan and plan.build()

    def find_source(self, key: str) -> Any:
        return self._build(self._planner.plan_key(key))

    def dataset(self, key: str) -> Dataset:
        if (source := self.find_source(key)) is None:
            raise UserError(
                f"{self.bundle.folder}: names no {key}. Pass --data with a set that has that split."
            )
        return self.task.load(split_as_trained(source, self.facts), self.facts)

    def predictor(self, reader_key: str = "TestReader") -> Predictor:
        predictor = copy(self._predictor)
        if reader_key == "EvalReader":  # padding depends on the batch, so the score may too
            predictor.batch_size = self.bundle.description.eval_batch_size
        return predictor

    def predict_all(self, predictor: Predictor, dataset: Dataset) -> Sequence[Any]:
        indices = tqdm(range(len(dataset)), "evaluating", leave=False, disable=None)
        return list(predictor.run(dataset[index] for index in indices))
