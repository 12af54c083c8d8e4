"""The operators that a training step launches and the tensors that it reads back, as on an accelerator.

python -m benchmarks.launches FOLDER [--config quick]
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import paddle
from paddle import profiler

import ppcore
from ppcore.engine.device import Precision
from ppcore.engine.ema import WeightAverage
from ppcore.engine.trainer import Trainer

PARTS = {
    "forward and loss": (Trainer, "_loss"),
    "backward": (Precision, "backward"),
    "clipping and optimizer": (Precision, "step"),
    "average": (WeightAverage, "after_step"),
}
VIEWS = ("reshape", "flatten", "squeeze")
READS = ("numpy", "item")  # every other way to read a tensor ends in one of these


def operators(event: Any) -> Iterator[str]:
    if event.name.endswith(" dygraph") or "GradNode" in event.name:
        yield event.name.lower()
    else:
        for inner in event.children_node:
            yield from operators(inner)


def noted(original: Callable[..., Any], calls: list[object]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        calls.append(original)
        return original(*arguments)

    return call


def counting(original: Callable[..., Any], part: str, rows: dict[str, str]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        reads: list[object] = []
        with ExitStack() as scope:
            for name in READS:
                scope.enter_context(
                    patch.object(paddle.Tensor, name, noted(getattr(paddle.Tensor, name), reads))
                )
            with profiler.Profiler(
                targets=[profiler.ProfilerTarget.CPU], on_trace_ready=lambda _: None
            ) as trace:
                result = original(*arguments)
        counts = Counter(
            name for thread in trace.profiler_result.get_data().values() for name in operators(thread)
        )
        views = sum(count for name, count in counts.items() if any(view in name for view in VIEWS))
        rows[part] = f"{counts.total()} operators, {views} of them views; {len(reads)} reads"
        return result

    return call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--config", default="quick")
    arguments, rows = parser.parse_args(), dict[str, str]()
    with TemporaryDirectory() as folder, ExitStack() as scope:
        for part, (owner, name) in PARTS.items():
            scope.enter_context(patch.object(owner, name, counting(getattr(owner, name), part, rows)))
        small = {"max_iters": 2, "TrainReader.batch_size": 2, "crop_size": 128}  # no count depends on these
        settings = {"device": "cpu", "fast_kernels": False, "Detector.frozen_stride": 0, "save_dir": folder}
        ppcore.train(arguments.config, arguments.data, settings | small, evaluate=False)
    print("\n".join(f"{part}: {row}" for part, row in rows.items()))


if __name__ == "__main__":
    main()
