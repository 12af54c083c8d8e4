"""`ppcore distill`."""

import argparse
from pathlib import Path

from ppcore.api.distill import distill
from ppcore.cli.options import (
    add_config_arguments,
    add_prompt_argument,
    add_run_arguments,
    add_switch,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, weights=False)
    parser.add_argument("--teacher", "--teacher_pretrained", metavar="PATH", help="a checkpoint or a bundle")
    parser.add_argument("-t", "--teacher_config", metavar="CONFIG", help="for weights that hold no config")
    add_prompt_argument(parser)
    parser.add_argument(
        "--unlabeled", type=Path, metavar="PATH", help="more examples, for the teacher to label"
    )
    parser.add_argument(
        "--layers", type=int, nargs="+", metavar="N", help="start from these of the teacher's layers, from 0"
    )
    add_switch(parser, "--mutual", "the teacher learns too")
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> None:
    distill(**keywords(args))
