"""What a command, a call or a server's work costs. Linux only."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import psutil

_PORT = 8317


class Cost(NamedTuple):
    seconds: float  # of the processor, in all threads and child processes
    megabytes: float | None = None  # at the peak, for a process of its own


def of_python(*arguments: object, log: Path) -> Cost:
    """A process that is started with these arguments, in the log's folder."""
    with log.open("w") as file:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, cwd=log.parent, stdout=file, stderr=file)
    peak = 0.0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        peak = max(peak, _peak_megabytes(process.pid))
        time.sleep(0.05)
    _, status, usage = ended
    if status:
        raise RuntimeError(f"{' '.join(command)} failed:\n{log.read_text()}")
    return Cost(usage.ru_utime + usage.ru_stime, peak)


def of_call(call: Callable[[], object]) -> Cost:
    start = time.process_time()
    call()
    return Cost(time.process_time() - start)


def of_serving(bundle: Path, items: Sequence[Any]) -> Cost:
    """The server's part in a request for each item, once it has answered a first."""
    command = [sys.executable, "-m", "ppcore", "serve", str(bundle), "--port", str(_PORT), "--threads", "1"]
    server = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    waiting = httpx.HTTPTransport(retries=9)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{_PORT}", transport=waiting, timeout=60) as client:
            _ask(client, items[0])
            before = sum(server.cpu_times()[:2])
            for item in items:
                _ask(client, item)
        return Cost(sum(server.cpu_times()[:2]) - before, _peak_megabytes(server.pid))
    finally:
        server.terminate()
        server.wait()


def _peak_megabytes(pid: int) -> float:
    """`ru_maxrss` would start from this process's own peak."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def _ask(client: httpx.Client, item: Any) -> None:
    body: Any = {"content": item.read_bytes()} if isinstance(item, Path) else {"json": {"inputs": [item]}}
    client.post("/predict", **body).raise_for_status()
