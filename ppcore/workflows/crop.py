"""Cutting a labelled set into the crops that train a pipeline's next stage."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import cv2
import numpy as np
from tqdm import tqdm

from ppcore.data.checking.checked import log_problems
from ppcore.data.classification.folders import folder_name
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.attributes import attribute_names, is_text, objects_to_cut, values_of
from ppcore.data.detection.formats.coco_writer import write_coco
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.data.detection.shapes import shape_counts
from ppcore.data.files.naming import MARK_FILE
from ppcore.errors import UserError, did_you_mean
from ppcore.media.bit_depth import Stretch
from ppcore.media.image import encode_image, read_image
from ppcore.ops.boxes import box_areas
from ppcore.outputs import workplace
from ppcore.structures import Detections
from ppcore.structures.crops import Cut

log = logging.getLogger(__name__)

Layout: TypeAlias = Literal["classes", "lines", "objects"]

_CONFIGS = {"classes": "quick_cls", "lines": "crnn", "objects": "quick"}
_INSIDE = 0.5  # the share of an object that must lie in a crop to be labelled there
_LONGEST_NAME = 100  # bytes of a class, or of a photo's stem, in a file's path


@dataclass(frozen=True)
class Crops:
    """A set of crops. Printing it shows what `ppcore crop` prints."""

    folder: Path
    counts: dict[str, int]  # by split
    layout: Layout

    def __str__(self) -> str:
        counts = ", ".join(f"{count} for {split}" for split, count in self.counts.items())
        command = f"ppcore train -c {_CONFIGS[self.layout]} --data {self.folder} --eval"
        return f"Wrote crops to {self.folder}: {counts}. Train on them with: {command}"


class _Crop(NamedTuple):
    name: Path  # in the new set
    label: str
    inside: LabelledImage | None  # for a detector


@dataclass(frozen=True)
class Cropping:
    """The keywords of `crop`."""

    attribute: str | None
    objects: Sequence[str]
    classes: Sequence[str]
    margin: float
    rotated: bool | None
    layout: Layout | None
    stretch: Stretch

    def write(self, source: LabelledFolder, target: Path) -> Crops:
        if target.exists() and not (target.is_dir() and not any(target.iterdir())):
            raise UserError(f"{target}: is not empty. Choose another --output_dir.")
        checked = source.check()
        checked.raise_errors()
        if target.resolve().is_relative_to(checked.root.resolve()):
            raise UserError(
                f"{target}: is inside the set, which would then take the crops for photos. "
                "Choose another --output_dir."
            )
        log_problems(checked.problems)
        job = self._fitted_to(list(checked.splits.values()), checked.place)
        assert job.layout
        with workplace(target) as work, ThreadPoolExecutor(4) as pool:
            counts, folder = {}, work / "crops"
            for name, split in checked.splits.items():
                each = pool.map(partial(job._cut, folder, name, split), range(len(split)))
                crops = [
                    crop for own in tqdm(each, name, len(split), leave=False, disable=None) for crop in own
                ]
                if crops:
                    counts[name] = len(crops)
                    job._write_labels(folder, name, crops)
            if not counts:
                raise UserError(
                    f"{checked.place}: has no such object to crop. Check --classes and --attribute."
                )
            if any(image.is_model_labelled for split in checked.splits.values() for image in split.images):
                (folder / MARK_FILE).write_text("Some of these crops were cut by a model's labels.\n")
            if target.exists():
                target.rmdir()
            folder.rename(target)
        return Crops(target, counts, job.layout)

    def _fitted_to(self, splits: Sequence[LabelledImages], place: str) -> "Cropping":
        """With what was left open chosen."""
        known = splits[0].class_names
        for name in (name for name in (*self.classes, *self.objects) if name not in known):
            hint = did_you_mean(name, known) or f" It has {', '.join(known)}."
            raise UserError(f"{place}: has no class {name}.{hint}")
        job = replace(
            self,
            classes=self.classes or [name for name in known if name not in self.objects],
            rotated="rotated" in shape_counts(*splits) if self.rotated is None else self.rotated,
        )
        if self.objects:
            return replace(job, layout="objects")
        if not self.attribute and len(job.classes) < 2 and any(map(is_text, attribute_names(*splits))):
            job = replace(job, attribute="text")
        values = Counter(
            value for split in splits for image in split.images for _, value in job._rows(image, split)
        )
        missing, total = values.pop(None, 0), values.total()
        if job.attribute and not values:
            names = attribute_names(*splits)
            hint = did_you_mean(job.attribute, names) or (
                f" They have {', '.join(names)}." if names else " Label it."
            )
            raise UserError(f"{place}: no object to crop has the attribute {job.attribute}.{hint}")
        if missing:
            log.warning("%d object(s) have no %s, and are left out.", missing, job.attribute)
        are_texts = job.attribute and (is_text(job.attribute) or len(values) > max(total / 2, 10))
        return replace(job, layout=self.layout or ("lines" if are_texts else "classes"))

    def _rows(self, image: LabelledImage, split: LabelledImages) -> Iterator[tuple[int, str | None]]:
        """The objects to crop, each with its label."""
        names = [split.class_names[number] for number in image.class_ids]
        labels = values_of(image, self.attribute) if self.attribute else names
        is_clear = ~(image.crowd | image.difficult)
        return (
            (row, labels[row]) for row, name in enumerate(names) if is_clear[row] and name in self.classes
        )

    def _cut(self, folder: Path, split_name: str, split: LabelledImages, index: int) -> list[_Crop]:
        image = split.images[index]
        if not (rows := {row: label for row, label in self._rows(image, split) if label}):
            return []
        pixels = read_image(image.path, stretch=self.stretch)
        objects = objects_to_cut(image, split.class_names, rotated=bool(self.rotated))
        crops = []
        for (row, label), cut in zip(
            rows.items(), objects[list(rows)].cuts(pixels.shape[:2], self.margin), strict=True
        ):
            if self.layout == "classes" and len(label.encode()) > _LONGEST_NAME:
                raise UserError(
                    f"{image.path}: '{label[:40]}...' is too long for a class. Pass --layout lines."
                )
            stem = "".join(each if each.isalnum() else "_" for each in image.path.stem)[: _LONGEST_NAME // 4]
            name = Path(
                split_name,
                folder_name(label) if self.layout == "classes" else "",
                f"{index}_{stem}_{row}.png",
            )
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(encode_image(cut.pixels(pixels), ".png"))
            crops.append(
                _Crop(
                    name,
                    label,
                    self._inside(image, objects, row, cut, folder / name) if self.objects else None,
                )
            )
        return crops

    def _inside(
        self, image: LabelledImage, objects: Detections, own: int, cut: Cut, path: Path
    ) -> LabelledImage:
        """The labels of a crop: the boxes of the `objects` that are mostly in it."""
        outlines = (
            objects.boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] if objects.corners is None else objects.corners
        )
        points = cv2.perspectiveTransform(outlines.astype(np.float64), cut.from_image)
        whole = np.hstack([points.min(axis=1), points.max(axis=1)])
        boxes = whole.clip(0, cut.size[::-1] * 2)
        class_ids = np.array(
            [self.objects.index(name) if name in self.objects else -1 for name in objects.labels]
        )
        kept = (
            (class_ids >= 0)
            & (box_areas(boxes) > _INSIDE * box_areas(whole))
            & (np.arange(len(boxes)) != own)
        )
        flags = image.difficult[kept], image.crowd[kept]
        attributes = tuple(each for each, is_kept in zip(image.attributes, kept, strict=False) if is_kept)
        return LabelledImage(
            path,
            0,
            *cut.size[::-1],
            boxes[kept],
            class_ids[kept],
            *flags,
            box_areas(boxes[kept]),
            attributes=attributes,
        )

    def _write_labels(self, folder: Path, split: str, crops: Sequence[_Crop]) -> None:
        if self.layout == "lines":
            lines = (f"{crop.name.as_posix()}\t{' '.join(crop.label.split())}\n" for crop in crops)
            (folder / f"{split}_list.txt").write_text("".join(lines), encoding="utf-8")
        elif self.layout == "objects":
            images = [crop.inside for crop in crops if crop.inside]
            categories = {name: number for number, name in enumerate(self.objects, 1)}
            write_coco(
                folder / f"{split}.json", "crops", folder, images, categories, [{}] * len(images), None
            )
