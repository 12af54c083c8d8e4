"""An evaluation whose report is made of tables: the scores, then whatever its task has to show."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ppcore.files import write_atomically
from ppcore.report.charts import learning_curves
from ppcore.report.markup import Markup, page, provenance, section, table, tag
from ppcore.tasks.evaluation import Evaluation

log = logging.getLogger(__name__)

MISTAKES_SHOWN = 50


@dataclass(frozen=True, kw_only=True)
class ReportedEvaluation(Evaluation):
    title: str
    note: str  # what was scored, in a sentence
    sections: Callable[[], Iterable[Markup]]  # called only if the report is written

    @property
    def headline(self) -> dict[str, float]:
        return {name: value for name, value in self.metrics.items() if "/" not in name}

    def summary(self) -> str:
        return f"{Evaluation(self.headline).summary()}  ({self.note})"

    def write_report(self, folder: Path, history: Path | None = None) -> None:
        scores = table(["score", "value"], [[name, f"{value:.4f}"] for name, value in self.headline.items()])
        parts = [
            provenance(self.about),
            section("Scores", f"{self.note} {self.subject}".strip(), scores, id_="scores"),
            *self.sections(),
        ]
        if history and history.is_file() and (charts := learning_curves(history, list(self.headline))):
            parts.append(
                section(
                    "Training", "From metrics.jsonl.", tag("div", *charts, class_="charts"), id_="training"
                )
            )
        with write_atomically(folder / "report.html") as file:
            file.write(page(self.title, *parts).encode(errors="replace"))
        log.info("The report is %s", folder / "report.html")
