"""An evaluation whose report is made of tables: the scores, then whatever its task has to show."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ppcore.report.advice import Advice, summarise
from ppcore.report.charts import learning_curves
from ppcore.report.pages import dated, write_page
from ppcore.report.verdicts import verdict_section
from ppcore.tasks.evaluation import Evaluation
from ppcore.templates import Markup

log = logging.getLogger(__name__)

MISTAKES_SHOWN = 50


@dataclass(frozen=True, kw_only=True)
class ReportedEvaluation(Evaluation):
    title: str
    note: str  # what was scored, in a sentence
    sections: Callable[[], Iterable[Markup]]  # called only if the report is written
    advise: Callable[[Path | None], Sequence[Advice]] | None = None  # from the run's `metrics.jsonl`

    @property
    def headline(self) -> dict[str, float]:
        return {name: value for name, value in self.metrics.items() if "/" not in name}

    def summary(self) -> str:
        scores = f"{Evaluation(self.headline).summary()}  ({self.note})"
        return f"{scores}\n{self.verdict}" if self.verdict else scores

    def write_report(self, folder: Path, history: Path | None = None) -> None:
        learning = learning_curves(history, list(self.headline))
        advice = self.advise and self.advise(history)
        write_page(
            folder / "report.html",
            "evaluation.html",
            evaluation=self,
            about=dated(self.about),
            learning=learning,
            advice=advice,
            trade=verdict_section(self.verdict),
        )
        log.info("The report is %s", folder / "report.html")
        if advice:
            log.info("%s", summarise(advice))
