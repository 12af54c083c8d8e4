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
from ppcore.data.splits.images import BETWEEN_SPLITS, related_groups, with_validation
from ppcore.data.splits.neighbours import find_neighbours, series_place
from ppcore.data.splits.repeats import LEAST_SCENE, repeated_views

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
    scored = [name for name in scored if _leaks(splits, name, probes) and _has_repeats(splits, name, probes)]
    if "val" in scored and _to_leave_out(splits, "val", probes) is None:
        made = with_validation(checked.root, splits, probes, Problems(), "group")
        if "val" in made and _is_cleaner(made, splits, probes):
            problems = Problems(*(problem for problem in problems if problem.cause not in BETWEEN_SPLITS))
            problems.add(Cause.LEAK_SPLIT_ANEW, f"{checked.place}: {_sizes(made)}")
            splits = made
    left_out = {path for name in scored for path in _to_leave_out(splits, name, probes) or ()}
    for path in sorted(left_out):
        problems.add(Cause.LEAK_LEFT_OUT, str(path))
    splits["train"] = splits["train"].without(left_out)
    for name in ("val", "test"):
        if name in splits and _leaks(splits, name, probes):
            splits = _without_repeats(checked, splits, name, problems)
    return replace(checked, splits=splits, problems=problems)


def _without_repeats(
    checked: CheckedSet, splits: dict[str, LabelledImages], name: str, problems: Problems
) -> dict[str, LabelledImages]:
    """Where whole scenes cannot be kept apart, their single views can: one of each repeated pair goes."""
    train, scored, pairs = splits["train"], splits[name], _repeats(splits, name, checked.probes())
    learnt, repeated = {path for path, _ in pairs}, {path for _, path in pairs}
    can_spare = _keeps_classes(train, learnt) and len(learnt) <= max(_MOST_LEFT_OUT * len(train), 1)
    if not pairs:
        problems.add(Cause.SAME_SCENE, f"{checked.place}: {name} and train")
    elif not can_spare and 2 * len(repeated) <= len(scored) and _keeps_classes(scored, repeated):
        for path in sorted(repeated):
            problems.add(Cause.LEAK_NOT_SCORED, str(path))
        return splits | {name: scored.without(repeated)}
    elif can_spare or (_keeps_classes(train, learnt) and 2 * len(learnt) <= len(train)):
        for path in sorted(learnt):
            problems.add(Cause.LEAK_LEFT_OUT, str(path))
        return splits | {"train": train.without(learnt)}
    elif name == "val" and (made := _split_in_runs(checked, splits)):
        problems.add(Cause.LEAK_SPLIT_ANEW, f"{checked.place}: {_sizes(made)}")
        return made
    else:  # too few views differ for any honest split
        for path in sorted(repeated):
            problems.add(Cause.NEIGHBOURS, f"{path} ({name})")
    return splits


def _split_in_runs(checked: CheckedSet, splits: Splits) -> dict[str, LabelledImages] | None:
    """Unbroken runs of frames, less the training ones that repeat a view across a cut."""
    made = with_validation(checked.root, splits, checked.probes(), Problems(), "group")
    if "val" not in made:
        return None
    train, learnt = made["train"], {path for path, _ in _repeats(made, "val", checked.probes())}
    is_affordable = _keeps_classes(train, learnt) and 2 * len(learnt) <= len(train)
    return made | {"train": train.without(learnt)} if is_affordable else None


def _repeats(splits: Splits, name: str, probes: Mapping[str, ImageProbe]) -> set[tuple[Path, Path]]:
    """`_leaks`, but for the pairs that share only a fixed camera's background."""
    pairs, learnt, scored = _leaks(splits, name, probes), splits["train"].paths, splits[name].paths
    for scene in (group for group in related_groups(splits, probes) if len(group) >= LEAST_SCENE):
        pairs = {pair for pair in pairs if pair[1] not in scene or _is_sure(*pair, probes)}
        pairs |= repeated_views(sorted(scene & learnt), sorted(scene & scored), probes)
    return pairs


def _has_repeats(splits: Splits, name: str, probes: Mapping[str, ImageProbe]) -> bool:
    """Whether more than a background is shared. The whole set is a standard too, to show up a long burst."""
    learnt, scored = sorted(splits["train"].paths), sorted(splits[name].paths)
    return bool(
        _has_video(splits[name]) or _repeats(splits, name, probes) or repeated_views(learnt, scored, probes)
    )


def _has_video(split: LabelledImages) -> bool:
    return any(place and place.is_video for place in map(series_place, split.paths))


def _is_sure(one: Path, other: Path, probes: Mapping[str, ImageProbe]) -> bool:
    """Whether two images are one file's copies or, by their names, adjacent frames or edits of one photo."""
    digests = {probes[str(path)].digest if str(path) in probes else path for path in (one, other)}
    first, second = map(series_place, (one, other))
    are_adjacent = first and second and first.is_video and first.series == second.series
    if first and second and are_adjacent and abs(first.number - second.number) <= 1:
        return True
    return len(digests) == 1 or one.name.partition(".rf.")[0] == other.name.partition(".rf.")[0] != one.name


def _keeps_classes(split: LabelledImages, paths: Set[Path]) -> bool:
    return bool(((split.without(paths).box_counts() > 0) == (split.box_counts() > 0)).all())


def _sizes(splits: Splits) -> str:
    return f"{len(splits['train'])} images in train and {len(splits['val'])} in val"


def _to_leave_out(splits: Splits, name: str, probes: Mapping[str, ImageProbe]) -> Set[Path] | None:
    """The training images that leak into this split, or None if training cannot spare them."""
    train = splits["train"]
    if not (touching := {learnt for learnt, _ in _leaks(splits, name, probes)}):
        return touching
    related = {path for group in related_groups(splits, probes) if group & touching for path in group}
    is_cut = len(touching) <= 1 + _MOST_AT_A_CUT * len(splits[name])
    for paths in (related & train.paths, *[touching] * is_cut):
        if _keeps_classes(train, paths) and len(paths) <= max(_MOST_LEFT_OUT * len(train), 1):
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
    return after <= before / 2 or _has_video(own["val"])
