"""Making a validation split, and checking the splits against each other."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from ppcore.data.checking.checked import with_distinct_ids
from ppcore.data.checking.probe import ImageProbe
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.splits.duplicates import connected_components, find_originals
from ppcore.data.splits.holdout import SplitBy, hold_out
from ppcore.data.splits.neighbours import SeriesPlace, find_neighbours, series_place

VALIDATION_SHARE = 0.2
_NO_OBJECTS = -1  # balanced like any class
_LEAST_SHARE, _MOST_SHARE = 0.05, 0.5  # of the images, for a validation split of whole groups

BETWEEN_SPLITS = (Cause.LEAK, Cause.NEIGHBOURS, Cause.CLASS_NOT_IN_SPLIT)
"""What `compare_splits` reports."""

Group: TypeAlias = list[LabelledImage]


def with_validation(
    root: Path,
    splits: Mapping[str, LabelledImages],
    probes: Mapping[str, ImageProbe],
    problems: Problems,
    split_by: SplitBy = "auto",
) -> dict[str, LabelledImages]:
    """With a validation split, if the set has none or `split_by` asks for a new one."""
    if "train" not in splits or ("val" in splits and split_by in ("auto", "given", "image")):
        return dict(splits)
    originals, whole = find_originals(splits, probes), splits["train"]
    if "val" in splits:
        images = {image.path: image for name in ("train", "val") for image in splits[name].images}
        joined = list(images.values())  # a classed image's id is its digest, and must stay so
        whole = replace(whole, images=joined if whole.labels_whole_images else with_distinct_ids(joined))
    copies = _copies(whole.images, originals)
    groups = copies if split_by == "image" else _related(copies, probes, split_by)
    made = _held_out(whole, _small_first(groups) if len(groups) < len(copies) else copies)
    how = ", with frames of one video and near copies on one side" * (len(groups) < len(copies))
    if how and not _LEAST_SHARE <= len(made.get("val", ())) / len(whole) <= _MOST_SHARE:
        made = _held_out(whole, _in_hash_order([run for group in groups for run in _runs(group, len(whole))]))
        how = ", in unbroken runs, as there are too few videos or scenes to hold whole ones out"
    cause = Cause.SPLIT_ANEW if "val" in splits else Cause.HELD_OUT
    problems.add(cause, f"{root}: {len(made.get('val', ()))} of {len(whole)} images{how}")
    return made | {name: split for name, split in splits.items() if name not in ("train", "val")}


def related_groups(splits: Mapping[str, LabelledImages], probes: Mapping[str, ImageProbe]) -> list[set[Path]]:
    """The videos, scenes and copies of a whole set."""
    images = {image.path: image for split in splits.values() for image in split.images}
    copies = _copies(list(images.values()), find_originals(splits, probes))
    return [{image.path for image in group} for group in _related(copies, probes, "auto")]


def _held_out(whole: LabelledImages, groups: Sequence[Group]) -> dict[str, LabelledImages]:
    """Split off a fifth of each class's images, from the earliest groups that allow it."""
    tallies = [
        Counter(class_id for image in group for class_id in set(image.class_ids.tolist()) or [_NO_OBJECTS])
        for group in groups
    ]
    chosen = hold_out(tallies, VALIDATION_SHARE, optional=_NO_OBJECTS)
    paths = {image.path for index in chosen for image in groups[index]}
    sides = {
        "train": [image for image in whole.images if image.path not in paths],
        "val": [image for image in whole.images if image.path in paths],
    }
    return {name: replace(whole, images=images) for name, images in sides.items() if images}


def _copies(images: Sequence[LabelledImage], originals: Mapping[Path, Path]) -> list[Group]:
    """Images that always stay together: copies, and Roboflow's augmentations of one photo."""
    groups = defaultdict(list)
    for image in images:
        original = originals.get(image.path, image.path)
        groups[original.with_name(original.name.partition(".rf.")[0])].append(image)
    return _in_hash_order(list(groups.values()))


