"""A checked config, and the objects that it describes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import paddle
from paddle import nn
from tqdm import tqdm

from ppcore.config import Config
from ppcore.data.dataset import Dataset
from ppcore.data.splits.holdout import split_as_trained
from ppcore.engine.device import choose_workers, gpu_is_available, on_gpu, use_device
from ppcore.engine.distributed import Ranks
from ppcore.engine.model_backend import LiveModel
from ppcore.engine.run_folder import FINAL, RunFolder
from ppcore.errors import UserError
from ppcore.experiment.checked_config import SOURCES, CheckedConfig
from ppcore.experiment.recipe import as_trained, fitted, with_network_of
from ppcore.experiment.settings import Settings
from ppcore.experiment.slim_plan import SlimPlan
from ppcore.kernels import tuned_for_batches
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Evaluation, Facts, Task
from ppcore.tasks.detection.recipe import Choice, QuickRecipe
from ppcore.weights.fetch import DownloadError, fetch
from ppcore.weights.files import Weights, read_description, read_weights
from ppcore.weights.freeze import freeze_patterns, select
from ppcore.weights.load import load_leniently, load_strictly

log = logging.getLogger(__name__)


class Experiment:
    """One config's model, data and task."""

    checked: CheckedConfig
    settings: Settings
    task: Task

    def __init__(self, config: Config) -> None:
        self._reconfigure(config)
        self.folder = RunFolder(self.settings.save_dir.expanduser() / config.name)
        self.facts: Facts = {}
        self._resumed_facts: Facts = {}
        self.plan = SlimPlan()
        self.loaded: set[str] = set()  # the tensors that pretrained weights filled

    @property
    def config(self) -> Config:
        """The resolved config, with what the facts have added."""
        return self.checked.config

    @property
    def model_name(self) -> str:
        """For reports: the config's name, and its network's."""
        return f"{self.config.name} ({self.checked.plans['architecture'].cls.__name__})"

    @cached_property
    def ranks(self) -> Ranks:
        """Choose the device, and meet the other processes if this one was launched with any."""
        settings = self.settings
        wanted = settings.device == "gpu" or (settings.device == "auto" and settings.use_gpu is not False)
        found = wanted and gpu_is_available()
        if settings.device == "gpu" and not found:
            raise UserError(
                f"{self.config.origin('device')}: device is gpu, but Paddle finds none. Install its GPU "
                "build as the README says, or pass -o device=auto."
            )
        if wanted and settings.use_gpu and not found:
            log.warning("NO GPU FOUND. use_gpu is true, but this runs on the CPU, which is far slower.")
        use_device(found)
        return Ranks.join()

    def alone(self) -> Self:
        """Make this a helper of another experiment: it stays on the device in use, and meets no rank."""
        self.ranks = Ranks()
        return self

    def adopt(self, facts: Facts) -> None:
        """Fit the config to what is known of the data."""
        self.facts = facts
        self.checked = self.checked.with_data_settings(self.task.model_settings(facts))

    def learn_facts(self, examples: Any, start: Mapping[str, Any] | None = None) -> None:
        """Fit the config to its training set. `start` describes the weights that are to be fine-tuned."""
        choices: list[Choice] = []
        if "recipe" in self.checked.plans:
            if not (isinstance(self.checked.parts["recipe"], QuickRecipe) and self.task.finds_objects):
                raise UserError(f"{self.config.origin('recipe')}: recipe takes QuickRecipe, for a detector.")
            self._reconfigure(with_network_of(self.checked, start or {}))
            config, choices = fitted(self.checked, examples)
            self._reconfigure(config)
        facts = self.task.learn_facts(examples, self.checked.plans)
        if split_by := getattr(self.source("TrainDataset"), "split_by", None):
            facts = {**facts, "split_by": split_by}
        self.adopt({**facts, "recipe": [choice._asdict() for choice in choices]} if choices else facts)

    def note_training_files(self) -> None:
        """For a trained model that is to learn more: score it only on what these files hold out."""
        self.facts = {
            **self.facts,
            **self.task.also_learnt(self.checked.parts.get("TrainDataset"), self.facts),
        }

    def follow_checkpoint(self, description: Mapping[str, Any]) -> None:
        """Take the split that this checkpoint was trained with, and what a recipe chose for it."""
        self._resumed_facts = description.get("facts") or {}
        if "recipe" in self.checked.plans:
            self._reconfigure(as_trained(self.checked, description))

    def _reconfigure(self, config: Config) -> None:
        self.checked = CheckedConfig.of(config)
        self.settings = self.checked.parts["settings"]
        self.task = self.checked.parts["task"]

    def describe_pretrained(self) -> dict[str, Any]:
        """What `pretrain_weights` says of itself, if it is a checkpoint of ppcore's on this machine."""
        path = Path(self.settings.pretrain_weights or "").expanduser()
        return read_description(path) if path.is_file() else {}

    def adopt_stated_facts(self) -> None:
        """For a model that has not been trained here: go by what the config says."""
        sources = {key: self.checked.parts[key] for key in SOURCES if key in self.checked.parts}
        self.adopt(self.task.stated_facts(sources, self.checked.plans))

    def source(self, key: str) -> Any:
        """The object that says where `TrainDataset` or `EvalDataset` is."""
        if key not in self.checked.parts:
            origin = self.config.origin(key)
            raise UserError(f"{origin}: there is no {key}. Pass --data with a set that has that split.")
        return split_as_trained(self.checked.parts[key], self.facts or self._resumed_facts)

    def dataset(self, key: str) -> Dataset:
        """Read a data set, in the terms of the facts once there are any."""
        return self.task.load(self.source(key), self.facts or None)

    def build_model(self) -> nn.Layer:
        """A new model, with the initial weights that the seed decides."""
        paddle.seed(self.settings.seed)
        return self.checked.plans["architecture"].build()

    def load_pretrained(self, model: nn.Layer) -> nn.Layer:
        """Load what fits of `pretrain_weights` into a new model, which takes their shape if they are slim."""
        class_names = self.facts.get("class_names", ())
        for part, location in getattr(model, "pretrained_parts", {}).items():
            found = load_leniently(getattr(model, part), self._pretrained(location), class_names)
            self.loaded.update(f"{part}.{name}" for name in found.paired)
        if self.settings.pretrain_weights:
            weights = self._pretrained(self.settings.pretrain_weights)
            self.plan = SlimPlan.stored_in(weights.description)
            model = self.plan.replay(model)
            self.loaded.update(load_leniently(model, weights, class_names).paired)
        return model

    def _pretrained(self, location: str) -> Weights:
        try:
            return read_weights(fetch(location))
        except DownloadError as error:
            raise UserError(
                f"{self.config.origin('pretrain_weights')}: {error} Fetch the file another way and pass "
                "-o pretrain_weights=FILE, or train from scratch with -o pretrain_weights=null."
            ) from None

    def frozen_names(self, model: nn.Layer) -> list[str]:
        """The tensors that `freeze` chooses."""
        patterns = list(freeze_patterns(self.settings.freeze))
        return select(model, patterns, str(self.config.origin("freeze")))

    @property
    def weights_location(self) -> str | Path:
        return self.settings.weights or self.folder.weights(FINAL)

    @cached_property
    def weights_file(self) -> Path:
        """The file that `weights` names."""
        try:
            return fetch(self.weights_location)
        except DownloadError as error:
            raise UserError(f"{error} Fetch the file another way, and pass it as --weights FILE.") from None

    def trained_model(self) -> nn.Layer:
        """The model with `weights` loaded, in eval mode. The facts become the checkpoint's own."""
        with self.ranks.no_timeout():
            weights = read_weights(self.weights_file) if self.ranks.is_main else None
        weights = self.ranks.share(weights)
        assert weights is not None
        self.follow_checkpoint(weights.description)
        if facts := weights.description.get("facts"):
            # A config file may still have the class count of other data; an option is meant.
            keys = self.task.model_settings(facts)
            stale = [key for key in keys if not self.config.origin(key).is_given]
            self.checked = CheckedConfig.of(self.config.without(*stale))
            self.adopt(facts)
        else:
            self.adopt_stated_facts()
        self.plan = SlimPlan.stored_in(weights.description)
        model = self.plan.replay(self.build_model())
        load_strictly(model, weights)
        model.eval()
        return model

    def predictor(self, model: nn.Layer, reader_key: str = "TestReader") -> Predictor:
        """Prediction with the live model. A config with one of the two readers uses it for both."""
        written = [key for key in (reader_key, "EvalReader", "TestReader") if key in self.config]
        reader = self.checked.parts[written[0] if written else reader_key]
        processor = self.task.processor(model, reader, self.facts)
        return Predictor(processor, LiveModel(model, self.settings.fast_kernels), reader.batch_size)

    def predict_all(self, predictor: Predictor, dataset: Dataset) -> Sequence[Any]:
        """A prediction for every sample. The ranks share out whole batches, so each is what it is alone."""
        ranks, size = self.ranks, predictor.batch_size
        if on_gpu():  # a CPU has no cores to spare
            predictor = copy(predictor)
            predictor.workers, _ = choose_workers(self.settings.worker_num, "thread")
        own = [index for index in range(len(dataset)) if index // size % ranks.size == ranks.rank]
        shown: Iterable[int] = tqdm(own, "evaluating", leave=False, disable=None if ranks.is_main else True)
        with ranks.no_timeout(), tuned_for_batches():
            found = dict(zip(own, predictor.run(dataset[index] for index in shown), strict=True))
        everyone = {index: value for part in ranks.gather(found) for index, value in part.items()}
        return [everyone[index] for index in range(len(dataset))]

    def evaluate(self, model: nn.Layer, dataset: Dataset) -> Evaluation:
        """Score the model, which must be in eval mode. Every rank gets the same result."""
        predictions = self.predict_all(self.predictor(model, "EvalReader"), dataset)
        with self.ranks.no_timeout():
            return self.task.evaluate(dataset, predictions, self.facts)
