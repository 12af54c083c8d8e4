"""Running ranks under Paddle's launcher, each job in a network of its own."""

import os
import shlex
import subprocess
import sys

from tests.support import run


def isolated(*commands, **options):
    """Run commands side by side in one new network that has only loopback."""
    jobs = [f"{shlex.join(map(str, command))} & job{index}=$!" for index, command in enumerate(commands)]
    waits = [f"wait $job{index} || status=1" for index in range(len(commands))]
    script = "\n".join(["ip link set lo up || exit 1; status=0", *jobs, *waits, "exit $status"])
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return run(["unshare", "--net", *as_root, "sh", "-c", script], stdin=subprocess.DEVNULL, **options)


def launch(script, *flags):
    return [sys.executable, "-m", "paddle.distributed.launch", "--host", "127.0.0.1", *flags, *script[1:]]
