"""The CPU seconds of a training step on one thread, in ppcore and in a tuned PaddleDetection.

    python -m benchmarks.speed.upstream "$PPCORE_TEST_DATA" PEER_PYTHON [--model yolox] [--size 640]

PEER_PYTHON must be able to import `ppdet`. Both sides run their own trainer on the unmodified config, from
the same weights, on road-sign photos that are resized to a square.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from operator import getitem
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.measuring import Finished

CONFIGS = {
    "faster": "upstream-configs/faster_rcnn/faster_rcnn_r50_fpn_1x_coco.yml",
    "yolox": "upstream-configs/yolox/yolox_s_300e_coco.yml",
}
# From a random backbone, only a few of an R-CNN's proposals survive, and the second stage has no work.
PRETRAINED = {"faster": "hf://timm/resnet50.a1_in1k", "yolox": None}
RATE = 1e-7  # so that the work of a step stays the same
STEPS = "TrainReader.sample_transforms"


def changes(model: str, size: int) -> dict[str, Any]:
    """What both sides change in the config, by dotted key."""
    common = {"LearningRate.base_lr": RATE, "worker_num": 0}
    if model == "faster":
        resize = {
            f"{STEPS}.1.RandomResize.target_size": [[size, size]],
            f"{STEPS}.1.RandomResize.keep_ratio": False,
        }
        return common | resize | {"TrainReader.batch_size": 1}
    sizes = ("YOLOX.input_size", f"{STEPS}.1.Mosaic.input_dim", f"{STEPS}.3.PadResize.target_size")
    fixed = {key: [size, size] for key in sizes} | {"YOLOX.size_range": [size // 32] * 2}
    return common | fixed | {"TrainReader.batch_size": 4}


def starting_weights(model: str, shared: str, folder: str) -> Path:
    import ppcore

    start = {"pretrain_weights": PRETRAINED[model], "use_gpu": False, "max_iters": 1, "save_dir": folder}
    config, data = f"{shared}/{CONFIGS[model]}", f"{shared}/data/roadsign"
    return ppcore.train(config, data, changes(model, 320) | start, evaluate=False).final


def ours(config: str, data: str, weights: str, overrides: dict[str, Any], tick: Any) -> None:
    from benchmarks.speed.ours import _train

    _train(config, data, overrides | {"pretrain_weights": weights}, lambda _: tick())


def theirs(config: str, data: str, weights: str, overrides: dict[str, Any], tick: Any) -> None:
    from benchmarks.speed.paddledet import Callback, Trainer, _settings

    class BetweenSteps(Callback):
        def on_step_begin(self, status: dict[str, Any]) -> None:
            if status["step_id"]:
                tick()

    settings = _settings(config, data)
    for key, value in overrides.items():
        *path, last = (int(part) if part.isdecimal() else part for part in key.split("."))
        reduce(getitem, path, settings)[last] = value
    trainer = Trainer(settings, mode="train")
    trainer.load_weights(weights)
    trainer.register_callbacks([BetweenSteps(trainer)])
    with suppress(Finished):
        trainer.train()


def median_step(args: argparse.Namespace) -> float:
    ends: list[float] = []

    def tick() -> None:
        ends.append(time.process_time())
        if len(ends) > args.steps:
            raise Finished

    train = ours if args.side == "ours" else theirs
    config, data = f"{args.shared}/{CONFIGS[args.model]}", f"{args.shared}/data/roadsign"
    train(config, data, args.weights, changes(args.model, args.size), tick)
    return statistics.median(end - start for start, end in pairwise(ends))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared")
    parser.add_argument("peer_python")
    parser.add_argument("--model", choices=CONFIGS, default="faster")
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--weights", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        print(f"\n{median_step(args)}")
        return
    from benchmarks.speed.__main__ import TUNED

    seconds = []
    with TemporaryDirectory() as folder:
        flags = [*sys.argv[1:], "--weights", str(starting_weights(args.model, args.shared, folder))]
        for python, side, variables in ((sys.executable, "ours", {}), (args.peer_python, "theirs", TUNED)):
            command = [python, "-m", "benchmarks.speed.upstream", *flags, "--side", side]
            environment = os.environ | variables | {"OMP_NUM_THREADS": "1"}
            seconds.append(float(subprocess.check_output(command, env=environment).split()[-1]))
    print(f"ppcore {seconds[0]:.2f} s, PaddleDetection {seconds[1]:.2f} s: {seconds[1] / seconds[0]:.2f}x")


if __name__ == "__main__":
    main()
