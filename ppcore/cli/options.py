"""The flags that several verbs share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.config.plugins import load_plugins

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment


def add_config_arguments(
    parser: argparse.ArgumentParser, *, weights: bool = True, long_flag: bool = True
) -> None:
    """Add the flags that `open_experiment` reads."""
    spellings = ["-c", "--config"] if long_flag else ["-c"]
    parser.add_argument(
        *spellings, dest="config", help="a YAML file, or the name of a shipped one, such as quick"
    )
    parser.add_argument(
        "-o",
        "--opt",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings, at any depth: -o epoch=5 TrainReader.batch_size=4",
    )
    parser.add_argument("--data", type=Path, metavar="PATH", help="use the data set found there")
    parser.add_argument("--advanced_config", type=Path, metavar="FILE", help="more settings, such as freeze")
    parser.add_argument("--slim_config", metavar="FILE", help="distil, prune or quantize as this file says")
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE", help="a Python file that registers modules"
    )
    if weights:
        parser.add_argument("--weights", metavar="PATH", help="a checkpoint; -c is then optional")


def add_switch(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    """Add a flag that may stand alone or take True or False. It is None when it is not given."""
    parser.add_argument(flag, nargs="?", const=True, type=_boolean, metavar="BOOL", help=help)


def open_experiment(args: argparse.Namespace, **flags: Any) -> "Experiment":
    """The experiment that the command line describes. `flags` are top-level settings, or None."""
    from ppcore.compat.slim import with_slim_config
    from ppcore.experiment.checked_config import register_all
    from ppcore.experiment.compose import compose_config

    register_all()
    load_plugins(args.plugin)
    base, weights = args.config, getattr(args, "weights", None)
    if args.slim_config:
        only_trains = "resume" in args and "weights" not in args
        base = with_slim_config(compose_config(base, weights=weights), args.slim_config, trains=only_trains)
    config = compose_config(
        base,
        options=args.opt,
        flags=flags,
        data=args.data,
        weights=weights,
        advanced=args.advanced_config,
    )

    from ppcore.experiment.core import Experiment

    return Experiment(config)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "1", "yes", "false", "0", "no"):
        raise argparse.ArgumentTypeError(f"takes True or False, not {text}")
    return text.lower() in ("true", "1", "yes")
