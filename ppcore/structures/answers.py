"""What a pipeline's later stage says of one object: `Detections`, or any model's whole answer.

An answer's `caption`, if it has one, is what it comes to in a few words, such as a text or a class. That is
drawn, voted on and scored. Its `regions`, if it has any, are `Detections` that are mapped back and drawn.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ppcore.structures.affine import Affine, Size
from ppcore.structures.detections import Detections

_BOX_CORNERS = [[0, 1], [2, 1], [2, 3], [0, 3]]


def caption_of(answer: Any) -> str | None:
    return getattr(answer, "caption", None)


def is_blank(answer: Any) -> bool:
    """Whether a stage has read or found nothing."""
    return not len(answer) if isinstance(answer, Detections) else answer is None or caption_of(answer) == ""


def moved_answer(answer: Any, affine: Affine, size: Size, *, turns: bool = False) -> Any:
    """With its shapes moved onto a photo of (height, width). If that `turns` them, boxes get corners."""
    move = partial(moved_answer, affine=affine, size=size, turns=turns)
    if not isinstance(answer, Detections):
        return replace(answer, regions=move(answer.regions)) if hasattr(answer, "regions") else answer
    if turns and answer.corners is None and answer.compact_masks is None:
        answer = replace(answer, corners=answer.boxes[:, _BOX_CORNERS])
    data = {name: np.fromiter(map(move, column), object) for name, column in answer.data.items()}
    return replace(answer.transformed(affine, size), data=data)
