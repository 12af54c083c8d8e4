"""Choosing among the feature maps that a part is handed, so that any part can follow any other."""

import logging
from collections.abc import Sequence

from ppcore.structures import ShapeSpec

log = logging.getLogger(__name__)


def coarsest(shapes: Sequence[ShapeSpec], count: int, setting: str) -> list[int]:
    """The positions of the `count` coarsest maps, coarsest first. `setting` is what asks for that many."""
    strides = [shape.stride for shape in shapes]
    if count > len(shapes):
        raise ValueError(
            f"{setting} asks for {count} feature levels, but the part before it gives {len(shapes)}, "
            f"at strides {strides}. Have the backbone return more, or ask for fewer."
        )
    order = sorted(range(len(shapes)), key=lambda position: -strides[position])
    _note_spare([strides[position] for position in order[count:]], setting)
    return order[:count]


def at_strides(shapes: Sequence[ShapeSpec], wanted: Sequence[int] | None, setting: str) -> list[int]:
    """The positions of the maps with the `wanted` strides, in that order; all of them for None."""
    strides = [shape.stride for shape in shapes]
    if wanted is None:
        return list(range(len(shapes)))
    if not wanted or not set(wanted) <= set(strides):
        raise ValueError(
            f"{setting} is {list(wanted)}, but the part before it gives strides {strides}. "
            "Set it to null to follow that part."
        )
    _note_spare([stride for stride in strides if stride not in wanted], setting)
    return [strides.index(stride) for stride in wanted]


def common_width(shapes: Sequence[ShapeSpec]) -> int:
    """The channels of every map, for a part that runs the same layers on all of them."""
    widths = [shape.channels for shape in shapes]
    if len(set(widths)) > 1:
        raise ValueError(
            f"the levels before it have {widths} channels. Give them one width, with a neck such as FPN."
        )
    return widths[0]


def check_stated(setting: str, stated: object, actual: object) -> None:
    """Refuse a setting that restates, wrongly, something that follows from the other parts."""
    if stated is not None and stated != actual:
        raise ValueError(
            f"{setting} is {stated}, but the other parts make it {actual}. Correct or remove it."
        )


def _note_spare(strides: Sequence[int], setting: str) -> None:
    if strides:
        log.warning("The features at strides %s go unused, because %s leaves them out.", strides, setting)
