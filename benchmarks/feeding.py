"""How long a step that holds the interpreter, as a GPU's does, waits for its data.

    python -m benchmarks.feeding photos/ --step_ms 30

The stand-in step launches no kernel. It runs Python for a fixed processor time, and lets go of the
interpreter's lock every 50 microseconds, as Paddle does at each operator.
"""

import argparse
import time
from contextlib import closing
from pathlib import Path

import cv2

from ppcore.config.loader import read_config
from ppcore.config.planner import Planner
from ppcore.config.registry import register_packages
from ppcore.data.detection.labelled import check_folder
from ppcore.data.loader import Loader
from ppcore.data.reader import TrainReader
from ppcore.kernels.tuning import usable_cores
from ppcore.report.text import text_table

_STEPS, _OPERATOR_SECONDS = 150, 50e-6


def stand_in_step(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        operator_end = time.perf_counter() + _OPERATOR_SECONDS
        while time.perf_counter() < operator_end:
            pass
        cv2.getTickCount()  # a call that releases the lock and returns at once


def measure(loader: Loader, seconds: float) -> tuple[float, float]:
    """The mean milliseconds that a step takes in all, and in waiting, once the cache is warm."""
    with closing(loader):
        batches, waited = loader.batches(), 0.0
        for _ in range(len(loader)):
            next(batches)
        began = time.perf_counter()
        for _ in range(_STEPS):
            asked = time.perf_counter()
            next(batches)
            waited += time.perf_counter() - asked
            stand_in_step(seconds)
        return 1000 * (time.perf_counter() - began) / _STEPS, 1000 * waited / _STEPS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-c", "--config", default="quick")
    parser.add_argument("--step_ms", type=float, default=30)
    parser.add_argument("--workers", type=int, default=max(usable_cores() - 1, 1))
    args = parser.parse_args()
    register_packages("ppcore.ops", "ppcore.processors", "ppcore.data")
    cv2.setNumThreads(1)
    dataset = check_folder(args.folder).splits["train"]
    reader = Planner(read_config(args.config)).plan_class(TrainReader).build()
    rows = []
    for name, count, in_processes in (
        ("none", 0, False),
        ("thread", args.workers, False),
        ("process", args.workers, True),
    ):
        loader = Loader(dataset, reader, seed=0, epochs=99, workers=count, in_processes=in_processes)
        rows.append([name, count, *(f"{ms:.1f}" for ms in measure(loader, args.step_ms / 1000))])
    print(text_table(["workers", "count", "ms a step", "ms of that waiting"], rows))


if __name__ == "__main__":
    main()
