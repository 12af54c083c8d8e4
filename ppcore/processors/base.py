"""What is asked of a processor."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np

from ppcore.config.reflect import arguments_of
from ppcore.errors import UserError
from ppcore.media.bit_depth import Stretch
from ppcore.media.image import as_image
from ppcore.processors.collate import Transform, make_batch
from ppcore.processors.options import Options, thresholds_by_class
from ppcore.processors.slicing import Slicing
from ppcore.processors.transforms import Pad, PadBatch, PadToSize, ResizeToFit, stretch_of
from ppcore.structures import Array, Batch, Sample, Size

Value = TypeVar("Value")


def _unless_a_field(value: Value) -> Value:
    """A member's value in processors that lack the field. A plain one would become the field's default."""

    class OnInstancesOnly:
        def __get__(self, instance: object, owner: type) -> Value:
            if instance is None:
                raise AttributeError
            return value

    return cast(Value, OnInstancesOnly())


class Processor(ABC):
    """A task's work on either side of the network: a registered frozen dataclass, free of Paddle.

    A bundle stores its fields. It makes fields of those of the members below that it has a use for.
    """

    finds_objects: ClassVar[bool] = False
    """Whether a prediction is a `Detections`, which can be tracked."""

    class_names: Sequence[str] = _unless_a_field(())
    keypoint_names: Sequence[str] | None = _unless_a_field(None)
    sample_transforms: Sequence[Transform] = _unless_a_field(())
    batch_transforms: Sequence[Transform] = _unless_a_field(())

    threshold: float | None = _unless_a_field(None)
    """The least score that `select` lets through."""

    class_thresholds: Mapping[str, float] | None = _unless_a_field(None)
    """What takes the place of `threshold` for these classes."""

    slicing: Slicing | None = _unless_a_field(None)
    """How a large image is cut into tiles, each of which is then a sample."""

    @property
    def stretch(self) -> Stretch:
        """The levels of a 16-bit image that become black and white, if the model was trained with any."""
        return stretch_of(self.sample_transforms)

    @abstractmethod
    def sample(self, source: Any) -> Sample:
        """What a user passed to `predict`, as a sample."""

    @abstractmethod
    def preprocess(self, samples: Sequence[Sample]) -> Batch: ...

    @abstractmethod
    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> Sequence[Any]:
        """A whole prediction for each sample, with everything that evaluation needs."""

    def select(self, prediction: Any) -> Any:
        """The part of a whole prediction that a user should see."""
        return prediction

    def for_selection(self) -> Self:
        """One that `select` gives the same from, and that may spare itself the work for the rest."""
        return self

    def with_options(self, options: Options) -> Self:
        """A copy with these checked options. By default, each sets the field of its name."""
        for name in options:
            if name not in arguments_of(type(self)):
                raise UserError(
                    f"This model takes no {name}: its {type(self).__name__} has none. Leave it out."
                )
        changes: dict[str, Any] = dict(options)
        if "threshold" in changes:
            changes |= self._threshold_fields(changes.pop("threshold"))
        return replace(self, **changes)  # type: ignore[type-var]

    def thresholds(self) -> Array:
        """[C]: the least score of each class."""
        named = self.class_thresholds or {}
        return np.array([named.get(name, self.threshold) for name in self.class_names], np.float32)

    def _threshold_fields(self, threshold: Any) -> dict[str, Any]:
        named: dict[Any, float] = thresholds_by_class(threshold)
        rest = {"threshold": named.pop(None)} if None in named else {}
        if "class_thresholds" in arguments_of(type(self)):
            kept = {} if rest else self.class_thresholds or {}
            return rest | {"class_thresholds": {**kept, **named} or None}
        if named:
            raise UserError("This model takes one threshold, not one for each class. Give a number alone.")
        return rest

    def with_static_size(self, size: Size) -> Self:
        """A copy that gives the network every image at this (height, width)."""
        raise UserError("This model takes no images, so it has no static size. Leave out --static.")

    def remarks(self, source: Any) -> Iterable[str]:
        """What a user should know of an input that gets an answer all the same."""
        return ()

    def assets(self) -> Mapping[str, bytes]:
        """Files for a bundle, for those who run its network without ppcore."""
        return {}


@dataclass(frozen=True)
class ImageProcessor(Processor):
    """The work before the network, for any model that takes images.

    Args:
        sample_transforms: Applied to each image, in order.
        batch_transforms: Applied next, once a batch's images are together.
    """

    __inject__: ClassVar[tuple[str, ...]] = ("sample_transforms", "batch_transforms")

    sample_transforms: Sequence[Transform]
    batch_transforms: Sequence[Transform]

    def sample(self, source: Any) -> Sample:
        if isinstance(source, str | os.PathLike):
            if os.path.isdir(source):  # noqa: PTH112, as Path.is_dir raises for a name that is too long
                raise UserError(f"{source}: is a folder. Pass it to `stream`, or a list of its photos here.")
            return {"im_file": Path(source)}
        return {"image": as_image(source, stretch=self.stretch)}

    def preprocess(self, samples: Sequence[Sample]) -> Batch:
        unlabelled = [{k: v for k, v in sample.items() if not k.startswith("gt_")} for sample in samples]
        return make_batch(unlabelled, self.sample_transforms, self.batch_transforms)

    def with_static_size(self, size: Size) -> Self:
        """The last transform that has an `at_static_size` is replaced by what that gives."""
        steps = [*self.sample_transforms, *self.batch_transforms]
        if places := [place for place, step in enumerate(steps) if hasattr(step, "at_static_size")]:
            steps[places[-1]] = steps[places[-1]].at_static_size(size)  # type: ignore[attr-defined]
        steps = [replace(step, size=size) if isinstance(step, Pad) else step for step in steps]
        first, then = steps[: len(self.sample_transforms)], steps[len(self.sample_transforms) :]
        if any(isinstance(step, ResizeToFit) for step in steps):
            then = [
                *(step for step in then if not isinstance(step, PadBatch | PadToSize)),
                PadToSize(list(size)),
            ]
        return replace(self, sample_transforms=first, batch_transforms=then)
