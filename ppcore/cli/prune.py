"""`ppcore prune`."""

import argparse

from ppcore.api.prune import prune
from ppcore.cli.options import (
    add_config_arguments,
    add_run_arguments,
    add_switch,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--ratio", type=float, help="the share of the FLOPs to remove, such as 0.5")
    parser.add_argument(
        "--criterion", choices=("l1_norm", "fpgm"), help="which filters go; l1_norm by default"
    )
    add_switch(parser, "--sensitivity", "measure each cut, and cut most where it does least")
    parser.add_argument("--round_to", type=int, metavar="N", help="widths stay multiples of N; 8 by default")
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> None:
    prune(**keywords(args))
