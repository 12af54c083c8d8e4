"""The threads or processes that prepare batches ahead of the step."""

import mmap
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import cycle
from typing import Any, NamedTuple

import cv2

from ppcore.data.pipeline import Pipeline
from ppcore.errors import RunError
from ppcore.structures import Batch

_SLOT_BYTES = 2**28  # address space only: memory is taken as it is written to


class Job(NamedTuple):
    """All that a batch depends on."""

    indices: list[int]
    epoch: int
    position: int
    planned_epoch: int  # which decides the transforms that run; a time limit moves it off `epoch`


class ThreadWorkers:
    """They share one cache and start anywhere, but share the interpreter with the step as well."""

    def __init__(self, pipeline: Pipeline, count: int) -> None:
        self._pipeline, self._depth = pipeline, count + 2
        self._pool = self._start(count)

    def batches(self, jobs: Iterable[Job]) -> Iterator[Batch]:
        """The jobs' batches, in order."""
        ahead: deque[Future[Any]] = deque()
        try:
            for job in jobs:
                ahead.append(self._submit(job))
                if len(ahead) == self._depth:
                    yield self._receive(ahead.popleft())
        finally:
            for future in ahead:
                future.cancel()

    def close(self) -> None:
        """Stop the workers, once each has finished the batch it is on."""
        self._pool.shutdown(cancel_futures=True)

    def _start(self, count: int) -> Executor:
        return ThreadPoolExecutor(count, "ppcore-loader")

    def _submit(self, job: Job) -> Future[Any]:
        return self._pool.submit(self._pipeline.batch, *job)

    def _receive(self, future: Future[Any]) -> Batch:
        return future.result()


class ProcessWorkers(ThreadWorkers):
    """Forked, so that a user's transforms need no pickling and a script needs no main guard.

    Batches come back through shared memory. Reading them from a pipe would take the interpreter's lock
    from the step hundreds of times.
    """

    def batches(self, jobs: Iterable[Job]) -> Iterator[Batch]:
        try:
            yield from super().batches(jobs)
        except BrokenProcessPool:
            raise RunError(
                "A process that prepares batches was killed, most likely for want of memory. Lower "
                "worker_num or TrainReader.cache_mb, and add -r auto to continue."
            ) from None

    def _start(self, count: int) -> Executor:
        self._pipeline.fill_cache(count)  # before the fork, so that all share one copy
        self._slots = [mmap.mmap(-1, _SLOT_BYTES) for _ in range(self._depth)]
        self._next_slot = cycle(range(self._depth))
        return ProcessPoolExecutor(
            count,
            multiprocessing.get_context("fork"),
            _become_worker,
            (self._pipeline, self._slots, os.getpid()),
        )

    def _submit(self, job: Job) -> Future[Any]:
        return self._pool.submit(_make_batch, job, next(self._next_slot))

    def _receive(self, future: Future[Any]) -> Batch:
        slot, overflow, seconds = future.result()
        self._pipeline.count_batch(seconds)
        return pickle.loads(overflow or self._slots[slot])


_worker: tuple[Pipeline, Sequence[mmap.mmap]]  # set in worker processes alone


def _become_worker(pipeline: Pipeline, slots: Sequence[mmap.mmap], trainer_pid: int) -> None:
    global _worker
    _worker = pipeline, slots
    pipeline.take_seconds()  # those are the parent's
    os.setpgid(0, 0)  # Ctrl-C is for the trainer, which needs its workers to finish the step
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    cv2.setNumThreads(0)  # OpenCV's threads did not come through the fork
    threading.Thread(target=_end_with, args=(trainer_pid,), daemon=True).start()


def _end_with(trainer_pid: int) -> None:
    while os.getppid() == trainer_pid:
        time.sleep(0.5)
    os._exit(1)


def _make_batch(job: Job, slot: int) -> tuple[int, bytes | None, dict[str, float]]:
    """Leave the batch in the slot, or return it if it is too large. Also gives each transform's time."""
    pipeline, slots = _worker
    packed = pickle.dumps(pipeline.batch(*job), pickle.HIGHEST_PROTOCOL)
    if fits := len(packed) <= len(slots[slot]):
        slots[slot][: len(packed)] = packed
    return slot, None if fits else packed, pipeline.take_seconds()
