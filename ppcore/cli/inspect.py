"""`ppcore inspect`."""

import argparse

from ppcore.api.inspect import inspect
from ppcore.cli.options import (
    add_config_arguments,
    keywords,
)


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
    print(inspect(**keywords(args)))
