"""`ppcore export`."""

import argparse
from pathlib import Path

from ppcore.api.export import FORMATS, OPSETS, export
from ppcore.cli.options import (
    add_config_arguments,
    add_prompt_argument,
    add_size_argument,
    add_switch,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, weights=False)
    parser.add_argument("--weights", metavar="PATH", help="a checkpoint, or a bundle to add formats to")
    parser.add_argument(
        "--output_dir",
        type=Path,
        metavar="DIR",
        help="write DIR/<the run's name>/; output_inference by default",
    )
    add_size_argument(parser)
    add_prompt_argument(parser)
    parser.add_argument(
        "--with_nms", action="store_true", help="add one ONNX file that goes from uint8 images to final boxes"
    )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        nargs="+",
        action="extend",
        default=[],
        help="add a model for MNN (phones and boards), or a repository for Triton",
    )
    add_switch(parser, "--export_serving_model", "the same as --format triton")
    parser.add_argument("--opset", type=int, choices=OPSETS, metavar="11..19", help="ONNX's; 17 by default")
    parser.add_argument("--no_verify", action="store_true", help="do not check the formats against the model")


def run(args: argparse.Namespace) -> None:
    print(f"Wrote {export(**keywords(args))}")
