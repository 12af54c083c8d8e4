"""The processes of one job, on paddle.distributed."""

import re
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import paddle
import paddle.distributed as dist
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

from ppcore.errors import RunError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """This process's place among the ranks. Alone, every method is trivial."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> "Ranks":
        """Meet the other processes that `paddle.distributed.launch` started, if there are any."""
        if dist.get_world_size() > 1 and not dist.is_initialized():
            dist.init_parallel_env()
        return cls(dist.get_rank(), dist.get_world_size())

    @property
    def is_main(self) -> bool:
        """Whether this is the one rank that writes and downloads."""
        return self.rank == 0

    def sum(self, tensor: paddle.Tensor) -> paddle.Tensor:
        """Add a tensor up over the ranks, in place."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def count(self, flag: bool) -> int:
        """On how many ranks `flag` is true."""
        return int(flag) if self.size == 1 else int(self.sum(paddle.to_tensor([float(flag)])).numpy()[0])

    def gather(self, value: Value) -> list[Value]:
        """Every rank's value, in rank order."""
        if self.size == 1:
            return [value]
        values: list[Any] = []
        dist.all_gather_object(values, value)
        return values

    def share(self, value: Value) -> Value:
        """The main rank's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, src=0)
        return box[0]

    def share_tensors(self, tensors: Sequence[paddle.Tensor]) -> None:
        """Overwrite tensors with the main rank's."""
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, src=0)

    def average_gradients(self, parameters: Sequence[paddle.Tensor], may_differ: bool) -> None:
        """Average gradients over the ranks. `may_differ` allows for tensors that only some ranks used."""
        if self.size == 1:
            return
        if may_differ:
            users = self.sum(paddle.to_tensor([float(p.grad is not None) for p in parameters])).numpy()
            for parameter, count in zip(parameters, users, strict=True):
                if count and parameter.grad is None:
                    (0 * parameter).sum().backward()
        fused_allreduce_gradients(parameters, None)

    @contextmanager
    def no_timeout(self) -> Iterator[None]:
        """Let each rank take as long as it needs over a block without collectives, and leave together.

        Gloo gives up on a collective after 30 seconds. So the ranks keep asking each other "done
        yet?" from a thread, which also notices within that time when one of them has died.
        """
        if self.size == 1:
            yield
            return
        done, abandoned = threading.Event(), threading.Event()
        device = paddle.get_device()
        errors: list[Exception] = []

        def keep_asking() -> None:
            try:
                paddle.set_device(device)
                while not abandoned.is_set() and self.count(done.is_set()) < self.size:
                    done.wait(0.5)
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=keep_asking, daemon=True)
        thread.start()
        try:
            yield
        except BaseException:
            abandoned.set()
            raise
        finally:
            done.set()
            thread.join()
        if errors:
            raise errors[0]

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Pass a failing rank's error to the others, as the console shows only one rank of a machine."""
        try:
            yield
        except Exception as error:
            if self.size == 1:
                raise
            if not re.search(r"gloo|NCCL|TIMEOUT", str(error)):
                _leave_word(f"Rank {self.rank} failed:\n{''.join(traceback.format_exception_only(error))}")
                raise
            cause = _word_left() or "It was killed, or its error is on its own machine's console.\n"
            raise RunError(
                f"Rank {self.rank} lost contact with another rank. {cause}"
                "Start the job again with -r auto to continue."
            ) from error


def _leave_word(text: str) -> None:
    with suppress(Exception):  # the store lives in rank 0, which may be gone
        store = paddle.base.core.create_or_get_global_tcp_store()
        store.set("ppcore/failure", text)
        store.add("ppcore/failures", 1)


def _word_left() -> str | None:
    with suppress(Exception):
        store = paddle.base.core.create_or_get_global_tcp_store()
        if store.add("ppcore/failures", 0):  # `get` would wait for a key that is not there
            return store.get("ppcore/failure").decode()
    return None
