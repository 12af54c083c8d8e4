"""Models in a chain: each later stage runs on the crops of what an earlier one has found."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from ppcore.media.frames import Frame
from ppcore.processors.top_down import TopDownAffine, object_at
from ppcore.processors.transforms import image_of
from ppcore.runtime.predictor import Predictor
from ppcore.runtime.wrappers import Tracked
from ppcore.structures import Array, Batch, Detections, Sample
from ppcore.structures.answers import is_blank, moved_answer
from ppcore.structures.crops import Cut
from ppcore.tracking.base import Tracker
from ppcore.tracking.voting import Ballots

CROPS_PER_BATCH = 8


class Photo(NamedTuple):
    """An image, its objects, and which of those are to be looked at."""

    image: Array
    found: Detections
    wanted: Array  # [N] bool


@dataclass(frozen=True)
class Stage:
    """A model that runs on crops, with the stages that run on what it finds in turn.

    The settings are those of `StageSettings`.
    """

    name: str
    predictor: Predictor
    classes: Sequence[str] | None = None
    margin: float = 0.0
    required: bool = False
    every: int | None = None
    later: Sequence["Stage"] = ()

    def takes(self, found: Detections) -> Array:
        """[N] bool: the objects of its classes."""
        if self.classes is None:
            return np.ones(len(found), bool)
        return np.array([name in self.classes for name in found.class_names], bool)[found.class_ids]

    def answer(self, photos: Sequence[Photo]) -> list[Array]:
        """For each photo, a column with an answer for each object, or None where this stage did not run."""
        places = [
            (number, row)
            for number, (_, found, wanted) in enumerate(photos)
            for row in np.flatnonzero(wanted & self.takes(found)).tolist()
        ]
        images = [photos[number].image for number, _ in places]
        objects = [photos[number].found[row] for number, row in places]
        cuts_itself = any(
            isinstance(step, TopDownAffine) for step in self.predictor.processor.sample_transforms
        )
        answers = (self._answer_in_photos if cuts_itself else self._answer_on_crops)(images, objects)
        if self.later:  # they cut from the photo too, so that a margin may reach beyond this crop
            inner = [
                Photo(image, each, np.ones(len(each), bool))
                for image, each in zip(images, answers, strict=True)
            ]
            answers = with_answers(self.later, inner)
        columns = [np.full(len(photo.found), None, object) for photo in photos]
        for (number, row), answer in zip(places, answers, strict=True):
            columns[number][row] = answer
        return columns

    def walk(self) -> Iterator["Stage"]:
        """This stage and all the later ones."""
        yield self
        for stage in self.later:
            yield from stage.walk()

    def with_each(self, change: Callable[["Stage"], "Stage"]) -> "Stage":
        """With this stage and all the later ones changed."""
        return change(replace(self, later=[stage.with_each(change) for stage in self.later]))

    def _answer_on_crops(self, images: Sequence[Array], objects: Sequence[Detections]) -> list[Any]:
        cuts = [
            each.cuts(image.shape[:2], self.margin)[0] for image, each in zip(images, objects, strict=True)
        ]
        answers = self._predict(map(self.predictor.processor.sample, map(Cut.pixels, cuts, images)))
        return [
            moved_answer(answer, cut.to_image, image.shape[:2], turns=cut.is_rotated)
            for answer, image, cut in zip(answers, images, cuts, strict=True)
        ]

    def _answer_in_photos(self, images: Sequence[Array], objects: Sequence[Detections]) -> list[Any]:
        """A top-down keypoint model looks around each box, as it did in training."""
        pairs = zip(images, objects, strict=True)
        return self._predict(
            {"image": image, **object_at(each.boxes[0], self.margin)} for image, each in pairs
        )

    def _predict(self, samples: Iterable[Sample]) -> list[Any]:
        model = self.predictor.for_selection()
        whole = model.run(samples) if model.slicing else _run_alike_together(model, samples)
        return list(map(model.processor.select, whole))


def _run_alike_together(model: Predictor, samples: Iterable[Sample]) -> list[Any]:
    """Only inputs of one shape share a batch: with padding, an answer would depend on the other crops."""
    waiting: dict[object, dict[int, Batch]] = defaultdict(dict)
    answers: dict[int, Any] = {}

    def run(shapes: object) -> None:
        parts = waiting.pop(shapes)
        first, *others = parts.values()
        batch = {key: np.concatenate([part[key] for part in (first, *others)]) for key in first}
        answers.update(zip(parts, model.run_batch(batch), strict=True))

    for index, sample in enumerate(samples):
        batch = model.processor.preprocess([sample])
        waiting[tuple(array.shape for array in batch.values())][index] = batch
        fullest = max(waiting, key=lambda shapes: len(waiting[shapes]))
        if len(waiting[fullest]) >= model.batch_size or len(waiting) > model.batch_size:
            run(fullest)
    for shapes in list(waiting):
        run(shapes)
    return [answers[index] for index in range(len(answers))]


def with_answers(stages: Sequence[Stage], photos: Sequence[Photo]) -> list[Detections]:
    """Each photo's objects, with a column of `data` for each stage."""
    columns = {stage.name: stage.answer(photos) for stage in stages}
    return [
        replace(photo.found, data=photo.found.data | {name: each[number] for name, each in columns.items()})
        for number, photo in enumerate(photos)
    ]


