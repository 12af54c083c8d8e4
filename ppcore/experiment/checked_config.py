"""A whole config, checked: a plan for each of its parts."""

import importlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ppcore.compat.families import refuse_lacking_family
from ppcore.compat.ignored_keys import drop_retired
from ppcore.compat.renamed_keys import restate
from ppcore.compat.slim import refuse_slim_file
from ppcore.config import Config
from ppcore.config.plan import Plan
from ppcore.config.planner import Planner
from ppcore.config.plugins import load_plugins
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import register_packages, registered
from ppcore.config.upgrading import outdated_settings
from ppcore.data.splits.holdout import split_as_trained
from ppcore.errors import UserError, missing_extra, raise_together
from ppcore.experiment.settings import Settings
from ppcore.tasks.base import Facts, Task

SOURCES = ("TrainDataset", "EvalDataset", "TestDataset")
_NAMED = ("architecture", "recipe", *SOURCES)  # the keys whose value names a class
SECTIONS = ("TrainReader", "EvalReader", "TestReader", "LearningRate", "OptimizerBuilder")
OPTIONAL_SECTIONS = ("Distill", "Prune", "Quantize")


# Paddle says these to everyone: on import, in `split` and its like, in a batch norm, and while it traces.
_STOCK_WARNINGS = "No ccache found|Non compatible API|When training, we now|Value do not have 'place'"


@cache
def register_all() -> None:
    """Fill the registry with ppcore's own modules and the installed plugins'."""
    warnings.filterwarnings("ignore", rf"\s*({_STOCK_WARNINGS})", module="paddle")
    try:
        import paddle  # noqa: F401
    except ModuleNotFoundError:
        raise missing_extra("PaddlePaddle", "cpu") from None
    packages = ("ops", "processors", "tracking", "data", "modeling", "engine", "tasks")
    register_packages(*(f"ppcore.{name}" for name in packages))
    for name in ("settings", "paired"):  # not the whole package, parts of which import onnx
        importlib.import_module(f"ppcore.slim.{name}")
    load_plugins()


