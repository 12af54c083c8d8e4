"""`report.html`: one page that explains a detector's score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ppcore.data.dataset import LabelledImages
from ppcore.data.tabular.table import write_table
from ppcore.files import write_atomically
from ppcore.metrics.detection import DEFAULT_THRESHOLD, class_scores
from ppcore.metrics.errors import ERROR_KINDS, Verdicts, confusion_matrix, error_costs, judge
from ppcore.metrics.mistakes import likely_mistakes
from ppcore.metrics.voc import MapType, rank_detections, wanted_counts
from ppcore.report.advice import Advice, TrainingRecord, advise
from ppcore.report.charts import MOST_LINES, learning_curves, line_chart
from ppcore.report.examples import Galleries, mistake_rows
from ppcore.report.markup import Markup, page, provenance, section, table, tag
from ppcore.report.matrix import confusion_grid
from ppcore.structures import Array, Detections

_SHOWN_CLASSES = 96  # in the curves; the table has all
_SHAPES = {"mask": "mask", "obb": "rotated box", "keypoint": "keypoint"}  # by the prefix of their scores
_CHARTED = ("mAP", "AP", "AP50", "F1", *(f"{shape}_AP" for shape in _SHAPES))


@dataclass
class DetectionReport:
    dataset: LabelledImages
    found: Sequence[Detections]
    scores: Mapping[str, float]
    map_type: MapType
    diagnosis: str = ""  # why the score is near zero, if it is
    record: TrainingRecord = field(default_factory=TrainingRecord)
    subject: str = ""  # which weights these are, in a sentence
    about: Mapping[str, str] = field(default_factory=dict)  # the model, its weights and the data

    def write(self, folder: Path, history: Path | None = None) -> None:
        """Write `report.html` and `label_mistakes.csv`. `history` is a run's `metrics.jsonl`."""
        mistakes = [] if self.diagnosis else likely_mistakes(self.dataset, self.found, self._threshold)
        why_none = "The model is too weak to judge the labels." if self.diagnosis else "None stand out."
        curves = learning_curves(history, _CHARTED) if history and history.is_file() else []
        galleries = Galleries(self.dataset)
        html = page(
            "Detection report",
            self._headline(),
            self._classes(),
            self._errors(),
            self._next_steps(),
            *(
                [section("Learning curves", "", tag("div", *curves, class_="charts"), id_="learning")]
                if curves
                else []
            ),
            self._curves(),
            self._confusion(),
            galleries.worst_images(self._confident, self._verdicts),
            galleries.mistakes(mistakes, why_none),
        )
        with write_atomically(folder / "report.html") as file:
            file.write(html.encode(errors="replace"))
        write_table(folder / "label_mistakes.csv", mistake_rows(mistakes))

    @property
    def _threshold(self) -> float:
        return self.scores.get("best_threshold", DEFAULT_THRESHOLD)

    @cached_property
    def _confident(self) -> list[Detections]:
        return [detections.above(self._threshold) for detections in self.found]

    @cached_property
    def _verdicts(self) -> list[Verdicts]:
        return [judge(*pair) for pair in zip(self.dataset.images, self._confident, strict=True)]

    @cached_property
    def _costs(self) -> dict[str, float]:
        return error_costs(self.dataset, self.found, self.map_type, self._threshold)

    @cached_property
    def _confusions(self) -> Array:
        return confusion_matrix(self.dataset, self._confident)

    @cached_property
    def _counts(self) -> dict[str, int]:
        return {kind: sum(verdicts.count(kind) for verdicts in self._verdicts) for kind in ERROR_KINDS}

    @property
    def _objects_confused(self) -> int:
        between_classes = self._confusions[:-1, :-1]
        return int(between_classes.sum() - between_classes.trace())

    @cached_property
    def advice(self) -> list[Advice]:
        """None for a score near zero, which has its diagnosis."""
        if self.diagnosis:
            return []
        return advise(self.dataset, self._verdicts, self._confusions, self._costs, self.scores, self.record)

    def _next_steps(self) -> Markup:
        items = [
            tag("li", tag("h3", each.title), tag("p", each.evidence), tag("code", each.command))
            for each in self.advice
        ]
        note = "The most promising first." if items else "No one change stands out."
        return section("What to try next", note, tag("ol", *items, class_="advice"), id_="next")

    def _headline(self) -> Markup:
        titles = {"mAP": f"VOC mAP ({self.map_type})", "AP": "COCO AP", "AP50": "COCO AP50"}
        titles |= {f"{key}_{ap}": f"{shape} {ap}" for key, shape in _SHAPES.items() for ap in ("AP", "AP50")}
        figures = {title: self.scores[key] for key, title in titles.items() if key in self.scores}
        figures |= {key: self.scores[key] for key in ("precision", "recall", "F1")}
        figures["score threshold"] = self._threshold
        tiles = (tag("div", tag("b", f"{value:.3f}"), title) for title, value in figures.items())
        about = f"{len(self.dataset):,} images with {wanted_counts(self.dataset).sum():,} boxes to find."
        alert = [tag("p", tag("b", "The score is near zero. "), self.diagnosis, class_="alert")]
        return tag(
            "header",
            provenance(self.about),
            tag("p", f"{about} {self.subject}".strip(), class_="note"),
            *alert * bool(self.diagnosis),
            tag("div", *tiles, class_="tiles"),
        )

    def _classes(self) -> Markup:
        scored, wanted = class_scores(self.scores), wanted_counts(self.dataset).tolist()
        detected = self._confusions.sum(axis=0)[:-1].tolist()
        shapes = {
            key: shape
            for key, shape in _SHAPES.items()
            if any(f"{key}_AP/{n}" in self.scores for n in scored)
        }
        rows: list[list[object]] = []
        for name, boxes, detections in zip(self.dataset.class_names, wanted, detected, strict=True):
            if name in scored or detections:
                voc, coco, *rates = scored.get(name, (None, None, 0.0, None, None))
                values = [voc, coco, *(self.scores.get(f"{key}_AP/{name}") for key in shapes), *rates]
                rows.append([name, boxes, detections, *("-" if v is None else f"{v:.3f}" for v in values)])
        rows.sort(key=lambda row: self.scores.get(f"mAP/{row[0]}", -1))
        aps = [f"{kind} AP" for kind in ("VOC", "COCO", *shapes.values())]
        header = ["class", "boxes", "detections", *aps, "precision", "recall", "F1"]
        note = (
            f"The weakest first. Detections, precision, recall and F1 are at the threshold "
            f"{self._threshold:.2f}."
        )
        if len(rows) > len(scored):
            note += " A class with no boxes has only false detections, and does not count towards any AP."
        return section("Classes", note, table(header, rows), id_="classes")

    def _errors(self) -> Markup:
        costs, meanings = self._costs, dict(ERROR_KINDS)
        if repeated := self._counts["wrong class"] - self._objects_confused:
            meanings["wrong class"] += (
                f": {self._objects_confused:,} are the confusions in the matrix, and {repeated:,} are second "
                "guesses at objects that it counts already"
            )
        widest = max(*costs.values(), 1e-9)
        rows: list[list[object]] = [
            [
                kind,
                f"{cost:.3f}",
                tag("span", class_="bar", style=f"width:{110 * cost / widest:.0f}px"),
                self._counts[kind],
                tag("span", meanings[kind], class_="meaning"),
            ]
            for kind, cost in costs.items()
        ]
        note = "How far VOC mAP would rise if only this kind were mended. Counts are at the threshold."
        if any(f"{key}_AP" in self.scores for key in _SHAPES):
            note += " From here on, a detection is judged by its upright box alone."
        return section(
            "What the errors cost", note, table(["error", "mAP lost", "", "count", ""], rows), id_="errors"
        )

    def _curves(self) -> Markup:
        ranking = rank_detections(self.dataset, self.found)
        by_class = ranking.average_precisions(self.map_type)
        weakest = sorted(by_class, key=by_class.__getitem__)[:_SHOWN_CLASSES]
        charts = []
        for start in range(0, len(weakest), MOST_LINES):
            lines = {
                self.dataset.class_names[i]: ranking.curve(i) for i in weakest[start : start + MOST_LINES]
            }
            charts.append(line_chart("Precision against recall", "recall", lines, 1, 1))
        hits, kept = np.cumsum(ranking.is_hit), np.arange(1, len(ranking.scores) + 1)
        wanted = max(ranking.wanted.sum(), 1)
        rates = {"precision": hits / kept, "recall": hits / wanted, "F1": 2 * hits / (kept + wanted)}
        lines = {name: (ranking.scores, values) for name, values in rates.items()}
        charts.insert(0, line_chart("Choosing a threshold", "score threshold", lines, 1, 1))
        note = "A detection is right if it has its object's class and overlaps it by more than half."
        return section("Precision and recall", note, tag("div", *charts, class_="charts"), id_="curves")

    def _confusion(self) -> Markup:
        grid = confusion_grid(self._confusions, self.dataset.class_names, rest="(nothing)")
        return section("Confusion matrix", self._matrix_note(), grid, id_="confusion")

    def _matrix_note(self) -> str:
        """How its cells add up to the counts of errors."""
        counts, unfound = self._counts, self._confusions[:, -1].sum()
        return (
            "Rows are what is labelled, and columns what the model says at the threshold. Each object and "
            f"each detection counts once. Objects given another class: {self._objects_confused:,}. The last "
            f"column has the missed objects ({counts['missed']:,}) and those with only a poor box "
            f"({unfound - counts['missed']:,}). The last row has the poor boxes ({counts['poor box']:,}), "
            f"duplicates ({counts['duplicate']:,}), background ({counts['background']:,}) and second guesses "
            f"of a wrong class ({counts['wrong class'] - self._objects_confused:,})."
        )
