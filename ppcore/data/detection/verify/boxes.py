"""Holding raw annotations against their images: what is kept, mended or skipped, and why."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from ppcore.data.checking.checked import category_ids_for
from ppcore.data.checking.probe import ImageProbe
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.dataset import KeypointLayout, LabelledImage, LabelledImages
from ppcore.data.detection.keypoints import merged_layout
from ppcore.data.detection.read.annotations import Box, Entry, RawAnnotations, bounds
from ppcore.data.detection.verify.coordinates import to_upright_pixels
from ppcore.data.detection.verify.shapes import verified_shape
from ppcore.data.files.class_names import bare_name, look_alike_names
from ppcore.data.files.disk import portable
from ppcore.errors import did_you_mean, is_too_many
from ppcore.media.image import ImageFacts

_ROUNDING = 1.5  # pixels by which a box may overhang without remark

Pairs = list[tuple[Entry, ImageFacts]]


def verify(
    raw: RawAnnotations, probes: Mapping[str, ImageProbe | str], problems: Problems, needs_images: bool = True
) -> dict[str, LabelledImages]:
    """The usable splits. Without `needs_images`, a stated size stands in for an absent image."""
    _number_images(raw)
    kept = {
        name: _with_images(name, entries, probes, problems, needs_images)
        for name, entries in raw.splits.items()
    }
    to_upright_pixels([pair for pairs in kept.values() for pair in pairs], problems)
    classes = _Classes(raw, problems)
    layout = _keypoint_layout(raw, classes.names)
    splits = {}
    for name, pairs in kept.items():
        images = [_verify_image(entry, facts, classes, layout, problems) for entry, facts in pairs]
        written = sum(len(entry.boxes) for entry, _ in pairs)
        skipped = written - sum(len(image.boxes) for image in images)
        if name != "test" and is_too_many(skipped, written):
            problems.add(Cause.TOO_MUCH_SKIPPED, f"{skipped} of the {written} boxes in {name}")
        if images:
            known_ids = raw.category_ids.get(name) or next(iter(raw.category_ids.values()), {})
            category_ids = category_ids_for(classes.names, known_ids)
            splits[name] = LabelledImages(images, classes.names, category_ids, layout)
    return splits


def _keypoint_layout(raw: RawAnnotations, class_names: Sequence[str]) -> KeypointLayout | None:
    """In the order of the classes, so that it does not depend on which image comes first."""
    boxes = (box for entries in raw.splits.values() for entry in entries for box in entry.boxes)
    used = {(box.name, box.shape.layout) for box in boxes if box.shape and box.shape.layout}
    rank = {name: index for index, name in enumerate(class_names)}
    ordered = sorted(used, key=lambda pair: (rank.get(pair[0], 0), -len(pair[1].names), pair[1]))
    return merged_layout(layout for _, layout in ordered)


def _number_images(raw: RawAnnotations) -> None:
    """Keep a COCO file's ids. Otherwise count, before anything is skipped, with val from 0."""
    numbers = count()
    for _, entries in sorted(raw.splits.items(), key=lambda item: item[0] != "val"):
        if len({entry.image_id for entry in entries} - {None}) < len(entries):
            for entry in entries:
                entry.image_id = next(numbers)


def _with_images(
    split: str,
    entries: Sequence[Entry],
    probes: Mapping[str, ImageProbe | str],
    problems: Problems,
    needs_images: bool,
) -> Pairs:
    kept: dict[Path, tuple[Entry, ImageFacts]] = {}
    skipped = 0
    for entry in entries:
        outcome = _facts(entry, probes.get(str(entry.image)), needs_images)
        if not isinstance(outcome, ImageFacts):
            skipped += 1
            problems.add(*outcome)
            continue
        entry.image = entry.image or entry.origin
        first, _ = kept.setdefault(entry.image, (entry, outcome))
        if first is entry:
            if entry.is_unlabelled:
                problems.add(Cause.UNLABELLED, str(entry.image))
        elif first.boxes and entry.boxes and _shapes(first) != _shapes(entry):
            place = f"{entry.listed_at or entry.origin}: {entry.image} is listed twice, with different boxes"
            problems.add(Cause.AMBIGUOUS_IMAGE, place)
        else:
            first.boxes = first.boxes or entry.boxes
            problems.add(Cause.REPEATED_IMAGE, f"{entry.listed_at or entry.origin}: {entry.image}")
    if split != "test" and is_too_many(skipped, len(entries)):
        problems.add(Cause.TOO_MUCH_SKIPPED, f"{skipped} of the {len(entries)} images in {split}")
    return list(kept.values())


def _shapes(entry: Entry) -> set[tuple[object, ...]]:
    return {box[:5] for box in entry.boxes}


def _facts(
    entry: Entry, probe: ImageProbe | str | None, needs_images: bool
) -> ImageFacts | tuple[Cause, str]:
    origin = entry.listed_at or entry.origin
    if probe is None and (needs_images or not entry.stated_size):
        if entry.image:
            return Cause.MISSING_IMAGE, f"{origin}: tried {entry.image}"
        stated = f" or {Path(portable(entry.stated_name)).name}" if entry.stated_name else ""
        return Cause.MISSING_IMAGE, f"{origin}: no image of its own is called {entry.origin.stem}.*{stated}"
    if entry.is_missing:
        return Cause.MISSING_ANNOTATION, f"{origin}: tried {entry.origin}"
    if isinstance(probe, str):
        return Cause.UNREADABLE_IMAGE, probe
    return probe.facts if probe else ImageFacts(*(entry.stated_size or (0, 0)), orientation=1, thumbnail=b"")


