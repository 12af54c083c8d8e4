"""`ppcore track`."""

import argparse
from pathlib import Path
from typing import get_args

from ppcore.api.track import track
from ppcore.cli.options import (
    add_model_arguments,
    add_prediction_arguments,
    add_prompt_argument,
    add_switch,
    add_video_arguments,
    keywords,
)
from ppcore.tracking.counting import Anchor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_prompt_argument(parser)
    add_video_arguments(parser, parser)
    parser.add_argument(
        "--detections", type=Path, metavar="FILE", help="boxes in MOTChallenge's format, in place of a model"
    )
    parser.add_argument(
        "--tracker",
        metavar="NAME",
        help="QuickTracker (the default), JDETracker, OCSORTTracker, or a YAML file",
    )
    parser.add_argument("--threshold", type=float, help="the detector's; the tracker's thresholds follow it")
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="track only these, by name or by id")
    parser.add_argument("--truth", type=Path, metavar="FILE", help="score against these true tracks")
    parser.add_argument("--output_dir", type=Path, default="output", metavar="DIR", help="for the results")
    add_switch(parser, "--visualize", "write the drawn video; on unless it is False")
    group = parser.add_argument_group("counting, in pixels; repeat a flag for several places")
    for flag, help in [
        ("--line", "count crossings of [NAME=]x1,y1,x2,y2"),
        ("--zone", "count stays in the polygon [NAME=]x1,y1,x2,y2,x3,y3,...; two points make a rectangle"),
    ]:
        group.add_argument(flag, nargs="+", action="append", default=[], metavar="POINTS", help=help)
    group.add_argument(
        "--anchor", choices=get_args(Anchor), default="center", help="the point of a box that counts (center)"
    )
    add_prediction_arguments(parser)


def run(args: argparse.Namespace) -> None:
    lines, zones = ([" ".join(words) for words in places] for places in (args.line, args.zone))
    print(track(**keywords(args, "line", "zone"), line=lines, zone=zones))
