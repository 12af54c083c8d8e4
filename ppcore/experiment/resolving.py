"""From a checked config to an experiment. Its facts come from a training set, a checkpoint or the config."""

import logging
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from ppcore.data.dataset import Dataset
from ppcore.engine.device import use_device
from ppcore.engine.distributed import Ranks
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.core import Experiment
from ppcore.experiment.recipe import apply_recipe, restore_choices
from ppcore.kernels.capabilities import Device
from ppcore.media.image import any_is_flat
from ppcore.processors.transforms import Decode
from ppcore.tasks.base import Facts
from ppcore.tasks.unseen import learnt_facts

log = logging.getLogger(__name__)

ALONE = Ranks()
"""For an experiment that helps another: it stays on the device in use, and meets no rank."""


def resolve(checked: CheckedConfig, facts: Facts | None = None, ranks: Ranks = ALONE) -> Experiment:
    """Fit a config to these facts or, for a model that was not trained here, to those that it states."""
    facts = facts or checked.stated_facts()
    checked = checked.with_data_settings(checked.task.model_settings(facts))
    if "stretch" in facts and _leaves_stretch_open(checked):
        checked = CheckedConfig.of(checked.config.override({"stretch": facts["stretch"]}, "the data"))
    return Experiment(checked.config, checked.plans, checked.parts, MappingProxyType(dict(facts)), ranks)


def resolve_as_trained(
    checked: CheckedConfig, description: Mapping[str, Any], ranks: Ranks = ALONE
) -> Experiment:
    """Fit a config to the checkpoint that has this description."""
    checked = restore_choices(checked, description)
    if facts := description.get("facts"):
        # A config file may still have the class count of other data; an option is meant.
        checked = checked.with_data_settings(checked.task.model_settings(facts), overrules_files=True)
    return resolve(checked, facts, ranks)


def resolve_for_training(
    checked: CheckedConfig,
    pretrained: Mapping[str, Any],
    resumed: Mapping[str, Any] | None = None,
    ranks: Ranks = ALONE,
) -> tuple[Experiment, Dataset]:
    """Read the training set, and fit the config to it.

    Args:
        pretrained: The description of the weights that are to be fine-tuned; empty if there is none.
        resumed: That of the checkpoint to go on from, whose split and recipe's choices then hold.
    """
    if resumed is not None:
        checked = restore_choices(checked, resumed)
    source = checked.source("TrainDataset", resumed and resumed.get("facts"))
    examples = checked.task.load(source, None)
    checked, choices = apply_recipe(checked, examples, pretrained, ranks.size)
    facts = {**checked.task.learn_facts(examples, checked.plans), **checked.task.split_facts(source)}
    if resumed is not None:
        facts |= {key: value for key, value in resumed.get("facts", {}).items() if key == "stretch"}
    elif _leaves_stretch_open(checked) and _has_flat_images(examples):
        log.info("Images of 16 bits use so few of their levels that they would be flat, so stretch is auto.")
        facts["stretch"] = "auto"
    if resumed is None or "learnt" in resumed.get("facts", {}):
        is_same_kind = pretrained.get("config", {}).get("architecture") == checked.config["architecture"]
        earlier = (resumed or (pretrained if is_same_kind else {})).get("facts", {})
        facts |= learnt_facts(checked.task, examples, facts, earlier)
    if choices:
        facts["recipe"] = [choice._asdict() for choice in choices]
    return resolve(checked, facts, ranks), examples


def _leaves_stretch_open(checked: CheckedConfig) -> bool:
    decoders = [plan for whole in checked.plans.values() for plan in whole.walk() if plan.cls is Decode]
    is_set = "stretch" in checked.config or any(plan.arguments.get("stretch") for plan in decoders)
    return bool(decoders) and not is_set


def _has_flat_images(examples: Dataset) -> bool:
    samples = (examples[index] for index in range(0, len(examples), len(examples) // 256 + 1))
    return any_is_flat([sample["im_file"] for sample in samples if "im_file" in sample])


def join_ranks(checked: CheckedConfig) -> Ranks:
    """Choose the device, and meet the other processes if this one was launched with any."""
    settings = checked.settings
    key, name = settings.device_asked_for()
    try:
        device = use_device(None if name == "auto" else Device.named(name))
    except ValueError as error:
        raise UserError(f"{checked.config.origin(key)}: {error}") from None
    if name == "auto" and settings.use_gpu and not device.is_accelerator:
        log.warning("NO GPU FOUND. use_gpu is true, but this runs on the CPU, which is far slower.")
    elif device.is_accelerator:
        log.info("Using %s.", device)
    return Ranks.join()
