"""`ppcore infer`."""

import argparse
import logging
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, get_args, runtime_checkable

from ppcore.cli.model_options import add_benchmark_argument, add_model_arguments, open_model
from ppcore.cli.options import add_switch
from ppcore.cli.slicing import add_slicing_arguments, sliced_as_asked
from ppcore.data.detection.disk import absolute
from ppcore.data.detection.image_folder import ImageFolder, images_in, images_listed
from ppcore.data.detection.writers import LabelFormat
from ppcore.data.tabular.table import read_table
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import LoadedModel
from ppcore.files import read_text
from ppcore.processing.video import VIDEO_SUFFIXES, VideoReader
from ppcore.runtime.benchmark import benchmark
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Task
from ppcore.tasks.detection import DetectionTask
from ppcore.tasks.detection_output import DetectionOutput, OutputOptions
from ppcore.tasks.regression import RegressionTask

log = logging.getLogger(__name__)

_BENCHMARK_FRAMES = 20
_IMAGE_FLAGS = ("infer_img", "infer_dir", "infer_list")
_BOX_FLAGS = ("visualize", "draw_threshold", "save_results", "save_labels", "save_threshold")


@runtime_checkable
class _TakesFile(Protocol):
    def infer_file(self, predictor: Predictor, path: Path, output_dir: Path) -> Path: ...


@runtime_checkable
class _TakesImages(Protocol):
    def infer_images(self, predictor: Predictor, paths: Sequence[Path], output_dir: Path) -> Path: ...


@runtime_checkable
class _TakesText(Protocol):
    def infer_text(self, predictor: Predictor, texts: Sequence[str]) -> str: ...


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--infer_dir", type=Path, metavar="DIR", help="a folder of images, with its subfolders"
    )
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument("--infer_img", type=Path, metavar="FILE", help="an image")
    inputs.add_argument(
        "--infer_list", type=Path, metavar="FILE", help="a list of images, from --infer_dir if given"
    )
    inputs.add_argument("--infer_video", type=Path, metavar="FILE", help="a video")
    inputs.add_argument(
        "--infer_file", type=Path, metavar="FILE", help="a table or lines of text, for those models"
    )
    inputs.add_argument("--infer_text", nargs="+", metavar="TEXT", help="a text, or a pair, for a text model")
    parser.add_argument(
        "--output_dir", type=Path, default=Path("output"), metavar="DIR", help="where the output goes"
    )
    add_switch(parser, "--visualize", "draw the boxes; on unless it is False")
    parser.add_argument(
        "--draw_threshold", type=_score, help="the least score drawn; by default the model's best"
    )
    add_switch(parser, "--save_results", "also write bbox.json")
    parser.add_argument(
        "--save_labels", choices=get_args(LabelFormat), help="also write a model-labelled data set"
    )
    parser.add_argument(
        "--save_threshold", type=_score, help="the least score saved; by default the least drawn"
    )
    add_benchmark_argument(parser)
    add_slicing_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.infer_img and args.infer_img.suffix.lower() in VIDEO_SUFFIXES:
        args.infer_img, args.infer_video = None, args.infer_img
    if args.infer_dir and (args.infer_img or args.infer_video):
        log.warning("--infer_dir is not used, as one file is named too.")
    model = open_model(args)
    predictor, task = sliced_as_asked(model.predictor(), args), model.task
    _refuse_other_tasks_flags(task, args)
    if args.benchmark:
        print(benchmark(predictor, _benchmark_inputs(model, args)))
    elif isinstance(task, DetectionTask):
        output = DetectionOutput(predictor, model.facts, _options(args))
        if args.infer_video:
            output.for_video(args.infer_video)
        else:
            output.for_images(
                _images(model, args), None if args.infer_img or args.infer_list else args.infer_dir
            )
    elif args.infer_text and isinstance(task, _TakesText):
        print(task.infer_text(predictor, args.infer_text))
    elif args.infer_file and isinstance(task, _TakesFile):
        log.info("Wrote %s", task.infer_file(predictor, args.infer_file, args.output_dir))
    elif isinstance(task, _TakesImages):
        log.info("Wrote %s", task.infer_images(predictor, _images(model, args), args.output_dir))
    else:
        raise _no_input(task)


def _flags_of(task: Task) -> list[str]:
    """Those that name an input or shape the output, and that this task reads."""
    if isinstance(task, DetectionTask):
        return [*_IMAGE_FLAGS, "infer_video", *_BOX_FLAGS]
    by_kind = {_TakesImages: _IMAGE_FLAGS, _TakesFile: ["infer_file"], _TakesText: ["infer_text"]}
    return [flag for kind, flags in by_kind.items() if isinstance(task, kind) for flag in flags]


def _no_input(task: Task, fault: str = "") -> UserError:
    inputs = " or ".join(f"--{flag}" for flag in _flags_of(task) if flag.startswith("infer_"))
    return UserError(f"{fault}Name the input with {inputs}.")


def _refuse_other_tasks_flags(task: Task, args: argparse.Namespace) -> None:
    for flag in (*_IMAGE_FLAGS, "infer_video", "infer_file", "infer_text", *_BOX_FLAGS):
        if getattr(args, flag) is not None and flag not in _flags_of(task):
            raise _no_input(task, f"--{flag} is not for a model of {type(task).__name__}. ")


def _benchmark_inputs(model: LoadedModel, args: argparse.Namespace) -> Sequence[Any]:
    if args.infer_video:
        return list(islice(VideoReader(args.infer_video), _BENCHMARK_FRAMES))
    if "infer_img" in _flags_of(model.task):
        return _images(model, args)
    if args.infer_text:
        return [" ".join(args.infer_text)]
    if not args.infer_file:
        return [model.task.example_input(model.facts)]
    if isinstance(model.task, RegressionTask):
        return read_table(args.infer_file, model.task.decimal).rows
    return read_text(args.infer_file).splitlines()


def _images(model: LoadedModel, args: argparse.Namespace) -> list[Path]:
    if args.infer_img:
        return [args.infer_img]
    if args.infer_list:
        return images_listed(args.infer_list, args.infer_dir)
    if args.infer_dir:
        return _less_earlier_output(images_in(args.infer_dir), args)
    if isinstance(folder := model.find_source("TestDataset"), ImageFolder) and folder.image_dir:
        return folder.images()
    raise _no_input(model.task)


def _options(args: argparse.Namespace) -> OutputOptions:
    return OutputOptions(
        folder=args.output_dir,
        draws=args.visualize is not False,
        draw_threshold=args.draw_threshold,
        saves_results=bool(args.save_results),
        save_threshold=args.draw_threshold if args.save_threshold is None else args.save_threshold,
        label_format=args.save_labels,
    )


def _less_earlier_output(images: list[Path], args: argparse.Namespace) -> list[Path]:
    output = absolute(args.output_dir)
    is_inside = absolute(args.infer_dir) in output.parents
    return [image for image in images if not (is_inside and output in image.parents)] or images


def _score(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"takes a score from 0 to 1, not {text}")
