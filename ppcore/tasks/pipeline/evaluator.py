"""Following each labelled object through a pipeline's stages, to see where it is lost."""

import logging
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.attributes import attribute_names, objects_to_cut, values_of
from ppcore.errors import UserError
from ppcore.metrics.spotting import match_objects, overlaps
from ppcore.processors.transforms import image_of
from ppcore.runtime.pipeline import Photo, Pipeline, Stage, without_blanks
from ppcore.structures import Array, Detections
from ppcore.structures.answers import is_blank
from ppcore.tasks.evaluation import Evaluator
from ppcore.tasks.pipeline.evaluation import Fate, PipelineEvaluation, Reading, Tally

log = logging.getLogger(__name__)

_INSIDE = 0.7  # the share of an object that an earlier stage's box must hold, for a later one to find it


@dataclass(frozen=True)
class _Finder:
    """A stage that finds objects."""

    route: Sequence[Stage]  # from the first stage to this one
    readers: Sequence[Stage]  # those that answer for its objects, and that the labels have the truth for
    is_rotated: bool

    @property
    def stage(self) -> Stage:
        return self.route[-1]

    def objects_in(self, prediction: Detections) -> Detections:
        for stage in self.route[1:]:
            parts = [each for each in prediction.data.get(stage.name, ()) if each is not None]
            prediction = Detections.concatenate(parts or [prediction[:0]])
        return prediction


class PipelineEvaluator(Evaluator):
    """It takes the predictions of `pipeline.keeping_blanks()`.

    Args:
        first: The first stage's name.
        attributes: By stage, the attribute of the labelled objects that has its truth.
        rotated: The stages that find rotated boxes.
    """

    def __init__(
        self,
        dataset: LabelledImages,
        pipeline: Pipeline,
        first: str,
        attributes: Mapping[str, str],
        rotated: Set[str],
    ) -> None:
        super().__init__(dataset)
        self.pipeline, self.attributes, self.rotated = pipeline, attributes, rotated
        self.finders = list(self._finders_from([Stage(first, pipeline.first, later=pipeline.stages)]))
        self.tallies = {finder.stage.name: Tally() for finder in self.finders}
        if not self.finders:
            raise UserError("No object of the data is of a class that the pipeline finds. Check --data.")

    def update(self, index: int, prediction: Detections) -> None:
        image, whole = self.dataset.images[index], self.pipeline.processor.select(prediction)
        final, pixels = without_blanks(self.pipeline.stages, whole), None
        for finder in self.finders:
            is_own = self._is_of(finder.stage, image)
            if pixels is None and finder.readers and is_own.any():
                pixels = image_of(self.dataset[index], self.pipeline.processor.stretch)
            self._follow(finder, image, is_own, pixels, whole, final)

    def result(self) -> PipelineEvaluation:
        return PipelineEvaluation.of_tallies(self.tallies, self.pipeline.processor.stretch)

    def _finders_from(self, route: Sequence[Stage]) -> Iterator[_Finder]:
        stage = route[-1]
        if any(self._is_of(stage, image).any() for image in self.dataset.images):
            answering = (each for each in stage.later if not each.predictor.processor.finds_objects)
            readers = [each for each in answering if self._has_truth(stage, each)]
            yield _Finder(route, readers, any(each.name in self.rotated for each in route))
        else:
            log.warning("The stage %s is not scored by itself, as no object is of its classes.", stage.name)
        for later in (each for each in stage.later if each.predictor.processor.finds_objects):
            if later.predictor.keypoint_names:
                log.warning(
                    "The keypoints of the stage %s are not scored. Evaluate its model alone.", later.name
                )
            else:
                yield from self._finders_from([*route, later])

    def _is_of(self, stage: Stage, image: LabelledImage) -> Array:
        """[N] bool: the labelled objects that a stage should find."""
        names = getattr(stage.predictor.processor, "classes", None) or stage.predictor.class_names
        return np.array([name in names for name in self.dataset.class_names], bool)[image.class_ids]

    def _has_truth(self, finder: Stage, reader: Stage) -> bool:
        name = self.attributes[reader.name]
        if any(
            any(np.array(values_of(image, name), object)[self._is_of(finder, image)])
            for image in self.dataset.images
        ):
            return True
        known = attribute_names(self.dataset)
        fix = f"Set the stage's attribute to one of {', '.join(known)}." if known else "Label it."
        log.warning(
            "The stage %s is not scored, as no object has the attribute %s. %s", reader.name, name, fix
        )
        return False

    def _follow(
        self,
        finder: _Finder,
        image: LabelledImage,
        is_own: Array,
        pixels: Any,
        whole: Detections,
        final: Detections,
    ) -> None:
        truth = objects_to_cut(image, self.dataset.class_names, rotated=finder.is_rotated)[is_own]
        is_ignored = (image.crowd | image.difficult)[is_own]
        found, unfiltered = finder.objects_in(final), finder.objects_in(whole)
        partners, false_alarms = match_objects(found, truth, is_ignored)
        before_dropping = match_objects(unfiltered, truth, is_ignored).partners

        labels, from_truth = {}, {}
        for reader in finder.readers if len(truth) else ():
            values = values_of(image, self.attributes[reader.name])
            labels[reader.name] = own = np.array(values, object)[is_own]
            (from_truth[reader.name],) = reader.answer([Photo(pixels, truth, own.astype(bool) & ~is_ignored)])

        tally = self.tallies[finder.stage.name]
        tally.false_alarms += false_alarms
        for row in np.flatnonzero(~is_ignored).tolist():
            partner, one = partners[row], truth[row]
            readings = [
                Reading.of(
                    each.name,
                    labels[each.name][row],
                    None if partner < 0 else found.data[each.name][partner],
                    from_truth[each.name][row],
                )
                for each in finder.readers
                if each.takes(one)[0]
            ]
            if partner >= 0:
                loss = None
            elif before_dropping[row] >= 0:
                loss = _dropping_stage(finder, unfiltered[before_dropping[row]]), "dropped"
            else:
                loss = _missing_stage(finder, whole, one), "missed"
            tally.fates.append(Fate(image.path, one, loss, readings))


def _dropping_stage(finder: _Finder, one: Detections) -> str:
    """A required stage of the object's own, or else of what it was found in."""
    own = (each for each in finder.stage.later if each.required and is_blank(one.data[each.name][0]))
    above = (
        each
        for stage in finder.route[:-1]
        for each in stage.later
        if each.required and each is not finder.stage
    )
    return next(own, next(above, finder.stage)).name


def _missing_stage(finder: _Finder, prediction: Detections, one: Detections) -> str:
    """The earliest that found nothing around the object."""
    for depth, next_stage in enumerate(finder.route[1:], 1):
        around = _Finder(finder.route[:depth], (), False).objects_in(prediction)
        shared, _, area = overlaps(around[next_stage.takes(around)], one)
        if not (shared >= _INSIDE * area).any():
            return finder.route[depth - 1].name
    return finder.stage.name
