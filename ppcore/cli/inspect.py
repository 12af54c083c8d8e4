"""`ppcore inspect`."""

import argparse
import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from ppcore.cli.options import add_config_arguments, open_experiment
from ppcore.config.plugins import load_plugins
from ppcore.config.reflect import REQUIRED, WIRED, arguments_of, help_of
from ppcore.config.registry import registered
from ppcore.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from paddle import nn

    from ppcore.experiment.core import Experiment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, long_flag=False)
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--params", action="store_true", help="add each tensor's name, shape and trainability")
    view.add_argument(
        "--config",
        dest="show_config",
        action="store_true",
        help="print the resolved config, with where each value came from",
    )
    view.add_argument(
        "--modules", nargs="*", metavar="NAME", help="list registered modules and their settings"
    )
    parser.add_argument("--depth", type=int, default=3, help="how many levels of the layer tree to show")


def run(args: argparse.Namespace) -> None:
    if args.modules is not None:
        load_plugins(args.plugin)
        print("\n".join(_module_lines(args.modules)))
        return
    experiment = open_experiment(args)
    if args.show_config:
        print(experiment.config.to_yaml(origins=True), end="")
        return

    from ppcore.modeling.summary import tensor_lines, tree_lines

    model = _model(experiment, args)
    processor = experiment.predictor(model).processor
    batch = processor.preprocess([processor.sample(experiment.task.example_input(experiment.facts))])
    print("\n".join(tree_lines(model, batch, args.depth)))
    if args.params:
        print("", *tensor_lines(model), sep="\n")


def _model(experiment: "Experiment", args: argparse.Namespace) -> "nn.Layer":
    """With the weights that the command line names. A config's own may be far away, or not yet trained."""
    from ppcore.experiment.compose import USER_SOURCES
    from ppcore.weights.freeze import Freeze

    def is_named(key: str) -> bool:
        origin = experiment.config.origin(key)
        return bool(experiment.config.get(key)) and origin.source.startswith(USER_SOURCES)

    if args.weights or (is_named("weights") and not is_named("pretrain_weights")):
        model = experiment.trained_model()
    else:
        experiment.adopt_stated_facts()
        model = experiment.build_model()
        if is_named("pretrain_weights"):
            model = experiment.load_pretrained(model)
    Freeze(model, experiment.frozen_names(model)).hold(True)
    return model


def _module_lines(names: list[str]) -> Iterator[str]:
    from ppcore.experiment.checked_config import register_all

    register_all()

    from ppcore.experiment.settings import Settings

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
