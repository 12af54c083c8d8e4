"""The choices that suit any detector, which its recipes share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.statistics import SetStatistics
from ppcore.media.image import any_is_flat
from ppcore.tasks.recipe import Choice, Recipe
from ppcore.tasks.unlabelled import count_new_images

# Lengths are pixels at the network's input.
SMALL_OBJECT = 20  # what the small objects are scaled to: two and a half cells at stride 8
MOST_SIZE = 1280
MOST_ENLARGEMENT = 1.25
_GRID = 32

_OWN_LABELS_LAST = 0.25
_LEAST_OWN, _LEAST_OWN_SHARE = 5, 0.01  # a run that ended on fewer images would learn them by heart


class DetectionRecipe(Recipe):
    run_keys = (*Recipe.run_keys, "tiles", "stretch")

    def choose(self, dataset: LabelledImages, own: Mapping[str, Any]) -> list[Choice]:
        if all(image.crowd.all() for image in dataset.images):
            return []
        stats = SetStatistics.of(dataset)
        if folder := own.get("Distill.unlabeled"):  # every epoch will pass over those too
            added = count_new_images(Path(folder).expanduser(), (image.path for image in dataset.images))
            stats = replace(stats, images=stats.images + added)
        return [
            *self.choose_for_objects(stats, own),
            *_stretch(dataset),
            *([Choice({"RandomFlip.prob": 0}, reason)] if (reason := dataset.why_not_mirrored) else []),
            *_finish(dataset),
        ]

    @abstractmethod
    def choose_for_objects(self, stats: SetStatistics, own: Mapping[str, Any]) -> Iterator[Choice]:
        """What follows from the objects' sizes and number, which each kind of network answers differently."""


def _stretch(dataset: LabelledImages) -> Iterator[Choice]:
    """Each image's own range, since a sensor's levels drift."""
    if any_is_flat([image.path for image in dataset.images]):
        yield Choice(
            {"stretch": "auto"}, "images of 16 bits use so few of their levels that they would be flat"
        )


def _finish(dataset: LabelledImages) -> Iterator[Choice]:
    """A model's labels teach variety, and a person's then undo that model's habits."""
    own = replace(dataset, images=[dataset.images[index] for index in dataset.own_labelled()])
    forgets_a_class = ((own.box_counts() == 0) & (dataset.box_counts() > 0)).any()
    if max(_LEAST_OWN, _LEAST_OWN_SHARE * len(dataset)) <= len(own) < len(dataset) and not forgets_a_class:
        reason = f"{len(own)} images have your own labels, which are better than the model's"
        yield Choice({"TrainReader.own_labels_last": _OWN_LABELS_LAST}, reason)


def on_grid(length: float) -> int:
    return max(round(length / _GRID), 2) * _GRID
