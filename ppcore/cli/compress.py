"""`ppcore compress`."""

import argparse

from ppcore.api.compress import compress
from ppcore.cli.options import (
    add_bundle_arguments,
    add_config_arguments,
    add_name_argument,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_bundle_arguments(parser, max_drop=0.02)
    parser.add_argument("--minutes", type=float, default=55, help="the time budget; 55 by default")
    add_name_argument(parser)


def run(args: argparse.Namespace) -> None:
    print(f"Wrote {compress(**keywords(args))}")
