"""`ppcore eval`."""

import argparse
from pathlib import Path

from ppcore.api.evaluate import evaluate
from ppcore.cli.options import (
    add_model_arguments,
    add_prediction_arguments,
    add_prompt_argument,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_prompt_argument(parser)
    parser.add_argument("--output_eval", metavar="DIR", help="where the results go")
    parser.add_argument(
        "--json_eval",
        nargs="?",
        const="",
        metavar="FILE",
        help="score a COCO results file, by default bbox.json in --output_eval; needs no model and no images",
    )
    parser.add_argument(
        "--save_prediction_only", action="store_true", help="write bbox.json, and score nothing"
    )
    parser.add_argument(
        "--store_threshold", action="store_true", help="make the best threshold the checkpoint's default"
    )
    parser.add_argument("--classwise", action="store_true", help="score each class, as is always done")
    add_prediction_arguments(parser)


def run(args: argparse.Namespace) -> None:
    result = evaluate(**keywords(args, "classwise"))
    if result.folder is None:
        result.write(Path())
    if summary := str(result):
        print(summary)
