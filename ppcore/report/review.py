"""What `ppcore label` did: in a few lines, and as a page on which to judge its labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ppcore.data.detection.model_labels import ModelLabels
from ppcore.report.gallery import Card, Marks, picture
from ppcore.report.text import text_table
from ppcore.structures import Detections
from ppcore.templates import render

REVIEW, NEXT = "review.html", "next.txt"

_HEADER = ["class", "scored by", "threshold", "sure", "doubtful", "precision", "recall", "tested on"]
_POOR = 0.5  # a precision or a recall below this gets a warning
_FEW = 10  # boxes
_MOST_CROPS, _CROPS_A_CLASS, _LEAST_CROPS = 400, 48, 8
_MOST_PHOTOS = 60


@dataclass(frozen=True)
class ClassLabels:
    """One class's labels. The last three are from the examples, and need two or more of those."""

    method: str  # what scored it: names, examples, names and examples, or trained model
    threshold: float
    sure: int  # boxes that were written as labels
    doubtful: int  # boxes that training takes for neither object nor background
    precision: float | None = None
    recall: float | None = None
    tested: int = 0  # the examples' boxes that those two rest on


@dataclass(frozen=True)
class LabelResult:
    """A model-labelled set. Printing it shows what `ppcore label` prints."""

    folder: Path  # which `data` takes
    photos: int  # that the model labelled
    examples: int  # images that passed through with their own labels
    classes: dict[str, ClassLabels]
    next_images: list[Path] = field(repr=False)  # to label by hand, most useful first

    @property
    def review(self) -> Path:
        """The page to look at."""
        return self.folder / REVIEW

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        lines = [text_table(_HEADER, _rows(self)), "", _outlook(self), *_warnings(self), ""]
        return "\n".join([*lines, f"{_counts(self)} The set is {self.folder}", f"Review it in {self.review}"])


def review_page(result: LabelResult, labels: Sequence[ModelLabels], asked: Sequence[ModelLabels]) -> str:
    share = min(_CROPS_A_CLASS, max(_MOST_CROPS // len(result.classes), _LEAST_CROPS))
    return render(
        "review.html",
        counts=_counts(result),
        outlook=_outlook(result),
        warnings=_warnings(result),
        header=_HEADER,
        rows=_rows(result),
        classes=result.classes,
        spreads=[_spread_of(row, labels, share) for row in range(len(result.classes))],
        asked=list(map(_photo, asked[:_MOST_PHOTOS])),
        next_file=NEXT,
    )


def _counts(result: LabelResult) -> str:
    kept = f" {result.examples} examples keep their own labels." if result.examples else ""
    return f"{result.photos} photos are model-labelled.{kept}"


def _rows(result: LabelResult) -> list[list[object]]:
    def rates(each: ClassLabels) -> list[str]:
        return (
            [f"{each.precision:.2f}", f"{each.recall:.2f}", f"{each.tested} boxes"]
            if each.tested
            else ["?"] * 3
        )

    return [
        [name, each.method, f"{each.threshold:.3f}", each.sure, each.doubtful, *rates(each)]
        for name, each in result.classes.items()
    ]


def _outlook(result: LabelResult) -> str:
    if not any(each.tested for each in result.classes.values()):
        return (
            "With no examples that are new to the model, ppcore cannot know how good these labels are. "
            "Label about five images of each class, and pass them as --examples."
        )
    if any(each.method == "trained model" for each in result.classes.values()):
        text = "Precision and recall are those on the examples that the model was not trained on."
    else:
        text = "Precision and recall are estimates, from examples that were held out in turn."
    is_rough = any(0 < each.tested < _FEW for each in result.classes.values())
    return text + is_rough * f" On fewer than {_FEW} boxes they are rough."


def _warnings(result: LabelResult) -> Iterator[str]:
    for name, each in result.classes.items():
        if each.tested and min(each.precision or 0, each.recall or 0) < _POOR:
            yield (
                f"The labels of {name} are likely to be poor, and may do more harm than good. Add examples, "
                "or train quick on the examples alone and label with it, as --weights."
            )
        elif not each.sure:
            yield f"No {name} was found. Describe it in other words, lower its --threshold, or add examples."
        elif result.examples > 1 and not each.tested:
            yield f"No example that is new to the model shows {name}, so nothing is known of its labels."


def _spread_of(row: int, labels: Sequence[ModelLabels], most: int) -> tuple[list[Card], int]:
    """Crops of a class's boxes, evenly spread from surest to least sure, and how many boxes it has."""
    found = [
        (one, each, is_sure)
        for each in labels
        for objects, is_sure in ((each.sure, True), (each.doubtful, False))
        for one in objects[objects.class_ids == row]
    ]
    found.sort(key=lambda item: -item[0].scores[0])
    places = np.linspace(0, len(found) - 1, min(most, len(found))).round().astype(int)
    return [_crop(*found[place]) for place in places], len(found)


def _crop(one: Detections, labels: ModelLabels, is_sure: bool) -> Card:
    score = f"{one.scores[0]:.3f}"
    drawing = picture(labels.image, [Marks(one, [score], "hit" if is_sure else "error")], 200, zoom=True)
    return Card(drawing, score if is_sure else f"{score}, doubtful", [labels.image.path.name])


def _photo(labels: ModelLabels) -> Card:
    image, sure, doubtful = labels
    layers = [Marks(doubtful, doubtful.labels, "error"), Marks(sure, sure.labels, "hit")]
    return Card(picture(image, layers, 270), image.path.name, [f"{len(sure)} sure, {len(doubtful)} doubtful"])
