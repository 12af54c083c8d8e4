"""`ppcore label`."""

import argparse
from pathlib import Path
from typing import get_args

from ppcore.api.label import DEFAULT_CONFIG, DEFAULT_FOLDER, BoxFormat, label
from ppcore.cli.options import add_prompt_argument, keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", type=Path, metavar="PHOTOS", help="a folder of images, or a video")
    add_prompt_argument(parser)
    parser.add_argument(
        "--examples", type=Path, action="append", metavar="PATH", help="labelled images; several sets add up"
    )
    parser.add_argument(
        "--output_dir", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help=f"{DEFAULT_FOLDER} by default"
    )
    parser.add_argument("--format", choices=get_args(BoxFormat), default="coco", help="coco by default")
    parser.add_argument(
        "--threshold", nargs="+", action="extend", metavar="[NAME=]SCORE", help="the least score of a label"
    )
    parser.add_argument(
        "--ask", type=int, default=30, metavar="N", help="photos to propose labelling next (30)"
    )
    parser.add_argument(
        "--frame_gap",
        type=float,
        default=1.0,
        metavar="SECONDS",
        help="the usual time between kept frames (1)",
    )
    group = parser.add_argument_group("the labeller")
    group.add_argument("--weights", metavar="PATH", help="a trained detector or a bundle to label with")
    group.add_argument("-c", "--config", help=f"the labeller's config; {DEFAULT_CONFIG} by default")
    group.add_argument(
        "-o", "--opt", dest="overrides", nargs="+", action="extend", metavar="KEY=VALUE", help="its settings"
    )
    group.add_argument("--plugin", action="append", default=[], metavar="FILE", help="a file of modules")


def run(args: argparse.Namespace) -> None:
    print(label(**keywords(args)))
