"""Passing or failing photos, from photos of good parts alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.anomaly.images import InspectedImages
from ppcore.data.anomaly.source import LEAST_PHOTOS, AnomalyFolder, check_parts
from ppcore.data.checking.checked import CheckedSet, log_problems
from ppcore.data.checking.problems import Cause
from ppcore.data.reader import Reader
from ppcore.data.several import one_or_list
from ppcore.errors import UserError
from ppcore.processors.anomaly import FITTED_THRESHOLD, ONE_VIEW, AnomalyProcessor, HeatTiles
from ppcore.processors.transforms import Resize
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.anomaly.evaluation import LIKENESS, AnomalyEvaluator
from ppcore.tasks.anomaly.fitter import MemoryFitter
from ppcore.tasks.anomaly.output import AnomalyOutput
from ppcore.tasks.base import Facts, Task
from ppcore.tasks.image_output import OutputOptions


@register
class AnomalyTask(Task):
    """Anomaly detection, scored by the AUROC of whole photos.

    Args:
        max_false_rejects: The share of good parts that the fitted threshold may reject.
        slice_size: Also look at each photo in tiles of this side, or height and width, in its own pixels.
        overlap_ratio: The share of a tile that its neighbour covers.
    """

    __shared__ = ("max_false_rejects", "slice_size", "overlap_ratio")
    score = "AUROC"
    gives_verdicts = True
    processor_settings = __shared__

    def __init__(
        self,
        max_false_rejects: float = 0.02,
        slice_size: int | Sequence[int] | None = None,
        overlap_ratio: float = 0.1,
    ) -> None:
        if not 0 < max_false_rejects <= 0.5:
            raise ValueError(f"max_false_rejects is {max_false_rejects}. Give a share above 0, up to 0.5.")
        self.max_false_rejects = max_false_rejects
        self.tiles = None if slice_size is None else HeatTiles(slice_size, overlap_ratio)

    def slim_scores(self, dataset: InspectedImages) -> Sequence[str]:
        """Rounding raises every distance, which moves verdicts and which the AUROC does not show."""
        return [self.score, LIKENESS] if 0 < dataset.is_bad.sum() < len(dataset) else [LIKENESS]

    @classmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        checked, source = check_parts(paths), {"name": "AnomalyFolder", "path": one_or_list(paths)}
        is_held_out = any(problem.cause is Cause.HELD_OUT for problem in checked.problems)
        scored = "val" if "val" in checked.splits and not is_held_out else "unseen"
        return {"TrainDataset": {**source, "split": "train"}, "EvalDataset": {**source, "split": scored}}

    def load(self, source: Any, facts: Facts | None) -> InspectedImages:
        checked = self.check({"": source})
        checked.raise_errors()
        log_problems(checked.problems)
        if source.split == "train" and "train" not in checked.splits:
            raise UserError(
                f"{checked.place}: has no good photos to fit on. Put them in good/ or train/good/."
            )
        dataset = checked.split("all" if source.split == "unseen" else source.split)
        assert isinstance(dataset, InspectedImages)
        return replace(dataset, thumbnails=checked.thumbnails())

    def check(self, sources: Mapping[str, Any]) -> CheckedSet:
        if not isinstance(source := next(iter(sources.values())), AnomalyFolder):
            raise UserError(
                f"An anomaly model reads an AnomalyFolder, not {type(source).__name__}. Pass --data."
            )
        return source.check()

    def learn_facts(self, dataset: InspectedImages, plans: Mapping[str, Plan]) -> Facts:
        place = plans["TrainDataset"].origin
        if dataset.is_bad.any():
            raise UserError(f"{place}: has bad photos, which must not be learnt. Set its split to train.")
        if len(dataset) < LEAST_PHOTOS:
            raise UserError(
                f"{place}: has {len(dataset)} good photo(s), and a threshold takes at least {LEAST_PHOTOS} "
                "different ones. Add more: fifty are a good start."
            )
        return self._view(plans)

    def contents(self, dataset: InspectedImages, facts: Facts) -> Sequence[object]:
        return [image.image_id for image in dataset.images]

    def thumbnails(self, dataset: InspectedImages) -> Sequence[bytes]:
        """A bad photo's is blank: it was never learnt, however little its defect shows at that size."""
        pairs = zip(super().thumbnails(dataset), dataset.is_bad, strict=False)
        return [bytes(len(thumbnail)) if is_bad else thumbnail for thumbnail, is_bad in pairs]

    def split_facts(self, source: AnomalyFolder) -> Facts:
        return {"split_by": source.split_by}

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        return self._view(plans)

    def _view(self, plans: Mapping[str, Plan]) -> Facts:
        """How the model sees a photo, which must never change once it is fitted."""
        tiles = self.tiles and [list(self.tiles.tile), self.tiles.overlap_ratio]
        return {"input_sizes": _input_sizes(plans["EvalReader"].build()), "tiles": tiles}

    def fitter(self) -> MemoryFitter:
        return MemoryFitter(self.max_false_rejects)

    def processor(self, model: Any, reader: Reader, facts: Facts) -> AnomalyProcessor:
        tiles = HeatTiles(*facts["tiles"]) if facts["tiles"] else None
        is_resized = facts["input_sizes"] != _input_sizes(reader)
        if is_resized or (self.tiles and (not tiles or self.tiles.tile != tiles.tile)):
            raise UserError(f"This is not how the model was fitted. {ONE_VIEW}")
        limit, threshold = facts.get("distance_limit", 1.0), facts.get("threshold", FITTED_THRESHOLD)
        return AnomalyProcessor(reader.sample_transforms, reader.batch_transforms, limit, threshold, tiles)

    def evaluator(self, dataset: InspectedImages, facts: Facts) -> AnomalyEvaluator:
        return AnomalyEvaluator(dataset, facts)

    def output_writer(self, predictor: Predictor, facts: Facts, options: OutputOptions) -> AnomalyOutput:
        return AnomalyOutput(predictor, options)


def _input_sizes(reader: Reader) -> list[list[int]]:
    """What each `Resize` makes of a square."""
    return [list(step.size_for(1, 1)) for step in reader.sample_transforms if isinstance(step, Resize)]
