"""Runs side by side, for the console and as `compare.html`."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from ppcore.config.leaves import differences
from ppcore.data.classes import CLASS_SETTINGS
from ppcore.errors import explaining_os_errors
from ppcore.files import shown_path
from ppcore.report.charts import line_chart, loss_chart
from ppcore.report.history import series
from ppcore.report.pages import write_page
from ppcore.report.text import text_table
from ppcore.templates import Markup

_SCORES = (
    *("mAP", "AP", "AP75", "precision", "recall", "F1"),
    *(f"{shape}_{ap}" for shape in ("mask", "obb", "keypoint") for ap in ("AP", "AP50")),
    *("accuracy", "balanced_accuracy", "top5_accuracy", "macro_F1", "AUROC"),
    *("norm_edit_dis", "loose_accuracy", "rmse", "mae", "r2"),
)
_ERRORS = ("rmse", "mae")  # for which less is better
_BY_CLASS = ("mask_AP", "obb_AP", "keypoint_AP", "mAP", "F1", "rmse")  # the first that they have
_CHARTED = ("mAP", "AP", "mask_AP", "obb_AP", "keypoint_AP", "accuracy", "rmse")
_WHAT_IS_SCORED = ("val_fraction", "target", "map_type", *CLASS_SETTINGS)
_WIDEST_CELL = 44  # characters, on the console
_ABSENT = "-"


@dataclass(frozen=True)
class RunSummary:
    """What a run's folder holds. A figure is None until the run has written it."""

    name: str
    folder: Path
    config: Mapping[str, Any] = field(repr=False)
    metrics: Mapping[str, float] = field(repr=False)
    history: Sequence[Mapping[str, Any]] = field(repr=False)  # the lines of metrics.jsonl
    is_finished: bool
    parameters: int | None
    size_bytes: int | None  # of the weights file
    seconds: float | None  # of training, with its evaluations
    fingerprint: str | None = field(default=None, repr=False)  # of the examples behind `metrics`


class _Table(NamedTuple):
    id: str
    title: str
    note: str
    rows: list[list[str]]
    best: Mapping[str, str] = {}  # the cell to stress, by its row's name


