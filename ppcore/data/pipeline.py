"""Running a training reader's transforms, with the same result on any thread and at any time."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import numpy as np

from ppcore.data.augment import Augmentation, Context
from ppcore.data.augment.masks import CropMasks
from ppcore.data.augment.mixing import PadBox
from ppcore.data.augment.picture import Picture
from ppcore.data.dataset import Dataset, LabelledImages
from ppcore.data.reader import TrainReader
from ppcore.errors import UserError
from ppcore.ops.labels import require_moved_together, shapes_in
from ppcore.processors.collate import PackedImages, Transform, collate, takes_whole_batch
from ppcore.processors.transforms import Decode, NormalizeImage, Permute, Resize
from ppcore.structures import Batch, Sample

# Independent random streams under one seed.
ORDER_STREAM, _SAMPLE_STREAM, _BATCH_STREAM = range(3)

_global_generators = threading.Lock()


class Pipeline:
    """Makes the batch for a list of indices."""

    def __init__(self, dataset: Dataset, reader: TrainReader, *, seed: int, epochs: int) -> None:
        self._dataset, self._reader, self._seed, self._epochs = dataset, reader, seed, epochs
        steps = [*reader.sample_transforms, *reader.batch_transforms]
        leading = takewhile(lambda step: type(step) in (Decode, Resize), steps)
        self._fixed = list(takewhile(lambda step: not reader.is_scheduled(step), leading))
        self._steps, self._last_steps = _split_off_normalisation(steps[len(self._fixed) :])
        self._drawn_steps = len(reader.sample_transforms) - len(self._fixed)
        self._own = dataset.own_labelled() if isinstance(dataset, LabelledImages) else []
        self._peers = _by_labelled_classes(dataset)
        self._cache: dict[int, Sample] = {}
        self._cache_room = reader.cache_mb * 2**20
        self._lock = threading.Lock()
        self._batches = 0
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._charged = threading.local()

    @property
    def seconds_a_batch(self) -> dict[str, float]:
        """The mean processor time that each transform has taken, by name."""
        with self._lock:
            return {name: seconds / max(self._batches, 1) for name, seconds in self._seconds.items()}

    def batch(self, indices: Sequence[int], epoch: int, position: int, planned_epoch: int) -> Batch:
        """The batch at this position of an epoch. Its images are `PackedImages` where they can be."""
        batch_rng = np.random.default_rng([self._seed, epoch, _BATCH_STREAM, position])
        rngs = [np.random.default_rng([self._seed, epoch, _SAMPLE_STREAM, index]) for index in indices]
        samples = [self._load(self._stand_in(index, planned_epoch)) for index in indices]
        for place, step in enumerate(self._steps):
            if takes_whole_batch(step):
                samples = self._apply(place, samples, batch_rng, planned_epoch)
            else:
                samples = [
                    self._apply(place, *pair, planned_epoch) for pair in zip(samples, rngs, strict=True)
                ]
        self.count_batch({})
        return self._collate(samples) | {"epoch": planned_epoch}

    def count_batch(self, seconds: Mapping[str, float]) -> None:
        """Count a batch, with the time that its transforms took if another process made it."""
        with self._lock:
            self._batches += 1
            for name, spent in seconds.items():
                self._seconds[name] += spent

    def take_seconds(self) -> dict[str, float]:
        """Each transform's time since the last call."""
        seconds, self._seconds = self._seconds, defaultdict(float)
        return seconds

    def fill_cache(self, threads: int) -> None:
        """Decode images until the cache is full, and keep none after that."""
        size, chunk = len(self._dataset) if self._fixed else 0, 8 * threads
        with ThreadPoolExecutor(threads) as pool:
            for start in range(0, size, chunk):
                indices = range(start, min(start + chunk, size))
                list(pool.map(self._load, indices))
                if not self._cache.keys() >= set(indices):
                    break
        self._cache_room = 0

    def _stand_in(self, index: int, epoch: int) -> int:
        """The sample that is loaded for `index`: in the last epochs, one with a person's labels."""
        share = self._reader.own_labels_last
        if share and self._own and epoch >= round((1 - share) * self._epochs):
            return self._own[index % len(self._own)]
        return index

    def _load(self, index: int) -> Sample:
        """A sample after its leading Decode and Resize, which are the same in every epoch."""
        if not self._fixed:
            return self._dataset[index]
        sample = self._cache.get(index)
        if sample is None:
            sample = self._dataset[index]
            from_file = "image" not in sample
            for step in self._fixed:
                with self._running(step, [sample]):
                    sample = step(sample)
            if not (from_file and self._keep(index, sample)):
                return sample
        return {
            key: value.copy() if isinstance(value, np.ndarray) and key != "image" else value
            for key, value in sample.items()
        }

    def _keep(self, index: int, sample: Sample) -> bool:
        """Cache a sample if there is room. Nothing is evicted: in a shuffled epoch that gains nothing."""
        with self._lock:
            if index in self._cache or sample["image"].nbytes > self._cache_room:
                return False
            self._cache_room -= sample["image"].nbytes
            sample["image"].flags.writeable = False
            self._cache[index] = sample
            return True

    def _apply(self, place: int, value: Any, rng: np.random.Generator, epoch: int) -> Any:
        """Run one step on a sample, or on the list of them."""
        step = self._steps[place]
        if not self._reader.applies(step, epoch):
            return value
        lazy = isinstance(step, Augmentation) and step.lazy
        samples = value if takes_whole_batch(step) else [value]

        def draw() -> Sample:
            index = self._stand_in(int(rng.integers(len(self._dataset))), epoch)
            if self._peers:  # images that are mixed must agree on which classes are labelled
                peers = self._peers[samples[0]["gt_labelled"].tobytes()]
                index = peers[rng.integers(len(peers))]
            other = self._load(index)
            for earlier in range(min(place, self._drawn_steps)):
                other = self._apply(earlier, other, rng, epoch)
            return other if lazy else _with_own_pixels(other)

        is_ours = type(step).__module__.startswith("ppcore.")
        shapes = [] if is_ours else list(map(shapes_in, samples))
        with self._running(step, samples):
            for sample in () if lazy else samples:
                _with_own_pixels(sample)
            if isinstance(step, Augmentation):
                result = step(value, Context(rng, epoch, self._epochs, draw))
            elif is_ours:
                result = step(value)
            else:
                with _seeded_globals(rng):
                    result = step(value)
        if not isinstance(result, type(value)):
            name, wanted = type(step).__name__, "list of samples" if takes_whole_batch(step) else "sample"
            raise UserError(f"{name} returned {type(result).__name__}. A transform must return its {wanted}.")
        for before, after in zip(shapes, result if takes_whole_batch(step) else [result], strict=False):
            require_moved_together(before, after, type(step).__name__)
        return result

    def _collate(self, samples: list[Sample]) -> Batch:
        for sample in samples:
            if isinstance(sample.get("image"), Picture):
                sample["image"] = sample["image"].render()
        if self._last_steps and _are_equal_byte_images(samples):
            batch = collate(samples)
            return batch | {"image": PackedImages(batch["image"], self._last_steps[0].table)}
        for step in self._last_steps:
            with self._running(step, samples):
                samples = [step(sample) for sample in samples]
        return collate(samples)

    @contextmanager
    def _running(self, step: Transform, samples: list[Sample]) -> Iterator[None]:
        """Time a step, and have any error in it name the files at hand."""
        name, began = type(step).__name__, self._uncharged_time()
        try:
            yield
        except Exception as error:
            files = ", ".join(str(sample["im_file"]) for sample in samples if "im_file" in sample)
            error.add_note(f"Raised by the transform {name}" + (f", on {files}" if files else ""))
            raise
        spent = self._uncharged_time() - began
        self._charged.seconds = getattr(self._charged, "seconds", 0) + spent
        with self._lock:
            self._seconds[name] += spent

    def _uncharged_time(self) -> float:
        """A clock that leaves out finished steps, such as those that run inside another's `draw`."""
        return time.thread_time() - getattr(self._charged, "seconds", 0)


