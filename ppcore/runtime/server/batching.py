"""Many requests through one network."""

import asyncio
import operator
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from ppcore.processors.options import Options
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array, Batch


@dataclass(eq=False)
class _Job:
    model: Predictor  # whose network it is for
    batch: Batch  # of one input, or of crops of it
    answer: Future[dict[str, Array]] = field(default_factory=Future)

    def __post_init__(self) -> None:
        self.kind = self.model, {name: array.shape[1:] for name, array in self.batch.items()}
        self.size = len(next(iter(self.batch.values())))


class Batcher:
    """Runs a `Predictor` for each input on a pool of threads, over a back end that batches their calls.

    Nothing waits for a batch to fill. Only inputs of one shape share a batch: padding one to fit another
    would make an answer depend on what other clients had sent.
    """

    def __init__(self, predictor: Predictor, max_batch: int, on_batch: Callable[[int], None]) -> None:
        self.max_batch, self.on_batch = max_batch, on_batch
        self._batched = predictor.with_networks(self._queued)
        cores = min(os.cpu_count() or 1, 8)
        # Most of the threads only wait for the network. This limits those that decode an image at one time.
        self._at_work = threading.Semaphore(cores)
        self._inputs = ThreadPoolExecutor(max(2 * max_batch, cores), "input")  # one batch runs, and one fills
        self._running = ThreadPoolExecutor(1, "network")
        self._waiting: list[_Job] = []
        self._lock = threading.Lock()

    async def predict(
        self, loaders: Sequence[Callable[[], Any]], options: Options, finish: Callable[[Any], Any]
    ) -> list[Any]:
        """What `finish` makes of the prediction for the source that each loader gives."""
        model = self._batched.with_options(**options).for_selection()
        answers = []
        for start in range(0, len(loaders), self.max_batch):  # so that a large request lets others in
            chunk = loaders[start:][: self.max_batch]
            begun = [self.submit(partial(self._predict, model, load, finish)) for load in chunk]
            await asyncio.gather(*begun, return_exceptions=True)
            answers += [each.result() for each in begun]  # of several faults, always the first input's
        return answers

    def submit(self, work: Callable[[], Any]) -> asyncio.Future[Any]:
        """Start work that needs a core and an image's memory, of which only so much runs at once."""

        def in_turn() -> Any:
            with self._at_work:
                return work()

        return asyncio.wrap_future(self._inputs.submit(in_turn))

    def close(self) -> None:
        """Finish the work that has begun."""
        self._inputs.shutdown()
        self._running.shutdown()

    @staticmethod
    def _predict(model: Predictor, load: Callable[[], Any], finish: Callable[[Any], Any]) -> Any:
        samples = map(model.processor.sample, map(operator.call, [load]))  # nothing keeps the source
        return finish(model.processor.select(next(model.run(samples))))

    def _queued(self, model: Predictor) -> Predictor:
        size = 1 if model.slicing else min(model.batch_size, self.max_batch)
        return Predictor(model.processor, partial(self._in_next_batch, model), size)

    def _in_next_batch(self, model: Predictor, batch: Batch) -> dict[str, Array]:
        job = _Job(model, batch)
        with self._lock:
            self._waiting.append(job)
        self._running.submit(self._drain)
        self._at_work.release()
        try:
            return job.answer.result()
        finally:
            self._at_work.acquire()

    def _drain(self) -> None:
        while jobs := self._next_batch():
            self._run(jobs)

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and the next ones of its network and shape."""
        with self._lock:
            alike = [job for job in self._waiting if job.kind == self._waiting[0].kind]
            totals = accumulate(job.size for job in alike)
            jobs = [job for job, total in zip(alike, totals, strict=True) if total <= self.max_batch]
            self._waiting = [job for job in self._waiting if job not in jobs]
        return jobs

    def _run(self, jobs: list[_Job]) -> None:
        try:
            batch = {name: np.concatenate([job.batch[name] for job in jobs]) for name in jobs[0].batch}
            outputs = jobs[0].model.backend(batch)
            spans = list(pairwise(accumulate((job.size for job in jobs), initial=0)))
            # Copies, as a back end may reuse its memory for the next batch.
            answers = [
                {name: array[start:end].copy() for name, array in outputs.items()} for start, end in spans
            ]
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].answer.set_exception(error)
            else:  # one input's fault must not reach the others' clients
                for job in jobs:
                    self._run([job])
            return
        self.on_batch(spans[-1][1])
        for job, answer in zip(jobs, answers, strict=True):
            job.answer.set_result(answer)
