"""One split of a set of good and bad parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ppcore.data.classification.images import ClassedImages
from ppcore.errors import UserError
from ppcore.media.image import read_image
from ppcore.structures import Array, Sample

GOOD = "good"


@dataclass(frozen=True)
class InspectedImages(ClassedImages):
    """The first class is `good`, and each of the others is a kind of defect."""

    masks: Mapping[Path, Path] = field(default_factory=dict, repr=False)  # by the bad photo that has one
    groups: Mapping[Path, int] = field(default_factory=dict, repr=False)  # photos of one scene share a number

    @property
    def is_bad(self) -> Array:
        """[N] bool"""
        return np.array(self.class_ids, np.int64) > 0

    def defects(self, index: int) -> Array | None:
        """[H, W] bool: where a photo is bad. None for a bad photo that has no mask."""
        image = self.images[index]
        if not image.class_ids[0]:
            return np.zeros((image.height, image.width), bool)
        if (path := self.masks.get(image.path)) is None:
            return None
        levels = read_image(path, stretch="auto").max(axis=2)
        if levels.shape != (image.height, image.width):
            raise UserError(f"{path}: no longer has the size of {image.path}. Put the earlier files back.")
        return levels > levels.max() // 2  # masks are saved with 1 or with 255, and some have soft edges

    def folds(self, count: int) -> list[list[int]]:
        """The indices in at most `count` even parts, with each scene's photos together as far as can be.

        A fixed camera makes one scene of everything, and that is cut into unbroken runs.
        """
        scenes: dict[object, list[int]] = {}
        for index, image in enumerate(self.images):
            scenes.setdefault(self.groups.get(image.path, image.path), []).append(index)
        longest = max(len(self) // (2 * count), 1) if len(scenes) < count else -(-len(self) // count)
        runs = [
            own[start : start + longest] for own in scenes.values() for start in range(0, len(own), longest)
        ]
        folds: list[list[int]] = [[] for _ in range(count)]
        for run in sorted(runs, key=len, reverse=True):
            min(folds, key=len).extend(run)
        return [fold for fold in folds if fold]

    def __getitem__(self, index: int) -> Sample:
        return {"im_file": self.images[index].path}
