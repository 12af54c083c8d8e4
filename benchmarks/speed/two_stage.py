"""The CPU seconds of a training step of Faster R-CNN on one thread, in ppcore and in a tuned PaddleDetection.

    python -m benchmarks.speed.two_stage "$PPCORE_TEST_DATA" PEER_PYTHON [--size 320]

PEER_PYTHON must be able to import `ppdet`. Both sides run their own trainer on the unmodified config, from
random weights, on road-sign photos that are resized to a square.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise
from typing import Any

from benchmarks.speed.measuring import Finished

CONFIG = "upstream-configs/faster_rcnn/faster_rcnn_r50_fpn_1x_coco.yml"
RATE = 1e-7  # random weights under frozen norms would diverge at the config's


def ours(config: str, data: str, resize: dict[str, Any], tick: Any) -> None:
    from benchmarks.speed.ours import _train

    overrides = {"TrainReader.sample_transforms.RandomResize": resize, "TrainReader.batch_size": 1}
    _train(config, data, overrides | {"LearningRate.base_lr": RATE}, lambda _: tick())


def theirs(config: str, data: str, resize: dict[str, Any], tick: Any) -> None:
    from benchmarks.speed.paddledet import Callback, Trainer, _settings

    class BetweenSteps(Callback):
        def on_step_begin(self, status: dict[str, Any]) -> None:
            if status["step_id"]:
                tick()

    settings = _settings(config, data)
    settings.TrainReader["batch_size"], settings.worker_num, settings.LearningRate["base_lr"] = 1, 0, RATE
    settings.TrainReader["sample_transforms"][1]["RandomResize"].update(resize)
    trainer = Trainer(settings, mode="train")
    trainer.register_callbacks([BetweenSteps(trainer)])
    with suppress(Finished):
        trainer.train()


def median_step(side: str, shared: str, size: int, steps: int) -> float:
    ends: list[float] = []

    def tick() -> None:
        ends.append(time.process_time())
        if len(ends) > steps:
            raise Finished

    resize = {"target_size": [[size, size]], "keep_ratio": False}
    (ours if side == "ours" else theirs)(f"{shared}/{CONFIG}", f"{shared}/data/roadsign", resize, tick)
    return statistics.median(end - start for start, end in pairwise(ends))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared")
    parser.add_argument("peer_python")
    parser.add_argument("--size", type=int, default=320)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        print(f"\n{median_step(args.side, args.shared, args.size, args.steps)}")
        return
    from benchmarks.speed.__main__ import TUNED

    seconds = []
    for python, side, variables in ((sys.executable, "ours", {}), (args.peer_python, "theirs", TUNED)):
        command = [python, "-m", "benchmarks.speed.two_stage", *sys.argv[1:], "--side", side]
        environment = os.environ | variables | {"OMP_NUM_THREADS": "1"}
        seconds.append(float(subprocess.check_output(command, env=environment).split()[-1]))
    print(f"ppcore {seconds[0]:.2f} s, PaddleDetection {seconds[1]:.2f} s: {seconds[1] / seconds[0]:.2f}x")


if __name__ == "__main__":
    main()
