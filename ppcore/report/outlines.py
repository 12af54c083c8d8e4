"""What `ppcore label --masks` did to a set of boxes: in a few lines, and as a page."""

from collections.abc import Sequence
from dataclasses import dataclass

from ppcore.data.dataset import LabelledImage
from ppcore.report.gallery import Card, Marks, picture
from ppcore.report.review import NEXT, LabelResult
from ppcore.structures import Detections
from ppcore.templates import render

_MOST_CROPS = 120


@dataclass(frozen=True)
class OutlineResult(LabelResult):
    """A set with model-labelled outlines. Its boxes were given, so `classes` is empty."""

    outlines: int
    missed: int  # boxes in which SAM found nothing

    def __str__(self) -> str:
        return f"{_counts(self)} The set is {self.folder}\nReview it in {self.review}"


def outlines_page(result: OutlineResult, outlined: Sequence[tuple[LabelledImage, Detections]]) -> str:
    found = sorted(
        ((image, one) for image, new in outlined for one in new), key=lambda each: each[1].scores[0]
    )
    crops = [_crop(*each) for each in found[:_MOST_CROPS]]
    return render("outlines.html", counts=_counts(result), crops=crops, total=len(found), next_file=NEXT)


def _counts(result: OutlineResult) -> str:
    kept = f" {result.examples} photos keep their labels as they are." if result.examples else ""
    missed = f" Nothing was found in {result.missed} boxes, which stay boxes." if result.missed else ""
    return f"{result.outlines} outlines in {result.photos} photos are model-labelled.{kept}{missed}"


def _crop(image: LabelledImage, one: Detections) -> Card:
    drawing = picture(image, [Marks(one, one.labels, "hit")], 200, zoom=True)
    return Card(drawing, f"{one.scores[0]:.2f}", [image.path.name])
