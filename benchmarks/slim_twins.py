"""Train a student with its teacher and without, for the same steps from the same start, and compare.

    python -m benchmarks.slim_twins -c STUDENT --teacher TEACHER --data DATA --output_dir OUT [-o K=V ...]

Both are scored by their final weights. A run that is stopped continues where it was.
"""

import argparse
from pathlib import Path

import numpy as np

from ppcore.console import show_messages
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.core import Experiment
from ppcore.experiment.resolving import resolve_as_trained
from ppcore.runtime.backends import Runtime
from ppcore.weights.files import read_description
from ppcore.workflows.slim.benchmark import BundleEvaluator, export_float
from ppcore.workflows.slim.quantize import quantize
from ppcore.workflows.train.run import train
from ppcore.workflows.train.teacher import teacher_config


def trained(args: argparse.Namespace, seed: int, distils: bool) -> tuple[Experiment, float]:
    settings = {
        "seed": seed,
        "save_dir": args.output_dir / f"{'distilled' if distils else 'alone'}_{seed}",
        "snapshot_epoch": 10**6,
        "Distill.teacher": args.teacher,
        **({} if distils else {"Distill.terms": [], "Distill.label_weight": 1, "Distill.unlabeled": None}),
    }
    student = CheckedConfig.of(
        compose_config(args.config, data=args.data, overrides=args.opt).override(settings)
    )
    run = train(student, evaluate=True, resume="auto")
    return resolve_as_trained(student, read_description(run.final)), run.final_metrics[student.task.score]


def compare_in_int8(student: Experiment, folder: Path) -> None:
    """The quantized student beside its float teacher, both exported."""
    evaluator = BundleEvaluator(student.task, student.facts, Runtime())
    teacher, _ = export_float(teacher_config(student.parts["Distill"]).config, folder / "teacher")
    bundle, _ = export_float(student.config, folder / "student")
    int8 = quantize(bundle, folder / "int8", evaluator, student.dataset("TrainDataset"), max_drop=0.01).bundle
    bundles = {"teacher": teacher, "student, INT8": int8}
    evaluator.compare("distill", bundles, student.dataset("EvalDataset"), "validation").write(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-c", "--config", required=True)
    parser.add_argument("-o", "--opt", nargs="+", default=[])
    parser.add_argument("--teacher", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--int8", action="store_true", help="also time the quantized student and its teacher")
    args = parser.parse_args()
    show_messages()

    scores = np.zeros((len(args.seeds), 2))
    for seed, pair in zip(args.seeds, scores, strict=True):
        _, pair[0] = trained(args, seed, distils=False)
        student, pair[1] = trained(args, seed, distils=True)
        print(f"== seed {seed}: alone {pair[0]:.4f}, distilled {pair[1]:.4f}", flush=True)
    for name, values in zip(("alone", "distilled", "gain"), (*scores.T, np.diff(scores)), strict=True):
        print(f"== {name}: mean {values.mean():.4f}, from {values.min():.4f} to {values.max():.4f}")
    if args.int8:
        compare_in_int8(student, args.output_dir)


if __name__ == "__main__":
    main()
