"""`ppcore convert`."""

import argparse
from pathlib import Path

from ppcore.api.convert import convert
from ppcore.cli.options import (
    add_config_arguments,
    keywords,
)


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
        metavar="REGEX=TEXT",
        help=r"rewrite the file's tensor names before matching, in order: --rename '^features\.=body.'",
    )
    matching.add_argument(
        "--by_order", action="store_true", help="pair layers first with first, whatever their names"
    )


def run(args: argparse.Namespace) -> None:
    print(convert(**keywords(args)))
