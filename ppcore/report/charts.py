"""Charts as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppcore.report.history import read_history, series
from ppcore.structures import Array
from ppcore.templates import Markup, render

_COLOURS = ("#2a6fdb", "#e8710a", "#1e9e5a", "#c5389c", "#7a5af5", "#b59200", "#0b9bb0", "#d93a3a")
MOST_LINES = len(_COLOURS)


class _Frame(NamedTuple):
    """A chart's ticks, and the sides of the room between its axes."""

    x_ticks: Array
    y_ticks: Array
    left: int = 46
    right: int = 466
    top: int = 10
    bottom: int = 260

    def x_at(self, x: Array) -> Array:
        return np.interp(x, self.x_ticks[[0, -1]], (self.left, self.right)).round(1)

    def y_at(self, y: Array) -> Array:
        return np.interp(y, self.y_ticks[[0, -1]], (self.bottom, self.top)).round(1)

    def points(self, xs: Array, ys: Array) -> list[tuple[int, int]]:
        return [(round(x), round(y)) for x, y in zip(self.x_at(xs), self.y_at(ys), strict=True)]

    def draw(self, x_format: str, y_format: str, **contents: object) -> Markup:
        x_ticks = [(self.x_at(x), format(x, x_format)) for x in self.x_ticks]
        y_ticks = [(self.y_at(y), format(y, y_format)) for y in self.y_ticks]
        return render("chart.html", frame=self, x_ticks=x_ticks, y_ticks=y_ticks, **contents)


def line_chart(
    title: str, x_label: str, lines: Mapping[str, tuple[Array, Array]], x_top: float = 0, y_top: float = 0
) -> Markup:
    """Lines of (x, y) by name. Each axis runs from 0 to its `top`, or to the largest value."""
    frame = _Frame(
        _ticks(x_top or max((xs.max(initial=0) for xs, _ in lines.values()), default=0)),
        _ticks(y_top or max((ys.max(initial=0) for _, ys in lines.values()), default=0)),
    )
    colours = dict(zip(lines, cycle(_COLOURS)))
    drawn = [(colours[name], list(dict.fromkeys(frame.points(*line)))) for name, line in lines.items()]
    return frame.draw("g", "g", title=title, x_label=x_label, lines=drawn, legend=colours)


def scatter_chart(
    title: str, x_label: str, dots: Sequence[tuple[float, float, str, str]], legend: Mapping[str, str]
) -> Markup:
    """Numbered dots, each given as (x, y, colour, name)."""
    xs, ys = np.array([dot[:2] for dot in dots]).T
    margin = max(0.1 * np.ptp(ys), 0.005)
    ticks = np.linspace(0, 1.1 * xs.max(), 5), np.linspace(ys.min() - margin, ys.max() + margin, 5)
    frame = _Frame(*ticks, left=52, right=460, top=14)
    drawn = [(*point, *dot[2:]) for point, dot in zip(frame.points(xs, ys), dots, strict=True)]
    return frame.draw(".3g", ".3f", title=title, x_label=x_label, dots=drawn, legend=legend)


def loss_chart(losses: Mapping[str, tuple[Array, Array]]) -> Markup:
    # The first steps of a run can be a hundred times the rest, and would flatten the chart.
    top = max((min(ys.max(), 4 * np.median(ys)) for _, ys in losses.values() if len(ys)), default=0)
    return line_chart("Training loss", "step", losses, y_top=top)


def learning_curves(history: Path | None, score_names: Sequence[str]) -> list[Markup]:
    """Charts of the losses and of these scores, from a run's `metrics.jsonl`, if there is one."""
    records = read_history(history) if history and history.is_file() else []
    names = dict.fromkeys(name for record in records for name in record)
    losses = {name: series(records, name) for name in sorted(names) if "loss" in name and "/" not in name}
    scores = {name: series(records, name) for name in score_names if name in names}
    charts = [loss_chart(losses)] if losses else []
    are_shares = all(values.max(initial=0) <= 1 for _, values in scores.values())
    return charts + (
        [line_chart("Validation scores", "step", scores, y_top=int(are_shares))] if scores else []
    )


def _ticks(top: float) -> Array:
    """Round values from 0 to at least `top`."""
    top = top if top > 0 else 1
    magnitude = 10 ** math.floor(math.log10(top / 5))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude * 5 >= top * 0.999)
    return np.arange(math.ceil(top / step - 1e-9) + 1) * step
