"""The config's three slim sections. A training run does whatever those that are present ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ppcore.config import register
from ppcore.slim import box_terms, focal  # noqa: F401 (their terms register themselves)
from ppcore.slim.terms import Term


@register
@dataclass(frozen=True)
class Distill:
    """Learn from a teacher as well as from the labels.

    Args:
        teacher: A checkpoint or a bundle.
        teacher_config: The teacher's own config, for weights that hold none.
        terms: What the student copies. Unset, it is chosen to suit the two models.
        label_weight: The weight of the student's own loss, beside the terms.
        mutual: The teacher learns too, from the labels and from the student.
        unlabeled: More examples, which the teacher labels.
        layers: Start from the teacher's weights, with these of its repeated layers, counted from 0.
        prompt: For a teacher that takes prompts, `NAME=a description` of any of the student's classes.
    """

    __inject__ = ("terms",)

    teacher: str | None = None
    teacher_config: str | None = None
    terms: Sequence[Term] | None = None
    label_weight: float = 1.0
    mutual: bool = False
    unlabeled: Path | None = None
    layers: Sequence[int] | None = None
    prompt: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.label_weight < 0:
            raise ValueError(f"label_weight must be at least 0, not {self.label_weight}.")


@register
@dataclass(frozen=True)
class Prune:
    """Cut whole channels out of `pretrain_weights` before training.

    Args:
        ratio: The share of the FLOPs to remove.
        layers: In its place, the share of the channels to cut from each of these layers.
        criterion: Cut the filters that are smallest (`l1_norm`), or most like the others (`fpgm`).
        sensitivity: Measure what each cut does to the predictions, and cut most where it does least.
        round_to: Widths stay multiples of this, which vector units run fastest.
        again: Cut weights that have been pruned before. False takes those as they are.
    """

    ratio: float | None = None
    layers: Mapping[str, float] | None = None
    criterion: Literal["l1_norm", "fpgm"] = "l1_norm"
    sensitivity: bool = False
    round_to: int = 8
    again: bool = True

    def __post_init__(self) -> None:
        if self.ratio is not None and self.layers:
            raise ValueError("ratio and layers exclude each other. Set one of them to null.")
        if self.ratio is not None and not 0 < self.ratio < 1:
            raise ValueError(f"ratio is a share above 0 and below 1, such as 0.5, not {self.ratio}.")
        if not all(0 < share < 1 for share in (self.layers or {}).values()):
            raise ValueError("each share in layers must be above 0 and below 1.")
        if self.round_to < 1:
            raise ValueError("round_to must be at least 1.")


@register
@dataclass(frozen=True)
class Quantize:
    """Train with INT8 rounding in the loop, and learn its scales.

    Args:
        calibration_batches: Training batches from which the first scales are taken.
    """

    calibration_batches: int = 8

    def __post_init__(self) -> None:
        if self.calibration_batches < 1:
            raise ValueError("calibration_batches must be at least 1.")


SECTIONS = {section.__name__: section for section in (Distill, Prune, Quantize)}
