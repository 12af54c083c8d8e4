"""Giving each image one class."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from ppcore.config import register
from ppcore.config.plan import Plan
from ppcore.data.checking.checked import CheckedSet, log_problems
from ppcore.data.checking.problems import Cause
from ppcore.data.classes import CLASS_SETTINGS, ClassChanges, Name, distinct_names, listed, note_left_out
from ppcore.data.classification.images import ClassedImages, classed_image
from ppcore.data.classification.source import ClassFolder, check_classes, with_changes
from ppcore.data.reader import Reader
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.processors.classification import ImageClassProcessor
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.base import Facts, Task, split_sources
from ppcore.tasks.classification.evaluation import ImageClassEvaluator
from ppcore.tasks.classification.output import ClassOutput
from ppcore.tasks.image_output import OutputOptions
from ppcore.tasks.unlabelled import new_images

log = logging.getLogger(__name__)

_REMEMBERED = 32  # training images, by which a model knows its own set again


@register
class ImageClassificationTask(Task):
    """Image classification, scored by accuracy and macro F1.

    Args:
        class_names: The classes, in order. Unset, they come from the checkpoint or the data.
        keep_classes: Use only these classes of the data.
        drop_classes: Leave these out.
        rename_classes: New names by old, as in `{lorry: truck}`. Keeping and dropping go by the new ones.
        merge_classes: The old names for each new one, as in `{vehicle: [car, bus]}`.
        balance_classes: Weigh each class alike in the loss and in choosing the best checkpoint, however few
            photos it has.
    """

    __shared__ = ("class_names", *CLASS_SETTINGS, "balance_classes")
    score = "accuracy"
    gives_verdicts = True
    slim_settings: ClassVar = {"freeze": None}  # a backbone that is cut or rounded must learn again

    def __init__(
        self,
        class_names: Sequence[str] | None = None,
        keep_classes: Sequence[Name] | None = None,
        drop_classes: Sequence[Name] | None = None,
        rename_classes: Mapping[Name, Name] | None = None,
        merge_classes: Mapping[Name, Sequence[Name]] | None = None,
        balance_classes: bool = True,
    ) -> None:
        self.balance_classes = balance_classes
        self.class_names = distinct_names(class_names or ())
        self.class_changes = ClassChanges.of(keep_classes, drop_classes, rename_classes, merge_classes)

    @property
    def selection_score(self) -> str:
        return "balanced_accuracy" if self.balance_classes else self.score

    @classmethod
    def data_settings(cls, paths: Sequence[Path]) -> dict[str, Any]:
        sets = split_sources("ClassFolder", paths, check_classes(paths))
        return {**sets, "num_classes": None, "class_names": None}

    def load(self, source: Any, facts: Facts | None) -> ClassedImages:
        images, place = self._split(source, facts)
        if not (names := facts["class_names"] if facts else self.class_names):
            return images
        unknown = _unknown(images, names)
        if facts and sum(unknown.values()) < len(images):
            note_left_out(unknown, "images", names, place)
        else:
            _refuse(unknown, names, place)
        return images.relabelled(images.class_names, names)

    def check(self, sources: Mapping[str, Any]) -> CheckedSet:
        return with_changes(_class_folder(next(iter(sources.values()))).check(), self.class_changes)

    def require_known_classes(self, source: Any, facts: Facts) -> None:
        images, place = self._split(source, facts)
        _refuse(_unknown(images, facts["class_names"]), facts["class_names"], place)

    def _split(self, source: Any, facts: Facts | None) -> tuple[ClassedImages, str]:
        checked = _class_folder(source).check()
        checked.raise_errors()
        self.class_changes.check_names(checked.class_names, facts, checked.place)
        checked = with_changes(checked, self.class_changes.over(facts))
        problems = list(checked.problems)
        wanted = [*checked.splits] if source.split == "all" else [source.split]
        known = set((facts or {}).get("learnt_from", ()))
        is_new = known and known.isdisjoint(i.image_id for s in checked.splits.values() for i in s.images)
        if wanted == ["val"] and is_new and checked.is_unsplit:
            log.info(
                "The model did not learn from %s, so none of it is held back from scoring.", checked.place
            )
            wanted = [name for name in checked.splits if name != "test"]
            problems = [p for p in problems if p.cause not in (Cause.HELD_OUT, Cause.CLASS_NOT_IN_SPLIT)]
        log_problems(p for p in problems if source.split != "all" or p.cause is not Cause.HELD_OUT)
        images = {image.path: image for name in wanted for image in checked.split(name).images}
        if not images:
            raise UserError(f"{checked.place}: {source.split} has no image of the classes that are kept.")
        split = ClassedImages.of(list(images.values()), checked.class_names)
        return replace(split, thumbnails=checked.thumbnails()), checked.place

    def learn_facts(self, dataset: ClassedImages, plans: Mapping[str, Plan]) -> Facts:
        counts = dataset.counts()
        if len(used := [name for name, count in counts.items() if count]) < 2:
            raise UserError(
                f"{plans['TrainDataset'].origin}: every training image has the class '{used[0]}'. Add images "
                "of another, or name the folder that holds a folder for each class."
            )
        log.info("The %d classes are %s.", len(counts), listed([f"{k} ({n})" for k, n in counts.items()]))
        return {
            "class_names": list(dataset.class_names),
            **self.class_changes.as_facts(),
        }

    def contents(self, dataset: ClassedImages, facts: Facts) -> Sequence[object]:
        return [image.image_id for image in dataset.images]

    def split_facts(self, source: ClassFolder) -> Facts:
        return {"split_by": source.split_by}

    def also_learnt(self, source: Any, facts: Facts) -> Facts:
        with suppress(UserError):  # whatever needs the data will say so
            more = _ids_to_remember(self._split(source, facts)[0])
            return {"learnt_from": sorted({*facts.get("learnt_from", ()), *more})}
        return {}

    def stated_facts(self, sources: Mapping[str, Any], plans: Mapping[str, Plan]) -> Facts:
        names: Sequence[str] = self.class_names
        if not names and (source := sources.get("TrainDataset") or sources.get("EvalDataset")):
            names = self.load(source, None).class_names
        count = plans["architecture"].arguments.get("num_classes", 2)
        return {"class_names": list(names or (f"class {index}" for index in range(count)))}

    def model_settings(self, facts: Facts) -> dict[str, Any]:
        return {"num_classes": len(facts["class_names"])}

    def processor(self, model: Any, reader: Reader, facts: Facts) -> ImageClassProcessor:
        plain = ImageClassProcessor(reader.sample_transforms, reader.batch_transforms, facts["class_names"])
        return self.with_threshold(plain, facts) if "threshold" in facts else plain

    def with_threshold(self, processor: Any, facts: Facts) -> ImageClassProcessor:
        return replace(processor, good_classes=facts["good_classes"], reject_threshold=facts["threshold"])

    def for_training(self, dataset: ClassedImages, facts: Facts) -> ClassedImages:
        return dataset.balanced() if self.balance_classes else dataset

    def output_writer(self, predictor: Predictor, facts: Facts, options: OutputOptions) -> ClassOutput:
        return ClassOutput(predictor, options)

    def add_unlabelled(
        self, labelled: ClassedImages, path: Path, teacher: Predictor, known: Sequence[ClassedImages]
    ) -> ClassedImages:
        guessed = [
            classed_image(file, 0, pixels.shape[:2], teacher.predict(pixels).class_id)
            for file, pixels in new_images(
                path, teacher, (image.path for each in known for image in each.images)
            )
        ]
        return replace(labelled, images=[*labelled.images, *guessed])

    def evaluator(self, dataset: ClassedImages, facts: Facts) -> ImageClassEvaluator:
        return ImageClassEvaluator(dataset, facts)


def _class_folder(source: Any) -> ClassFolder:
    if not isinstance(source, ClassFolder):
        raise UserError(
            f"An image classifier reads a ClassFolder, not {type(source).__name__}. Pass --data FOLDER."
        )
    return source


def _ids_to_remember(dataset: ClassedImages) -> list[Any]:
    return sorted({image.image_id for image in dataset.images})[:_REMEMBERED]


def _unknown(images: ClassedImages, class_names: Sequence[str]) -> dict[str, int]:
    return {name: count for name, count in images.counts().items() if count and name not in class_names}


def _refuse(unknown: Mapping[str, int], class_names: Sequence[str], place: str) -> None:
    raise_together(
        f"{place}: {count} images have the class '{name}', and the model has {listed(class_names)}."
        f"{did_you_mean(name, class_names)} Name it in rename_classes or drop_classes."
        for name, count in unknown.items()
    )
