"""Taking out of a set's own splits what would flatter the score."""

from collections.abc import Mapping, Set
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from ppcore.data.checking.checked import CheckedSet
from ppcore.data.checking.probe import ImageProbe
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.dataset import LabelledImages
from ppcore.data.splits.duplicates import find_originals
from ppcore.data.splits.images import BETWEEN_SPLITS, compare_splits, related_groups, with_validation
from ppcore.data.splits.neighbours import find_neighbours, series_place

_LEAKS = (Cause.LEAK, Cause.NEIGHBOURS)
_MOST_LEFT_OUT = 0.2  # of the training images; a new split costs less than more
_MOST_AT_A_CUT = 0.1  # of the scored images: so few touch train where a video was cut in two

Splits: TypeAlias = Mapping[str, LabelledImages]


def without_leaks(checked: CheckedSet) -> CheckedSet:
    """Less the training images that repeat scored ones or, if those are too many, split anew."""
    problems = Problems(*(problem for problem in checked.problems if problem.cause not in _LEAKS))
    has_leaks = any(problem.cause in _LEAKS for problem in checked.problems)
    if not has_leaks or problems.has_errors or "train" not in checked.splits:
        return checked
    splits, probes = dict(checked.splits), checked.probes()
    scored = [name for name in splits if name == "test" or (name == "val" and not checked.is_unsplit)]
    if "val" in scored and _to_leave_out(splits, "val", probes) is None:
        made = with_validation(checked.root, splits, probes, Problems(), "group")
        if "val" in made and _is_cleaner(made, splits, probes):
            problems = Problems(*(problem for problem in problems if problem.cause not in BETWEEN_SPLITS))
            sizes = f"{len(made['train'])} images in train and {len(made['val'])} in val"
            problems.add(Cause.LEAK_SPLIT_ANEW, f"{checked.place}: {sizes}")
            splits = made
    left_out = {path for name in scored for path in _to_leave_out(splits, name, probes) or ()}
    for path in sorted(left_out):
        problems.add(Cause.LEAK_LEFT_OUT, str(path))
    splits["train"] = splits["train"].without(left_out)
    compare_splits(splits, probes, remaining := Problems())
    return replace(
        checked, splits=splits, problems=Problems(*problems, *(p for p in remaining if p.cause in _LEAKS))
    )


def _to_leave_out(splits: Splits, name: str, probes: Mapping[str, ImageProbe]) -> Set[Path] | None:
    """The training images that leak into this split, or None if training cannot spare them."""
    train = splits["train"]
    if not (touching := {learnt for learnt, _ in _leaks(splits, name, probes)}):
        return touching
    related = {path for group in related_groups(splits, probes) if group & touching for path in group}
    is_cut = len(touching) <= 1 + _MOST_AT_A_CUT * len(splits[name])
    for paths in (related & train.paths, *[touching] * is_cut):
        keeps_classes = ((train.without(paths).box_counts() > 0) == (train.box_counts() > 0)).all()
        if keeps_classes and len(paths) <= max(_MOST_LEFT_OUT * len(train), 1):
            return paths
    return None


def _leaks(splits: Splits, name: str, probes: Mapping[str, ImageProbe]) -> set[tuple[Path, Path]]:
    """Pairs of a training image and one of this split that show nearly the same."""
    learnt, scored, originals = splits["train"].paths, splits[name].paths, find_originals(splits, probes)
    paths = sorted({path for split in splits.values() for path in split.paths})
    copied = {originals.get(path, path): path for path in scored}
    pairs = [(path, copied[original]) for path in learnt if (original := originals.get(path, path)) in copied]
    pairs += [pair for a, b, _ in find_neighbours(paths, probes) for pair in ((a, b), (b, a))]
    return {(one, other) for one, other in pairs if one in learnt and other in scored}


def _is_cleaner(made: Splits, own: Splits, probes: Mapping[str, ImageProbe]) -> bool:
    """A fixed camera's photos look alike under any split, and then the set's own is as good as ours."""
    after, before = (len({path for _, path in _leaks(s, "val", probes)}) / len(s["val"]) for s in (made, own))
    return after <= before / 2 or any(at and at.is_video for at in map(series_place, own["val"].paths))
