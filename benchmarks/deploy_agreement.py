"""How closely each back end, and the C++ program, agree with a detector's checkpoint.

    python -m benchmarks.deploy_agreement CHECKPOINT BUNDLE --data FOLDER [--program ppcore_detect]

The bundle needs `--format mnn`.
"""

import argparse
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.experiment.loaded_model import LoadedModel
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.runtime.backends import Runtime
from ppcore.structures import Detections

BACKENDS = ("onnxruntime", "openvino", "mnn", "paddle")
PHOTOS = 20


def from_program(program: Path, bundle: Path, photo: Path) -> Detections:
    lines = subprocess.check_output([program, bundle, photo], text=True).splitlines()
    rows = [line.split("\t") for line in lines]
    numbers = np.array([[row[1], *row[3:]] for row in rows], float).reshape(-1, 6)
    return Detections(numbers[:, 2:], numbers[:, 1], numbers[:, 0])


def largest_shift(expected: Detections, actual: Detections) -> float:
    """How far a side of a box is from that of the nearest box of its class; infinite if the counts differ."""
    if len(expected) != len(actual):
        return np.inf
    shifts = np.abs(expected.boxes[:, None] - actual.boxes).max(axis=2, initial=0)
    shifts[expected.class_ids[:, None] != actual.class_ids] = np.inf
    return float(shifts.min(axis=1, initial=np.inf).max(initial=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--program", type=Path)
    args = parser.parse_args()

    models: dict[str, LoadedModel] = {
        "checkpoint": open_model(Request(weights=args.checkpoint, data=args.data)),
        **{
            name: open_model(Request(weights=args.bundle, data=args.data), Runtime(name)) for name in BACKENDS
        },
    }
    dataset: Any = models["checkpoint"].dataset("EvalDataset")
    for name, model in models.items():
        scores = model.score(model.task.evaluator(dataset, model.facts)).metrics
        print(f"{name:<12} mAP {scores['mAP']:.6f}  AP {scores['AP']:.6f}", flush=True)

    photos = [image.path for image in dataset.images[:: max(1, len(dataset) // PHOTOS)][:PHOTOS]]
    expected = models["onnxruntime"].predictor().predict(photos)
    others = {"mnn": models["mnn"].predictor().predict(photos)}
    if args.program:
        others["C++"] = [from_program(args.program, args.bundle, photo) for photo in photos]
    for name, found in others.items():
        shift = max(map(largest_shift, expected, found))
        print(f"{name:<12} {sum(map(len, expected))} boxes on {len(photos)} photos, within {shift:.3f} px")


if __name__ == "__main__":
    main()
