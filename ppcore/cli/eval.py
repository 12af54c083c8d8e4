"""`ppcore eval`."""

import argparse
import logging
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ppcore.cli.model_options import add_model_arguments, named_bundle, open_model
from ppcore.cli.options import open_experiment
from ppcore.cli.slicing import add_slicing_arguments, sliced_as_asked
from ppcore.data.dataset import LabelledImages
from ppcore.data.detection import DetectionSource, LabelledFolder
from ppcore.data.detection.problems import Cause
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import CheckpointModel
from ppcore.metrics.detection import coco_results, read_results
from ppcore.tasks.base import Evaluation
from ppcore.tasks.detection import DetectionTask, write_results

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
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
    parser.add_argument("--classwise", action="store_true", help="score each class, as is always done")
    add_slicing_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.json_eval is not None:
        _score_results_file(args)
        return
    model = open_model(args, output_eval=args.output_eval)
    dataset, folder = model.dataset("EvalDataset"), model.settings.output_eval or Path()
    if args.save_prediction_only and not isinstance(dataset, LabelledImages):
        raise UserError("--save_prediction_only is for detectors. Use `ppcore infer` instead.")
    predictions = model.predict_all(sliced_as_asked(model.predictor("EvalReader"), args), dataset)
    if not model.is_main:
        return
    if args.save_prediction_only and isinstance(dataset, LabelledImages):
        write_results(folder, coco_results(dataset, predictions))
        print(f"Wrote {folder / 'bbox.json'}")
        return
    evaluation = model.task.evaluate(dataset, predictions, model.facts)
    _show(evaluation, folder, model.history)
    if (
        isinstance(model, CheckpointModel)
        and "best_threshold" in evaluation.metrics
        and "threshold" not in model.facts
    ):
        _keep_threshold(model.experiment.weights_file, evaluation.metrics["best_threshold"])


def _keep_threshold(checkpoint: Path, threshold: float) -> None:
    """Give a checkpoint from a run without evaluation the threshold that it lacks. No tensor changes."""
    from ppcore.weights.files import read_description, read_stored, write_stored

    if "facts" in read_description(checkpoint) and os.access(checkpoint, os.W_OK):
        contents, description = read_stored(checkpoint)
        description["facts"]["threshold"] = threshold
        with suppress(OSError):
            write_stored(checkpoint.resolve(), contents, description)
            log.info("%s now predicts with the threshold %.2f by default.", checkpoint, threshold)
            return
    log.info("To predict with the best threshold, pass --draw_threshold %.2f.", threshold)


def _score_results_file(args: argparse.Namespace) -> None:
    if args.save_prediction_only or args.slice_infer:
        raise UserError("--json_eval predicts nothing. Leave out --save_prediction_only and --slice_infer.")
    if named_bundle(args):
        model = open_model(args, output_eval=args.output_eval)
        task, source, folder = (
            model.task,
            model.find_source("EvalDataset"),
            model.settings.output_eval or Path(),
        )
    elif args.config or args.weights or args.opt:
        experiment = open_experiment(args, output_eval=args.output_eval)
        task, source = experiment.task, experiment.source("EvalDataset")
        folder = experiment.settings.output_eval or Path()
    elif args.data:
        task, source, folder = DetectionTask(), LabelledFolder(args.data, "val"), Path(args.output_eval or "")
    else:
        raise UserError("--json_eval needs the true labels. Name them with --data PATH or -c CONFIG.")
    if not (isinstance(task, DetectionTask) and isinstance(source, DetectionSource)):
        raise UserError("--json_eval scores detections against labelled images. Name them with --data PATH.")

    results = Path(args.json_eval) if args.json_eval else folder / "bbox.json"
    try:
        dataset = source.load(needs_images=False)
        found = read_results(results, dataset)
    except UserError:
        # Results from elsewhere cover a whole unsplit set, not the part that ppcore would hold out.
        was_held_out = any(p.cause is Cause.HELD_OUT for p in source.check(needs_images=False).problems)
        if not (isinstance(source, LabelledFolder) and was_held_out):
            raise
        dataset = replace(source, split="all").load(needs_images=False)
        found = read_results(results, dataset)
    _show(replace(task.evaluate(dataset, found, {}), writes_results=False), folder)


def _show(evaluation: Evaluation, folder: Path, history: Path | None = None) -> None:
    evaluation.write(folder, history)
    print(evaluation.summary())
