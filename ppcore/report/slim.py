"""What slimming gained and cost: for the console, as JSON, and as a page."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.files import write_atomically
from ppcore.report.markup import Markup, definitions, page, provenance, section, table, tag
from ppcore.report.text import text_table

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

_LEAST_GAIN = 1.05  # a smaller one is within the noise of timing
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 460, 14, 260
_COLOURS = {"chosen": "#1e9e5a", "within the budget": "#2a6fdb", "over the budget": "#d93a3a"}


@dataclass(frozen=True)
class Measured:
    """One exported model."""

    name: str
    score: float
    latency_ms: float  # from one input to its prediction
    size_bytes: int  # of its ONNX file
    details: dict[str, Any] = field(default_factory=dict)
    passes: bool | None = None  # the accuracy budget, for a search's candidate

    def cells(self) -> list[object]:
        return [self.name, f"{self.score:.4f}", f"{self.latency_ms:.2f}", f"{self.size_bytes / 1e6:.2f}"]


@dataclass(frozen=True)
class SlimReport:
    """A result beside the model that it came from, both scored on `split`."""

    command: str
    metric: str
    split: str
    machine: str
    baseline: Measured
    result: Measured
    drop: float
    max_drop: float | None = None
    tried: Sequence[Measured] = ()  # scored on held-out training data
    notes: Sequence[str] = ()
    seconds: float | None = None

    @property
    def speedup(self) -> float:
        return self.baseline.latency_ms / self.result.latency_ms

    @property
    def size_ratio(self) -> float:
        return self.baseline.size_bytes / self.result.size_bytes

    def warnings(self) -> list[str]:
        found = list(self.notes)
        if self.result is not self.baseline and self.speedup < _LEAST_GAIN:
            found.append(
                f"The result is not faster on this machine: it runs at {self.speedup:.2f}x the speed."
            )
        if self.max_drop is not None and self.drop > self.max_drop:
            found.append(
                f"On the {self.split} set it loses {self.drop:.4f}, more than the {self.max_drop:g} allowed. "
                "That set has no say in the choice: lower --max_drop for a wider margin."
            )
        return found

    def write(self, folder: Path) -> None:
        """Write `slim_report.json` and `slim_report.html`, and log the result."""
        figures = {"speedup": self.speedup, "size_ratio": self.size_ratio, "notes": self.warnings()}
        with write_atomically(folder / "slim_report.json") as file:
            values = {"format_version": FORMAT_VERSION, **asdict(self), **figures}
            file.write(json.dumps(values, indent=2, ensure_ascii=False).encode() + b"\n")
        with write_atomically(folder / "slim_report.html") as file:
            file.write(self._page().encode())
        log.info(
            "%s\n%s", text_table(self._header(), [row.cells() for row in self._pair()]), self._headline()
        )
        for warning in self.warnings():
            log.warning("%s", warning)
        log.info("The report is %s", folder / "slim_report.html")

    def _pair(self) -> list[Measured]:
        return [self.result] if self.result is self.baseline else [self.baseline, self.result]

    def _header(self) -> list[str]:
        return ["model", self.metric, "ms", "MB"]

    def _headline(self) -> str:
        change = self.result.score - self.baseline.score
        return (
            f"{self.speedup:.2f}x as fast, {self.size_ratio:.2f}x smaller, {self.metric} {change:+.4f} "
            f"on the {self.split} set ({self.machine})"
        )

    def _page(self) -> str:
        result = table(self._header(), [row.cells() for row in self._pair()])
        return page(
            f"ppcore {self.command}",
            provenance({} if self.seconds is None else {"Search time": f"{self.seconds / 60:.1f} minutes"}),
            *(tag("p", warning, class_="alert") for warning in self.warnings()),
            section("Result", self._headline(), result, definitions(_changes(self.result)), id_="result"),
            self._tried(),
            *self._float_layers(),
        )

    def _tried(self) -> Markup:
        rows = list(self.tried) or self._pair()
        charts = [
            self._scatter(rows, "latency in ms", lambda row: row.latency_ms),
            self._scatter(rows, "size in MB", lambda row: row.size_bytes / 1e6),
        ]
        numbered = [
            [f"{number}. {row.name}", *row.cells()[1:], *[self._outcome(row)] * bool(self.tried)]
            for number, row in enumerate(rows, 1)
        ]
        grid = table([*self._header(), *["outcome"] * bool(self.tried)], numbered)
        scored_on = "training data that fine-tuning left out" if self.tried else f"the {self.split} set"
        note = f"Each was exported and timed, and scored on {scored_on}."
        if self.tried and self.max_drop is not None:
            note += f" The budget is a loss of {self.max_drop:g}."
        if memory := self.baseline.details.get("memory"):
            note += f" A pruned model may lose up to {memory:.4f} more, as the original had seen that data."
        return section("All that was tried", note, grid, tag("div", *charts, class_="charts"), id_="tried")

    def _outcome(self, row: Measured) -> str:
        if row.name == self.result.name:
            return "chosen"
        return "over the budget" if row.passes is False else "within the budget"

    def _float_layers(self) -> Iterator[Markup]:
        details = self.result.details
        if "int8" not in details:
            return
        left, always = details["left_in_float"], details.get("always_in_float", ())
        reason = (
            "Not trained with rounding" if details["int8"] == "quantization-aware" else "Too narrow to gain"
        )
        lists = {"Most sensitive to rounding": left, reason: always}
        parts = [definitions({why: ", ".join(names) for why, names in lists.items() if names})]
        note = "The names are those of the nodes in model.onnx." if left or always else "None."
        if trials := details.get("trials"):
            note += " Each line below was tried, and scored on training data."
            rows: list[list[object]] = [
                [each["in_float"], f"{each['drop']:.4f}", "chosen" * (each["in_float"] == len(left))]
                for each in trials
            ]
            parts.append(table(["sensitive layers in float", f"{self.metric} lost", ""], rows))
        yield section("Layers that stayed in float", note, *parts, id_="float")

    def _scatter(self, rows: Sequence[Measured], label: str, cost: Callable[[Measured], float]) -> Markup:
        scores = [row.score for row in rows]
        margin = max(0.1 * float(np.ptp(scores)), 0.005)
        x_ticks = np.linspace(0, 1.1 * max(map(cost, rows)), 5)
        y_ticks = np.linspace(min(scores) - margin, max(scores) + margin, 5)

        def at(x: float, y: float) -> tuple[int, int]:
            across, up = (
                np.interp(x, x_ticks[::4], (_LEFT, _RIGHT)),
                np.interp(y, y_ticks[::4], (_BOTTOM, _TOP)),
            )
            return round(across), round(up)

        parts = [tag("text", label, x=(_LEFT + _RIGHT) // 2, y=296, text_anchor="middle")]
        for x_value, y_value in zip(x_ticks, y_ticks, strict=True):
            x, y = at(x_value, y_value)
            parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y))
            parts.append(tag("text", f"{y_value:.3f}", x=_LEFT - 6, y=y + 4, text_anchor="end"))
            parts.append(tag("text", f"{x_value:.3g}", x=x, y=_BOTTOM + 16, text_anchor="middle"))
        for number, row in enumerate(rows, 1):
            x, y = at(cost(row), row.score)
            colour = _COLOURS[self._outcome(row)]
            parts.append(tag("circle", tag("title", row.name), cx=x, cy=y, r=5, fill=colour))
            parts.append(tag("text", number, x=x + 7, y=y - 5))
        keys = [
            tag("span", tag("i", style=f"background:{colour}"), name) for name, colour in _COLOURS.items()
        ]
        title = f"{self.metric} against {label}"
        drawing = tag("svg", *parts, viewBox="0 0 480 300", role="img", aria_label=title)
        return tag(
            "figure",
            tag("h3", title),
            drawing,
            tag("figcaption", *keys if self.tried else ()),
            class_="chart",
        )


def _changes(result: Measured) -> dict[str, str]:
    """How a model differs from its original, from the details that its making left."""
    details, changes = result.details, {}
    if "flops_kept" in details:
        changes["Pruned"] = f"to {details['flops_kept']:.0%} of the FLOPs"
    if "int8" in details:
        quantized = details["layers"] - len(details["left_in_float"])
        total = details["layers"] + len(details.get("always_in_float", ()))
        changes["INT8"] = f"{details['int8']}, in {quantized} of {total} layers"
    if "input_size" in details:
        changes["Input size"] = f"{details['input_size']} px"
    return changes
