"""What slimming gained and cost: for the console, as JSON, and as a page."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ppcore.files import write_atomically
from ppcore.report.charts import scatter_chart
from ppcore.report.pages import dated, write_page
from ppcore.report.text import text_table
from ppcore.templates import Markup

log = logging.getLogger(__name__)

FORMAT_VERSION = 1

_LEAST_GAIN = 1.05  # a smaller one is within the noise of timing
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
        return found

    def write(self, folder: Path) -> None:
        """Write `slim_report.json` and `slim_report.html`, and log the result."""
        figures = {"speedup": self.speedup, "size_ratio": self.size_ratio, "notes": self.warnings()}
        with write_atomically(folder / "slim_report.json") as file:
            values = {"format_version": FORMAT_VERSION, **asdict(self), **figures}
            file.write(json.dumps(values, indent=2, ensure_ascii=False).encode() + b"\n")
        self._write_page(folder / "slim_report.html")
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

    def _write_page(self, path: Path) -> None:
        rows = list(self.tried) or self._pair()
        write_page(
            path,
            "slim.html",
            report=self,
            about=dated({} if self.seconds is None else {"Search time": f"{self.seconds / 60:.1f} minutes"}),
            headline=self._headline(),
            header=self._header(),
            pair=[row.cells() for row in self._pair()],
            numbered=[
                [f"{number}. {row.name}", *row.cells()[1:], *[self._outcome(row)] * bool(self.tried)]
                for number, row in enumerate(rows, 1)
            ],
            scatters=[
                self._scatter(rows, "latency in ms", lambda row: row.latency_ms),
                self._scatter(rows, "size in MB", lambda row: row.size_bytes / 1e6),
            ],
        )

    def _outcome(self, row: Measured) -> str:
        if row.name == self.result.name:
            return "chosen"
        return "over the budget" if row.passes is False else "within the budget"

    def _scatter(self, rows: Sequence[Measured], label: str, cost: Callable[[Measured], float]) -> Markup:
        dots = [(cost(row), row.score, _COLOURS[self._outcome(row)], row.name) for row in rows]
        return scatter_chart(f"{self.metric} against {label}", label, dots, _COLOURS if self.tried else {})
