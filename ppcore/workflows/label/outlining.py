"""Giving each box of an image an outline. Those that a person drew stay as they are."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppcore.config.overrides import Overrides
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.geometry import ring_area
from ppcore.data.detection.pre_labels import LabelFormat
from ppcore.data.detection.shape import Holds
from ppcore.data.detection.shapes import holding, shapes_of
from ppcore.errors import UserError
from ppcore.ops.contours import trace_outline
from ppcore.structures import Array, Detections, Polygons
from ppcore.structures.masks import Patch
from ppcore.workflows.label.feature_cache import FeatureCache
from ppcore.workflows.label.outliner import Outliner
from ppcore.workflows.label.photos import Photo, short_hash

_DRAWN = Holds.OUTLINE | Holds.PIXELS | Holds.CORNERS | Holds.TILTED_RECTANGLE


class _Traced(NamedTuple):
    outlines: Array  # one text: each box's rings, as JSON
    scores: Array


class Outlined(NamedTuple):
    image: LabelledImage  # marked model-labelled if it has a new outline
    new: Detections  # those outlines, each with its box and the IoU that SAM expects of it


def bare_boxes(image: LabelledImage) -> Array:
    """The rows that are to get an outline. A crowd is no one object."""
    return np.flatnonzero(~image.crowd & ~holding(image, _DRAWN))


def require_room_for_points(images: LabelledImages, label_format: LabelFormat) -> None:
    if images.keypoints and label_format != "coco":
        raise UserError(f"The set has keypoints, which {label_format} would lose here. Use --format coco.")


class Outlining:
    """The outlines are cached too. They are small, so a run of any length continues where it stopped."""

    def __init__(self, weights: str | Path | None, label_format: LabelFormat, device: Overrides) -> None:
        self._outliner, self._format = Outliner.open(weights, device), label_format
        self._cache = FeatureCache(self._outliner.files, type(self).__name__)

    def add_to(self, photo: Photo, image: LabelledImage) -> Outlined:
        """A box in which SAM finds nothing stays a box."""
        rows, shapes, areas = bare_boxes(image), shapes_of(image), image.areas.copy()
        outlines, scores = self._trace(photo, image.boxes[rows])
        found = Detections(image.boxes[rows], scores, image.class_ids[rows], polygons=outlines)
        for row, rings in zip(rows, outlines, strict=True):
            if rings:
                shapes[row], areas[row] = shapes[row]._replace(rings=rings), sum(map(ring_area, rings))
        new = found[np.array([bool(rings) for rings in outlines], bool)]
        is_marked, packed = image.is_model_labelled or len(new) > 0, tuple(each.packed() for each in shapes)
        image = replace(image, areas=areas, packed_shapes=packed, is_model_labelled=is_marked)
        if self._format == "coco":  # which alone is written from all that a file gave
            return Outlined(image, new)
        drawn = (trace_outline(each.mask) if isinstance(each.mask, Patch) else each.rings for each in shapes)
        return Outlined(replace(image, shapes={"polygons": Polygons.of(drawn)}), new)

    def _trace(self, photo: Photo, boxes: Array) -> tuple[Polygons, Array]:
        if not len(boxes):
            return Polygons(()), np.zeros(0, np.float32)
        key = short_hash(photo.digest.encode() + boxes.tobytes())
        if (traced := self._cache.get(key, _Traced)) is None:
            found = self._outliner.outline(photo.path, boxes, tidy=True)
            outlines = Polygons.of(map(trace_outline, found.compact_masks or ()))
            self._cache.put(key, traced := _Traced(np.array(json.dumps(outlines.tolist())), found.scores))
        return Polygons.of(json.loads(traced.outlines.item())), traced.scores