def _by_labelled_classes(dataset: Dataset) -> dict[bytes, list[int]]:
    """The indices of each `gt_labelled`, for joined sets that differ in their classes."""
    groups = defaultdict(list)
    if isinstance(dataset, LabelledImages) and dataset.unlabelled:
        for index in range(len(dataset)):
            groups[dataset[index]["gt_labelled"].tobytes()].append(index)
    return groups


def _split_off_normalisation(steps: list[Transform]) -> tuple[list[Transform], list[Any]]:
    """Take out NormalizeImage and Permute if nothing after them looks at the image."""
    on_image = [place for place, step in enumerate(steps) if not isinstance(step, PadBox | CropMasks)][-2:]
    if [type(steps[place]) for place in on_image] != [NormalizeImage, Permute]:
        return steps, []
    return [step for place, step in enumerate(steps) if place not in on_image], [steps[i] for i in on_image]


def _are_equal_byte_images(samples: list[Sample]) -> bool:
    images = [sample.get("image", np.empty(0)) for sample in samples]
    size = images[0].shape[:2]
    return all(image.dtype == np.uint8 and image.shape == (*size, 3) for image in images)


def _with_own_pixels(sample: Sample) -> Sample:
    """Make the sample's image, if it has one, a plain array that a transform may write to."""
    image = sample.get("image")
    if isinstance(image, Picture):
        image = sample["image"] = image.render()
    if isinstance(image, np.ndarray) and not image.flags.writeable:
        sample["image"] = image.copy()
    return sample


@contextmanager
def _seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """Lend `random` and `np.random`, seeded for one sample, to a user's transform that may rely on them."""
    seed = int(rng.integers(2**32))
    with _global_generators:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
