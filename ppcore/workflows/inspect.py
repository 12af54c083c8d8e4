"""A model's layers, and the registered classes, as text."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from ppcore.config.reflect import REQUIRED, WIRED, arguments_of, help_of
from ppcore.config.registry import registered
from ppcore.errors import UserError, did_you_mean
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.opening import open_checkpoint
from ppcore.experiment.pretrained import load_pretrained
from ppcore.experiment.resolving import resolve
from ppcore.experiment.settings import Settings
from ppcore.modeling.summary import tensor_lines, tree_lines
from ppcore.weights.freeze import Freeze


def model_lines(checked: CheckedConfig, *, has_weights: bool, depth: int, params: bool) -> list[str]:
    """With the weights that the call names. A config's own may be far away, or not yet trained."""

    def is_named(key: str) -> bool:
        return bool(checked.config.get(key)) and checked.config.origin(key).is_given

    if has_weights or (is_named("weights") and not is_named("pretrain_weights")):
        opened = open_checkpoint(checked)
        experiment, model = opened.experiment, opened.network
    else:
        experiment = resolve(checked)
        model = experiment.build_model()
        if is_named("pretrain_weights"):
            model = load_pretrained(experiment, model).model
    Freeze(model, experiment.frozen_names(model)).hold(True)
    processor = experiment.predictor(model).processor
    batch = processor.preprocess([processor.sample(experiment.task.example_input(experiment.facts))])
    return [*tree_lines(model, batch, depth), *(["", *tensor_lines(model)] if params else [])]


def module_lines(names: Sequence[str]) -> Iterator[str]:
    """These registered classes and their settings, or all if none is named."""
    known = {"Settings": Settings, **registered}
    for name in names:
        if name not in known:
            raise UserError(f"ppcore has no class {name}.{did_you_mean(name, known)}")
    classes = sorted((known[name] for name in names or known), key=lambda cls: cls.__module__)
    for module, members in groupby(classes, lambda cls: cls.__module__):
        yield f"# {module}\n"
        for cls in members:
            yield from _class_lines(cls)


def _class_lines(cls: type) -> Iterator[str]:
    summary, helps = help_of(cls)
    yield f"{cls.__name__}: {summary}"
    for name, argument in arguments_of(cls).items():
        if name == WIRED:
            continue
        default = "" if argument.default is REQUIRED else f" = {argument.default!r}"
        note = " (names a module)" * argument.injected + " (top-level)" * argument.shared
        yield f"  {name}: {argument.type_name}{default}{note}"
        yield from textwrap.wrap(helps.get(name, ""), 110, initial_indent=" " * 6, subsequent_indent=" " * 6)
    yield ""
