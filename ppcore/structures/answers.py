"""What a pipeline's later stage says of one object: `Detections`, or any model's whole answer.

An answer's `caption`, if it has one, is what it comes to in a few words, such as a text or a class. That is
drawn, voted on and scored. Any of its fields that are `Detections` are mapped back to the photo.
"""

from dataclasses import is_dataclass, replace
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


def moved_answer(answer: Any, affine: Affine, size: Size) -> Any:
    """With its shapes moved onto a photo of (height, width). A box that is turned becomes a rotated one."""
    if isinstance(answer, Detections):
        if answer.corners is None and (affine.xy or affine.yx):
            answer = replace(answer, corners=answer.boxes[:, _BOX_CORNERS])
        moved = answer.transformed(affine, size)
        for name, column in answer.data.items():
            moved.data[name] = np.fromiter((moved_answer(each, affine, size) for each in column), object)
        return moved
    if is_dataclass(answer) and not isinstance(answer, type):
        shapes = {name: value for name, value in vars(answer).items() if isinstance(value, Detections)}
        if shapes:
            return replace(
                answer, **{name: moved_answer(each, affine, size) for name, each in shapes.items()}
            )
    return answer