def _in_hash_order(groups: Sequence[Group]) -> list[Group]:
    """By their file names, so that the split is the same on every machine."""
    return sorted(groups, key=lambda group: hashlib.sha256(bytes(Path(group[0].path.name))).digest())


def _related(copies: Sequence[Group], probes: Mapping[str, ImageProbe], split_by: SplitBy) -> list[Group]:
    """The groups joined wherever they share a video or a folder, or have neighbours in each other."""
    owner = {image.path: index for index, group in enumerate(copies) for image in group}
    # Stored models name the other ways to split, so those must not change.
    links = [pair[:2] for pair in find_neighbours(sorted(owner), probes, mirrors=split_by == "auto")]
    first_of: dict[object, Path] = {}
    for path in owner:
        if (frame := series_place(path)) and frame.is_video:
            links.append((path, first_of.setdefault(frame.series, path)))
        if split_by == "folder":
            links.append((path, first_of.setdefault(path.parent, path)))
    roots = connected_components(len(copies), ((owner[path], owner[other]) for path, other in links))
    joined: defaultdict[int, Group] = defaultdict(list)
    for root, group in zip(roots, copies, strict=True):
        joined[root] += group
    return list(joined.values())


def _small_first(groups: Sequence[Group]) -> list[Group]:
    """Of the groups that are larger than the whole validation split, the smallest overshoots least."""
    share = VALIDATION_SHARE * sum(map(len, groups))
    return sorted(groups, key=lambda group: max(len(group), share))


def _runs(group: Group, total: int) -> list[Group]:
    """A group cut, in the order of its frames, into runs of a tenth of the set. A frame stays whole."""
    frames = defaultdict(list)
    for image in group:
        frames[
            series_place(image.path) or SeriesPlace((image.path.name.partition(".rf.")[0],), 0, False)
        ].append(image)
    runs: list[Group] = [[]]
    for frame in sorted(frames):
        if len(runs[-1]) >= total * VALIDATION_SHARE / 2:
            runs.append([])
        runs[-1] += frames[frame]
    return runs


def compare_splits(
    splits: Mapping[str, LabelledImages], probes: Mapping[str, ImageProbe], problems: Problems
) -> None:
    """Report pictures that are in two splits or nearly so, and classes that train or val lacks."""
    originals = find_originals(splits, probes)
    first_seen: dict[Path, tuple[str, Path]] = {}
    copied = set()
    for name, split in splits.items():
        for image in split.images:
            other_split, other = first_seen.setdefault(
                originals.get(image.path, image.path), (name, image.path)
            )
            if other_split != name:
                copied.add(image.path)
                problems.add(Cause.LEAK, f"{image.path} ({name}) shows the same as {other} ({other_split})")
        if name != "test":
            for class_name, count in zip(split.class_names, split.box_counts(), strict=True):
                if not count:
                    problems.add(Cause.CLASS_NOT_IN_SPLIT, f"'{class_name}' has no box in {name}")
    if "train" in splits and len(splits) > 1:
        _report_neighbours(splits, probes, copied, problems)


def _report_neighbours(
    splits: Mapping[str, LabelledImages],
    probes: Mapping[str, ImageProbe],
    reported: Set[Path],
    problems: Problems,
) -> None:
    """Once for each image outside train that has a neighbour in it."""
    side = {image.path: name for name, split in splits.items() for image in split.images}
    places: dict[Path, str] = {}
    for first, second, relation in find_neighbours(sorted(side), probes):
        pair = first, second
        learnt, scored = sorted(pair, key=lambda path: side[path] != "train")
        if side[learnt] == "train" and side[scored] != "train" and reported.isdisjoint(pair):
            places.setdefault(scored, f"{scored} ({side[scored]}) is {relation} {learnt} (train)")
    for path in sorted(places):
        problems.add(Cause.NEIGHBOURS, places[path])
