"""Kill training at random instants, resume it each time, and compare its end with an unbroken run's.

python -m tests.sweeps.kill_and_resume
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dataset.shapes.generate import generate
from ppcore.weights.files import read_weights

# A small detector with augmentation, batch norm, EMA and evaluation, which also saves in mid-epoch.
SETTINGS = ["image_size=64", "crop_size=48", "TrainReader.batch_size=4", "log_iter=2"]
SETTINGS += ["snapshot_epoch=1", "snapshot_minutes=0.002", "keep_checkpoints=2"]


@dataclass
class Report:
    kills: int = 0
    kills_in_saves: int = 0
    runs: int = 0
    exact_runs: int = 0


def kill_and_resume(work: Path, runs: int, kills_per_run: int, seed: int = 0) -> Report:
    """Every other kill waits for a checkpoint to be half written."""
    data = generate(work / "data", train=24, valid=6, size=64)
    command = [sys.executable, "-m", "ppcore", "train", "-c", "demo", "--data", str(data), "--eval"]
    command += ["-r", "auto", "-o", *SETTINGS, f"epoch={2 * kills_per_run}"]
    subprocess.run([*command, f"save_dir={work}/unbroken"], check=True, capture_output=True)
    expected = _outcome(work / "unbroken/demo")
    lines = (work / "unbroken/demo/metrics.jsonl").read_text().splitlines()
    longest_life = (json.loads(lines[-1])["time"] - json.loads(lines[0])["time"]) / kills_per_run

    rng, report = random.Random(seed), Report()
    for run in range(runs):
        resumable, folder = [*command, f"save_dir={work}/{run}"], work / f"{run}/demo"
        for kill in range(kills_per_run):
            if _kill(resumable, folder, rng.uniform(0, longest_life), in_a_save=(run + kill) % 2 == 1):
                report.kills += 1
                report.kills_in_saves += any(folder.glob(".*.partial"))
        subprocess.run(resumable, check=True, capture_output=True)
        report.runs += 1
        report.exact_runs += _outcome(folder) == expected
    return report


def _kill(command: list[str], folder: Path, delay: float, in_a_save: bool) -> bool:
    """Send SIGKILL this long after training starts. False if the run ended first."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        next(line for line in process.stderr if line.startswith("Training on"))
        time.sleep(delay)
        while in_a_save and process.poll() is None and not any(folder.glob(".*.pd*.partial")):
            time.sleep(0.001)
        process.kill()
        return process.wait() < 0


def _outcome(folder: Path) -> list[Any]:
    """The bytes of the final and the best weights, and the log without its times."""
    files = [read_weights(folder / f"{stem}.pdparams") for stem in ("model_final", "best_model")]
    weights = [{name: array.tobytes() for name, array in file.tensors.items()} for file in files]
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return [*weights, *(json.loads(line) | {"time": None} for line in lines)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--kills_per_run", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = kill_and_resume(Path(scratch), args.runs, args.kills_per_run)
    print(result)
    sys.exit(result.exact_runs != result.runs)
