"""The weights that a new model starts from."""

from typing import Any, NamedTuple

from ppcore.config.node import Origin
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.core import Experiment
from ppcore.experiment.slim_plan import SlimPlan
from ppcore.modeling.model import Model
from ppcore.weights.fetch import DownloadError, fetch, find_local
from ppcore.weights.files import Weights, read_description, read_weights
from ppcore.weights.load import load_leniently


class Pretrained(NamedTuple):
    model: Model
    slim_plan: SlimPlan  # of the weights, whose shape the model has taken
    loaded: set[str]  # the tensors that they filled


def describe_pretrained(checked: CheckedConfig) -> dict[str, Any]:
    """What `pretrain_weights` says of itself, if it is a checkpoint of ppcore's on this machine."""
    path = checked.settings.pretrain_weights and find_local(checked.settings.pretrain_weights)
    return read_description(path) if path else {}


def load_pretrained(experiment: Experiment, model: Model) -> Pretrained:
    """Load what fits of `pretrain_weights` into a new model, over the weights that its parts name."""
    class_names, slim_plan, loaded = experiment.facts.get("class_names", ()), SlimPlan(), set[str]()
    whole = experiment.settings.pretrain_weights
    weights = _read(experiment, whole) if whole else None
    parts = dict(model.named_sublayers())
    for name, location in model.pretrained_parts.items():
        if weights is None or any(f"{name}.{own}" not in weights.tensors for own in parts[name].state_dict()):
            found = load_leniently(parts[name], _read(experiment, location), class_names)
            loaded.update(f"{name}.{tensor}" for tensor in found.paired)
    if weights is not None:
        slim_plan = SlimPlan.stored_in(weights.description)
        model = slim_plan.replay(model)
        loaded.update(load_leniently(model, weights, class_names, loaded).paired)
    return Pretrained(model, slim_plan, loaded)


def _read(experiment: Experiment, location: str) -> Weights:
    try:
        return read_weights(fetch(location))
    except DownloadError as error:
        key, origin = _setting_of(experiment, location)
        raise DownloadError(
            f"{origin}: {error} Fetch the file another way and pass -o {key}=FILE, "
            f"or train from scratch with -o {key}=null."
        ) from None


def _setting_of(experiment: Experiment, location: str) -> tuple[str, Origin]:
    """The key that names these weights, and where it is set."""
    for plan in experiment.plans["architecture"].walk():
        for name, origin in plan.origins.items():
            if plan.arguments[name] == location:
                return f"{plan.cls.__name__}.{name}", origin
    return "pretrain_weights", experiment.config.origin("pretrain_weights")
