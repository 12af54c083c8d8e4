"""Compiling kernels, and running each on all cores.

A kernel is cut into tasks, which threads claim from a shared counter. The calling thread works too and
never waits for a helper that has not started, and idle helpers sleep, so a busy machine slows
a kernel only in proportion. A result depends on how the work is cut, never on who ran which task.
"""

import ctypes
import logging
import os
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Annotated, Any, TypeAlias

import numba
import numpy as np
from numba import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, unbox
from paddle import Tensor

from ppcore.kernels.simd import INT64, LANES, POINTER, Builder, from_address, swap_denormal_mode
from ppcore.kernels.tuning import thread_count

log = logging.getLogger(__name__)

# Numba notices a change only in a function's own file, so these files' contents go into its cache's names.
_SHARED_SOURCES = ("simd.py", "native.py", "matrix.py", "windows.py", "activations.py", "polynomials.py")
_VERSION = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED_SOURCES))

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_FLOATS_WORTH_A_TASK = 50_000  # below this, waking a thread takes longer than the work


class _TasksType(types.SimpleIteratorType):
    pass


Tasks: TypeAlias = Annotated[Any, _TasksType("ppcore.Tasks", types.int64)]
"""The address of a shared counter. A loop over it claims task numbers, counting down, until none is left."""

register_model(_TasksType)(lambda table, kind: models.PrimitiveModel(table, kind, INT64.as_pointer()))
unbox(_TasksType)(from_address)


@lower_builtin("iternext", _TasksType)
@iternext_impl(RefType.UNTRACKED)
def _claim(context: Any, builder: Builder, signature: Any, counters: Any, result: Any) -> None:
    task = builder.sub(builder.atomic_rmw("sub", counters[0], INT64(1), "seq_cst"), INT64(1))
    result.set_valid(builder.icmp_signed(">=", task, INT64(0)))
    result.yield_(task)


def _numba_type(annotation: Any) -> Any:
    if hasattr(annotation, "_fields"):
        return types.BaseTuple.from_types(
            list(map(_numba_type, annotation.__annotations__.values())), annotation
        )
    return _SCALARS.get(annotation) or annotation.__metadata__[0]


def _compile(function: Any, **options: Any) -> Any:
    """Compile a function for the types that it is annotated with, or load it from the disk."""
    parameters = tuple(
        _numba_type(kind) for name, kind in function.__annotations__.items() if name != "return"
    )
    function.__qualname__ += f"_{_VERSION:x}"
    options |= {"_nrt": False, "no_cfunc_wrapper": True, "nogil": True}
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # where nowhere is writable, every process compiles for itself
        dispatcher.enable_caching()
    dispatcher.compile(parameters)
    if dispatcher.stats.cache_misses:
        _announce_compiling()
    dispatcher.disable_compile()
    return dispatcher


@cache
def _announce_compiling() -> None:
    log.info("Compiling CPU kernels. This takes some seconds, and later runs reuse them.")


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that kernels call."""
    return _compile(function, no_cpython_wrapper=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function that becomes part of its callers."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def _callable_from_python(function: Callable[..., Any]) -> Any:
    [compiled] = _compile(function).overloads.values()
    return compiled.entry_point  # skips Numba's dispatch on types, which costs more than a small kernel


@inlined
def share(task: int, tasks: int, items: int) -> tuple[int, int]:
    """The start and stop of one task's part of the items."""
    return task * items // tasks, (task + 1) * items // tasks


@_callable_from_python
def _set_denormal_mode(mode: int) -> int:
    return swap_denormal_mode(mode)


def task_count(items: int, floats: int) -> int:
    """Into how many tasks to cut `items`, which between them touch this many floats."""
    return max(1, min(items, floats // _FLOATS_WORTH_A_TASK, 8 * thread_count()))


def round_up(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


class Kernel:
    """Decorates `function(tasks, scratch, *arguments)`, which loops over its `Tasks`.

    Call it with the number of tasks, the floats of scratch memory that a thread needs, and the
    arguments, where a contiguous float32 tensor or None stands for each pointer.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        # At once, while Paddle can still take over: in a backward pass it would be too late.
        self._compiled = _callable_from_python(function)
        self._is_pointer = [
            _numba_type(kind) == POINTER for kind in list(function.__annotations__.values())[2:-1]
        ]

    def __call__(self, tasks: int, scratch: int, *arguments: Tensor | Any) -> None:
        values = [
            (0 if argument is None else argument.data_ptr()) if is_pointer else argument
            for argument, is_pointer in zip(arguments, self._is_pointer, strict=True)
        ]
        job = _Job(self._compiled, tasks, scratch, values, arguments)
        helpers = _helpers(min(tasks, thread_count()) - 1)
        for helper in helpers:
            helper.jobs.put(job)
        job.work()
        for helper in helpers:
            with helper.busy:
                pass
        job.tensors = ()


class _Job:
    def __init__(
        self, compiled: Any, tasks: int, scratch: int, values: list[Any], tensors: tuple[Any, ...]
    ) -> None:
        self._compiled, self._scratch, self._values = compiled, scratch, values
        self._tasks = ctypes.c_int64(tasks)
        self.tensors = tensors  # kept alive for the helpers, should Ctrl-C unwind the caller

    def work(self) -> None:
        if self._tasks.value <= 0:
            return
        try:
            scratch = _scratch.address(self._scratch)
        except MemoryError:
            if isinstance(threading.current_thread(), _Helper):
                return  # the tasks are left to the caller, who can raise
            raise
        # Denormal numbers, which tiny gradients produce, would slow the arithmetic a hundredfold.
        mode = _set_denormal_mode(-1)
        try:
            self._compiled(ctypes.addressof(self._tasks), scratch, *self._values)
        finally:
            _set_denormal_mode(mode)


class _Scratch(threading.local):
    """Each thread's working memory, which starts on a cache line and only grows."""

    _floats = -1

    def address(self, floats: int) -> int:
        if floats > self._floats:
            self._memory = np.zeros(floats + LANES, np.float32)
            self._floats, self._address = floats, round_up(self._memory.ctypes.data, 64)
        return self._address


class _Helper(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="ppcore-kernels", daemon=True)
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.busy = threading.Lock()
        self.start()

    def run(self) -> None:
        while True:
            job = self.jobs.get()
            with self.busy:
                job.work()


_scratch = _Scratch()
_started: list[_Helper] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_started.clear)


def _helpers(count: int) -> list[_Helper]:
    while len(_started) < count:
        _started.append(_Helper())
    return _started[:count]
