"""Drawing batches as the model is given them."""

import math
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.data.augment.masks import CROP_OVER_BOX
from ppcore.data.dataset import LabelledImages
from ppcore.data.loader import Loader
from ppcore.data.reader import TrainReader
from ppcore.media.image import write_image
from ppcore.outputs import replacing
from ppcore.processors.transforms import NormalizeImage
from ppcore.structures import Affine, Array, Batch, Detections, Masks, Size
from ppcore.structures.draw import class_colour, draw_boxes, draw_detections, readable_name
from ppcore.structures.masks import Patch

_BATCHES = 4
_GAP = 4


def write_previews(dataset: LabelledImages, reader: TrainReader, folder: Path, seed: int = 0) -> list[Path]:
    """Write the first augmented batches of a run, each as one sheet with its labels."""
    transforms = (*reader.sample_transforms, *reader.batch_transforms)
    normalise = next((step for step in transforms if isinstance(step, NormalizeImage)), None)
    loader = Loader(dataset, reader, seed=seed, epochs=100)
    paths = [folder / f"batch_{number}.jpg" for number in range(_BATCHES)]
    with closing(loader), replacing(folder, [path.name for path in paths]):
        for path, batch in zip(paths, islice(loader.batches(), _BATCHES), strict=True):
            write_image(path, _sheet(_drawn(batch, normalise, dataset.class_names)))
    return paths


def _drawn(batch: Batch, normalise: NormalizeImage | None, names: Sequence[str]) -> list[Array]:
    images = np.asarray(batch["image"], np.float32)
    images = images.transpose(0, 2, 3, 1) if images.shape[1] == 3 else images
    if normalise:
        black, white = normalise.table[0], normalise.table[255]
        images = (images - black) / (white - black) * 255
    drawn = []
    for index, image in enumerate(np.ascontiguousarray(images.round().clip(0, 255), np.uint8)):
        labels = _labels(batch, index, image.shape[:2], names)
        if labels.extras:
            drawn.append(draw_detections(image, labels))
        else:
            class_ids = labels.class_ids.tolist()
            captions = [readable_name(names[class_id], class_id) for class_id in class_ids]
            drawn.append(draw_boxes(image, labels.boxes, captions, [*map(class_colour, class_ids)]))
    return drawn


def _labels(batch: Batch, index: int, size: Size, names: Sequence[str]) -> Detections:
    is_real = batch["gt_score"][index] > 0

    def column(key: str) -> Any:
        return batch[key][index][is_real] if key in batch else None

    boxes, crops = column("gt_bbox"), column("gt_mask_crops")
    masks = (
        None
        if crops is None
        else Masks(tuple(_placed(*pair, size) for pair in zip(crops, boxes, strict=True)), size)
    )
    shapes = {"masks": masks, "corners": column("gt_corners"), "keypoints": column("gt_keypoints")}
    return Detections(boxes, column("gt_score"), column("gt_class"), tuple(names), **shapes)


def _placed(crop: Array, box: Array, size: Size) -> Patch:
    extent = (box[2:] - box[:2]) * CROP_OVER_BOX
    to_image = Affine.scale(*extent / len(crop)).then(Affine.shift(*(box[:2] + box[2:] - extent) / 2))
    return Patch.of(crop > 127).transformed(to_image, size)


def _sheet(images: list[Array]) -> Array:
    columns = min(len(images), 4)
    height, width = (side + _GAP for side in images[0].shape[:2])
    sheet = np.full(
        (math.ceil(len(images) / columns) * height - _GAP, columns * width - _GAP, 3), 255, np.uint8
    )
    for index, image in enumerate(images):
        top, left = index // columns * height, index % columns * width
        sheet[top : top + height - _GAP, left : left + width - _GAP] = image
    return sheet
