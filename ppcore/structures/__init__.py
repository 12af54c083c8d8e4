"""The plain values that pass between the layers."""

from ppcore.arrays import Array
from ppcore.structures.affine import Affine, Size
from ppcore.structures.batches import Batch, Sample, ShapeSpec
from ppcore.structures.detections import Detections, as_json
from ppcore.structures.masks import Masks
from ppcore.structures.polygons import Polygons

__all__ = [
    "Affine",
    "Array",
    "Batch",
    "Detections",
    "Masks",
    "Polygons",
    "Sample",
    "ShapeSpec",
    "Size",
    "as_json",
]
