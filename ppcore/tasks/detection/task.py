"""Finding objects in images."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.config.reflect import arguments_of
from ppcore.data.checking.checked import CheckedSet, log_problems
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.classes import CLASS_SETTINGS, UNCHANGED, ClassChanges, Name
from ppcore.data.classification.source import CLASSIFIER, holds_classes
from ppcore.data.dataset import LabelledImage, LabelledImages, ShapeKind
from ppcore.data.detection.anchors import fit_anchors, mean_best_iou
from ppcore.data.detection.image_folder import ImageFolder
from ppcore.data.detection.labelled import DetectionSource, LabelledFolder, check_folders
from ppcore.data.detection.shapes import CONFIGS, NOUNS
from ppcore.data.detection.verify.checks import check_box_sizes, check_sources, input_resize, input_sizes
from ppcore.data.reader import Reader
from ppcore.data.splits.holdout import SplitBy
from ppcore.data.splits.images import BETWEEN_SPLITS
from ppcore.errors import UserError
from ppcore.metrics.coco import read_results
from ppcore.metrics.detection import DEFAULT_THRESHOLD
from ppcore.metrics.shapes import SCORINGS
from ppcore.metrics.voc import MapType
from ppcore.ops.contours import trace_outline
from ppcore.processors.detection import DetectionProcessor
from ppcore.processors.slicing import Slicing
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Detections, Polygons
from ppcore.tasks.base import SPLIT_KEYS, Facts, Task, split_sources
from ppcore.tasks.detection.choices import DetectionRecipe
from ppcore.tasks.detection.evaluation import DetectionEvaluator, DetectionRecorder
from ppcore.tasks.detection.output import DetectionOutput
from ppcore.tasks.evaluation import Evaluation
from ppcore.tasks.image_output import OutputOptions
from ppcore.tasks.unlabelled import new_images

log = logging.getLogger(__name__)

_TILE_OVERLAP = 0.25


@register
class DetectionTask(Task):
    """Object detection.

    Args:
        metric: Which score picks the best checkpoint: COCO's `AP` or VOC's `mAP`. Both are reported.
            `auto` picks by `AP`, which does not saturate, and counts what slimming loses in `mAP`.
        map_type: How VOC's mAP integrates precision.
        class_names: The classes, in order. Unset, they come from the checkpoint or the data.
        keep_classes: Use only these classes of the data.
        drop_classes: Leave these out.
        rename_classes: New names by old, as in `{lorry: truck}`. Keeping and dropping go by the new ones.
        merge_classes: The old names for each new one, as in `{vehicle: [car, bus]}`.
        tiles: Always predict on tiles of this side, in the photo's pixels; 0 does not.
        shape: What the model learns of each object: `box`, `mask`, `rotated` or `keypoints`. Its scores
            then take the place of the boxes' in choosing the best checkpoint and in slimming.
    """

    __shared__ = ("metric", "map_type", "class_names", *CLASS_SETTINGS, "tiles", "shape")
    recipe = DetectionRecipe
    processor_settings = ("tiles",)
    default_threshold = DEFAULT_THRESHOLD
    gives_verdicts = True

    def __init__(
        self,
        metric: Literal["COCO", "VOC", "auto"] = "COCO",
        map_type: MapType = "11point",
        class_names: Sequence[str] | None = None,
        keep_classes: Sequence[Name] | None = None,
        drop_classes: Sequence[Name] | None = None,
        rename_classes: Mapping[Name, Name] | None = None,
        merge_classes: Mapping[Name, Sequence[Name]] | None = None,
        tiles: int | None = None,
        shape: ShapeKind = "box",
    ) -> None:
        if tiles and tiles < 32:
            raise ValueError(f"tiles is {tiles}. Give a side of at least 32 pixels, or 0.")
        if class_names and len(set(class_names)) < len(class_names):
            raise ValueError("class_names lists a name twice. Give each class its own.")
        self.shape: ShapeKind = shape
        self.score = self._name_for_shape("AP" if metric == "COCO" else "mAP")
        self.metric, self.map_type, self.class_names, self.tiles = metric, map_type, class_names, tiles
        self.class_changes = ClassChanges.of(keep_classes, drop_classes, rename_classes, merge_classes)

    @property
    def selection_score(self) -> str:
        return self._name_for_shape("mAP" if self.metric == "VOC" else "AP")

    def _name_for_shape(self, score: str) -> str:
        """The counterpart, for the model's shape, of the boxes' `AP` or `mAP`."""
        scoring = SCORINGS.get(self.shape)
        return f"{scoring.name}_{'AP50' if score == 'mAP' else score}" if scoring else score

    @classmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        checked = check_folders(paths)
        if checked.problems.has_errors and holds_classes(paths):
            raise UserError(
                f"{paths[0]}: gives each image a class, and has no boxes. Learn it with -c {CLASSIFIER}."
            )
        sets = split_sources("LabelledFolder", paths, checked)
        return {**sets, "TestDataset": None, "num_classes": None, "class_names": None}

    def load(self, source: Any, facts: Facts | None) -> LabelledImages:
        return self.read(source, facts, facts["class_names"] if facts else self.class_names)

    def read(self, source: Any, facts: Facts | None, names: Sequence[str] | None) -> LabelledImages:
        """With its classes numbered as in `names`, or else as the set numbers them."""
        dataset = _require_labelled(source).load(
            names, changes=self.class_changes, facts=facts, leave_out=bool(facts), shape=self.shape
        )
        if self.shape == "keypoints" and facts:
            _require_same_keypoints(dataset, facts, _require_labelled(source).check().place)
        return dataset

    def check(self, sources: Mapping[str, Any]) -> CheckedSet:
        return check_sources(
            {split: _require_labelled(source) for split, source in sources.items()}, self.class_changes
        )

    def require_known_classes(self, source: Any, facts: Facts) -> None:
        _require_labelled(source).load(facts["class_names"], changes=self.class_changes, facts=facts)

    def learn_facts(self, dataset: LabelledImages, plans: Mapping[str, Plan]) -> Facts:
        if not dataset.box_counts().any():
            raise UserError(f"{plans['TrainDataset'].origin}: no training image has a box. Check the labels.")
        self._require_fitting_head(plans)
        log_problems(_training_problems(dataset, plans, self.class_changes))
        facts = _classes_of(dataset) | _anchors_for(dataset, plans) | self.class_changes.as_facts()
        box_counts = dict(zip(dataset.class_names, dataset.box_counts().tolist(), strict=True))
        if self.shape == "keypoints" and dataset.keypoints:
            facts["keypoint_names"] = list(dataset.keypoints.names)
        return facts | {"box_counts": box_counts} | self._tile_facts()

    def contents(self, dataset: LabelledImages, facts: Facts) -> Sequence[object]:
        return [dataset.digests.get(image.path, image.path) for image in dataset.images]

    def split_facts(self, source: Any) -> Facts:
        return {"split_by": source.split_by if isinstance(source, LabelledFolder) else "auto"}

    def has_model_labels(self, dataset: LabelledImages) -> bool:
        return len(dataset.own_labelled()) < len(dataset)

    def _require_fitting_head(self, plans: Mapping[str, Plan]) -> None:
        shapes = (getattr(plan.cls, "predicts", None) for plan in plans["architecture"].walk())
        if (predicted := next(filter(None, shapes), "box")) != self.shape:
            raise UserError(
                f"{plans['architecture'].origin}: the model predicts {NOUNS[predicted]}, and shape is "
                f"{self.shape}. Set shape: {predicted}, or use -c {CONFIGS[self.shape]}."
            )

    def _tile_facts(self) -> dict[str, Any]:
        if self.tiles is None:
            return {}
        return {"tiles": {"size": [self.tiles] * 2, "overlap": _TILE_OVERLAP} if self.tiles else None}

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        facts = self._stated_classes(sources, plans) | {"split_by": "given"}
        if _head_with_auto_anchors(plans) and "TrainDataset" in sources:
            facts |= _anchors_for(self.load(sources["TrainDataset"], None), plans)
        return facts

    def _stated_classes(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> dict[str, Any]:
        if self.class_names:
            return {"class_names": list(self.class_names)}
        listed = sources.get("TestDataset")
        if isinstance(listed, ImageFolder) and (categories := listed.categories()):
            return {"class_names": list(categories), "category_ids": list(categories.values())}
        # Weights from elsewhere have all the data's classes, whichever of them are to be scored.
        changes = UNCHANGED if plans["settings"].arguments.get("weights") else self.class_changes
        for source in (sources[key] for key in ("EvalDataset", "TrainDataset") if key in sources):
            with suppress(UserError):  # weights are often used far from the data that their config names
                return _classes_of(_require_labelled(source).load(changes=changes))
        count = max(plan.arguments.get("num_classes", 0) for plan in plans["architecture"].walk()) or 80
        log.warning("Nothing names the classes, so they are numbered. Set class_names, or pass --data.")
        return {"class_names": [f"class {index}" for index in range(count)]}

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        anchors = {f"{head}.anchors": sizes for head, sizes in facts.get("anchors", {}).items()}
        points = {"num_keypoints": len(facts["keypoint_names"])} if "keypoint_names" in facts else {}
        return {"num_classes": len(facts["class_names"]), **anchors, **points}

    def processor(self, model: Any, reader: Reader, facts: Facts) -> DetectionProcessor:
        tiles = {**facts, **self._tile_facts()}.get("tiles")
        return DetectionProcessor(
            reader.sample_transforms,
            reader.batch_transforms,
            model.postprocess,
            facts["class_names"],
            facts.get("threshold", DEFAULT_THRESHOLD),
            Slicing(tiles["size"], tiles["overlap"]) if tiles else None,
            keypoint_names=facts.get("keypoint_names"),
        )

    def output_writer(self, predictor: Predictor, facts: Facts, options: OutputOptions) -> DetectionOutput:
        return DetectionOutput(predictor, facts, options)

    def add_unlabelled(
        self, labelled: LabelledImages, path: Path, teacher: Predictor, known: Sequence[LabelledImages]
    ) -> LabelledImages:
        guessed = []
        for file, pixels in new_images(
            path, teacher, (image.path for each in known for image in each.images)
        ):
            labels = _as_labels(teacher.predict(pixels), self.shape, labelled)
            guessed.append(LabelledImage.from_prediction(file, file.name, pixels.shape[:2], labels))
        return replace(labelled, images=[*labelled.images, *guessed])

    def example_input(self, facts: Facts) -> Any:
        return np.zeros((640, 640, 3), np.uint8)

    def evaluator(self, dataset: LabelledImages, facts: Facts) -> DetectionEvaluator:
        return DetectionEvaluator(dataset, self.shape, self.map_type, self.class_changes.over(facts), facts)

    def recorder(self, dataset: LabelledImages) -> DetectionRecorder:
        return DetectionRecorder(dataset, self.shape)

    def evaluate_results(self, source: Any, results: Path) -> Evaluation:
        if not isinstance(source, DetectionSource):
            return super().evaluate_results(source, results)
        try:
            dataset = source.load(needs_images=False, changes=self.class_changes)
            found = read_results(results, dataset)
        except UserError:
            # Results from elsewhere cover the published split, or all of an unsplit set.
            causes = {problem.cause for problem in source.check(needs_images=False).problems}
            if not (isinstance(source, LabelledFolder) and causes & {Cause.HELD_OUT, Cause.LEAK_SPLIT_ANEW}):
                raise
            if source.split_by in ("auto", "given"):  # or they are a model's that had another split
                other: SplitBy = "given" if source.split_by == "auto" else "image"
                return self.evaluate_results(replace(source, split_by=other), results)
            dataset = replace(source, split="all").load(needs_images=False, changes=self.class_changes)
            found = read_results(results, dataset)
        evaluator = DetectionEvaluator(
            dataset, "box", self.map_type, self.class_changes, {}, writes_results=False
        )
        return evaluator.score(found)


def _require_labelled(source: Any) -> DetectionSource:
    if not isinstance(source, DetectionSource):
        raise UserError(f"Detection needs labelled images, not {type(source).__name__}. Pass --data FOLDER.")
    return source


def _as_labels(found: Detections, shape: ShapeKind, others: LabelledImages) -> Detections:
    """With just the student's shape, held as its other labels hold it, since a collage joins them."""
    labels = Detections(found.boxes, found.scores, found.class_ids)
    if shape == "box":
        return labels
    if shape == "mask" and (masks := found.compact_masks) is not None:
        if others.has_crowd_masks:
            labels = replace(labels, polygons=Polygons.of(map(trace_outline, masks)))
        else:
            labels = replace(labels, compact_masks=masks)
        return labels[np.array([bool(patch.runs) for patch in masks], bool)]
    if shape == "rotated" and found.corners is not None:
        return replace(labels, corners=found.corners)
    if shape == "keypoints" and found.keypoints is not None and others.keypoints:
        points = np.dstack([found.keypoints[..., :2], found.keypoints[..., 2] >= 0.5])
        return replace(labels, keypoints=points, flip_order=others.keypoints.flip_order)
    raise UserError(
        f"The teacher predicts no {NOUNS[shape]}, so it cannot label the student's photos. "
        f"Choose a teacher that was trained with -c {CONFIGS[shape]}, or leave out --unlabeled."
    )


