"""What tests share. This module has the helpers for driving whole runs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ppcore.weights.files import read_weights

ROOT = Path(__file__).parents[2]
TINY_DETECTOR = ROOT / "tests/tiny_detector.yml"


def lacking(what):
    """Skip a test that needs something from outside Python. CI installs it all, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this test needs {what}")


def tool(name, *arguments):
    """The command line for one of the scripts in tools/."""
    return [sys.executable, str(ROOT / "tools" / f"{name}.py"), *map(str, arguments)]


def run(command, timeout=300, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    done.output = done.stdout + done.stderr
    return done


def write_table(path, rows=60, seed=0):
    """A table in which y depends on a, b and c."""
    a, b, c = np.random.default_rng(seed).normal(size=(3, rows))
    table = np.column_stack([a, 100 * b + 500, c, a * c + b + 10])
    np.savetxt(path, table, "%.4f", ",", header="a,b,c,y", comments="")
    return path


def tensors(path):
    return read_weights(Path(path)).tensors


def assert_same_tensors(first, second):
    first, second = tensors(first), tensors(second)
    assert first.keys() == second.keys()
    assert [name for name in first if first[name].tobytes() != second[name].tobytes()] == []


def metric_lines(folder):
    """The lines of a run's metrics.jsonl, less the time, which no two runs share."""
    lines = map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines())
    return [{key: value for key, value in line.items() if key != "time"} for line in lines]
