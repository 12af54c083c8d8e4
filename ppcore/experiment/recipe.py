"""Letting a config's `recipe`, or the checkpoint that it once led to, settle what the user has left open.

A value is open if it was last set in a base of the file that names the recipe, or nowhere.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from ppcore.config import Config
from ppcore.config.merge import inherit
from ppcore.config.node import Node, Origin, OriginKind
from ppcore.config.plan import Plan
from ppcore.data.dataset import Dataset
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.tasks.recipe import Choice, Recipe, choices_in


def apply_recipe(
    checked: CheckedConfig, dataset: Dataset, pretrained: Mapping[str, Any]
) -> tuple[CheckedConfig, list[Choice]]:
    """The config with its recipe's choices in place of the recipe, and those that were taken.

    A checkpoint that is to be fine-tuned, and that `pretrained` describes, keeps its own network.
    """
    if "recipe" not in checked.plans:
        return checked, []
    if is_same_family(checked.config, pretrained):
        network = [plan.cls.__name__ for plan in checked.plans["architecture"].walk()]
        checked = CheckedConfig.of(_inherit(checked.config, checked.plans["recipe"], pretrained, network))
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
        for choice in recipe.choose(dataset, own)
        if (settings := {key: value for key, value in choice.settings.items() if is_open(key)})
    ]
    values = {key: value for choice in choices for key, value in choice.settings.items()}
    return CheckedConfig.of(_without_recipe(checked).override(values, "the recipe")), choices


def is_same_family(config: Config, description: Mapping[str, Any]) -> bool:
    """Whether a checkpoint's network is made of the same kinds of part as the config's."""
    stored = description.get("config", {})
    return all(stored.get(key) == config.get(key) for key in ("architecture", str(config["architecture"])))


def restore_choices(checked: CheckedConfig, description: Mapping[str, Any]) -> CheckedConfig:
    """The config with a checkpoint's settings in place of its recipe, to use or resume that checkpoint."""
    if "recipe" not in checked.plans:
        return checked
    config = _without_recipe(checked)
    if is_same_family(config, description):  # otherwise, loading its weights will say what does not fit
        choices = choices_in(description.get("facts", {}))
        chosen = {key.partition(".")[0] for choice in choices for key in choice.settings}
        sections = {plan.cls.__name__ for plan in _plans(checked)} & {*checked.config, *chosen}
        keys = [*checked.parts["recipe"].run_keys, *sorted(sections)]
        config = _inherit(config, checked.plans["recipe"], description, keys)
    return CheckedConfig.of(config)


def _inherit(config: Config, recipe: Plan, description: Mapping[str, Any], keys: list[str]) -> Config:
    layer, own = recipe.origin.layer, config.root.entries
    stored = Node.of(description["config"], Origin("the checkpoint", None, layer, OriginKind.CHECKPOINT))
    entries = {**own, **{key: inherit(own.get(key), stored.entries.get(key), layer) for key in keys}}
    return Config(config.root.with_entries({key: node for key, node in entries.items() if node}), config.name)


def _without_recipe(checked: CheckedConfig) -> Config:
    return checked.config.without("recipe", checked.plans["recipe"].cls.__name__)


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
