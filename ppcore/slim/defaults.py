"""The terms that suit a student and a teacher, judged by what the two give for one batch."""

from typing import Any

from paddle import nn

from ppcore.errors import UserError
from ppcore.modeling.heads.distribution import DistributionOutputs
from ppcore.modeling.losses.yolo import YOLOOutputs
from ppcore.slim.box_terms import DenseBoxes, MatchedBoxes, SideDistributions, YOLOPredictions
from ppcore.slim.distillation import Distillation, Teacher, evaluating
from ppcore.slim.taps import DECODED, OUTPUTS, tapped
from ppcore.slim.terms import MeanSquare, SoftLabels, Term
from ppcore.structures import Batch

_TEMPERATURE = 2.0


def default_terms(student: nn.Layer, teacher: Teacher, batch: Batch) -> list[Term]:
    """A teacher in eval mode is expected."""
    with evaluating(student):
        ours, theirs = tapped(student, batch, [DECODED]), teacher(batch, [DECODED])
    if "boxes" not in ours[DECODED]:
        return [_term_for(name) for name in ours[DECODED]]
    terms = _box_terms(ours[OUTPUTS], theirs.get(OUTPUTS))
    features = MeanSquare(student="neck", standardise=True, weight=2.0)
    try:
        Distillation(student, teacher, [features], batch)
    except UserError:  # their levels differ, or the teacher is a bundle
        return terms
    return [*terms, features]


def _term_for(output: str) -> Term:
    tap = f"{DECODED}.{output}"
    if output in ("values", "heat_maps"):
        return MeanSquare(student=tap)
    return SoftLabels(student=tap, temperature=_TEMPERATURE, probabilities=output != "logits")


def _box_terms(ours: Any, theirs: Any) -> list[Term]:
    if type(ours) is not type(theirs) or not (strides := _strides(ours)) or strides != _strides(theirs):
        return [MatchedBoxes()]
    if isinstance(ours, YOLOOutputs):
        return [YOLOPredictions()]
    if isinstance(ours, DistributionOutputs) and ours.sides.shape == theirs.sides.shape:
        return [DenseBoxes(), SideDistributions(weight=0.25)]
    return [DenseBoxes()]


def _strides(outputs: Any) -> list[Any]:
    """Of each anchor in turn. A detector with queries has none."""
    if isinstance(outputs, YOLOOutputs):
        return outputs.priors[:, 2].numpy().tolist()
    return outputs.grid.strides.tolist() if hasattr(outputs, "grid") else []
