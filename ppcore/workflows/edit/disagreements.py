"""Where a model's predictions and a set's labels differ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.edited import bare_image
from ppcore.data.detection.objects import with_objects
from ppcore.data.edits.store import Objects
from ppcore.metrics.errors import judge
from ppcore.metrics.mistakes import rank_mistakes
from ppcore.processors.classification import Classification
from ppcore.structures import Detections


@dataclass(frozen=True)
class Disagreement:
    """One place where either the label or the model is wrong."""

    photo: str
    kind: str  # "wrong class", "poor box", "no label", "no object", or "missed" where the model is to blame
    suspicion: float  # from 0 to 1: how likely it is the label
    label_row: int | None  # in the photo's objects
    found_row: int | None  # in the prediction


def among_objects(
    labels: Mapping[str, Objects],
    predictions: Mapping[str, Detections],
    name_now: Callable[[str], str],
    threshold: float,
) -> list[Disagreement]:
    """By the boxes of each photo in `labels`. `name_now` gives the set's name for a model's class."""
    used = {each["label"] for objects in labels.values() for each in objects}
    predicted = {name_now(name) for photo in labels for name in predictions[photo].class_names}
    dataset = LabelledImages([], tuple(sorted(used | predicted)), ())
    images = [with_objects(bare_image(Path(photo), 0, 0), _boxes(labels[photo]), dataset) for photo in labels]
    found = [_numbered_as(dataset, predictions[photo], name_now) for photo in labels]
    mistakes, credible = rank_mistakes(replace(dataset, images=images), found, threshold)
    doubts = [
        Disagreement(one.image.path.as_posix(), one.kind, float(one.suspicion), one.label_row, one.found_row)
        for rank, one in enumerate(mistakes)
        if rank < credible or one.kind != "no label" or one.suspicion >= threshold
    ]
    doubted = {(each.photo, each.label_row) for each in doubts}
    return doubts + [
        Disagreement(photo, "missed", 0.0, row, None)
        for photo, image, own in zip(labels, images, found, strict=True)
        for row in np.flatnonzero(judge(image, own.above(threshold)).is_missed).tolist()
        if (photo, row) not in doubted
    ]


def among_classes(
    labels: Mapping[str, Objects], predictions: Mapping[str, Classification], name_now: Callable[[str], str]
) -> list[Disagreement]:
    wrong = [
        Disagreement(photo, "wrong class", predictions[photo].score, 0, 0)
        for photo, (own,) in labels.items()
        if name_now(predictions[photo].label) != own["label"]
    ]
    return sorted(wrong, key=lambda each: -each.suspicion)


def _boxes(objects: Objects) -> Objects:
    return [
        {key: each[key] for key in each.keys() & {"label", "box", "crowd", "difficult"}} for each in objects
    ]


def _numbered_as(dataset: LabelledImages, found: Detections, name_now: Callable[[str], str]) -> Detections:
    numbers = np.array([dataset.class_names.index(name_now(name)) for name in found.class_names], np.int64)
    return Detections(found.boxes, found.scores, numbers[found.class_ids], dataset.class_names)