def without_blanks(stages: Sequence[Stage], found: Detections) -> Detections:
    """Less the objects on which a required stage ran, and read or found nothing."""
    is_kept, data = np.ones(len(found), bool), dict(found.data)
    for stage in stages:
        if stage.later:
            inner = (None if each is None else without_blanks(stage.later, each) for each in data[stage.name])
            data[stage.name] = np.fromiter(inner, object)
        if stage.required:
            is_kept &= np.array([each is None or not is_blank(each) for each in data[stage.name]], bool)
    return replace(found, data=data)[is_kept]


class Pipeline(Predictor):
    """A detector, whose processor and options are the pipeline's, and the stages that follow it.

    The later stages run on the objects that the detector's threshold lets through.
    """

    def __init__(self, first: Predictor, stages: Sequence[Stage]) -> None:
        vars(self).update(vars(first))
        self._first, self.stages = first, stages
        self._thresholds: Sequence[Any] = (None,)

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        """Those of the first stage that has any."""
        named = (stage.predictor.keypoint_names for top in self.stages for stage in top.walk())
        return super().keypoint_names or next(filter(None, named), ())

    @property
    def first(self) -> Predictor:
        """The detector alone, with whatever has been set on the pipeline."""
        first = copy(self._first)
        vars(first).update({name: vars(self)[name] for name in vars(first) if name in vars(self)})
        return first

    def run(self, samples: Iterable[Sample]) -> Iterator[Detections]:
        images: deque[Array] = deque()

        def decoded(sample: Sample) -> Sample:
            images.append(image := image_of(sample, self.processor.stretch))
            return sample | {"image": image}

        found = self.first.run(map(decoded, samples))
        photos = (Photo(images.popleft(), each, self._reported(each)) for each in found)
        while chunk := list(islice(photos, self.batch_size)):
            yield from (without_blanks(self.stages, each) for each in with_answers(self.stages, chunk))

    def keeping_blanks(self) -> "Pipeline":
        """One in which no stage is required."""
        return Pipeline(
            self.first, [stage.with_each(partial(replace, required=False)) for stage in self.stages]
        )

    def covering(self, *thresholds: Any) -> Self:
        changed = copy(self)
        changed._thresholds = thresholds
        return changed

    def tracking(self, tracker: Tracker) -> Tracked:
        return _Voted(self, tracker)

    def with_networks(self, change: Callable[[Predictor], Predictor]) -> "Pipeline":
        def changed(stage: Stage) -> Stage:
            return replace(stage, predictor=change(stage.predictor))

        return Pipeline(change(self.first), [stage.with_each(changed) for stage in self.stages])

    def _reported(self, found: Detections) -> Array:
        """[N] bool: the objects that any of the thresholds lets through."""
        numbered = replace(found, data={"row": np.arange(len(found))})
        is_reported = np.zeros(len(found), bool)
        for threshold in self._thresholds:
            is_reported[self.with_options(threshold).processor.select(numbered).data["row"]] = True
        return is_reported


class _Voted(Tracked):
    """Tracks the first stage's objects. The later stages look at each now and then, and their looks vote."""

    def __init__(self, pipeline: Pipeline, tracker: Tracker) -> None:
        super().__init__(pipeline.first, tracker)
        self.stages = pipeline.stages

    def follow(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        ballots = [Ballots(2 * self.tracker.memory, stage.every) for stage in self.stages]
        for frame in super().follow(frames):
            found, data = frame.prediction, {}
            for stage, ballot in zip(self.stages, ballots, strict=True):
                is_due = ballot.due(found, frame)
                (answers,) = stage.answer([Photo(frame.image, found, is_due)])
                data[stage.name] = ballot.count(found, answers, frame.image.shape[:2])
            yield replace(
                frame, prediction=without_blanks(self.stages, replace(found, data=found.data | data))
            )
