"""The runs that the page has trained on a set. Each is `ppcore train`, and is read from its folder."""

import json
import math
import re
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ppcore import UserError
from ppcore.ui.processes import Process

CONFIGS = {
    "box": ("quick_n", "quick", "quick_l"),
    "mask": ("quick_seg",),
    "rotated": ("quick_obb",),
    "keypoints": ("quick_pose",),
    "class": ("quick_cls_n", "quick_cls"),
}
SCORES = ("mask_AP50", "obb_AP50", "keypoint_AP50", "accuracy", "AP50")  # the first that a run has is shown

_RECORDS = ".ui"
_MOST_POINTS = 300


class Run:
    def __init__(self, name: str, home: Path) -> None:
        self.name, self.folder = name, home / name
        self.process = Process(home / _RECORDS / f"{name}.json")
        self.export = Process(home / _RECORDS / "exports" / f"{name}.json")

    def kind_fits(self, kind: str | None) -> bool:
        return (self.process.record["kind"] == "class") == (kind == "class")

    @property
    def weights(self) -> Path | None:
        """The best so far, unless they are still changing."""
        files = (self.folder / f"{stem}.pdparams" for stem in ("best_model", "model_final"))
        return None if self.process.is_running else next(filter(Path.is_file, files), None)

    @property
    def state(self) -> str:
        if self.process.is_running:
            return "stopping" if self.process.record["is_stopped"] else "running"
        if (self.folder / "model_final.pdparams").is_file():
            return "finished"
        return "stopped" if self.process.record["is_stopped"] else "failed"

    def describe(self) -> dict[str, Any]:
        state, record, history = self.state, self.process.record, self._history()
        score = next((name for name in SCORES for line in history if name in line), None)
        return {
            **{key: record[key] for key in ("config", "minutes", "started", "command")},
            "name": self.name,
            "folder": str(self.folder),
            "state": state,
            "seconds": history[-1]["time"] if history else 0,
            "loss": _curve([line for line in history if "lr" in line], "loss"),
            "score_name": score,
            "score": _curve(history, score),
            "result": self._metrics().get(score),
            "has_report": (self.folder / "report.html").is_file(),
            "log": self.process.last_words(),
        }

    def _history(self) -> list[dict[str, Any]]:
        with suppress(OSError, ValueError):
            *whole, _ = (self.folder / "metrics.jsonl").read_bytes().split(b"\n")
            return list(map(json.loads, whole))
        return []

    def _metrics(self) -> dict[str | None, float]:
        with suppress(OSError, ValueError):
            scores = json.loads((self.folder / "metrics.json").read_bytes())
            return {name: value for name, value in scores.items() if math.isfinite(value)}
        return {}


def _curve(history: Sequence[dict[str, Any]], name: str | None) -> list[list[float]]:
    points = [
        [line["time"], line[name]] for line in history if name and math.isfinite(line.get(name, math.nan))
    ]
    return points[:: len(points) // _MOST_POINTS + 1]


class Runs:
    def __init__(
        self, data: Path, config: str | Path | None, overrides: Sequence[str], output_dir: str | Path | None
    ) -> None:
        self.data, self.home = data, Path(output_dir or "output").expanduser()
        self._config, self._starting = config, threading.Lock()
        self._overrides = [*overrides, *([f"save_dir={json.dumps(str(self.home))}"] if output_dir else [])]

    def configs(self, kind: str | None) -> Sequence[str]:
        """From the smallest to the largest."""
        return [str(self._config)] if self._config else CONFIGS[kind or "box"]

    def all(self) -> list[Run]:
        """Those on this set, the newest first."""
        runs = (Run(file.stem, self.home) for file in self.home.glob(f"{_RECORDS}/*.json"))
        own = (run for run in runs if run.process.record.get("data") == str(self.data.resolve()))
        return sorted(own, key=lambda run: -run.process.record["started"])

    def named(self, name: str) -> Run:
        if run := next((run for run in self.all() if run.name == name), None):
            return run
        raise UserError(f"There is no run {name} on this set.")

    def next_name(self) -> str:
        stem = re.sub(r"\W+", "_", self.data.resolve().name).strip("_") or "run"
        names = (f"{stem}_{number}" for number in count(1))
        return next(n for n in names if not (Run(n, self.home).process.record or (self.home / n).exists()))

    def arguments(self, name: str, config: str, minutes: float) -> list[str]:
        data = self.data.relative_to(Path.cwd()) if self.data.is_relative_to(Path.cwd()) else self.data
        shown = f"./{data}" if str(data).startswith("-") else str(data)
        overrides = ["-o", *self._overrides] if self._overrides else []
        return [
            "train",
            "-c",
            config,
            "--data",
            shown,
            "--eval",
            "--minutes",
            f"{minutes:g}",
            "--name",
            name,
            *overrides,
        ]

    def start(self, kind: str | None, config: str, minutes: float) -> Run:
        if config not in self.configs(kind):
            raise UserError(f"The config is {config}. Choose from {', '.join(self.configs(kind))}.")
        with self._starting:
            self._require_idle()
            run = Run(self.next_name(), self.home)
            notes = {"data": str(self.data.resolve()), "kind": kind, "config": config, "minutes": minutes}
            run.process.start(self.arguments(run.name, config, minutes), **notes, started=time.time())
        return run

    def resume(self, name: str) -> None:
        with self._starting:
            self._require_idle()
            process = self.named(name).process
            process.start(
                [*self.arguments(name, process.record["config"], process.record["minutes"]), "-r", "auto"]
            )

    def _require_idle(self) -> None:
        if busy := next((run for run in self.all() if run.process.is_running), None):
            raise UserError(f"{busy.name} is still training. Wait for it, or stop it.")