@dataclass(frozen=True)
class Comparison:
    """Runs side by side. Printing it shows the tables that `ppcore compare` prints."""

    runs: Sequence[RunSummary]
    scored_on: str | None = None  # the data that all were scored on anew

    @property
    def settings(self) -> dict[str, list[Any]]:
        """The settings that differ, by dotted key, with each run's value or None."""
        return differences(*(run.config for run in self.runs))

    @property
    def scores(self) -> dict[str, list[float | None]]:
        """Every key of `metrics.json`, with each run's value or None."""
        names = dict.fromkeys(name for run in self.runs for name in run.metrics)
        return {name: [run.metrics.get(name) for run in self.runs] for name in names}

    @property
    def notes(self) -> list[str]:
        """What stands in the way of a fair comparison."""
        notes = [f"{run.name} has not finished." for run in self.runs if not run.is_finished]
        if unscored := [run.name for run in self.runs if not run.metrics]:
            notes.append(f"There are no scores for {', '.join(unscored)}. Pass --data to score every run.")
        differing = {key.partition(".")[0] for key in self.settings}
        fingerprints = {run.fingerprint for run in self.runs if run.metrics}
        may_differ = None in fingerprints and "EvalDataset" in differing and not self.scored_on
        if may_differ or len(fingerprints - {None}) > 1:
            data = "--data that none of them learnt from" if self.scored_on else "--data"
            notes.append(f"The runs were scored on different data. Pass {data} to score them on the same.")
        if keys := [key for key in _WHAT_IS_SCORED if key in differing]:
            notes.append(f"The runs differ in {' and '.join(keys)}, so their scores count different things.")
        classes = {
            frozenset(k for k in run.metrics if k.startswith("F1/")) for run in self.runs if run.metrics
        }
        if len(classes) > 1 and not keys:
            notes.append("The runs were scored on different classes, so compare them class by class.")
        return notes

    @property
    def _scored(self) -> str:
        if self.scored_on:
            return f"The scores are of each run's best weights, on {self.scored_on}."
        return "The scores are of each run's best weights, on its own validation data."

    def __str__(self) -> str:
        names = [run.name for run in self.runs]
        tables = [
            text_table([shown.title, *names], [[name, *map(_cut, cells)] for name, *cells in shown.rows])
            for shown in self._tables()
        ]
        return "\n\n".join([*tables, "\n".join([self._scored, *self.notes])])

    def write(self, folder: str | Path) -> Path:
        """Write `compare.html` in a folder, and return its path."""
        path = Path(folder).expanduser() / "compare.html"
        with explaining_os_errors():
            write_page(path, "compare.html", comparison=self, tables=self._tables(), curves=self._charts())
        return path

    def _tables(self) -> Iterator[_Table]:
        scores = self.scores
        if headline := {name: scores[name] for name in _SCORES if name in scores} or scores:
            yield _score_table("scores", "Scores", self._scored, headline, lower=_ERRORS)
        for kind in _BY_CLASS:
            if rows := {
                name.partition("/")[2]: row for name, row in scores.items() if name.startswith(f"{kind}/")
            }:
                title = f"{kind} by {'target' if kind in _ERRORS else 'class'}"
                note = "A dash means that the run was not scored on it."
                yield _score_table("classes", title, note, rows, lower=list(rows) if kind in _ERRORS else ())
                break
        costs = zip(
            ("parameters", "weights, MB", "steps", "training time"), *map(_costs, self.runs), strict=True
        )
        note = "The time is that of the machine that each ran on, with its evaluations."
        yield _Table("cost", "Size and time", note, list(map(list, costs)))
        settings = [[key, *map(_as_setting, values)] for key, values in self.settings.items()]
        settings = settings or [["(none)", *[""] * len(self.runs)]]
        yield _Table("settings", "Settings that differ", "A dash means that it is not set.", settings)

    def _charts(self) -> Iterator[Markup]:
        """Each has a line for every run, so that a run has one colour throughout."""
        yield loss_chart({run.name: series(run.history, "loss") for run in self.runs})
        for name in _CHARTED:
            lines = {run.name: series(run.history, name) for run in self.runs}
            if any(len(steps) for steps, _ in lines.values()):
                yield line_chart(f"Validation {name}", "step", lines, y_top=0 if name in _ERRORS else 1)


def _score_table(
    id_: str, title: str, note: str, scores: Mapping[str, Sequence[float | None]], lower: Sequence[str]
) -> _Table:
    rows, best = [], {}
    for name, values in scores.items():
        rows.append([name, *map(_as_score, values)])
        known = [value for value in values if value is not None and math.isfinite(value)]
        if len(set(map(_as_score, known))) > 1:
            best[name] = _as_score(min(known) if name in lower else max(known))
    return _Table(id_, title, note, rows, best)


def _costs(run: RunSummary) -> list[str]:
    return [
        _ABSENT if run.parameters is None else f"{run.parameters:,}",
        _ABSENT if run.size_bytes is None else f"{run.size_bytes / 1e6:.2f}",
        f"{run.history[-1]['step']:,}" if run.history else _ABSENT,
        _ABSENT if run.seconds is None else str(timedelta(seconds=round(run.seconds))),
    ]


def _as_score(value: float | None) -> str:
    if value is None:
        return _ABSENT
    return f"{value:.2e}" if 0 < abs(value) < 0.0005 else f"{value:,.3f}"


def _as_setting(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_setting, value))}]"
    if isinstance(value, str):
        return shown_path(value) if Path(value).is_absolute() else value
    return _ABSENT if value is None else json.dumps(value, ensure_ascii=False, default=str)


def _cut(cell: str) -> str:
    """Paths differ at their ends."""
    cell = " ".join(cell.split())
    return cell if len(cell) <= _WIDEST_CELL else f"{cell[:10]}...{cell[13 - _WIDEST_CELL :]}"
