"""A detector's work on either side of the network."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from ppcore.config import register
from ppcore.errors import UserError, did_you_mean
from ppcore.ops.nms import MultiClassNMS
from ppcore.processors.base import ImageProcessor
from ppcore.processors.collate import Transform
from ppcore.processors.options import SHARES, Options, Tiling, as_pair, declared
from ppcore.processors.postprocess import DensePostProcess
from ppcore.processors.shapes import ShapePostProcess
from ppcore.processors.slicing import Slicing
from ppcore.processors.transforms import Pad, PadBatch, Resize
from ppcore.structures import Array, Batch, Detections, Size

_STRIDE = 32  # a neck can join the levels of an image whose sides are multiples of this
_ROUNDING = 1e-6  # NMS keeps scores above its threshold, and `select` those at it too


@register
@dataclass(frozen=True)
class DetectionProcessor(ImageProcessor):
    """From images to a batch, and from dense predictions to named boxes.

    Args:
        find_boxes: The model's own rescaling and NMS.
        class_names: The name of each class id.
        threshold: The least score that `predict` shows by default.
        slicing: How an image that is larger than a tile is cut up. Unset, every image is seen whole.
        classes: The names of the only classes that are reported. Unset, all are.
        keypoint_names: The name of each keypoint, for a model that has them.
        class_thresholds: What takes the place of `threshold` for these classes, by name.
    """

    __inject__ = ("sample_transforms", "batch_transforms", "find_boxes", "slicing")
    finds_objects = True

    find_boxes: Callable[..., list[Detections]]
    class_names: Sequence[str]
    threshold: float = 0.5
    slicing: Slicing | None = None
    classes: Sequence[str] | None = None
    keypoint_names: Sequence[str] | None = None
    class_thresholds: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        named = self.class_thresholds or {}
        for least in (self.threshold, *named.values()):
            SHARES.require("threshold", least)
        for name in (*(self.classes or ()), *named):
            if name not in self.class_names:
                hint = did_you_mean(name, self.class_names) or f" It has {', '.join(self.class_names)}."
                raise UserError(f"The model has no class {name}.{hint}")

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[Detections]:
        names = tuple(self.class_names)
        named = [replace(found, class_names=names) for found in self.find_boxes(decoded, batch)]
        if self.classes is None:
            return named
        is_wanted = np.array([name in self.classes for name in names])
        return [found[is_wanted[found.class_ids]] for found in named]

    def select(self, prediction: Detections) -> Detections:
        if self.class_thresholds:
            return prediction[prediction.scores >= self.thresholds()[prediction.class_ids]]
        return prediction.above(self.threshold)

    def for_selection(self) -> Self:
        """It spends neither NMS nor shapes on the objects below the threshold."""
        step: Any = self.find_boxes
        is_greedy = isinstance(step, DensePostProcess | ShapePostProcess) and type(step.nms) is MultiClassNMS
        if self.slicing or not is_greedy:  # joining tiles may prefer a lesser box
            return self
        least = min([self.threshold, *(self.class_thresholds or {}).values()]) - _ROUNDING
        nms = replace(step.nms, score_threshold=max(step.nms.score_threshold, least))
        return replace(self, find_boxes=replace(step, nms=nms))

    def with_options(self, options: Options) -> Self:
        others: Any = dict(options)
        tiling = {name: others.pop(name) for name in declared(Tiling) if name in others}
        changes: dict[str, Any] = {"slicing": self._with_tiling(**tiling)} if tiling else {}
        if (classes := others.get("classes")) is not None:
            listed = classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
            others["classes"] = list(map(self._class_name, listed))
        if isinstance(named := others.get("threshold"), Mapping):
            others["threshold"] = {name and self._class_name(name): least for name, least in named.items()}
        if "image_size" in others:
            changes |= self._resized(others.pop("image_size"))
        if "iou" in others:
            changes["find_boxes"] = self._with_iou(float(others.pop("iou")))
        return replace(super().with_options(others), **changes)

    def with_static_size(self, size: Size) -> Self:
        if any(side % _STRIDE for side in size):
            near = " ".join(str(max(round(side / _STRIDE), 1) * _STRIDE) for side in size)
            raise UserError(f"A detector's static size is in multiples of {_STRIDE}. Try --static {near}.")
        return super().with_static_size(size)

    def _with_tiling(self, slice_infer: bool = True, **settings: Any) -> Slicing | None:
        if settings and not slice_infer:
            raise UserError(f"{next(iter(settings))} has no effect when slice_infer is off. Leave it out.")
        return replace(self.slicing or Slicing(), **settings) if slice_infer else None

    def _class_name(self, given: Any) -> str:
        """A name as it is, and a class id as its name. An id may be text, but a name comes first."""
        if isinstance(given, str):
            if given in self.class_names or not given.isdecimal():
                return str(given)
            given = int(given)
        if not (isinstance(given, Integral) and 0 <= int(given) < len(self.class_names)):
            last = len(self.class_names) - 1
            raise UserError(f"classes takes names, or class ids from 0 to {last}, not {given!r}.")
        return self.class_names[int(given)]

    def _resized(self, size: int | Sequence[int]) -> dict[str, list[Transform]]:
        """The two lists of transforms, with this as the target of their last `Resize`."""
        if min(sides := as_pair(size, Integral)) < _STRIDE:
            raise UserError(
                f"image_size takes a side of at least {_STRIDE} pixels for a detector, not {size}."
            )
        steps = [*self.sample_transforms, *self.batch_transforms]
        resizes = [(place, step) for place, step in enumerate(steps) if isinstance(step, Resize)]
        if not resizes:
            raise UserError("This model's reader has no Resize, so it takes no image_size. Leave it out.")
        place, resize = resizes[-1]
        is_padded = any(isinstance(step, PadBatch) and step.pad_to_stride for step in steps)
        if not (is_padded or resize.keep_ratio) and any(side % _STRIDE for side in sides):
            near = " x ".join(dict.fromkeys(str(round(side / _STRIDE) * _STRIDE) for side in sides))
            raise UserError(f"image_size is {size}. This model takes multiples of {_STRIDE}, such as {near}.")
        steps[place] = replace(resize, target_size=sides[0] if sides[0] == sides[1] else sides)
        canvas = tuple(side + -side % _STRIDE for side in sides)
        steps = [replace(step, size=canvas) if isinstance(step, Pad) else step for step in steps]
        count = len(self.sample_transforms)
        return {"sample_transforms": steps[:count], "batch_transforms": steps[count:]}

    def _with_iou(self, iou: float) -> Any:
        step: Any = self.find_boxes
        nms: Any = getattr(step, "nms", None)
        if not hasattr(nms, "nms_threshold"):
            name = type(nms or step).__name__
            raise UserError(f"iou is a threshold of NMS, and this model's {name} has none. Leave it out.")
        return replace(step, nms=replace(nms, nms_threshold=iou))
