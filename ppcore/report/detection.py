"""`report.html`: one page that explains a detector's score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ppcore.data.dataset import LabelledImages
from ppcore.data.tabular.table import write_table
from ppcore.files import write_atomically
from ppcore.metrics.detection import DEFAULT_THRESHOLD, class_scores
from ppcore.metrics.errors import ERROR_KINDS, EXCUSED, HIT, Verdicts, confusion_matrix, error_costs, judge
from ppcore.metrics.mistakes import Mistake, likely_mistakes
from ppcore.metrics.voc import MapType, rank_detections, wanted_counts
from ppcore.report.advice import Advice, TrainingRecord, advise
from ppcore.report.charts import MOST_LINES, learning_curves, line_chart
from ppcore.report.gallery import Mark, picture
from ppcore.report.markup import Markup, page, section, table, tag
from ppcore.structures import Array, Detections

SHOWN_MISTAKES = 40
_SHOWN_IMAGES = 12
_SHOWN_CLASSES = 96  # in the curves and the matrix; the table has all
_MOST_MARKS = 60


@dataclass
class DetectionReport:
    dataset: LabelledImages
    found: Sequence[Detections]
    scores: Mapping[str, float]
    map_type: MapType
    diagnosis: str = ""  # why the score is near zero, if it is
    record: TrainingRecord = field(default_factory=TrainingRecord)
    subject: str = ""  # which weights these are, in a sentence

    def write(self, folder: Path, history: Path | None = None) -> None:
        """Write `report.html` and `label_mistakes.csv`. `history` is a run's `metrics.jsonl`."""
        mistakes = likely_mistakes(self.dataset, self.found, self._threshold)
        curves = (
            learning_curves(history, ("mAP", "AP", "AP50", "F1")) if history and history.is_file() else []
        )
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
            self._worst_images(),
            _mistakes(mistakes),
        )
        with write_atomically(folder / "report.html") as file:
            file.write(html.encode(errors="replace"))
        write_table(folder / "label_mistakes.csv", _mistake_rows(mistakes))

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
        figures = {title: self.scores[key] for key, title in titles.items()}
        figures |= {key: self.scores[key] for key in ("precision", "recall", "F1")}
        figures["score threshold"] = self._threshold
        tiles = (tag("div", tag("b", f"{value:.3f}"), title) for title, value in figures.items())
        about = f"{len(self.dataset):,} images with {wanted_counts(self.dataset).sum():,} boxes to find."
        alert = [tag("p", tag("b", "The score is near zero. "), self.diagnosis, class_="alert")]
        return tag(
            "header",
            tag("p", f"{about} {self.subject}".strip(), class_="note"),
            *alert * bool(self.diagnosis),
            tag("div", *tiles, class_="tiles"),
        )

    def _classes(self) -> Markup:
        counts = dict(zip(self.dataset.class_names, wanted_counts(self.dataset).tolist(), strict=True))
        weakest_first = sorted(class_scores(self.scores).items(), key=lambda item: item[1][0])
        rows = [[name, counts[name], *(f"{value:.3f}" for value in values)] for name, values in weakest_first]
        header = ["class", "boxes", "VOC AP", "COCO AP", "precision", "recall", "F1"]
        note = f"The weakest first. Precision, recall and F1 are at the threshold {self._threshold:.2f}."
        return section("Classes", note, table(header, rows), id_="classes")

    def _errors(self) -> Markup:
        costs = self._costs
        widest = max(*costs.values(), 1e-9)
        rows: list[list[object]] = [
            [
                kind,
                f"{cost:.3f}",
                tag("span", class_="bar", style=f"width:{160 * cost / widest:.0f}px"),
                sum(verdicts.count(kind) for verdicts in self._verdicts),
                tag("span", ERROR_KINDS[kind], class_="meaning"),
            ]
            for kind, cost in costs.items()
        ]
        note = "How far VOC mAP would rise if only this kind were mended. Counts are at the threshold."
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
        matrix = self._confusions
        names = [*self.dataset.class_names, "(nothing)"]
        traffic = (matrix.sum(axis=0) + matrix.sum(axis=1))[:-1]
        busiest = np.argsort(-traffic, kind="stable")[:_SHOWN_CLASSES]
        shown = [*sorted(busiest[traffic[busiest] > 0].tolist()), len(names) - 1]

        def cell(row: int, column: int) -> Markup:
            if not (count := matrix[row, column]):
                return tag("td")
            colour = "30,158,90" if row == column else "217,58,58"
            shade = f"background:rgba({colour},{0.12 + 0.55 * count / matrix[row].sum():.2f})"
            return tag("td", count, style=shade, title=f"labelled {names[row]}, predicted {names[column]}")

        head = tag("tr", tag("th"), *(tag("th", tag("span", names[column])) for column in shown))
        body = (tag("tr", tag("th", names[row]), *(cell(row, column) for column in shown)) for row in shown)
        grid = tag("table", tag("thead", head), tag("tbody", *body), class_="matrix")
        note = "Rows are what is labelled, and columns what the model says at the threshold."
        return section("Confusion matrix", note, tag("div", grid, class_="scroll"), id_="confusion")

    def _worst_images(self) -> Markup:
        rows = []
        for image, found, verdicts in zip(self.dataset.images, self._confident, self._verdicts, strict=True):
            is_wrong = (verdicts.kinds != HIT) & (verdicts.kinds != EXCUSED)
            is_unfound = ~(verdicts.is_found | image.difficult | image.crowd)
            if errors := is_wrong.sum() + is_unfound.sum():
                rows.append((-errors, image, found, is_wrong, is_unfound))
        cards = []
        for _, image, found, is_wrong, is_unfound in sorted(rows, key=lambda row: row[0])[:_SHOWN_IMAGES]:
            names = self.dataset.class_names
            marks = [
                Mark(image.boxes[i], names[image.class_ids[i]], "label") for i in np.flatnonzero(is_unfound)
            ]
            for i in range(min(len(found), _MOST_MARKS)):
                caption = f"{names[found.class_ids[i]]} {found.scores[i]:.2f}"
                marks.append(
                    Mark(found.boxes[i], caption, "error") if is_wrong[i] else Mark(found.boxes[i], "", "hit")
                )
            tally = f"{is_unfound.sum()} not found, {is_wrong.sum()} wrong"
            cards.append(_card(picture(image, marks, 360), image.path, tally))
        note = "Green is found, blue is labelled but not found, and red is a wrong detection."
        return section(
            "Worst images",
            note if cards else "No errors.",
            tag("div", *cards, class_="cards wide"),
            id_="worst",
        )


