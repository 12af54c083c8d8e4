"""Running an exported format and its model on the same inputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ppcore.errors import UserError
from ppcore.exporter import ExportError
from ppcore.exporter.compare import Findings, Mismatch, compare_outputs, compare_predictions, compare_roughly
from ppcore.media.image import as_image
from ppcore.ops.labels import labels_of
from ppcore.processors.base import Processor
from ppcore.runtime.bundle import TensorSpec
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array, Batch, Sample, Size

SAMPLES = 4
SIZE_STEP = 64  # a multiple of every model's stride
_ATTEMPTS = 3


class Trial(NamedTuple):
    """One batch: which samples it holds, and whether its size is changed after preprocessing."""

    samples: tuple[int, ...]
    is_resized: bool = False
    is_sliced: bool = False  # it is one image of several tiles, and takes the whole path

    def __str__(self) -> str:
        if self.is_sliced:
            return "an image that is cut into tiles"
        return f"a batch of {len(self.samples)}" + (" at another size" if self.is_resized else "")


TRIALS = (Trial((0,)), Trial((1, 2, 3)), Trial((2,), is_resized=True))
_SLICED_TRIAL = Trial((0,), is_sliced=True)


def free_axes(spec: TensorSpec) -> list[int]:
    """The axes of any length, but for the batch."""
    return [axis for axis, length in enumerate(spec["shape"]) if axis and isinstance(length, str)]


def resized(batch: Batch, inputs: Mapping[str, TensorSpec]) -> Batch:
    """A batch that is cut or repeated to another length on every free axis, each by another amount."""
    changed = dict(batch)
    for name, spec in inputs.items():
        for rank, axis in enumerate(free_axes(spec), start=1):
            length = batch[name].shape[axis]
            if "float" in spec["dtype"]:
                length += rank * (-SIZE_STEP if length > 6 * SIZE_STEP else SIZE_STEP)
            else:  # tokens, of which a model may take no more
                length += -1 if length > 1 else 1
            changed[name] = changed[name].take(range(length), axis, mode="wrap")
    return changed


def nudged(values: Array, attempt: int) -> Array:
    """The values for the first attempt, and slightly different ones for each later one."""
    if not attempt:
        return values
    moved = values * np.random.default_rng(attempt).uniform(0.98, 1, values.shape)
    return moved.astype(values.dtype)


def part_of(sample: Sample, size: Size) -> Sample:
    """At most (height, width) of an image, around its first label, or else its centre."""
    image = as_image(sample.get("image", sample.get("im_file")), stretch="auto")
    boxes = labels_of(sample).boxes
    extent = np.array(image.shape[:2])
    centre = boxes[0].reshape(2, 2).mean(axis=0)[::-1] if len(boxes) else extent / 2
    top, left = np.clip(centre - np.divide(size, 2), 0, np.maximum(extent - size, 0)).astype(int)
    return {"image": image[top : top + size[0], left : left + size[1]].copy()}


def run_trials(file: str, trials: Sequence[Trial], check: Callable[[Trial, int], Findings]) -> Findings:
    """Pass each trial to `check`, with the number of the attempt.

    Rounding can tip a near tie in a top-k or in NMS, which changes the answer a lot. Nudging the input
    undoes a tie but not a fault, so a trial has failed only if it fails at every attempt.
    """
    findings = Findings()
    for trial in trials:
        faults = []
        for attempt in range(_ATTEMPTS):
            try:
                findings.add(check(trial, attempt))
                break
            except Mismatch as mismatch:
                faults.append(mismatch)
        else:
            raise ExportError(
                f"{file} does not match the model on {trial}: {faults[0]}. Nothing was written."
            )
    return findings


def _outputs(exported: Predictor, batch: Batch) -> dict[str, Array]:
    try:
        return exported.backend(batch)
    except Exception as error:  # each engine has its own
        raise Mismatch(f"it fails to run ({str(error).strip()[-400:]})") from error


class ParityChecker:
    """Holds a model's own answers, and checks each format against them."""

    def __init__(self, model: Predictor, samples: Sequence[Sample], inputs: Mapping[str, TensorSpec]) -> None:
        self.model, self.samples, self.inputs = model, samples, inputs
        self.can_resize = any(map(free_axes, inputs.values()))
        self.trials = [trial for trial in TRIALS if self.can_resize or not trial.is_resized]
        self._expected = cache(self._answer)
        self._expected_from_tiles = cache(partial(self._from_tiles, model))
        if model.slicing:  # a whole image would show such a model nothing, and take long in tiles
            height, width = model.slicing.tile
            self.samples = [part_of(sample, (height, width)) for sample in samples]
            part = part_of(samples[0], (height, width * 3 // 2))["image"]
            self._wide = part.take(range(width * 3 // 2), axis=1, mode="wrap")

    def check(self, file: str, exported: Predictor) -> Findings:
        """Each side uses its own pre- and post-processing, so the bundle's description is checked too."""
        trials = [*self.trials, _SLICED_TRIAL] if self.model.slicing else self.trials
        return run_trials(file, trials, partial(self._compare, exported))

    def check_roughly(self, file: str, exported: Predictor, tolerance: float) -> Findings:
        """For a format that rounds in its own way, and so may keep other boxes."""

        def compare(trial: Trial, attempt: int) -> Findings:
            given = _outputs(exported, self._batch(exported.processor, trial, attempt))
            return compare_roughly(self._expected(trial, attempt)[0], given, tolerance)

        return run_trials(file, self.trials, compare)

    def at_static_size(self, size: Size, inputs: Mapping[str, TensorSpec]) -> "ParityChecker":
        """One whose model sees every image at this size, as a graph with these inputs does."""
        model = Predictor(self.model.processor.with_static_size(size), self.model.backend)
        return ParityChecker(model, self.samples, inputs)

    def _compare(self, exported: Predictor, trial: Trial, attempt: int) -> Findings:
        if trial.is_sliced:
            return compare_predictions(
                self._expected_from_tiles(attempt), self._from_tiles(exported, attempt)
            )
        outputs, predictions = self._expected(trial, attempt)
        batch = self._batch(exported.processor, trial, attempt)
        given = _outputs(exported, batch)
        findings = compare_outputs(outputs, given)
        for pair in zip(predictions, exported.processor.postprocess(given, batch), strict=True):
            findings.add(compare_predictions(*pair))
        return findings

    def _from_tiles(self, predictor: Predictor, attempt: int) -> object:
        one_by_one = Predictor(predictor.processor, predictor.backend)  # so that both sides pad alike
        return next(one_by_one.run([{"image": nudged(self._wide, attempt)}]))

    def _answer(self, trial: Trial, attempt: int) -> tuple[dict[str, Array], Sequence[object]]:
        batch = self._batch(self.model.processor, trial, attempt)
        outputs = self.model.backend(batch)
        for name, array in outputs.items():
            if np.isnan(array).any():
                raise UserError(f"The model's own {name} hold NaN. Export an earlier checkpoint.")
        return outputs, self.model.processor.postprocess(outputs, batch)

    def _batch(self, processor: Processor, trial: Trial, attempt: int) -> Batch:
        batch = processor.preprocess([self.samples[index] for index in trial.samples])
        if trial.is_resized:
            batch = resized(batch, self.inputs)
        signals = [
            name for name, spec in self.inputs.items() if "float" in spec["dtype"] and len(spec["shape"]) > 2
        ]
        return batch | {name: nudged(batch[name], attempt) for name in signals}
