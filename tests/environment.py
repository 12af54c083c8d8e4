"""The environment of the tests and of the programs that they start. pytest loads it before anything else."""

import os
import signal
import sys
from pathlib import Path

# Tests run side by side, on small inputs: more threads would only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell's background job starts deaf to Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Containers often forbid bytecode beside the sources. Each program would then spend seconds compiling Paddle.
if os.environ.pop("PYTHONDONTWRITEBYTECODE", None):
    sys.pycache_prefix = str(Path(__file__).parents[1] / ".pytest_cache/bytecode")
    sys.dont_write_bytecode = False
    os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix
