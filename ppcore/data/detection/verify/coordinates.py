"""Which picture the boxes were drawn on, when the stated size is not the image's."""

from collections.abc import Sequence

import numpy as np

from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.detection.read.annotations import Box, Entry
from ppcore.media.image import ImageFacts
from ppcore.structures import Affine

_OVERHANG = 1.03  # how far a box may reach, in sides of the picture, and still be said to fit


def to_upright_pixels(pairs: Sequence[tuple[Entry, ImageFacts]], problems: Problems) -> None:
    """Put the boxes of each entry in the pixels of its upright image."""
    sideways = []
    for entry, facts in pairs:
        real, stated = (facts.width, facts.height), entry.stated_size
        if entry.is_relative:
            entry.boxes = [_scale_box(box, *real) for box in entry.boxes]
        elif stated is None or stated == real:
            continue
        elif facts.orientation >= 5 and stated == real[::-1] and entry.boxes:
            sideways.append((entry, facts))
        else:
            was_resized = entry.is_picture or (_fit(entry.boxes, *stated) and not _fit(entry.boxes, *real))
            problems.add(Cause.OTHER_SIZE if was_resized else Cause.WRONG_SIZE, _sizes(entry, facts))

    # A tool that states the stored size may have shown either picture. One tool labelled them all,
    # so boxes that fit only one of the two decide for the whole set.
    all_fit_upright = all(
        not e.is_picture and _fit(e.boxes, facts.width, facts.height) for e, facts in sideways
    )
    all_fit_stored = all(_fit(entry.boxes, facts.height, facts.width) for entry, facts in sideways)
    for entry, facts in sideways:
        if all_fit_stored == all_fit_upright:
            problems.add(Cause.UNKNOWN_FRAME, _sizes(entry, facts))
        elif all_fit_stored:
            entry.boxes = [_turn_box(box, facts) for box in entry.boxes]
            problems.add(Cause.TURNED_BOXES, _sizes(entry, facts))
        else:
            problems.add(Cause.WRONG_SIZE, _sizes(entry, facts))


def _sizes(entry: Entry, facts: ImageFacts) -> str:
    width, height = entry.stated_size or (0, 0)
    return f"{entry.origin}: states {width}x{height}, but {entry.image} is {facts.width}x{facts.height}"


def _fit(boxes: Sequence[Box], width: int, height: int) -> bool:
    return all(
        max(box.x1, box.x2) <= width * _OVERHANG and max(box.y1, box.y2) <= height * _OVERHANG
        for box in boxes
    )


def _scale_box(box: Box, width: int, height: int) -> Box:
    shape = box.shape and box.shape.moved(Affine.scale(width, height), (height, width))
    return box._replace(
        x1=box.x1 * width, y1=box.y1 * height, x2=box.x2 * width, y2=box.y2 * height, shape=shape
    )


def _turn_box(box: Box, facts: ImageFacts) -> Box:
    turn = Affine(xx=0, xy=1, yx=1, yy=0)
    if facts.orientation in (6, 7):
        turn = turn.then(Affine.flip(facts.width))
    if facts.orientation in (7, 8):
        turn = turn.then(Affine(yy=-1, dy=facts.height))
    x1, y1, x2, y2 = turn.boxes(np.array([box[1:5]]))[0].tolist()
    shape = box.shape and box.shape.moved(turn, (facts.height, facts.width))
    return box._replace(x1=x1, y1=y1, x2=x2, y2=y2, area=None, shape=shape)
