"""Telling people and programs how a run is going."""

import json
import logging
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ppcore.engine.progress import Progress
from ppcore.engine.trainer import Callback, Trainer
from ppcore.files import write_atomically

log = logging.getLogger(__name__)


class MetricsFile(Callback):
    """Writes `metrics.jsonl`, and the same figures to VisualDL if it is given a folder."""

    def __init__(self, path: Path, visualdl_dir: Path | None = None) -> None:
        self.path, self.visualdl_dir = path, visualdl_dir
        self.lines = 0
        self._writes = False
        self._visualdl: Any = None

    def before_run(self, trainer: Trainer) -> None:
        self._writes = trainer.ranks.is_main
        if not self._writes:
            return
        # The lines after a checkpoint are about to be written again.
        kept = self.path.read_bytes().splitlines(keepends=True)[: self.lines] if self.path.exists() else []
        with write_atomically(self.path) as file:
            file.writelines(kept)
        self.lines = len(kept)
        if self.visualdl_dir is not None:
            from visualdl import LogWriter

            self._visualdl = trainer.cleanup.enter_context(LogWriter(str(self.visualdl_dir)))

    def record(self, progress: Progress, figures: Mapping[str, float]) -> None:
        if not self._writes:
            return
        when = {"step": progress.step, "epoch": progress.last_epoch, "time": round(progress.seconds, 3)}
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({**when, **figures}) + "\n")
        self.lines += 1
        for name, value in figures.items() if self._visualdl else ():
            self._visualdl.add_scalar(name, value, progress.step)

    def state(self) -> dict[str, Any]:
        return {"lines": self.lines}

    def restore(self, state: dict[str, Any]) -> None:
        self.lines = state["lines"]


class LossLog(Callback):
    """Reports the mean losses every few steps: as a bar on a terminal, and as lines elsewhere."""

    def __init__(self, metrics: MetricsFile, every: int, batch_size: int) -> None:
        self.metrics, self.every, self.batch_size = metrics, every, batch_size

    def before_run(self, trainer: Trainer) -> None:
        progress = trainer.progress
        shown = trainer.ranks.is_main and sys.stderr.isatty()
        self._bar = trainer.cleanup.enter_context(
            tqdm(
                total=progress.length.steps,
                initial=progress.position,
                unit="step",
                dynamic_ncols=True,
                smoothing=0.05,
                disable=not shown,
            )
        )
        self._first = self._last = (time.monotonic(), progress.position, progress.seconds_waiting)

    def after_step(self, trainer: Trainer) -> None:
        progress = trainer.progress
        self._bar.set_description(f"epoch {progress.last_epoch + 1}/{progress.length.epochs}", refresh=False)
        self._bar.total = progress.length.steps
        self._bar.update()
        if progress.step == 1 or progress.step % self.every == 0 or progress.finished:
            self._report(trainer)

    def _report(self, trainer: Trainer) -> None:
        progress, rate = trainer.progress, trainer.optimizer.get_lr()
        losses = trainer.losses.take_means(trainer.ranks)
        self.metrics.record(progress, {**losses, "lr": rate})

        now = (time.monotonic(), progress.position, progress.seconds_waiting)
        seconds, steps, waited = (new - old for new, old in zip(now, self._last, strict=True))
        self._last = now
        speed = f"{steps * self.batch_size / seconds:.1f} samples/s, {waited / seconds:.0%} waiting for data"
        if not self._bar.disable:
            self._bar.set_postfix_str(f"loss {losses['loss']:.4g}, {speed}")
            return
        pace = (now[0] - self._first[0]) / (now[1] - self._first[1])
        log.info(
            "epoch %d/%d  step %d/%d  %s  lr %.3g  %s  eta %s",
            *(progress.last_epoch + 1, progress.length.epochs, progress.position, progress.length.steps),
            "  ".join(f"{name} {value:.4g}" for name, value in losses.items()),
            *(rate, speed, tqdm.format_interval(pace * (progress.length.steps - progress.position))),
        )
