"""The flags that several verbs share. Each is stored under the name of its function's keyword."""

import argparse
from pathlib import Path
from typing import Any

from ppcore.media.frames import Reading
from ppcore.runtime.backends import BACKENDS
from ppcore.runtime.bundle import DEFAULT_FOLDER


def keywords(args: argparse.Namespace, *without: str) -> dict[str, Any]:
    """The parsed flags, as a verb's keywords."""
    return {key: value for key, value in vars(args).items() if key not in ("run", *without)}


def add_name_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="name the run and its folder; the config's stem by default")


def add_config_arguments(
    parser: argparse.ArgumentParser, *, weights: bool = True, long_flag: bool = True
) -> None:
    spellings = ["-c", "--config"] if long_flag else ["-c"]
    parser.add_argument(
        *spellings, dest="config", help="a YAML file, or the name of a shipped one, such as quick"
    )
    parser.add_argument(
        "-o",
        "--opt",
        dest="overrides",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings, at any depth: -o epoch=5 TrainReader.batch_size=4",
    )
    parser.add_argument(
        "--data",
        type=Path,
        action="append",
        metavar="PATH",
        help="use the data set found there; several add up",
    )
    parser.add_argument("--advanced_config", type=Path, metavar="FILE", help="more settings, such as freeze")
    parser.add_argument("--slim_config", metavar="FILE", help="distil, prune or quantize as this file says")
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE", help="a Python file that registers modules"
    )
    if weights:
        parser.add_argument("--weights", metavar="PATH", help="a checkpoint; -c is then optional")


def add_switch(parser: argparse._ActionsContainer, flag: str, help: str) -> None:
    """Add a flag that may stand alone or take True or False. It is None when it is not given."""
    parser.add_argument(flag, nargs="?", const=True, type=_boolean, metavar="BOOL", help=help)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, weights=False)
    parser.add_argument("--weights", metavar="PATH", help="a checkpoint or a bundle; -c is then optional")
    add_runtime_arguments(parser)


def add_runtime_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running a bundle")
    group.add_argument("--backend", choices=BACKENDS, help="what runs it; onnxruntime by default")
    group.add_argument(
        "--provider",
        dest="providers",
        action="append",
        default=[],
        metavar="NAME",
        help="an ONNX Runtime provider, such as cuda or tensorrt; repeat it for fallbacks",
    )
    group.add_argument("--threads", type=int, metavar="N", help="CPU threads; all cores by default")


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--eval",
        dest="evaluate",
        action="store_true",
        help="evaluate during the run, and keep the best model",
    )
    parser.add_argument(
        "-r", "--resume", metavar="CHECKPOINT", help="continue a run; `auto` finds the newest"
    )
    add_name_argument(parser)


def add_bundle_arguments(parser: argparse.ArgumentParser, max_drop: float) -> None:
    parser.add_argument(
        "--output_dir",
        type=Path,
        default=DEFAULT_FOLDER,
        metavar="DIR",
        help="write DIR/<name>/; output_inference by default",
    )
    parser.add_argument(
        "--max_drop",
        type=float,
        default=max_drop,
        metavar="LOSS",
        help=f"the score that may be lost, or the share by which an error may grow; {max_drop} by default",
    )
    parser.add_argument("--threads", type=int, metavar="N", help="time on this many threads; all by default")


def add_prompt_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--prompt",
        nargs="+",
        action="extend",
        metavar="NAME[=TEXT]",
        help='what OWL-ViT is to find: cone "cube=a purple cube"',
    )


def add_size_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--image_size",
        type=int,
        nargs="+",
        metavar="N",
        help="the side, or height and width, that a detector sees",
    )


def add_prediction_arguments(parser: argparse.ArgumentParser) -> None:
    add_size_argument(parser)
    parser.add_argument("--iou", type=float, help="the overlap above which NMS drops the lesser of two boxes")
    group = parser.add_argument_group("large images with small objects")
    add_switch(group, "--slice_infer", "also predict on overlapping tiles; the flags below imply it")
    group.add_argument(
        "--slice_size", type=int, nargs="+", metavar="N", help="a tile's height and width (640)"
    )
    group.add_argument(
        "--overlap_ratio", type=float, nargs="+", metavar="R", help="of neighbouring tiles (0.25)"
    )
    group.add_argument(
        "--combine_method", choices=["nms", "concat"], help="how the tiles' boxes are joined (nms)"
    )
    group.add_argument("--match_threshold", type=float, help="the overlap at which two boxes are one (0.6)")
    group.add_argument(
        "--match_metric", choices=["ios", "iou"], help="overlap over the smaller box, or the union"
    )


def add_video_arguments(parser: argparse.ArgumentParser, inputs: argparse._ActionsContainer) -> None:
    inputs.add_argument(
        "--infer_video",
        metavar="SOURCE",
        help="a video file, a folder of frames, a camera's number, or an RTSP or HTTP address",
    )
    group = parser.add_argument_group("reading a video")
    group.add_argument("--stride", type=int, default=1, metavar="N", help="take every nth frame")
    group.add_argument("--fps", type=float, metavar="N", help="the frame rate of a source that states none")
    group.add_argument("--duration", type=float, metavar="SECONDS", help="stop after so much of the video")
    group.add_argument(
        "--reconnects",
        type=int,
        default=Reading.reconnects,
        metavar="N",
        help=f"tries at a camera or a stream that is cut off ({Reading.reconnects})",
    )


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "1", "yes", "false", "0", "no"):
        raise argparse.ArgumentTypeError(f"takes True or False, not {text}")
    return text.lower() in ("true", "1", "yes")
