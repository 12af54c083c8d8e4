"""Placing the keypoints of an object whose box is known."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.classes import Name
from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.posed_objects import PosedObjects
from ppcore.data.reader import Reader
from ppcore.errors import UserError
from ppcore.processors.detection import DetectionProcessor
from ppcore.processors.top_down import TopDownAffine, flip_order_of
from ppcore.tasks.base import Facts, Task
from ppcore.tasks.detection.task import DetectionTask
from ppcore.tasks.pose.evaluation import PoseEvaluator

_LIMBS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_COCO_POINTS = ("nose", *(f"{side}_{limb}" for limb in _LIMBS for side in ("left", "right")))


@register
class TopDownTask(DetectionTask):
    """The keypoints of one object at a time. It is trained and scored on the labelled boxes.

    Args:
        num_classes: Always 1, as all objects are learnt alike.
        class_names: What that class is called. Unset, the data says.
        keep_classes: Use only the objects of these classes.
        drop_classes: Leave these out.
        flip_perm: The pairs of keypoints that a mirror swaps. Unset, the data says.
    """

    __shared__ = ("class_names", "keep_classes", "drop_classes", "flip_perm")  # type: ignore[assignment]
    recipe = None  # type: ignore[assignment]
    processor_settings = ()  # type: ignore[assignment]
    default_threshold = None  # type: ignore[assignment]
    gives_verdicts = False
    add_unlabelled = Task.add_unlabelled  # type: ignore[assignment]
    evaluate_results = Task.evaluate_results

    def __init__(
        self,
        num_classes: Literal[1] | None = None,
        class_names: tuple[str] | None = None,
        keep_classes: Sequence[Name] | None = None,
        drop_classes: Sequence[Name] | None = None,
        flip_perm: Sequence[Sequence[int]] | None = None,
    ) -> None:
        super().__init__(
            class_names=class_names, keep_classes=keep_classes, drop_classes=drop_classes, shape="keypoints"
        )
        self.flip_perm = flip_perm

    @classmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        return super().data_settings(paths) | {"num_joints": None, "flip_perm": None}

    def load(self, source: Any, facts: Facts | None) -> PosedObjects:
        photos = self.read(source, facts, None)
        assert photos.keypoints is not None
        try:
            order = flip_order_of(self.flip_perm, len(photos.keypoints.names)) if self.flip_perm else ()
        except ValueError as error:
            raise UserError(f"{source.check().place}: does not fit the config. {error}") from None
        objects = PosedObjects.of(photos, order)
        if not objects:
            raise UserError(f"{source.check().place}: one split has no labelled keypoint. Label some there.")
        return replace(objects, class_names=tuple(self.class_names or objects.class_names))

    def require_known_classes(self, source: Any, facts: Facts) -> None:
        """The model tells no classes apart."""

    def learn_facts(self, dataset: LabelledImages, plans: Mapping[str, Plan]) -> Facts:
        assert isinstance(dataset, PosedObjects)
        pairs = dataset.flip_pairs if self.flip_perm is None else self.flip_perm
        return {**super().learn_facts(dataset, plans), "flip_pairs": pairs}

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        count = plans["architecture"].arguments.get("num_joints")
        facts = {"split_by": "given", "flip_pairs": self.flip_perm}
        for source in (sources[key] for key in ("EvalDataset", "TrainDataset") if key in sources):
            with suppress(UserError):  # weights are often used far from the data that their config names
                objects = self.load(source, None)
                assert objects.keypoints is not None
                return facts | {
                    "class_names": list(objects.class_names),
                    "keypoint_names": list(objects.keypoints.names),
                    "flip_pairs": objects.flip_pairs if self.flip_perm is None else self.flip_perm,
                }
        if count in (None, len(_COCO_POINTS)):
            return facts | {
                "class_names": self.class_names or ["person"],
                "keypoint_names": list(_COCO_POINTS),
            }
        return facts | {
            "class_names": self.class_names or ["object"],
            "keypoint_names": [str(n + 1) for n in range(count)],
        }

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        pairs = {} if facts["flip_pairs"] is None else {"flip_perm": facts["flip_pairs"]}
        return {"num_joints": len(facts["keypoint_names"]), **pairs}

    def processor(self, model: Any, reader: Reader, facts: Facts) -> DetectionProcessor:
        if not any(isinstance(step, TopDownAffine) for step in reader.sample_transforms):
            raise UserError(
                f"{type(reader).__name__} cuts no object out. Add TopDownAffine after its Decode."
            )
        return replace(super().processor(model, reader, facts), threshold=0.0)

    def example_input(self, facts: Facts) -> Any:
        return np.zeros((256, 192, 3), np.uint8)

    def evaluator(self, dataset: LabelledImages, facts: Facts) -> PoseEvaluator:  # type: ignore[override]
        return PoseEvaluator(dataset)
