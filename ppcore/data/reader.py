"""The config sections that say how samples become batches."""

import logging
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import ClassVar, TypedDict

from ppcore.config import register
from ppcore.data.augment import Augmentation
from ppcore.data.augment.mixing import Mixup
from ppcore.data.augment.mosaic import Mosaic
from ppcore.errors import did_you_mean
from ppcore.processors.collate import Transform, takes_whole_batch
from ppcore.processors.transforms import Decode, NormalizeImage, Permute

log = logging.getLogger(__name__)


class Reader:
    """Transforms and a batch size.

    Args:
        sample_transforms: Applied to each sample, in order.
        batch_transforms: Applied next, once a batch's samples are together.
        batch_size: Samples in a batch, on each device.
    """

    __inject__: ClassVar = ["sample_transforms", "batch_transforms"]
    allows_augmentation: ClassVar = False

    def __init__(
        self,
        sample_transforms: Sequence[Transform] = (),
        batch_transforms: Sequence[Transform] = (),
        batch_size: int = 1,
    ) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size is {batch_size}. It must be at least 1.")
        for transform in filter(takes_whole_batch, sample_transforms):
            raise ValueError(f"{type(transform).__name__} works on a batch. Move it to batch_transforms.")
        for transform in (*sample_transforms, *batch_transforms):
            if isinstance(transform, Augmentation) and not self.allows_augmentation:
                raise ValueError(f"{type(transform).__name__} is for training. List it only in TrainReader.")
        self.sample_transforms = list(sample_transforms)
        self.batch_transforms = list(batch_transforms)
        self.batch_size = batch_size


@register
class EvalReader(Reader):
    """How samples are prepared for evaluation."""


@register
class TestReader(Reader):
    """How inputs are prepared for prediction, here and in an exported model.

    Args:
        sample_transforms: Applied to each input, in order.
        batch_transforms: Applied next, once a batch's inputs are together.
        batch_size: Inputs in a batch.
    """

    __test__ = False  # not a pytest class, whatever its name


class EpochWindow(TypedDict, total=False):
    """From one epoch, counted from 0, to just before another."""

    start_epoch: int
    stop_epoch: int


@register
class TrainReader(Reader):
    """How samples are augmented and batched for training.

    Args:
        shuffle: Take the samples in a new random order every epoch.
        drop_last: Leave out an epoch's last batch if it is short, unless it is the only one.
        mixup_epoch: `Mixup` runs before this epoch; 0 is always and -1 never.
        cache_mb: Megabytes of decoded images that each process keeps for later epochs.
        mosaic_epoch: `Mosaic` runs before this epoch; 0 is always and -1 never.
        transform_schedulers: When other transforms run, as in `[{RandomCrop: {stop_epoch: 71}}]`. Each
            may have a `start_epoch` too.
        own_labels_last: The share of the epochs, at the end, that leave out model-labelled images.
    """

    allows_augmentation = True

    def __init__(
        self,
        sample_transforms: Sequence[Transform] = (),
        batch_transforms: Sequence[Transform] = (),
        batch_size: int = 1,
        shuffle: bool = True,
        drop_last: bool = True,
        mixup_epoch: int | None = None,
        cache_mb: int = 1024,
        mosaic_epoch: int | None = None,
        transform_schedulers: Sequence[Mapping[str, EpochWindow]] | None = None,
        own_labels_last: float = 0.0,
    ) -> None:
        super().__init__(sample_transforms, batch_transforms, batch_size)
        if cache_mb < 0:
            raise ValueError("cache_mb cannot be negative. Use 0 for no cache.")
        if not 0 <= own_labels_last <= 1:
            raise ValueError(f"own_labels_last is {own_labels_last}. Give a share of the run, from 0 to 1.")
        self.own_labels_last = own_labels_last
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.cache_mb = cache_mb
        self._epochs: dict[str, list[range]] = defaultdict(list)  # in which a transform runs, by its class
        self._switch(Mixup, "mixup_epoch", mixup_epoch)
        self._switch(Mosaic, "mosaic_epoch", mosaic_epoch)
        for entry in transform_schedulers or ():
            for name, window in entry.items():
                self._schedule(name, window)

    def applies(self, transform: Transform, epoch: int) -> bool:
        """Whether one of the transforms runs in this epoch."""
        return all(epoch in epochs for epochs in self._epochs.get(type(transform).__name__, ()))

    def is_scheduled(self, transform: Transform) -> bool:
        """Whether it may run in some epochs and not in others."""
        return type(transform).__name__ in self._epochs

    def _switch(self, kind: type, key: str, stop: int | None) -> None:
        """Have a transform that needs a key of the reader's run before the epoch which that gives."""
        if stop is not None and stop < -1:
            raise ValueError(f"{key} is {stop}. Give an epoch, 0 for always or -1 for never.")
        listed = [
            step for step in (*self.sample_transforms, *self.batch_transforms) if isinstance(step, kind)
        ]
        if listed and stop is None:
            log.warning(
                "%s is off, as TrainReader has no %s. Set it to 0 to mix in every epoch.", kind.__name__, key
            )
        if not listed and stop not in (None, -1):
            log.warning(
                "TrainReader.%s has no effect, as %s is not among its transforms.", key, kind.__name__
            )
        for step in listed:
            self._epochs[type(step).__name__].append(range(sys.maxsize if stop == 0 else stop or 0))

    def _schedule(self, name: str, window: EpochWindow) -> None:
        listed = {type(step).__name__: step for step in (*self.sample_transforms, *self.batch_transforms)}
        if name not in listed:
            hint = did_you_mean(name, listed)
            log.warning("transform_schedulers names %s, which is not among the transforms.%s", name, hint)
        elif isinstance(listed[name], Decode | NormalizeImage | Permute):
            raise ValueError(f"transform_schedulers names {name}, which every epoch needs. Take it out.")
        self._epochs[name].append(range(window.get("start_epoch", 0), window.get("stop_epoch", sys.maxsize)))
