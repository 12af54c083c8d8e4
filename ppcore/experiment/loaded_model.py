"""A trained model with its task and data, from a checkpoint or a bundle alike. A bundle needs no Paddle."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tqdm import tqdm

from ppcore.compat import paddleocr
from ppcore.compat.retired import drop_retired
from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.node import Node, Origin
from ppcore.config.plan import Plan
from ppcore.config.planner import Planner
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import register_packages, registered
from ppcore.data.dataset import Dataset
from ppcore.errors import UserError, raise_together
from ppcore.experiment.settings import Settings
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DESCRIPTION, Bundle
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Facts, Task

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment

_BUNDLE_SOURCES = ("EvalDataset", "TestDataset")


class LoadedModel(Protocol):
    """What evaluation and inference ask of a model."""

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
    """An experiment with its weights loaded."""

    def __init__(self, experiment: "Experiment") -> None:
        self.experiment, self.model = experiment, experiment.trained_model()
        self.task, self.facts, self.settings = experiment.task, experiment.facts, experiment.settings
        self.is_main = experiment.ranks.is_main
        self.history: Path | None = experiment.weights_file.with_name("metrics.jsonl")

    def find_source(self, key: str) -> Any:
        return self.experiment.checked.parts.get(key)

    def dataset(self, key: str) -> Dataset:
        return self.experiment.dataset(key)

    def predictor(self, reader_key: str = "TestReader") -> Predictor:
        return self.experiment.predictor(self.model, reader_key)

    def predict_all(self, predictor: Predictor, dataset: Dataset) -> Sequence[Any]:
        return self.experiment.predict_all(predictor, dataset)


class BundleModel:
    """A bundle on an engine.

    The model is the bundle's own. A `config`, `data` and `options` choose the data and how it is scored,
    and options that start with `processor.` change the pre- and post-processing.
    """

    is_main = True
    history: Path | None = None

    def __init__(
        self,
        path: str | Path,
        runtime: Runtime,
        *,
        config: str | None = None,
        data: Path | None = None,
        options: Sequence[str] = (),
        flags: Mapping[str, Any] | None = None,
    ) -> None:
        own = [option for option in options if option.startswith("processor.")]
        self.bundle, self.runtime = Bundle.open(path, options=own), runtime
        self.facts: Facts = self.bundle.description.facts
        register_packages("ppcore.data", "ppcore.tasks")
        stored = {**self.bundle.description.task, **self.bundle.description.datasets}
        origin, task_name = Origin(str(self.bundle.folder / DESCRIPTION)), stored.pop("name", None)
        if task_name not in registered:
            raise UserError(f"{origin}: ppcore has no task {task_name}. Upgrade it, or pass the --plugin.")
        task_class = registered[task_name]
        readable = (*_BUNDLE_SOURCES, "output_eval", *arguments_of(task_class))

        chosen = Config(Node.of(stored, origin), self.bundle.description.name)
        if config is not None:
            given = read_config(config)
            given = paddleocr.translate(given) if paddleocr.is_paddleocr(given) else given
            given = given.without(*(key for key in given if key not in readable))
            chosen = chosen.without(*given).overlaid(given)
        if data is not None:
            chosen = _with_data(chosen, task_class, data.expanduser())
        chosen = chosen.override({key: value for key, value in (flags or {}).items() if value is not None})
        chosen = chosen.with_options([option for option in options if option not in own])
        raise_together(
            f"{chosen.origin(key)}: {key} has no effect on a bundle. Set processor, {', '.join(readable)}."
            for key in chosen
            if key not in readable
        )
        chosen, faults = drop_retired(chosen)
        raise_together(faults)
        self._planner = Planner(chosen)
        self.task: Task = self._build(self._planner.plan_class(task_class))
        self.settings: Settings = self._build(self._planner.plan_class(Settings))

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
        return self.task.load(source, self.facts)

    def predictor(self, reader_key: str = "TestReader") -> Predictor:
        predictor = self.runtime.predictor(self.bundle)
        if reader_key == "EvalReader":  # padding depends on the batch, so the score may too
            predictor.batch_size = self.bundle.description.eval_batch_size
        return predictor

    def predict_all(self, predictor: Predictor, dataset: Dataset) -> Sequence[Any]:
        indices = tqdm(range(len(dataset)), "evaluating", leave=False, disable=None)
        return list(predictor.run(dataset[index] for index in indices))


def _with_data(config: Config, task_class: type[Task], path: Path) -> Config:
    if not path.exists():
        raise UserError(f"{path}: there is no such file or folder. Check the path given as --data.")
    settings = task_class.data_settings([path.absolute()])
    sources = {key: settings[key] for key in _BUNDLE_SOURCES if settings.get(key) is not None}
    return config.without(*settings).override(sources, "--data")