def _require_same_keypoints(dataset: LabelledImages, facts: Facts, place: object) -> None:
    own, given = facts.get("keypoint_names"), list(dataset.keypoints.names if dataset.keypoints else ())
    if own and (len(own) != len(given) or (own != given and set(own) == set(given))):
        raise UserError(
            f"{place}: has the keypoints {', '.join(given)}, and the model {', '.join(own)}. "
            "Label the same points, in the same order."
        )


def _classes_of(dataset: LabelledImages) -> dict[str, Any]:
    return {"class_names": list(dataset.class_names), "category_ids": list(dataset.category_ids)}


def _training_problems(dataset: LabelledImages, plans: Mapping[str, Plan], changes: ClassChanges) -> Problems:
    """What `ppcore check` finds beyond the faults of one source, which loading it has reported."""
    problems = Problems()
    with suppress(UserError):  # a broken EvalDataset stops only the runs that use it
        checked = check_sources(
            {split: plans[key].build() for split, key in SPLIT_KEYS.items() if key in plans}, changes
        )
        problems = Problems(*(p for p in checked.problems if p.cause in BETWEEN_SPLITS))
    check_box_sizes(dataset, input_resize(plans["TrainReader"]), problems)
    return problems


def _head_with_auto_anchors(plans: Mapping[str, Plan]) -> Plan | None:
    return next(
        (plan for plan in plans["architecture"].walk() if plan.arguments.get("anchors") == "auto"), None
    )


def _anchors_for(dataset: LabelledImages, plans: Mapping[str, Plan]) -> dict[str, Any]:
    if not (head := _head_with_auto_anchors(plans)):
        return {}
    masks = head.arguments.get("anchor_masks") or arguments_of(head.cls)["anchor_masks"].default
    is_single = ~np.concatenate([image.crowd for image in dataset.images])
    sizes = input_sizes(dataset, input_resize(plans["TrainReader"]))[is_single]
    anchors = fit_anchors(sizes, 1 + max(index for mask in masks for index in mask))
    log.info(
        "Fitted the anchors %s, with a mean IoU of %.2f.", anchors.tolist(), mean_best_iou(sizes, anchors)
    )
    return {"anchors": {head.cls.__name__: anchors.tolist()}}