def _mistakes(mistakes: Sequence[Mistake]) -> Markup:
    cards = []
    for mistake in mistakes[:SHOWN_MISTAKES]:
        marks = [Mark(mistake.label[1], mistake.label[0], "label")] if mistake.label else []
        if mistake.prediction:
            name, box, score = mistake.prediction
            marks.append(Mark(box, f"{name} {score:.2f}", "error"))
        cards.append(_card(picture(mistake.image, marks, 220, zoom=True), mistake.image.path, str(mistake)))
    note = (
        "Where the model most firmly disagrees with the labels. Blue is the label and red the "
        f"model; either may be the one that is wrong. label_mistakes.csv lists all {len(mistakes):,}."
    )
    cards_or_none = tag("div", *cards, class_="cards")
    return section(
        "Likely labelling mistakes", note if cards else "None stand out.", cards_or_none, id_="mistakes"
    )


def _card(drawing: Markup, path: Path, text: str) -> Markup:
    return tag("figure", drawing, tag("figcaption", tag("b", path.name, title=path), text))


def _mistake_rows(mistakes: Sequence[Mistake]) -> Iterator[list[str]]:
    yield ["image", "kind", "suspicion", "label", "prediction", "x1", "y1", "x2", "y2"]
    for mistake in mistakes:
        sides = [mistake.label, mistake.prediction]
        path = str(mistake.image.path).encode(errors="replace").decode()
        names = [side[0] if side else "" for side in sides]
        corners = [f"{value:.1f}" for value in next(side[1] for side in sides if side)]
        yield [path, mistake.kind, f"{mistake.suspicion:.3f}", *names, *corners]
