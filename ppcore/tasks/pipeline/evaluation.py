"""A pipeline's scores from end to end, and what each stage loses."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np

from ppcore.data.files.naming import means_good
from ppcore.media.bit_depth import Stretch
from ppcore.media.image import read_image
from ppcore.metrics.ocr import loose_text
from ppcore.metrics.spotting import hmean_scores
from ppcore.processors.anomaly import Anomaly
from ppcore.processors.ocr import RecognisedText
from ppcore.report.gallery import data_address
from ppcore.report.text import text_table
from ppcore.structures import Detections
from ppcore.structures.answers import caption_of
from ppcore.tasks.reported import MISTAKES_SHOWN, ReportedEvaluation
from ppcore.templates import Markup, render

Loss: TypeAlias = tuple[str, str]
"""A stage, and one of `_CAUSES`."""

EXACT, LOOSE = "", "loose_"
_COLUMNS = {EXACT: "objects", LOOSE: "by letters and digits"}
_CAUSES = {
    "missed": "not found by {}",
    "dropped": "dropped, as {} gave no answer",
    "bad_crops": "wrong from the box of {}, but right from the true one",
    "wrong": "wrong in {}, even from the true box",
}


class Reading(NamedTuple):
    """What one stage made of one labelled object."""

    stage: str
    truth: str | None
    said: str | None  # from the crop that the pipeline found
    is_right: Mapping[str, bool]  # by the way of comparing
    is_right_from_truth: Mapping[str, bool]  # from the labelled box

    @classmethod
    def of(cls, stage: str, truth: str | None, answer: Any, from_truth: Any) -> "Reading":
        ways = (EXACT, LOOSE) if isinstance(from_truth, RecognisedText) else (EXACT,)
        verdicts = ({way: _agrees(each, truth, way) for way in ways} for each in (answer, from_truth))
        return cls(stage, truth, caption_of(answer), *verdicts)


def _agrees(answer: Any, truth: str | None, way: str) -> bool:
    if truth is None or (said := caption_of(answer)) is None:
        return False
    if isinstance(answer, Anomaly):
        return answer.is_anomalous != means_good(truth)
    return loose_text(said) == loose_text(truth) if way == LOOSE else said.split() == truth.split()


class Fate(NamedTuple):
    """What became of one labelled object."""

    photo: Path
    truth: Detections
    unfound: Loss | None
    readings: Sequence[Reading]

    def loss(self, finder: str, way: str) -> Loss | None:
        wrong = [each for each in self.readings if not each.is_right.get(way, each.is_right[EXACT])]
        if self.unfound or not wrong:
            return self.unfound
        for each in wrong:
            if not each.is_right_from_truth.get(way, each.is_right_from_truth[EXACT]):
                return each.stage, "wrong"
        return finder, "bad_crops"


@dataclass
class Tally:
    """Of one stage that finds objects."""

    fates: list[Fate] = field(default_factory=list)
    false_alarms: int = 0

    @property
    def judged(self) -> list[Fate]:
        """Those whose labels have the truth for every stage that should answer."""
        return [fate for fate in self.fates if all(each.truth for each in fate.readings)]

    def scores(self, fates: Sequence[Fate], right: int) -> dict[str, float]:
        return hmean_scores(right, self.false_alarms + sum(not fate.unfound for fate in fates), len(fates))

    def stage_scores(self, finder: str) -> Iterator[tuple[str, float]]:
        for name, value in self.scores(self.fates, sum(not fate.unfound for fate in self.fates)).items():
            yield f"{finder}/{name}", value
        verdicts: dict[str, list[bool]] = {}
        for fate in self.fates:
            for each in (each for each in fate.readings if each.truth):
                for way, is_right in each.is_right.items():
                    key = f"{each.stage}/{way}accuracy"
                    verdicts.setdefault(key, []).extend([] if fate.unfound else [is_right])
                    verdicts.setdefault(f"{key}_on_true_crops", []).append(each.is_right_from_truth[way])
        yield from ((key, sum(own) / max(len(own), 1)) for key, own in verdicts.items())


@dataclass(frozen=True, kw_only=True)
class PipelineEvaluation(ReportedEvaluation):
    losses: tuple[Sequence[str], Sequence[Sequence[object]]]  # a table's header and rows

    @classmethod
    def of_tallies(cls, tallies: Mapping[str, Tally], stretch: Stretch) -> "PipelineEvaluation":
        """The whole is judged on the objects of the last stage with answers to judge, or else the last."""
        finder = max(
            reversed(list(tallies)), key=lambda name: any(fate.readings for fate in tallies[name].fates)
        )
        tally, fates = tallies[finder], tallies[finder].judged
        ways = sorted({EXACT, *(way for fate in fates for each in fate.readings for way in each.is_right)})
        counts = {way: Counter(fate.loss(finder, way) for fate in fates) for way in ways}
        metrics: dict[str, float] = {}
        for way in ways:
            scores = tally.scores(fates, counts[way][None])
            metrics |= {
                f"{way}accuracy": scores.pop("recall"),
                **{way + name: scores[name] for name in scores},
            }
        metrics |= {key: value for name, each in tallies.items() for key, value in each.stage_scores(name)}
        losses = sorted({loss for own in counts.values() for loss in own if loss}, key=_in_order)
        metrics |= {
            f"{stage}/{way}{cause}": counts[way][stage, cause] for way in ways for stage, cause in losses
        }

        rows = [["right", *(counts[way][None] for way in ways)]]
        rows += [[_in_words(loss), *(counts[way][loss] for way in ways)] for loss in losses]
        table = ["labelled objects", *(_COLUMNS[way] for way in ways)], rows
        wrong = [(fate, loss) for fate in fates if (loss := fate.loss(finder, ways[-1]))]
        right = counts[EXACT][None]
        return cls(
            metrics,
            title="Pipeline",
            note=f"{right} of {len(fates)} objects are right; {tally.false_alarms} false alarm(s)",
            sections=partial(_sections, table, _stage_table(metrics), wrong, stretch),
            losses=table,
        )

    def summary(self) -> str:
        return "\n\n".join(
            [text_table(*self.losses), text_table(*_stage_table(self.metrics)), super().summary()]
        )


def _in_order(loss: Loss) -> tuple[int, str]:
    return list(_CAUSES).index(loss[1]), loss[0]


def _in_words(loss: Loss) -> str:
    return _CAUSES[loss[1]].format(loss[0])


def _stage_table(metrics: Mapping[str, float]) -> tuple[list[str], list[list[str]]]:
    shares = {key: value for key, value in metrics.items() if "/" in key and isinstance(value, float)}
    return ["each stage", "score"], [[key, f"{value:.3f}"] for key, value in shares.items()]


def _sections(losses: Any, stages: Any, wrong: Sequence[tuple[Fate, Loss]], stretch: Stretch) -> list[Markup]:
    rows = [
        [
            _picture(fate, stretch),
            ", ".join(each.truth or "" for each in fate.readings) or fate.truth.labels[0],
            ", ".join(each.said or "" for each in fate.readings),
            _in_words(loss),
            fate.photo.name,
        ]
        for fate, loss in wrong[:: len(wrong) // MISTAKES_SHOWN + 1]
    ]
    header, note = ["true crop", "label", "answer", "cause", "photo"], f"{len(rows)} of {len(wrong)}."
    return [
        render("pipeline.html", losses=losses, stages=stages),
        render("mistakes.html", note=note, header=header, rows=rows),
    ]


def _picture(fate: Fate, stretch: Stretch) -> Markup:
    (crop,) = fate.truth.crops(read_image(fate.photo, stretch=stretch))
    width = int(np.clip(48 * crop.shape[1] / crop.shape[0], 8, 320))
    small = cv2.resize(crop, (width, 48), interpolation=cv2.INTER_AREA)
    return render("image.html", address=data_address(small, 80), name=fate.photo.name)
