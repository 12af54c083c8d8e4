"""How long each stage of a prediction takes."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array, Batch

STAGES = ("preprocess", "network", "postprocess")
PERCENTILES = (50, 90, 99)
_WARM_UP_RUNS = 3


class _Stopwatch:
    """Charges the time since the last lap to a stage."""

    def start(self) -> None:
        self.seconds, self._last = np.zeros(len(STAGES)), time.perf_counter()

    def lap(self, stage: str) -> None:
        before, self._last = self._last, time.perf_counter()
        self.seconds[STAGES.index(stage)] += self._last - before


class _Timed(Predictor):
    """Cutting tiles or crops is preprocessing; joining them is not."""

    def __init__(self, predictor: Predictor, watch: _Stopwatch) -> None:
        super().__init__(predictor.processor, predictor.backend, predictor.batch_size)
        self.watch = watch  # the copies that `predict` makes share it

    def run_batch(self, batch: Batch) -> Sequence[Any]:
        self.watch.lap("preprocess")
        decoded = self.backend(batch)
        self.watch.lap("network")
        predictions = self.processor.postprocess(decoded, batch)
        self.watch.lap("postprocess")
        return predictions


def time_stages(predictor: Predictor, sources: Sequence[Any], runs: int = 200, seconds: float = 10) -> Array:
    """[runs, stages] seconds for each batch. It stops early after `seconds`, but not before ten runs."""
    watch = _Stopwatch()
    timed = predictor.with_networks(lambda each: _Timed(each, watch))
    endless, rows, deadline = itertools.cycle(sources), [], time.perf_counter() + seconds
    for run in range(-_WARM_UP_RUNS, runs):
        chosen = list(itertools.islice(endless, predictor.batch_size))
        watch.start()
        timed.predict(chosen)
        watch.lap("postprocess")
        rows.append(watch.seconds)
        if run >= 9 and time.perf_counter() > deadline:
            break
    return np.array(rows[_WARM_UP_RUNS:])


def benchmark(predictor: Predictor, sources: Sequence[Any]) -> str:
    """A table of latency percentiles. `sources` are what `predict` takes; reading a file is preprocessing."""
    times = 1000 * time_stages(predictor, sources)
    columns = dict(zip(STAGES, times.T, strict=True)) | {"total": times.sum(axis=1)}
    lines = [f"{'ms':<12}" + "".join(f"{f'p{percent}':>9}" for percent in PERCENTILES)]
    for stage, column in columns.items():
        lines.append(
            f"{stage:<12}" + "".join(f"{value:9.2f}" for value in np.percentile(column, PERCENTILES))
        )
    rate = 1000 * predictor.batch_size / columns["total"].mean()
    return "\n".join([*lines, f"{len(times)} batches of {predictor.batch_size}: {rate:.1f} inputs a second"])
