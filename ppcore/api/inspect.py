"""`ppcore.inspect`."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from ppcore.api.request import Request, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.config.reflect import REQUIRED, WIRED, arguments_of, help_of
from ppcore.config.registry import registered
from ppcore.errors import UserError, did_you_mean
from ppcore.experiment.checked_config import register_all
from ppcore.experiment.compose import Paths
from ppcore.experiment.settings import Settings

if TYPE_CHECKING:
    from paddle import nn

    from ppcore.experiment.core import Experiment


@verb
def inspect(
    config: Config | str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    weights: str | Path | None = None,
    depth: int = 3,
    params: bool = False,
    show_config: bool = False,
    modules: str | Sequence[str] | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> str:
    """A model's layer tree, with output shapes, parameters and FLOPs, as text.

    The keywords that are not listed here are those of `train`.

    Args:
        weights: A checkpoint; `config` is then optional.
        depth: How many levels of the tree to show.
        params: Add each tensor's name and shape, and whether it learns.
        show_config: Give the resolved config instead, with where each value came from.
        modules: Give these registered classes and their settings instead, or all if none is named.
            In Python, that is an empty list.
    """
    if params + show_config + (modules is not None) > 1:
        raise UserError("params, show_config and modules exclude each other. Give one of them.")
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    if modules is not None:
        register_all()
        request.load_plugins()
        return "\n".join(_module_lines([modules] if isinstance(modules, str) else modules))
    experiment = request.experiment()
    if show_config:
        return experiment.config.to_yaml(origins=True).removesuffix("\n")

    from ppcore.modeling.summary import tensor_lines, tree_lines

    model = _model(experiment, has_weights=bool(weights))
    processor = experiment.predictor(model).processor
    batch = processor.preprocess([processor.sample(experiment.task.example_input(experiment.facts))])
    return "\n".join([*tree_lines(model, batch, depth), *(["", *tensor_lines(model)] if params else [])])


def _model(experiment: "Experiment", has_weights: bool) -> "nn.Layer":
    """With the weights that the call names. A config's own may be far away, or not yet trained."""
    from ppcore.weights.freeze import Freeze

    def is_named(key: str) -> bool:
        return bool(experiment.config.get(key)) and experiment.config.origin(key).is_given

    if has_weights or (is_named("weights") and not is_named("pretrain_weights")):
        model = experiment.trained_model()
    else:
        experiment.adopt_stated_facts()
        model = experiment.build_model()
        if is_named("pretrain_weights"):
            model = experiment.load_pretrained(model)
    Freeze(model, experiment.frozen_names(model)).hold(True)
    return model


def _module_lines(names: Sequence[str]) -> Iterator[str]:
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
