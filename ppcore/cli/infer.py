"""`ppcore infer`."""

import argparse
from pathlib import Path

from ppcore.api.infer import infer
from ppcore.cli.options import (
    add_model_arguments,
    add_prediction_arguments,
    add_prompt_argument,
    add_switch,
    add_video_arguments,
    keywords,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_prompt_argument(parser)
    parser.add_argument(
        "--infer_dir", type=Path, metavar="DIR", help="a folder of images, with its subfolders"
    )
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument("--infer_img", type=Path, metavar="FILE", help="an image")
    inputs.add_argument(
        "--infer_list", type=Path, metavar="FILE", help="a list of images, from --infer_dir if given"
    )
    add_video_arguments(parser, inputs)
    inputs.add_argument(
        "--infer_file", type=Path, metavar="FILE", help="a table or lines of text, for those models"
    )
    inputs.add_argument("--infer_text", nargs="+", metavar="TEXT", help="a text, or a pair, for a text model")
    parser.add_argument(
        "--output_dir", type=Path, default=Path("output"), metavar="DIR", help="where the output goes"
    )
    add_switch(parser, "--visualize", "draw the boxes; on unless it is False")
    parser.add_argument(
        "--draw_threshold",
        "--threshold",
        type=float,
        help="the least score drawn; by default the model's best",
    )
    add_switch(parser, "--save_results", "also write bbox.json")
    parser.add_argument("--save_labels", help="also write a model-labelled data set")
    parser.add_argument(
        "--save_threshold", type=float, help="the least score saved; by default the least drawn"
    )
    parser.add_argument(
        "--benchmark", action="store_true", help="print each stage's latency, and write nothing"
    )
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="report only these, by name or by id")
    add_prediction_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if isinstance(result := infer(**keywords(args)), str):
        print(result)
