"""Making a validation split, and checking the splits against each other."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.problems import Cause, Problems

VALIDATION_SHARE = 0.2
_NO_OBJECTS = -1  # balanced like any class


def hold_out(whole: LabelledImages, originals: Mapping[Path, Path]) -> dict[str, LabelledImages]:
    """Split off a fifth of each class's images, rarest class first. Every class stays in train.

    The order comes from a hash of the file names, so the split is the same on every machine.
    """
    groups = _groups(whole.images, originals)
    tallies = [
        Counter(class_id for image in group for class_id in set(image.class_ids.tolist()) or [_NO_OBJECTS])
        for group in groups
    ]
    totals: Counter[int] = Counter()
    holders = defaultdict(list)
    for index, tally in enumerate(tallies):
        totals.update(tally)
        for class_id in tally:
            holders[class_id].append(index)

    wanted = {class_id: max(1, round(total * VALIDATION_SHARE)) for class_id, total in totals.items()}
    wanted[_NO_OBJECTS] = round(totals[_NO_OBJECTS] * VALIDATION_SHARE)
    held: Counter[int] = Counter()
    chosen: set[int] = set()
    for class_id in sorted(totals, key=lambda class_id: (totals[class_id], class_id)):
        for ceiling in (wanted, {key: total - 1 for key, total in totals.items()}):  # first without overshoot
            for index in holders[class_id]:
                if held[class_id] >= wanted[class_id]:
                    break
                fits = all(held[k] + n <= min(ceiling[k], totals[k] - 1) for k, n in tallies[index].items())
                if fits and index not in chosen:
                    chosen.add(index)
                    held.update(tallies[index])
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
