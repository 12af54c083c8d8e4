"""The part of a report that shows what catching more bad photos costs in good ones."""

from contextlib import suppress

import numpy as np

from ppcore.errors import UserError
from ppcore.metrics.verdicts import Verdict
from ppcore.report.charts import line_chart
from ppcore.templates import Markup, render

_RECALLS, _FALSE_REJECTS = (0.8, 0.9, 0.95, 0.99, 1), (0, 0.01, 0.02, 0.05, 0.1)


def verdict_section(verdict: Verdict | None) -> Markup:
    """Both rates, the ROC, and the other thresholds that a user might choose."""
    if verdict is None:
        return Markup()
    photos, roc = verdict.photos, verdict.photos.roc()
    usable = np.isfinite(roc.thresholds)
    rates = {
        "bad photos caught": (photos.bad, roc.recalls),
        "good photos rejected": (photos.good, roc.false_rejects),
    }
    lines = {
        name: (roc.thresholds[usable], ys[usable]) for name, (scores, ys) in rates.items() if len(scores)
    }
    charts = [line_chart("Both rates by threshold", "threshold", lines, y_top=1)]
    if len(lines) == 2:
        point = np.array([verdict.false_rejects.value]), np.array([verdict.recall.value])
        curves = {"ROC": (roc.false_rejects, roc.recalls), "this threshold": point}
        charts.insert(0, line_chart("Bad photos caught", "share of good photos rejected", curves, 1, 1))
    return render("verdict.html", verdict=verdict, others=_others(verdict), figures=charts)


def _others(verdict: Verdict) -> dict[str, Verdict]:
    """By the flag that chooses each, from the mildest to the strictest."""
    photos, thresholds = verdict.photos, dict[str, float]()
    with suppress(UserError):  # it takes photos of that kind
        thresholds |= {
            f"--max_false_rejects {x:g}": photos.threshold_for_false_rejects(x) for x in _FALSE_REJECTS
        }
    with suppress(UserError):
        thresholds |= {f"--target_recall {x:g}": photos.threshold_for_recall(x) for x in _RECALLS}
    return {
        flag: Verdict(photos, thresholds[flag])
        for flag in sorted(thresholds, key=lambda flag: -thresholds[flag])
    }
