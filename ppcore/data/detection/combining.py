"""From checked sets to another: several joined into one, or one with its classes changed."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from pathlib import Path

from ppcore.data.checking.checked import CheckedSet, relabelled, with_classes
from ppcore.data.checking.probe import ImageProbe
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.classes import ClassChanges
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.keypoints import merged_layout
from ppcore.data.detection.shapes import with_layout
from ppcore.data.files.class_names import look_alike_names
from ppcore.data.splits.images import BETWEEN_SPLITS, compare_splits

_OF_THE_WHOLE_SET = (*BETWEEN_SPLITS, Cause.CLASS_NOT_IN_SET, Cause.SIMILAR_CLASSES)


def join_sets(parts: Sequence[CheckedSet]) -> CheckedSet:
    """Each split of every part, with the classes matched by name, in the order in which they first appear."""
    if len(parts) == 1:
        return parts[0]
    problems = Problems(*(problem for part in parts for problem in part.problems))

    @cache
    def probes() -> Mapping[str, ImageProbe]:
        return {path: probe for part in parts for path, probe in part.probes().items()}

    root = Path(os.path.commonpath([part.root for part in parts]))
    formats = " and ".join(dict.fromkeys(part.format for part in parts))
    whole = CheckedSet(root, formats, {}, problems, probes, [(part.root, part.class_names) for part in parts])
    if problems.has_errors:
        return whole
    names = list(dict.fromkeys(name for part in parts for name in part.class_names))
    layout = merged_layout(s.keypoints for part in parts for s in part.splits.values() if s.keypoints)
    for name in ("train", "val", "test"):
        pieces = [
            with_classes(_as_part(part.splits[name], number), names, part.root)
            for number, part in enumerate(parts)
            if name in part.splits
        ]
        if pieces := [with_layout(piece, layout) for piece in pieces]:
            whole.splits[name] = replace(pieces[0], images=_joined_images(pieces, problems))
    return recheck_set(whole)


def _as_part(split: LabelledImages, number: int) -> LabelledImages:
    return replace(split, images=[replace(image, part=number) for image in split.images])


def unlabelled_classes(checked: CheckedSet) -> dict[int | None, Set[str]]:
    """The classes that only other sets have, for each of the joined sets that lacks any."""
    lacking = ({*checked.class_names} - {*own} for _, own in checked.parts)
    return {number: names for number, names in enumerate(lacking) if names}


def _joined_images(pieces: Sequence[LabelledImages], problems: Problems) -> list[LabelledImage]:
    """A piece keeps its image ids unless an earlier one has any of them."""
    images: dict[Path, LabelledImage] = {}
    for piece in pieces:
        fresh = []
        for image in piece.images:
            if (earlier := images.get(image.path)) is None:
                fresh.append(image)
            elif _labels(earlier) == _labels(image):
                problems.add(Cause.REPEATED_IMAGE, f"{image.path} is in two of the sets")
            else:
                problems.add(Cause.AMBIGUOUS_IMAGE, f"{image.path} is in two sets, with different boxes")
        taken = {image.image_id for image in images.values()}
        if any(image.image_id in taken for image in fresh):
            start = 1 + max((number for number in taken if isinstance(number, int)), default=-1)
            fresh = [replace(image, image_id=number) for number, image in enumerate(fresh, start)]
        images |= {image.path: image for image in fresh}
    return list(images.values())


def _labels(image: LabelledImage) -> set[tuple[float, ...]]:
    return {(kind, *box) for kind, box in zip(image.class_ids, image.boxes.round(1).tolist(), strict=True)}


def with_changes(checked: CheckedSet, changes: ClassChanges) -> CheckedSet:
    """The same images in the same splits. One whose boxes are all dropped stays, as a picture of nothing."""
    if not changes or checked.problems.has_errors:
        return checked
    labels = [changes.new_name(name) for name in checked.class_names]
    names = list(dict.fromkeys(filter(None, labels)))
    splits = {name: relabelled(split, labels, names) for name, split in checked.splits.items()}
    parts = [(root, list(filter(None, map(changes.new_name, own)))) for root, own in checked.parts]
    return recheck_set(replace(checked, splits=splits, parts=parts))


def recheck_set(checked: CheckedSet) -> CheckedSet:
    """With the problems found anew that depend on all the images and classes together."""
    problems = Problems(*(problem for problem in checked.problems if problem.cause not in _OF_THE_WHOLE_SET))
    if "all" not in checked.splits:
        compare_splits(checked.splits, checked.probes(), problems)
    counts: Counter[str] = Counter()
    for split in checked.splits.values():
        counts.update(dict(zip(split.class_names, split.box_counts().tolist(), strict=True)))
    for rare, common in look_alike_names(+counts, checked.class_names, is_declared=False):
        place = f"{checked.place}: '{rare}' ({counts[rare]} boxes) and '{common}' ({counts[common]})"
        problems.add(Cause.SIMILAR_CLASSES, place)
    for root, own in checked.parts:
        if lacking := [f"'{name}'" for name in checked.class_names if name not in own]:
            problems.add(Cause.CLASS_NOT_IN_SET, f"{root} has no {', '.join(lacking)}")
    return replace(checked, problems=problems)
