"""What the examples say: how to score each class, where to cut, and how good the labels will be.

Every example is scored by a probe that never saw it. The estimate goes one step further: each fold is
labelled with the mix and the thresholds that the other folds chose.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppcore.data.dataset import LabelledImage
from ppcore.metrics.voc import Ranking, match_image, rank
from ppcore.ops.nms import MultiClassNMS
from ppcore.structures import Array
from ppcore.workflows.label.labeller import Labeller, Proposals
from ppcore.workflows.label.objects import SAME_OBJECT, Objects, logit, objects_in, sigmoid, within
from ppcore.workflows.label.probe import LinearProbe, ProbeExamples

MIXES = {0.5: "names and examples", 0.0: "names", 1.0: "examples"}
"""The probe's share in a class's logit. A later one is chosen only if it has a clear lead."""

_FOLDS = 5
_NOISE = 0.4  # over the root of a class's boxes, about the lead in AP50 that chance would give
_BLUR = 0.25  # in logits: a cut is judged as if scores were this uncertain, which centres it in a gap
_CUTS = np.arange(-7, 4, 0.05)
_UNRANKED = -13.0  # the logit of a class that the labeller lacks


@dataclass(frozen=True)
class Policy:
    """How a photo's proposals become objects."""

    mixes: Array  # [C]
    cuts: Array  # [C]: the thresholds, as logits
    probe: LinearProbe | None = None

    def objects(self, proposals: Proposals, named: Array) -> Objects:
        """`named` are the labeller's own logits."""
        learnt = self.probe(proposals.features) if self.probe else named
        return objects_in(proposals.boxes, proposals.size, _mix(named, learnt, self.mixes), self.cuts)


class Tally(NamedTuple):
    """Sure boxes on held-out examples, by class."""

    hits: Array
    drawn: Array
    wanted: Array


class _Example(NamedTuple):
    image: LabelledImage
    boxes: Array
    named: Array  # [N, C] logits of the labeller itself
    learnt: Array  # and of a probe that did not see this image
    fold: int

    @property
    def size(self) -> Array:
        return np.array([self.image.height, self.image.width])


def own_logits(labeller: Labeller, proposals: Proposals, count: int) -> Array:
    """[N, count]. Classes that only the examples have come last, and are never found."""
    logits = labeller.logits(proposals)
    return np.pad(logits, [(0, 0), (0, count - logits.shape[1])], constant_values=_UNRANKED)


def calibrate(
    labeller: Labeller,
    examples: Sequence[tuple[LabelledImage, Proposals]],
    count: int,
    fixed: Mapping[int, float],
    trained_on: Set[Path],
) -> tuple[Policy, Tally | None]:
    """The policy for `count` classes, and how it does on the examples that the model was not `trained_on`.

    `fixed` has the thresholds that the user set.
    """
    default = Policy(np.zeros(count), np.full(count, logit(labeller.threshold)))
    if len(examples) < 2:
        return _with_fixed(default, fixed), None
    folds = _folds([image for image, _ in examples], count)
    named = [own_logits(labeller, proposals, count) for _, proposals in examples]
    learnt, probe = named, None
    if labeller.learns:
        rows = [ProbeExamples.of(*example, logits) for example, logits in zip(examples, named, strict=True)]
        probe = LinearProbe.fit(rows)
        unseen = {
            fold: LinearProbe.fit([each for each, own in zip(rows, folds, strict=True) if own != fold])
            for fold in set(folds)
        }
        learnt = [
            unseen[fold](proposals.features) for (_, proposals), fold in zip(examples, folds, strict=True)
        ]
    scored = [
        _Example(image, proposals.boxes, by_name, by_probe, fold)
        for (image, proposals), by_name, by_probe, fold in zip(examples, named, learnt, folds, strict=True)
    ]
    matches = {mix: [_match(each, mix) for each in scored] for mix in (MIXES if probe else [0.0])}

    def chosen(without: int | None) -> Policy:
        used = [place for place, fold in enumerate(folds) if fold != without]
        rankings = {mix: _join([each[place] for place in used]) for mix, each in matches.items()}
        best = _best(rankings, default)
        if not labeller.learns:  # it may have been trained on the examples, and be too sure of them
            best = replace(best, cuts=np.minimum(best.cuts, default.cuts))
        return _with_fixed(best, fixed)

    policies = {fold: chosen(fold) for fold in set(folds)}
    tallies = [_tally(each, policies[each.fold]) for each in scored if each.image.path not in trained_on]
    return replace(chosen(None), probe=probe), Tally(*np.sum(tallies, axis=0)) if tallies else None


