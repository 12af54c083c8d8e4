"""Filling the memory from good photos, and finding how far a good photo that is not in it can be."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ppcore.console import show_progress
from ppcore.data.anomaly.images import InspectedImages
from ppcore.data.checking.problems import Cause, Problems
from ppcore.errors import UserError
from ppcore.metrics.verdicts import threshold_from_good
from ppcore.ops.coreset import GrowingCoreset, coreset
from ppcore.processors.anomaly import FITTED_THRESHOLD, Anomaly, AnomalyProcessor, photo_distance
from ppcore.processors.base import Processor
from ppcore.processors.slicing import Window
from ppcore.processors.transforms import image_of
from ppcore.structures import Array
from ppcore.tasks.anomaly.evaluation import AnomalyEvaluator, how_sure
from ppcore.tasks.fitting import Features, Fit, Fitter

_FOLDS = 5
_KEPT_BYTES = 2**30  # of features, between the two passes. Further photos go through the backbone twice
_UNUSUAL = 2.5  # robust standard deviations of the logarithms of the distances
_LEAST_TO_COMPARE = 8  # photos, of which one can be said to differ from the rest
_LEAST_DISTANCE = 1e-4  # below this is rounding


class _View(NamedTuple):
    """A photo or one of its tiles, with a value for each patch."""

    window: Window
    patches: Array  # [rows, columns, D] features, or [rows, columns] distances


@dataclass(frozen=True)
class MemoryFitter(Fitter):
    """Each fifth of the photos is judged by a memory of the others, so that all can be in the final one."""

    max_false_rejects: float

    def fit(self, model: Any, dataset: InspectedImages, processor: Processor, features: Features) -> Fit:
        assert isinstance(processor, AnomalyProcessor)
        photos, folds = _Photos(dataset, processor, features), dataset.folds(_FOLDS)
        width, size = model.memory.shape
        with show_progress(None, "fitting", 2 * len(dataset)) as bar:
            parts = [_remember(photos, fold, size, bar) for fold in folds]
            held_out = dict(_hold_out(photos, folds, parts, size, bar))
        views = [held_out[index] for index in range(len(dataset))]
        distances = np.array([max(photo_distance(view.patches) for view in own) for own in views])
        if np.median(distances) < _LEAST_DISTANCE:
            raise UserError(
                f"{dataset.images[0].path.parent}: most of the photos look exactly alike, so they do not "
                "show how good parts vary. Add photos of other good parts."
            )
        facts = self._calibrate(np.maximum(distances, _LEAST_DISTANCE))
        processor = replace(processor, distance_limit=facts["distance_limit"])
        problems = Problems()
        for index in _unusual(distances):
            score, usual = processor.score_of(distances[index]), processor.score_of(np.median(distances))
            problems.add(
                Cause.UNUSUAL_PHOTO, f"{dataset.images[index].path}: scores {score:.2f}, and most {usual:.2f}"
            )
        evaluation = AnomalyEvaluator(dataset, facts, is_cross_validation=True).score(
            _judged(own, processor) for own in views
        )
        memory = np.resize(
            coreset(np.concatenate(parts), size), (size, width)
        )  # a few photos' patches repeat
        return Fit({"memory": memory.T}, facts, evaluation, problems, how_sure(facts))

    def _calibrate(self, distances: Array) -> dict[str, Any]:
        """Too few photos have no rank for the share that is asked, so the limit then lies beyond them all."""
        share, found = self.max_false_rejects, threshold_from_good(distances, self.max_false_rejects)
        is_extrapolated = found.expected > share + 1e-9
        limit = (
            max(found.threshold, _log_normal_limit(distances, share)) if is_extrapolated else found.threshold
        )
        calibration = {
            "photos": len(distances),
            "max_false_rejects": share,
            "bound": found.bound,
            "is_extrapolated": is_extrapolated,
        }
        return {"distance_limit": limit, "threshold": FITTED_THRESHOLD, "calibration": calibration}


class _Photos:
    """The features of a set's photos, which are kept while they fit."""

    def __init__(self, dataset: InspectedImages, processor: AnomalyProcessor, features: Features) -> None:
        self.dataset, self.processor, self.features = dataset, processor, features
        self._kept: dict[int, list[_View]] = {}
        self._bytes = 0

    def views(self, index: int) -> list[_View]:
        if index in self._kept:
            return self._kept[index]
        image, tiles = image_of(self.dataset[index], self.processor.stretch), self.processor.slicing
        height, width = image.shape[:2]
        views = []
        for window in tiles.windows(height, width) if tiles else [(0, 0, width, height)]:
            left, top, right, bottom = window
            batch = self.processor.preprocess([{"image": image[top:bottom, left:right]}])
            views.append(_View(window, self.features(batch)[0]))
        self._bytes += sum(view.patches.nbytes for view in views)
        if self._bytes <= _KEPT_BYTES:
            self._kept[index] = views
        return views


def _remember(photos: _Photos, indices: Sequence[int], size: int, bar: tqdm) -> Array:
    memory = GrowingCoreset(size)
    for index in indices:
        for _, patches in photos.views(index):
            memory.add(patches.reshape(-1, patches.shape[2]))
        bar.update()
    return memory.points()


def _hold_out(
    photos: _Photos, folds: Sequence[Sequence[int]], parts: Sequence[Array], size: int, bar: tqdm
) -> Iterator[tuple[int, list[_View]]]:
    """Each photo's index, and its distances to a memory that is made from the other folds' `parts`."""
    for number, fold in enumerate(folds):
        memory = coreset(np.concatenate([*parts[:number], *parts[number + 1 :]]), size)
        for index in fold:
            yield index, [_View(window, _distances(own, memory)) for window, own in photos.views(index)]
            bar.update()


def _distances(patches: Array, memory: Array) -> Array:
    """What the model's `forward` would give with this [M, D] memory."""
    return 1 - (patches.reshape(-1, patches.shape[2]) @ memory.T).max(axis=1).reshape(patches.shape[:2])


def _judged(views: Sequence[_View], processor: AnomalyProcessor) -> Anomaly:
    found = [processor.judge(own, (bottom - top, right - left)) for (left, top, right, bottom), own in views]
    return processor.slicing.join([view.window for view in views], found) if processor.slicing else found[0]


def _log_normal_limit(distances: Array, share: float) -> float:
    """What this share of new photos exceeds, allowing for how little a few tell of their spread."""
    from scipy.special import stdtrit  # a bundle imports this module, and has no SciPy

    logs, count = np.log(distances), len(distances)
    return float(
        np.exp(logs.mean() + stdtrit(count - 1, 1 - share) * logs.std(ddof=1) * np.sqrt(1 + 1 / count))
    )


def _unusual(distances: Array) -> list[int]:
    """The indices of those that stand out from the rest, the farthest first."""
    if len(distances) < _LEAST_TO_COMPARE:
        return []
    logs = np.log(np.maximum(distances, _LEAST_DISTANCE))
    above = logs - np.median(logs)
    spread = max(1.4826 * np.median(np.abs(above)), 0.05)
    farthest = np.argsort(-above)[: max(5, len(above) // 20)]  # any more are a kind of good part
    return farthest[above[farthest] > _UNUSUAL * spread].tolist()
