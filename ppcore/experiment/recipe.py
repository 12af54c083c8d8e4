"""Letting a config's `recipe`, or the checkpoint that it once led to, settle what the user has left open.

A value is open if it was last set in a base of the file that names the recipe, or nowhere.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ppcore.config import Config
from ppcore.config.merge import inherit
from ppcore.config.node import Node, Origin, OriginKind
from ppcore.config.plan import Plan
from ppcore.config.planner import Planner
from ppcore.config.registry import registered
from ppcore.data.dataset import Dataset
from ppcore.experiment.checked_config import SECTIONS, CheckedConfig
from ppcore.kernels.capabilities import Device
from ppcore.tasks.machine import Machine
from ppcore.tasks.recipe import Choice, Recipe

_BATCH = "TrainReader.batch_size"


def apply_recipe(
    checked: CheckedConfig, dataset: Dataset, pretrained: Mapping[str, Any], ranks: int = 1
) -> tuple[CheckedConfig, list[Choice]]:
    """The config with its recipe's choices in place of the recipe, and those that were taken.

    A checkpoint that is to be fine-tuned, and that `pretrained` describes, keeps its own network.
    """
    if "recipe" not in checked.plans:
        return checked, []
    kept, stored = ["architecture"], pretrained.get("config", {})
    if stored.get("shape", "box") != checked.config.get("shape", "box"):
        pretrained = _with_backbone_of(checked, pretrained)
    elif not is_same_family(checked.config, pretrained):  # the config's rate is for its own kind of network
        kept.append("LearningRate")
    if (inherited := _inherit(checked, pretrained, kept)) is not checked.config:
        checked = CheckedConfig.of(inherited)
    recipe: Recipe = checked.parts["recipe"]
    layer = checked.plans["recipe"].origin.layer
    own = {key: value for key, value, origin in _settings(checked) if origin.layer >= layer}
    present = {key.partition(".")[0] for key, _, _ in _settings(checked)}
    present |= {*recipe.run_keys, *(plan.cls.__name__ for plan in _plans(checked))}

    def is_open(key: str) -> bool:
        steps = key.split(".")
        innermost = max((place for place, step in enumerate(steps) if step[0].isupper()), default=0)
        return steps[innermost] in present and ".".join(steps[innermost:][:2]) not in own

    choices = [
        Choice(settings, choice.reason)
        for choice in _choose(checked, dataset, own, ranks)
        if (settings := {key: value for key, value in choice.settings.items() if is_open(key)})
    ]
    values = {key: value for choice in choices for key, value in choice.settings.items()}
    return CheckedConfig.of(_without_recipe(checked.config, checked).override(values, "the recipe")), choices


def _choose(checked: CheckedConfig, dataset: Dataset, own: Mapping[str, Any], ranks: int) -> list[Choice]:
    """The recipe's choices for the data, fitted to the machine."""
    recipe, schedule, settings = checked.parts["recipe"], checked.parts["LearningRate"], checked.settings
    choices, device = recipe.choose(dataset, own), Device.current()
    chosen = {key: value for choice in choices for key, value in choice.settings.items()}
    batch = usual_batch = chosen.get(_BATCH, checked.parts["TrainReader"].batch_size)
    if _BATCH in own:
        batch, usual_batch = own[_BATCH], recipe.usual_batch
    accelerator = str(device) if device.is_accelerator else None
    machine = Machine(batch, ranks, settings.accumulate_steps, accelerator, device.has_half_precision)
    # A config that names its rate's batch has it scaled as the run starts.
    rate = None if schedule.reference_batch_size else chosen.get("LearningRate.base_lr", schedule.base_lr)
    return machine.fit(recipe, choices, len(dataset), usual_batch, rate)


