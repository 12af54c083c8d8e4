"""A detector's score and boxes in Rockchip's simulator, beside those of ONNX Runtime.

    python -m benchmarks.rknn_agreement BUNDLE --data FOLDER --python RKNN_ENV/bin/python

The bundle is one from `ppcore export --static H W --format npu`.
"""

import argparse
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from benchmarks.edge_formats import as_text
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.exporter.edge.npu import DECODING
from ppcore.ops.boxes import pairwise_iou
from ppcore.runtime.backends import Runtime, onnx_session
from ppcore.runtime.bundle import NPU
from ppcore.structures import Array, Batch, Detections

SIMULATOR = Path(__file__).with_name("rknn_simulator.py").resolve()
LEAST_IOU = 0.9


def simulate(args: argparse.Namespace, precision: str, batches: Sequence[Batch]) -> list[dict[str, Array]]:
    """The decoded outputs for each batch of one image, whose bytes the simulator is given."""
    kit = args.bundle / NPU
    scaling = yaml.safe_load((kit / "rknn.yml").read_text())["models"]["configs"]
    images = np.array([batch["image"][0].transpose(1, 2, 0) for batch in batches])
    with TemporaryDirectory() as work:
        files = [f"{work}/images.npy", f"{work}/outputs.npz"]
        np.save(files[0], np.rint(images * scaling["std_values"] + scaling["mean_values"]).astype(np.uint8))
        command = [args.python.absolute(), SIMULATOR, args.chip, precision, *files]
        subprocess.run(command, cwd=kit, check=True, stdout=subprocess.DEVNULL)
        raw = list(np.load(files[1]).values())
    decoding = onnx_session(kit / DECODING, Runtime(threads=1))
    inputs, outputs = ([end.name for end in ends] for ends in (decoding.get_inputs(), decoding.get_outputs()))
    feeds = (dict(zip(inputs, each, strict=True)) for each in zip(*raw, strict=True))
    return [dict(zip(outputs, decoding.run(outputs, feed), strict=True)) for feed in feeds]


def count_kept(ours: Detections, theirs: Detections) -> int:
    """How many of our boxes have one of their class in the same place."""
    alike = ours.class_ids[:, None] == theirs.class_ids
    return int((alike & (pairwise_iou(ours.boxes, theirs.boxes) >= LEAST_IOU)).any(axis=1).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--python", type=Path, required=True, help="that of rknn-toolkit2's environment")
    parser.add_argument("--chip", default="rk3588")
    args = parser.parse_args()

    model = open_model(Request(weights=args.bundle, data=args.data), Runtime(threads=1))
    dataset, predictor = model.dataset("EvalDataset"), model.predictor("EvalReader")
    processor = predictor.processor
    batches = [processor.preprocess([dataset[index]]) for index in range(len(dataset))]
    ours: list[Detections] = []
    for name in ("onnxruntime", "float16", "int8"):
        outputs = simulate(args, name, batches) if ours else map(predictor.backend, batches)
        found = [processor.postprocess(*pair)[0] for pair in zip(outputs, batches, strict=True)]
        ours = ours or [each.above(processor.threshold) for each in found]
        evaluator = model.task.evaluator(dataset, model.facts)
        for index, prediction in enumerate(found):
            evaluator.update(index, prediction)
        kept = f"{sum(map(count_kept, ours, found))} of {sum(map(len, ours))} boxes kept"
        print(f"{name}: {as_text(evaluator.result().metrics)}  {kept}", flush=True)


if __name__ == "__main__":
    main()
