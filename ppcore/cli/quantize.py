"""`ppcore quantize`."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ppcore.cli.model_options import named_bundle, open_model
from ppcore.cli.options import add_config_arguments
from ppcore.cli.slim_options import add_bundle_arguments, add_run_arguments, fine_tuning, open_trained
from ppcore.config import Config
from ppcore.config.node import Node, Origin
from ppcore.config.planner import Planner
from ppcore.data.dataset import Dataset
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import BundleModel
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import Bundle

if TYPE_CHECKING:
    from ppcore.experiment.slim.benchmark import BundleEvaluator
    from ppcore.slim.scales import Learnt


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
    runtime = Runtime(threads=args.threads)
    if args.calibration_samples < 1:
        raise UserError("--calibration_samples must be at least 1.")
    if (args.eval or args.resume) and not (args.qat or args.slim_config):
        raise UserError("--eval and -r are for training. Add --qat, or leave them out.")

    from ppcore.experiment.checked_config import register_all

    register_all()
    if named_bundle(args) and not args.qat:
        _from_bundle(args, runtime)
    else:
        _from_checkpoint(args, runtime)


def _from_bundle(args: argparse.Namespace, runtime: Runtime) -> None:
    from ppcore.experiment.slim.benchmark import BundleEvaluator

    loaded = open_model(args)
    assert isinstance(loaded, BundleModel)
    bundle, sets = loaded.bundle, loaded.task.data_settings([args.data.absolute()]) if args.data else {}
    plan = Planner(Config(Node.of(sets, Origin("--data")), "")).plan_key("TrainDataset")
    if plan is None:
        raise UserError(
            f"{bundle.folder}: a bundle names no training set to calibrate on. Pass one as --data."
        )
    target = args.output_dir / bundle.description.name
    if target.resolve() == bundle.folder.resolve():
        target = target.with_name(f"{target.name}_int8")
    examples = loaded.task.load(plan.build(), loaded.facts)
    validation = loaded.dataset("EvalDataset") if sets.get("EvalDataset") else None
    _write(
        args,
        BundleEvaluator(loaded.task, loaded.facts, runtime),
        bundle,
        bundle,
        (),
        examples,
        validation,
        target,
    )


def _from_checkpoint(args: argparse.Namespace, runtime: Runtime) -> None:
    from ppcore.experiment.slim.benchmark import BundleEvaluator, exported
    from ppcore.experiment.slim.finetune import continuing
    from ppcore.experiment.training import train

    source, final = open_trained(args), None
    examples = source.dataset("TrainDataset")
    validation = source.dataset("EvalDataset") if "EvalDataset" in source.checked.parts else None
    if args.qat or ("Quantize" in continuing(source, {}) and not source.plan.rounded):
        rounding = fine_tuning(source, args, "Quantize", {}, suffix="qat", steps=0.1, rate=0.02)
        final = train(rounding, evaluate=args.eval, resume=args.resume).final
    with source.ranks.no_timeout(), TemporaryDirectory() as work:
        if not source.ranks.is_main:
            return
        bundle, learnt = exported(source.config, Path(work, "original"))
        original, evaluator = bundle, BundleEvaluator(source.task, source.facts, runtime)
        if final is not None:
            bundle, learnt = exported(source.config.override({"weights": str(final)}), Path(work, "trained"))
        _write(
            args,
            evaluator,
            original,
            bundle,
            learnt,
            examples,
            validation,
            args.output_dir / source.config.name,
        )


def _write(
    args: argparse.Namespace,
    evaluator: "BundleEvaluator",
    original: Bundle,
    bundle: Bundle,
    learnt: Sequence["Learnt"],
    examples: Dataset,
    validation: Dataset | None,
    target: Path,
) -> None:
    from ppcore.experiment.slim.quantize import quantize

    int8 = quantize(
        bundle,
        target,
        evaluator,
        examples,
        max_drop=args.max_drop,
        samples=args.calibration_samples,
        learnt=learnt,
    )
    dataset, split = (examples, "training") if validation is None else (validation, "validation")
    report = evaluator.compare("quantize", {"float": original, "INT8": int8.bundle}, dataset, split)
    report.result.details.update(int8.details)
    replace(report, max_drop=args.max_drop).write(target)
    print(f"Wrote {target}")