@dataclass(frozen=True)
class CheckedConfig:
    """A config with nothing in it that goes unread, and its plans by top-level key."""

    config: Config
    plans: Mapping[str, Plan]
    parts: Mapping[str, Any]  # the objects themselves, but for the model

    @staticmethod
    def of(config: Config) -> "CheckedConfig":
        """Check a config, and raise all its faults together."""
        register_all()
        refuse_lacking_family(config)
        refuse_slim_file(config)
        raise_together(outdated_settings(config))
        as_written = restate(config)
        config, retired_faults = drop_retired(as_written)
        config = _later_choice_wins(config)
        planner = Planner(config)
        planner.faults += retired_faults
        sections = [*SECTIONS, *(key for key in OPTIONAL_SECTIONS if config.get(key) is not None)]
        plans = {key: plan for key in (*_NAMED, *sections, "settings") if (plan := _plan(planner, key))}
        architecture = plans.get("architecture")
        if task_class := architecture and task_class_of(architecture.cls):
            plans["task"] = planner.plan_class(task_class)
            planner.faults += _recipe_faults(plans.get("recipe"), task_class)
        elif architecture:
            planner.faults.append(
                f"{architecture.origin}: {architecture.cls.__name__} is not an architecture. One derives "
                "from ppcore.modeling.model.Model, and has the name of a registered task as its `task`."
            )
        elif config.get("architecture") is None:
            planner.faults.append(
                f"{config.origin('architecture')}: there is no architecture. Add one, or a _BASE_ with one."
            )

        choices = architecture.choices() if architecture else [planner.whole]
        unused = planner.account_for_unused(max(choices, key=lambda origin: origin.layer), as_written)
        # Constructors check values, so all but the model are built now, to report everything at once.
        built: dict[str, Any] = {}
        for key in [key for key in plans if key != "architecture" and plans[key].is_sound]:
            try:
                built[key] = plans[key].build()
            except UserError as error:
                planner.faults.append(str(error))
        raise_together(planner.faults)
        return CheckedConfig(config.without(*unused), MappingProxyType(plans), MappingProxyType(built))

    @property
    def settings(self) -> Settings:
        return self.parts["settings"]

    @property
    def task(self) -> Task:
        return self.parts["task"]

    @property
    def run_path(self) -> Path:
        """The folder that a run of this config writes to."""
        return self.settings.save_dir.expanduser() / self.config.name

    def source(self, key: str, facts: Facts | None = None) -> Any:
        """The object that says where `TrainDataset` or `EvalDataset` is, split as for a model's `facts`."""
        if key not in self.parts:
            origin = self.config.origin(key)
            raise UserError(f"{origin}: there is no {key}. Pass --data with a set that has that split.")
        return split_as_trained(self.parts[key], facts)

    def stated_facts(self) -> Facts:
        """What the config says of the data, for a model that has not been trained here."""
        return self.task.stated_facts(
            {key: self.parts[key] for key in SOURCES if key in self.parts}, self.plans
        )

    def build_model(self) -> Any:
        """The model alone. If the config leaves its shape to a dictionary or a checkpoint, that is read."""
        values = (
            self.task.model_settings(self.stated_facts()) if self.task.leaves_model_open(self.config) else {}
        )
        return self.with_data_settings(values).plans["architecture"].build()

    def with_data_settings(self, values: Mapping[str, Any], overrules_files: bool = False) -> "CheckedConfig":
        """With the values that follow from the data. Only the parts that read them are planned again.

        A config that states another value is at fault. With `overrules_files`, a top-level key is so only
        if an option has set it.
        """
        model = list(self.plans["architecture"].walk())
        origins = map(self.config.origin, values if overrules_files else ())
        overruled = [origin for origin in origins if not origin.is_given]
        raise_together(
            f"{plan.origins[key]}: {key} is {plan.arguments[key]}, but the data has {value}. "
            f"Remove {key}, and it follows the data."
            for plan in model
            for key, value in values.items()
            if plan.arguments.get(key, value) not in (value, "auto") and plan.origins[key] not in overruled
        )
        wanted = {key for plan in model for key in arguments_of(plan.cls)}
        used = {key: value for key, value in values.items() if key in wanted or "." in key}
        config = self.config.override(used, "the data")
        if config == self.config:
            return self
        planner = Planner(config)
        plans = {
            key: planner.plan_class(type(self.task)) if key == "task" else _plan(planner, key)
            for key, whole in self.plans.items()
            if key == "architecture" or any(used.keys() & arguments_of(plan.cls) for plan in whole.walk())
        }
        raise_together(planner.faults)
        parts = {key: plan.build() for key, plan in plans.items() if key != "architecture"}
        return CheckedConfig(
            config, MappingProxyType({**self.plans, **plans}), MappingProxyType({**self.parts, **parts})
        )


def task_class_of(architecture: type | None) -> type[Task] | None:
    """The task that an architecture declares."""
    from ppcore.modeling.model import Model

    return registered.get(architecture.task) if architecture and issubclass(architecture, Model) else None


def _plan(planner: Planner, key: str) -> Any:
    """The plan for a top-level key; None if that could name a class, and does not."""
    if key in _NAMED:
        return planner.plan_key(key)
    return planner.plan_class(Settings if key == "settings" else registered[key])


def _recipe_faults(recipe: Plan | None, task: type[Task]) -> list[str]:
    if recipe is None or (task.recipe and issubclass(recipe.cls, task.recipe)):
        return []
    names = sorted(name for name, cls in registered.items() if task.recipe and issubclass(cls, task.recipe))
    fix = f"Name {' or '.join(names)}" if names else "Remove it"
    return [f"{recipe.origin}: {recipe.cls.__name__} is not a recipe for {task.__name__}. {fix}."]


def _later_choice_wins(config: Config) -> Config:
    """Settle the settings that exclude each other, so that the resolved config needs no layers."""
    epoch, max_iters = config.origin("epoch"), config.origin("max_iters")
    if None not in (config.get("epoch"), config.get("max_iters")) and epoch.layer != max_iters.layer:
        config = config.without("epoch" if epoch.layer < max_iters.layer else "max_iters")
    reference = "LearningRate.reference_batch_size"
    if config.origin("LearningRate.base_lr").layer > config.origin(reference).layer >= 0:
        config = config.override({reference: None}, str(config.origin("LearningRate.base_lr")))
    return config
