"""The processes of one job, on paddle.distributed."""

import os
import re
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import paddle
import paddle.distributed as dist
from paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients

from ppcore.errors import RunError
from ppcore.kernels.capabilities import Device

Value = TypeVar("Value")

_SILENCE_SECONDS = 30  # after which a rank counts as lost
_FAILURES = "ppcore/failures"


class _LostRankError(RunError):
    def __init__(self) -> None:
        super().__init__("Another rank has failed, or gives no sign of life. Start the job again.")


@dataclass(frozen=True)
class Ranks:
    """This process's place among the ranks. Alone, every method is trivial."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> "Ranks":
        """Meet the other processes that `paddle.distributed.launch` started, if there are any."""
        if dist.get_world_size() > 1 and not dist.is_initialized():
            # The launcher's own choice would move a run that is meant for the CPU to a card.
            os.environ["PADDLE_DISTRI_BACKEND"] = Device.current().collectives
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

        Gloo gives up on a collective after 30 seconds, and NCCL only after 30 minutes. So the ranks wait
        for each other through their store, which also needs no device: the block may change that.
        """
        if self.size == 1:
            yield
            return
        store = paddle.base.core.create_or_get_global_tcp_store()
        block = store.add(f"ppcore/blocks/{self.rank}", 1)
        done, abandoned = threading.Event(), threading.Event()
        with ThreadPoolExecutor(1, "ppcore-ranks") as thread:
            meeting = thread.submit(self._meet, store, f"ppcore/finished/{block}", done, abandoned)
            try:
                yield
            except BaseException:
                abandoned.set()
                raise
            finally:
                done.set()
            try:
                meeting.result()
            finally:
                abandoned.set()  # as by Ctrl-C
        self.count(False)  # the store lives in rank 0, which must outlast the others' last look at it

    def _meet(self, store: Any, key: str, done: threading.Event, abandoned: threading.Event) -> None:
        """Give signs of life until every rank is done, and watch for the others'."""
        heard, has_told = [(0, time.monotonic())] * self.size, False  # how many signs, and when
        try:
            failures = store.add(_FAILURES, 0)  # those of earlier calls in this program
            while not abandoned.is_set():
                store.add(f"ppcore/signs/{self.rank}", 1)
                is_done = done.is_set()
                if store.add(key, int(is_done and not has_told)) == self.size:
                    return
                has_told = is_done
                for rank, (earlier, _) in enumerate(heard):
                    if (signs := store.add(f"ppcore/signs/{rank}", 0)) > earlier:
                        heard[rank] = signs, time.monotonic()
                silence = time.monotonic() - min(when for _, when in heard)
                if silence > _SILENCE_SECONDS or store.add(_FAILURES, 0) > failures:
                    raise _LostRankError
                if is_done:
                    abandoned.wait(0.02)
                else:
                    done.wait(0.5)
        except (OSError, RuntimeError, ValueError) as error:  # rank 0, and with it the store, is gone
            raise _LostRankError from error

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Pass a failing rank's error to the others, as the console shows only one rank of a machine."""
        try:
            yield
        except Exception as error:
            if self.size == 1:
                raise
            if not _is_lost_contact(error):
                _leave_word(f"Rank {self.rank} failed:\n{''.join(traceback.format_exception_only(error))}")
                raise
            cause = _word_left() or "It was killed, or its error is on its own machine's console.\n"
            raise RunError(
                f"Rank {self.rank} lost contact with another rank. {cause}"
                "Start the job again with -r auto to continue."
            ) from error


def _is_lost_contact(error: Exception) -> bool:
    """A plugin's error does not say that it is a collective's, but its traceback does."""
    if isinstance(error, _LostRankError) or re.search(r"gloo|NCCL|TIMEOUT", str(error)):
        return True
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, OSError) and any(
        name.startswith(dist.communication.__name__) for name in modules
    )


def _leave_word(text: str) -> None:
    # The launcher shows only its first rank's log, and may end that rank before it hears of the failure.
    if os.environ.get("PADDLE_LOCAL_RANK", "0") != "0":
        with suppress(KeyError, OSError), Path(os.environ["PADDLE_LOG_DIR"], "workerlog.0").open("ab") as log:
            log.write(text.encode(errors="replace"))
    with suppress(Exception):  # the store lives in rank 0, which may be gone
        store = paddle.base.core.create_or_get_global_tcp_store()
        store.set("ppcore/failure", text)
        store.add(_FAILURES, 1)


def _word_left() -> str | None:
    with suppress(Exception):
        store = paddle.base.core.create_or_get_global_tcp_store()
        if store.add(_FAILURES, 0):  # `get` would wait for a key that is not there
            return store.get("ppcore/failure").decode()
    return None
