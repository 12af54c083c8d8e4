"""Line charts as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ppcore.report.history import read_history, series
from ppcore.report.markup import Markup, tag
from ppcore.structures import Array

_WIDTH, _HEIGHT = 480, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 466, 10, 260
_COLOURS = ("#2a6fdb", "#e8710a", "#1e9e5a", "#c5389c", "#7a5af5", "#b59200", "#0b9bb0", "#d93a3a")
MOST_LINES = len(_COLOURS)


def line_chart(
    title: str, x_label: str, lines: Mapping[str, tuple[Array, Array]], x_top: float = 0, y_top: float = 0
) -> Markup:
    """Lines of (x, y) by name. Each axis runs from 0 to its `top`, or to the largest value."""
    x_ticks = _ticks(x_top or max((xs.max(initial=0) for xs, _ in lines.values()), default=0))
    y_ticks = _ticks(y_top or max((ys.max(initial=0) for _, ys in lines.values()), default=0))

    def x_at(x: Array) -> Array:
        return np.interp(x, (0, x_ticks[-1]), (_LEFT, _RIGHT)).round(1)

    def y_at(y: Array) -> Array:
        return np.interp(y, (0, y_ticks[-1]), (_BOTTOM, _TOP)).round(1)

    parts = [tag("text", x_label, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 4, text_anchor="middle")]
    for value, x in zip(x_ticks, x_at(x_ticks), strict=True):
        parts.append(tag("text", f"{value:g}", x=x, y=_BOTTOM + 16, text_anchor="middle"))
    for value, y in zip(y_ticks, y_at(y_ticks), strict=True):
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y))
        parts.append(tag("text", f"{value:g}", x=_LEFT - 6, y=y + 4, text_anchor="end"))
    legend = []
    for place, (name, (xs, ys)) in enumerate(lines.items()):
        colour = _COLOURS[place % MOST_LINES]
        points = list(dict.fromkeys(zip(x_at(xs).round().tolist(), y_at(ys).round().tolist(), strict=True)))
        parts.append(tag("polyline", points=" ".join(f"{x:g},{y:g}" for x, y in points), stroke=colour))
        if len(points) <= 12:
            parts += [tag("circle", cx=x, cy=y, r=3, fill=colour) for x, y in points]
        legend.append(tag("span", tag("i", style=f"background:{colour}"), name))
    drawing = tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
    return tag("figure", tag("h3", title), drawing, tag("figcaption", *legend), class_="chart")


def loss_chart(losses: Mapping[str, tuple[Array, Array]]) -> Markup:
    # The first steps of a run can be a hundred times the rest, and would flatten the chart.
    top = max((min(ys.max(), 4 * np.median(ys)) for _, ys in losses.values() if len(ys)), default=0)
    return line_chart("Training loss", "step", losses, y_top=top)


def learning_curves(history: Path, score_names: Sequence[str]) -> list[Markup]:
    """Charts of the losses and of these scores, from a run's `metrics.jsonl`."""
    records = read_history(history)
    names = dict.fromkeys(name for record in records for name in record)
    losses = {name: series(records, name) for name in sorted(names) if "loss" in name and "/" not in name}
    scores = {name: series(records, name) for name in score_names if name in names}
    charts = [loss_chart(losses)] if losses else []
    return charts + ([line_chart("Validation scores", "step", scores, y_top=1)] if scores else [])


def _ticks(top: float) -> Array:
    """Round values from 0 to at least `top`."""
    top = top if top > 0 else 1
    magnitude = 10 ** math.floor(math.log10(top / 5))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude * 5 >= top * 0.999)
    return np.arange(math.ceil(top / step - 1e-9) + 1) * step