def _folds(images: Sequence[LabelledImage], count: int) -> list[int]:
    """Dealt out in the order of each image's rarest class, so that no fold takes all of one."""
    present = [np.unique(image.class_ids) for image in images]
    frequency = np.bincount(np.concatenate(present), minlength=count)
    keys = [min(((frequency[each], each) for each in ids), default=(len(images) + 1, 0)) for ids in present]
    order = sorted(range(len(images)), key=keys.__getitem__)
    return (np.argsort(order) % _FOLDS).tolist()


def _mix(named: Array, learnt: Array, mixes: Array | float) -> Array:
    return named + mixes * (learnt - named)


def _count_wanted(image: LabelledImage, count: int) -> Array:
    return np.bincount(image.class_ids[~(image.crowd | image.difficult)], minlength=count)


def _match(example: _Example, mix: float) -> Ranking:
    boxes, has_area = within(example.boxes, example.size)
    scores = sigmoid(_mix(example.named, example.learnt, mix))
    nms = MultiClassNMS(float(sigmoid(_CUTS[0])), nms_top_k=300, keep_top_k=-1, nms_threshold=SAME_OBJECT)
    found = nms(boxes[has_area], scores[has_area])
    targets, counts = match_image(example.image, found)
    wanted = _count_wanted(example.image, scores.shape[1])
    return Ranking(found.scores[counts], found.class_ids[counts], targets[counts] >= 0, wanted)


def _join(parts: Sequence[Ranking]) -> Ranking:
    columns = zip(*((part.scores, part.class_ids, part.is_hit) for part in parts), strict=True)
    scores, class_ids, is_hit = map(np.concatenate, columns)
    return rank(scores, class_ids, is_hit, np.sum([part.wanted for part in parts], axis=0))


def _best(rankings: Mapping[float, Ranking], default: Policy) -> Policy:
    """For each class, the mix with the best AP, and its cut with the best F1. With no hit, the default."""
    mixes, cuts = default.mixes.copy(), default.cuts.copy()
    precisions = {mix: ranking.average_precisions("integral") for mix, ranking in rankings.items()}
    wanted = next(iter(rankings.values())).wanted
    for class_id in np.flatnonzero(wanted).tolist():
        top = max(each[class_id] for each in precisions.values())
        if top > 0:
            floor = max(top - _NOISE / np.sqrt(wanted[class_id]), top / 2)
            mix = next(mix for mix, each in precisions.items() if each[class_id] >= floor)
            mixes[class_id], cuts[class_id] = mix, _best_cut(rankings[mix], class_id)
    return Policy(mixes, cuts)


def _best_cut(ranking: Ranking, class_id: int) -> float:
    is_own = ranking.class_ids == class_id
    passes = sigmoid((logit(ranking.scores[is_own]) - _CUTS[:, None]) / _BLUR)
    f1 = passes[:, ranking.is_hit[is_own]].sum(axis=1) / (passes.sum(axis=1) + ranking.wanted[class_id])
    return float(np.median(_CUTS[f1 >= 0.99 * f1.max()]))


def _with_fixed(policy: Policy, fixed: Mapping[int, float]) -> Policy:
    cuts = policy.cuts.copy()
    cuts[list(fixed)] = logit(list(fixed.values()))
    return replace(policy, cuts=cuts)


def _tally(example: _Example, policy: Policy) -> Tally:
    count, logits = len(policy.cuts), _mix(example.named, example.learnt, policy.mixes)
    sure = objects_in(example.boxes, example.size, logits, policy.cuts).sure
    targets, counts = match_image(example.image, sure)
    hits, drawn = (np.bincount(sure.class_ids[rows], minlength=count) for rows in (targets >= 0, counts))
    return Tally(hits, drawn, _count_wanted(example.image, count))
