"""A whole config, checked: a plan for each of its parts."""

import importlib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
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
from ppcore.errors import UserError, missing_extra, raise_together
from ppcore.experiment.settings import Settings
from ppcore.tasks.base import Task

SOURCES = ("TrainDataset", "EvalDataset", "TestDataset")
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

    @classmethod
    def of(cls, config: Config) -> "CheckedConfig":
        """Check a config, and raise all its faults together."""
        register_all()
        refuse_lacking_family(config)
        refuse_slim_file(config)
        as_written = restate(config)
        config, retired_faults = drop_retired(as_written)
        config = _later_choice_wins(config)
        planner = Planner(config)
        planner.faults += retired_faults
        plans = {key: plan for key in ("architecture", "recipe", *SOURCES) if (plan := planner.plan_key(key))}
        sections = [*SECTIONS, *(key for key in OPTIONAL_SECTIONS if config.get(key) is not None)]
        plans |= {key: planner.plan_class(registered[key]) for key in sections}
        plans["settings"] = planner.plan_class(Settings)

        architecture = plans.get("architecture")
        if task_class := architecture and task_class_of(architecture.cls):
            plans["task"] = planner.plan_class(task_class)
        elif architecture:
            name = architecture.cls.__name__
            planner.faults.append(f"{architecture.origin}: {name} is not an architecture: it names no task.")
        elif config.get("architecture") is None:
            planner.faults.append(
                f"{config.origin('architecture')}: there is no architecture. Add one, or a _BASE_ with one."
            )

        choices = [plan.origin for plan in architecture.walk()] if architecture else [planner.whole]
        unused = planner.account_for_unused(max(choices, key=lambda origin: origin.layer), as_written)
        # Constructors check values, so all but the model are built now, to report everything at once.
        built: dict[str, Any] = {}
        for key in [key for key in plans if key != "architecture" and plans[key].is_sound]:
            try:
                built[key] = plans[key].build()
            except UserError as error:
                planner.faults.append(str(error))
        raise_together(planner.faults)
        return cls(config.without(*unused), plans, built)

    def build_model(self) -> Any:
        """The model alone. If the config leaves its shape to a dictionary or a checkpoint, that is read."""
        task, checked = self.parts["task"], self
        if task.leaves_model_open(self.config):
            sources = {key: self.parts[key] for key in SOURCES if key in self.parts}
            checked = self.with_data_settings(task.model_settings(task.stated_facts(sources, self.plans)))
        return checked.plans["architecture"].build()

    def with_data_settings(self, values: Mapping[str, Any]) -> "CheckedConfig":
        """With the values that follow from the data. A config that states another one is at fault."""
        raise_together(
            f"{plan.origins[key]}: {key} is {plan.arguments[key]}, but the data has {value}. "
            f"Remove {key}, and it follows the data."
            for plan in self.plans["architecture"].walk()
            for key, value in values.items()
            if plan.arguments.get(key, value) not in (value, "auto")
        )
        wanted = {key for plan in self.plans["architecture"].walk() for key in arguments_of(plan.cls)}
        used = {key: value for key, value in values.items() if key in wanted or "." in key}
        return CheckedConfig.of(self.config.override(used, "the data"))


def task_class_of(architecture: type | None) -> type[Task] | None:
    """The task that an architecture declares."""
    return registered.get(getattr(architecture, "task", ""))


def _later_choice_wins(config: Config) -> Config:
    """Settle the settings that exclude each other, so that the resolved config needs no layers."""
    epoch, max_iters = config.origin("epoch"), config.origin("max_iters")
    if None not in (config.get("epoch"), config.get("max_iters")) and epoch.layer != max_iters.layer:
        config = config.without("epoch" if epoch.layer < max_iters.layer else "max_iters")
    reference = "LearningRate.reference_batch_size"
    if config.origin("LearningRate.base_lr").layer > config.origin(reference).layer >= 0:
        config = config.override({reference: None}, str(config.origin("LearningRate.base_lr")))
    return config
