"""The order of training batches."""

from collections.abc import Callable, Iterator, Mapping
from itertools import count

import numpy as np

from ppcore.data.dataset import Dataset
from ppcore.data.grouping import grouped_by_length
from ppcore.data.pipeline import ORDER_STREAM, Pipeline
from ppcore.data.reader import TrainReader
from ppcore.data.workers import Job, ProcessWorkers, ThreadWorkers
from ppcore.errors import UserError
from ppcore.structures import Batch


class Loader:
    """An endless stream of batches, each of which depends only on (seed, epoch, position).

    The ranks split each global batch of `batch_size * world_size` samples between them.
    """

    def __init__(
        self,
        dataset: Dataset,
        reader: TrainReader,
        *,
        seed: int,
        epochs: int,
        workers: int = 0,
        in_processes: bool = False,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        if not len(dataset):
            raise UserError("The training set is empty. Check the data set's paths.")
        self._reader, self._size = reader, len(dataset)
        self._lengths = getattr(dataset, "lengths", None)  # of texts: a batch of like ones needs less padding
        self._seed = seed % 2**64  # NumPy takes no negative seed
        self._workers, self._rank, self._world_size = workers, rank, world_size
        self._global_batch = reader.batch_size * world_size
        self._pipeline = Pipeline(dataset, reader, seed=self._seed, epochs=epochs)
        self._kind = ProcessWorkers if in_processes else ThreadWorkers
        self._pool: ThreadWorkers | None = None

    def __len__(self) -> int:
        """Batches in an epoch, on each rank."""
        full, rest = divmod(self._size, self._global_batch)
        return max(1, full + (rest > 0 and not self._reader.drop_last))

    @property
    def transform_seconds(self) -> Mapping[str, float]:
        """The mean processor time that each transform takes a batch, by name."""
        return self._pipeline.seconds_a_batch

    def batches(
        self, epoch: int = 0, start: int = 0, as_planned: Callable[[float], float] = float
    ) -> Iterator[Batch]:
        """Batches from position `start` of `epoch` on, through all later epochs.

        Each holds its `epoch`, as `as_planned` maps it onto the run that the transforms' schedules are for.
        """
        plan = self._plan(epoch, start, as_planned)
        if not self._workers:
            yield from (self._pipeline.batch(*job) for job in plan)
            return
        self._pool = self._pool or self._kind(self._pipeline, self._workers)
        yield from self._pool.batches(plan)

    def close(self) -> None:
        """Stop the workers, once each has finished the batch it is on."""
        if self._pool is not None:
            self._pool.close()
            self._pool = None

    def _plan(self, first_epoch: int, start: int, as_planned: Callable[[float], float]) -> Iterator[Job]:
        """This rank's part of every batch to come."""
        skipped_epochs, start = divmod(start, len(self))
        for epoch in count(first_epoch + skipped_epochs):
            order = np.arange(self._size)
            if self._reader.shuffle:
                np.random.default_rng([self._seed, epoch, ORDER_STREAM]).shuffle(order)
                if self._lengths is not None:
                    order = grouped_by_length(order, self._lengths, self._global_batch)
            for position in range(start, len(self)):
                indices = order[position * self._global_batch :][: self._global_batch]
                # Every rank must take part in every step, so a very short batch repeats samples.
                indices = np.resize(indices, max(len(indices), self._world_size))
                own = np.array_split(indices, self._world_size)[self._rank].tolist()
                yield Job(own, epoch, position, int(as_planned(epoch + position / len(self))))
            start = 0
