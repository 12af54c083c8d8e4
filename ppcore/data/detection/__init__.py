"""Labelled folders, read as they are.

`discover` finds the format and the splits, one module a format parses them into `RawAnnotations`,
`verify` holds those against the images, and `cache` keeps the `CheckedSet` until a file changes.
"""

from ppcore.data.checking.checked import CheckedSet
from ppcore.data.detection.image_folder import ImageFolder
from ppcore.data.detection.labelled import (
    COCODataSet,
    DetectionSource,
    LabelledFolder,
    VOCDataSet,
    check_folder,
    check_folders,
)

__all__ = [
    "COCODataSet",
    "CheckedSet",
    "DetectionSource",
    "ImageFolder",
    "LabelledFolder",
    "VOCDataSet",
    "check_folder",
    "check_folders",
]