class _Classes:
    """The one class list of a set: the declared one, or else the labels in sorted order."""

    def __init__(self, raw: RawAnnotations, problems: Problems) -> None:
        self.problems, self.class_list = problems, raw.class_list
        counts = Counter(
            box.name for entries in raw.splits.values() for entry in entries for box in entry.boxes
        )
        self.names = tuple(raw.class_names or sorted(counts, key=lambda n: (len(n) * n.isdigit(), n)))
        self.index = {name: index for index, name in enumerate(self.names)}
        self.loose_indexes = [
            (spell, _unique_index(self.names, spell)) for spell in (str.casefold, bare_name)
        ]
        self.hints: dict[str, str] = {}
        for rare, common in look_alike_names(counts, self.names, is_declared=bool(raw.class_names)):
            origin = next(
                e.origin for es in raw.splits.values() for e in es for b in e.boxes if b.name == rare
            )
            place = f"{origin}: '{rare}' ({counts[rare]} boxes) and '{common}' ({counts[common]})"
            problems.add(Cause.SIMILAR_CLASSES, place)

    def number(self, box: Box, origin: Path) -> int:
        if box.name in self.index:
            return self.index[box.name]
        place = f"{origin}{box.where}: '{box.name}'"
        for spell, index in self.loose_indexes:
            if spell(box.name) in index:
                self.problems.add(Cause.CLASS_CASE, place)
                return index[spell(box.name)]
        if box.name not in self.hints:
            self.hints[box.name] = did_you_mean(box.name, self.names)
        self.problems.add(Cause.UNKNOWN_CLASS, f"{place} is not in {self.class_list}.{self.hints[box.name]}")
        return 0  # never used: the problem is an error


def _unique_index(names: Sequence[str], spell: Callable[[str], str]) -> dict[str, int]:
    counts = Counter(map(spell, names))
    return {spell(name): index for index, name in enumerate(names) if counts[spell(name)] == 1}


def _labelled_points(box: Box) -> list[float]:
    points = box.shape.keypoints if box.shape else None
    return [] if points is None else points[points[:, 2] > 0, :2].reshape(-1).tolist()


def _verify_image(
    entry: Entry, facts: ImageFacts, classes: _Classes, layout: KeypointLayout | None, problems: Problems
) -> LabelledImage:
    width, height = facts.width, facts.height
    rows, shapes, attributes, seen = [], [], [], set()

    def remark(cause: Cause, box: Box) -> None:
        image = f" in {entry.image.name}" if entry.image else ""
        corners = ", ".join(f"{value:g}" for value in (box.x1, box.y1, box.x2, box.y2))
        problems.add(cause, f"{entry.origin}{box.where}: '{box.name}' at ({corners}){image}")

    for box in entry.boxes:
        class_id = classes.number(box, entry.origin)
        x1, y1, x2, y2 = box.x1, box.y1, box.x2, box.y2
        if x1 > x2 or y1 > y2:
            remark(Cause.BACKWARD_BOX, box)
            (x1, x2), (y1, y2) = sorted((x1, x2)), sorted((y1, y2))
        if min(x2 - x1, y2 - y1) < 0.01 and (points := _labelled_points(box)):
            x1, y1, x2, y2 = bounds(points)  # one point, or a level row of them, has a box of no area
            x1, y1 = min(x1, width - 1), min(y1, height - 1)
            x2, y2 = max(x2, x1 + 1), max(y2, y1 + 1)
        overhang = max(-x1, -y1, x2 - width, y2 - height)
        if overhang > 0:
            x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
        if min(x2 - x1, y2 - y1) < 0.01:
            remark(Cause.EMPTY_BOX, box)
            continue
        if overhang > _ROUNDING:
            remark(Cause.CLIPPED_BOX, box)
        if box[:5] in seen:
            remark(Cause.REPEATED_BOX, box)
        seen.add(box[:5])
        shape = box.shape and verified_shape(box.shape, (x1, y1, x2, y2), (height, width), layout)
        if shape and shape.fault:
            problems.add(Cause.BROKEN_SHAPE, f"{entry.origin}{box.where}: '{box.name}': {shape.fault}")
        shapes.append(shape.packed() if shape else b"")
        attributes.append(box.attributes or {})
        rows.append((x1, y1, x2, y2, class_id, box.difficult, box.crowd, box.area or (x2 - x1) * (y2 - y1)))
    if rows and all(row[2] <= 1 and row[3] <= 1 for row in rows) and min(width, height) > 8:
        problems.add(
            Cause.BAD_ANNOTATION, f"{entry.origin}: the boxes of {entry.image} are fractions, not pixels"
        )
    table = np.array(rows, np.float64).reshape(-1, 8)
    return LabelledImage(
        path=entry.image or entry.origin,
        image_id=0 if entry.image_id is None else entry.image_id,
        width=width,
        height=height,
        boxes=table[:, :4].copy(),
        class_ids=table[:, 4].astype(np.int64),
        difficult=table[:, 5].astype(bool),
        crowd=table[:, 6].astype(bool),
        areas=table[:, 7].copy(),
        packed_shapes=tuple(shapes) if any(shapes) else (),
        attributes=tuple(attributes) if any(attributes) else (),
    )
