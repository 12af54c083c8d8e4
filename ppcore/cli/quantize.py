"""`ppcore quantize`."""

import argparse

from ppcore.api.quantize import quantize
from ppcore.cli.options import (
    add_bundle_arguments,
    add_config_arguments,
    add_run_arguments,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, weights=False)
    parser.add_argument("--weights", metavar="PATH", help="a checkpoint, or a bundle with --data")
    add_bundle_arguments(parser, max_drop=0.01)
    parser.add_argument(
        "--calibration_samples", type=int, default=64, metavar="N", help="of the training set; 64 by default"
    )
    parser.add_argument(
        "--qat", action="store_true", help="first train with the rounding, and learn its scales"
    )
    add_run_arguments(parser)


def run(args: argparse.Namespace) -> None:
    print(f"Wrote {quantize(**keywords(args))}")
