"""Making a validation split, and checking the splits against each other."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.problems import Cause, Problems
from ppcore.data.holdout import hold_out

VALIDATION_SHARE = 0.2
_NO_OBJECTS = -1  # balanced like any class


def split_off_validation(whole: LabelledImages, originals: Mapping[Path, Path]) -> dict[str, LabelledImages]:
    """Split off a fifth of each class's images.

    The order comes from a hash of the file names, so the split is the same on every machine.
    """
    groups = _groups(whole.images, originals)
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


def _groups(images: Sequence[LabelledImage], originals: Mapping[Path, Path]) -> list[list[LabelledImage]]:
    """Images that must stay together: copies, and Roboflow's augmentations of one photo."""
    groups = defaultdict(list)
    for image in images:
        original = originals.get(image.path, image.path)
        groups[original.with_name(original.name.partition(".rf.")[0])].append(image)
    return sorted(groups.values(), key=lambda group: hashlib.sha256(bytes(Path(group[0].path.name))).digest())


def compare_splits(
    splits: Mapping[str, LabelledImages], originals: Mapping[Path, Path], problems: Problems
) -> None:
    """Report pictures that are in two splits, and classes that train or val lacks."""
    first_seen: dict[Path, tuple[str, Path]] = {}
    for name, split in splits.items():
        for image in split.images:
            other_split, other = first_seen.setdefault(
                originals.get(image.path, image.path), (name, image.path)
            )
            if other_split != name:
                problems.add(Cause.LEAK, f"{image.path} ({name}) shows the same as {other} ({other_split})")
        if name != "test":
            for class_name, count in zip(split.class_names, split.box_counts(), strict=True):
                if not count:
                    problems.add(Cause.CLASS_NOT_IN_SPLIT, f"'{class_name}' has no box in {name}")
