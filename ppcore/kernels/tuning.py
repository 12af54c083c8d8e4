"""Settings of the process without which Paddle leaves most of a CPU idle. A user's own settings win."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import paddle

from ppcore.kernels.shared_scope import SharedScope

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
_MKL_AVX2, _MKL_AVX512 = "5", "7"

_threads = 1


def tune_cpu(processes: int = 1) -> int:
    """Set up Paddle's threads and its MKL, and return the thread count. Call it before any operator.

    Args:
        processes: How many training processes share this machine's cores.
    """
    global _threads
    _threads = threads = _chosen_threads() or max(1, usable_cores() // processes)
    paddle.base.core.set_num_threads(threads)
    _stop_openmp_spinning()
    if path := fastest_mkl_path(_system_file("/proc/cpuinfo")):
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", path)
    return threads


@contextmanager
def tuned_for_batches() -> Iterator[None]:
    """A scope in which OpenCV and the allocator, which the calling program uses too, suit a long run."""
    with _batch_tuning.entered():
        yield


def _tune_for_batches(undo: ExitStack) -> None:
    if "OPENCV_FOR_THREADS_NUM" not in os.environ:
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)  # the loader's workers are the parallelism there
    _keep_freed_memory(undo)


_batch_tuning = SharedScope(_tune_for_batches)


def thread_count() -> int:
    """The threads that a kernel may use: what `tune_cpu` chose, and like Paddle, 1 before that."""
    return _threads


def usable_cores() -> int:
    """The physical cores that this process may use, within any container quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = len({_system_file(siblings.format(cpu)) or cpu for cpu in os.sched_getaffinity(0)})
    quota = _system_file("/sys/fs/cgroup/cpu.max").split()
    if len(quota) == 2 and quota[0].isdigit():
        return min(cores, math.ceil(int(quota[0]) / int(quota[1])))
    return cores


def _chosen_threads() -> int:
    """The count that the user set, or 0."""
    values = [os.environ.get(name, "").split(",")[0] for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS")]
    # Importing Paddle sets the first to 1, so a 1 is the user's only if the process started with it.
    if values[0] == "1" and "OMP_NUM_THREADS=1" not in _system_file("/proc/self/environ").split("\0"):
        del values[0]
    return next((int(value) for value in values if value.isdigit()), 0)


def _stop_openmp_spinning() -> None:
    """Have MKL's idle threads sleep after 1 ms. They would spin for 200, on the cores that kernels need."""
    library = Path(paddle.__file__).parent / "libs" / "libiomp5.so"
    if library.exists() and not {"KMP_BLOCKTIME", "OMP_WAIT_POLICY"} & os.environ.keys():
        ctypes.CDLL(str(library)).kmp_set_blocktime(1)


def _keep_freed_memory(undo: ExitStack) -> None:
    """Stop glibc from handing large tensors back to the kernel, only to fault them in again next step."""
    tuned_by_user = "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "") or any(
        name in os.environ
        for name in ("MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")
    )
    if platform.libc_ver()[0] == "glibc" and not tuned_by_user:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        # glibc will not adapt its two thresholds again, so they get what large arrays would have led it to.
        undo.callback(libc.malloc_trim, 0)
        undo.callback(libc.mallopt, _M_TRIM_THRESHOLD, 2**26)
        undo.callback(libc.mallopt, _M_MMAP_THRESHOLD, 2**25)
        undo.callback(libc.mallopt, _M_MMAP_MAX, 2**16)


def fastest_mkl_path(cpuinfo: str) -> str | None:
    """On AMD, MKL takes a path four times slower unless it is told of the vector units that are there."""
    words = set(cpuinfo.split())
    if not words >= {"AuthenticAMD", "avx2"}:
        return None
    return _MKL_AVX512 if words >= {f"avx512{part}" for part in ("f", "cd", "bw", "dq", "vl")} else _MKL_AVX2


def _system_file(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""