def _with_backbone_of(checked: CheckedConfig, description: Mapping[str, Any]) -> Mapping[str, Any]:
    """A description of the config's own network, on the backbone of a checkpoint of another shape."""
    own, stored = checked.config.root.plain(), description.get("config", {})
    if (name := own["architecture"]) != stored.get("architecture"):
        return {}
    backbone = (stored.get(name) or {}).get("backbone")
    section = {backbone: stored[backbone]} if isinstance(backbone, str) and backbone in stored else {}
    return {"config": own | section | {name: own[name] | {"backbone": backbone}}} if backbone else {}


def is_same_family(config: Config, description: Mapping[str, Any]) -> bool:
    """Whether a checkpoint's network is made of the same kinds of part as the config's."""
    stored = description.get("config", {})
    kinds = [(each.get("architecture"), each.get("shape", "box")) for each in (stored, config)]
    return kinds[0] == kinds[1] and _parts_named(stored) == _parts_named(config)


def _parts_named(config: Mapping[str, Any]) -> dict[str, Any]:
    """The architecture's section, without the numbers and switches that only say how it learns."""
    section = config.get(str(config["architecture"])) or {}
    return {key: value for key, value in section.items() if not isinstance(value, int | float)}


def restore_choices(checked: CheckedConfig, description: Mapping[str, Any]) -> CheckedConfig:
    """The config with a checkpoint's settings in place of its recipe, to use or resume that checkpoint."""
    if "recipe" not in checked.plans:
        return checked
    config = _inherit(checked, description, ["architecture", *SECTIONS], checked.parts["recipe"].run_keys)
    return CheckedConfig.of(_without_recipe(config, checked))


def _inherit(
    checked: CheckedConfig, description: Mapping[str, Any], parts: Sequence[str], keys: Sequence[str] = ()
) -> Config:
    """The checkpoint's `parts`, with their sections, and its `keys`, wherever the config leaves them open."""
    config, layer = checked.config, checked.plans["recipe"].origin.layer
    origin = Origin("the checkpoint", None, layer, OriginKind.CHECKPOINT)
    stored = Config(Node.of(description.get("config", {}), origin), config.name)
    if stored.get("architecture") != config["architecture"]:
        return config  # loading its weights will say what does not fit

    planner, own = Planner(stored), config.root.entries
    ours = _class_names(checked.plans[part] for part in parts)
    theirs = _class_names(
        planner.plan_class(registered[part]) if part in SECTIONS else planner.plan_key(part) for part in parts
    )
    taken = {
        key: inherit(own.get(key), stored.root.entries.get(key), layer) for key in [*keys, *ours, *theirs]
    }
    entries = {key: node for key, node in {**own, **taken}.items() if node}
    result = Config(config.root.with_entries(entries), config.name)
    if not is_same_family(result, description):  # the user has chosen other parts
        return config
    # The file that names the recipe may have tuned a part that the checkpoint's own has now replaced.
    return result.without(*(key for key in ours if key not in theirs and config.origin(key).layer == layer))


def _class_names(plans: Iterable[Plan | None]) -> list[str]:
    return [plan.cls.__name__ for whole in plans if whole for plan in whole.walk()]


def _without_recipe(config: Config, checked: CheckedConfig) -> Config:
    return config.without("recipe", checked.plans["recipe"].cls.__name__)


def _plans(checked: CheckedConfig) -> Iterator[Plan]:
    return (plan for key, whole in checked.plans.items() if key != "recipe" for plan in whole.walk())


def _settings(checked: CheckedConfig) -> Iterator[tuple[str, Any, Origin]]:
    """Every value that is set: by top-level key, by the anchor that it follows, and as `Class.argument`."""
    root = checked.config.root
    yield from ((key, node.plain(), node.newest) for key, node in root.entries.items())
    yield from ((node.anchor, node.plain(), node.newest) for node in root.walk() if node.anchor)
    for plan in _plans(checked):
        for name, origin in plan.origins.items():
            yield f"{plan.cls.__name__}.{name}", plan.arguments[name], origin
