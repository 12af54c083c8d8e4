"""`ppcore convert`: PyTorch weights to a checkpoint, or an old config to today's dialect."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.cli.options import add_config_arguments
from ppcore.errors import UserError

if TYPE_CHECKING:
    from paddle import nn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="WEIGHTS|OLD.yml",
        help="PyTorch weights (a path, a URL or hf://owner/name), or a PaddleDetection 0.x config",
    )
    add_config_arguments(parser, weights=False)
    parser.add_argument(
        "--output", type=Path, metavar="PATH", help="where to write; by default, in this folder"
    )
    matching = parser.add_mutually_exclusive_group()
    matching.add_argument(
        "--rename",
        nargs="+",
        action="extend",
        default=[],
        type=_rule,
        metavar="REGEX=TEXT",
        help=r"rewrite the file's tensor names before matching, in order: --rename '^features\.=body.'",
    )
    matching.add_argument(
        "--by_order", action="store_true", help="pair layers first with first, whatever their names"
    )


def run(args: argparse.Namespace) -> None:
    if Path(args.source).suffix.lower() in (".yml", ".yaml"):
        _convert_config(args)
    else:
        _convert_weights(args)


def _convert_config(args: argparse.Namespace) -> None:
    from ppcore.compat.static_graph import rewrite
    from ppcore.config import Config
    from ppcore.config.loader import read_config
    from ppcore.config.node import Node, Origin
    from ppcore.config.plugins import load_plugins
    from ppcore.experiment.checked_config import CheckedConfig, register_all
    from ppcore.files import write_atomically

    if args.config or args.data or args.advanced_config or args.rename or args.by_order:
        raise UserError("Converting a config takes only --output, -o and --plugin. Remove the other flags.")
    source = Path(args.source)
    output = args.output or Path(f"{source.stem}_converted.yml")
    _refuse_to_overwrite(source, output)
    register_all()
    load_plugins(args.plugin)
    settings, notes = rewrite(source)
    config = Config(Node.of(settings, Origin(str(source))), output.stem).with_options(args.opt)
    comments = [f"Converted from {source.name}, a PaddleDetection 0.x config.", *notes]
    with write_atomically(output) as file:
        file.write("".join([*(f"# {line}\n" for line in comments), config.to_yaml()]).encode())
    print(*notes, f"Wrote {output}", sep="\n")
    CheckedConfig.of(read_config(output))  # what is left to mend is reported by its line in the new file


def _convert_weights(args: argparse.Namespace) -> None:
    from ppcore.weights.fetch import fetch
    from ppcore.weights.torch_files import is_ordered, is_torch_file, read_torch

    if args.config is None:
        raise UserError(f"Name the model that {args.source} is for, with -c CONFIG.")
    model, description = _model(args)

    from ppcore.weights.files import write_stored
    from ppcore.weights.torch_import import match_by_name, match_by_order

    path = fetch(args.source)
    output = args.output or Path(f"{description['name']}.pdparams")
    output = output if output.suffix == ".pdparams" else output.with_name(f"{output.name}.pdparams")
    _refuse_to_overwrite(path, output)
    if not is_torch_file(path):
        raise UserError(f"{path}: is not a PyTorch or safetensors file. Paddle's weights need no converting.")
    tensors = read_torch(path)
    if args.by_order and not is_ordered(path):
        raise UserError(
            f"{path}: a safetensors file does not keep the layers' order. Use --rename, or a .pth file."
        )
    found = match_by_order(tensors, model) if args.by_order else match_by_name(tensors, model, args.rename)
    print(found.report())
    if not found.mapped:
        raise UserError(f"{path}: no tensor fits this model. Check -c, or match with --rename or --by_order.")

    whole = not (found.unfilled or found.misfits)
    write_stored(output, found.tensors, description if whole and "facts" in description else {})
    use = "It fills the whole model." if whole else "It fills part of the model: use it as pretrain_weights."
    print(f"Wrote {output}. {use}")


def _model(args: argparse.Namespace) -> tuple["nn.Layer", dict[str, Any]]:
    """The config's model, and what a checkpoint says about itself. The model may be any registered layer."""
    from ppcore.config.planner import Planner
    from ppcore.config.plugins import load_plugins
    from ppcore.errors import raise_together
    from ppcore.experiment.checked_config import register_all, task_class_of
    from ppcore.experiment.compose import compose_config
    from ppcore.experiment.settings import Settings

    register_all()
    load_plugins(args.plugin)
    config = compose_config(
        args.config, options=args.opt, data=args.data, weights=args.source, advanced=args.advanced_config
    )
    planner = Planner(config)
    plan = planner.plan_key("architecture")
    if plan is not None and task_class_of(plan.cls) is None:
        planner.plan_class(Settings)
        planner.account_for_unused(plan.origin)
        raise_together(planner.faults)
        return plan.build(), {"name": config.name}

    from ppcore.experiment.core import Experiment

    experiment = Experiment(config)
    experiment.adopt_stated_facts()
    stored = experiment.config.without("weights", "pretrain_weights")
    return experiment.build_model(), {"name": config.name, "config": dict(stored), "facts": experiment.facts}


def _refuse_to_overwrite(source: Path, output: Path) -> None:
    if output.resolve() == source.resolve():
        raise UserError(f"{output}: is the file being converted. Choose another --output.")


def _rule(text: str) -> tuple[str, str]:
    pattern, equals, replacement = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write {text} as REGEX=TEXT")
    try:
        re.sub(pattern, replacement, "")
    except (re.error, IndexError) as error:
        raise argparse.ArgumentTypeError(f"{text} is not a valid rule ({error})") from None
    return pattern, replacement
