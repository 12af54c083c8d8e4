"""A data set after checking: what training will see, and what was wrong on the way."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.probe import Probe
from ppcore.data.detection.problems import Problems
from ppcore.errors import UserError, did_you_mean, raise_together

log = logging.getLogger(__name__)


@dataclass
class CheckedSet:
    """All splits share one list of class names."""

    root: Path
    format: str
    splits: dict[str, LabelledImages]
    problems: Problems
    probes: Callable[[], Mapping[str, Probe]] = dict  # by path; fetched only to compare with another set

    @property
    def class_names(self) -> tuple[str, ...]:
        return next((split.class_names for split in self.splits.values()), ())

    def raise_errors(self) -> None:
        """Stop if the set is unusable. The warnings come along, since they are often the reason."""
        if self.problems.has_errors:
            raise_together(str(problem) for problem in self.problems if problem.cause.severity != "note")

    def split(self, name: str) -> LabelledImages:
        """One split, or with `all` each image of every split once."""
        if name in self.splits:
            return self.splits[name]
        if name != "all":
            raise UserError(
                f"{self.root}: has no {name} split, only {' and '.join(self.splits)}. "
                f"Add a folder, a list or a COCO file with '{name}' in its name."
            )
        images = list(
            {image.path: image for split in self.splits.values() for image in split.images}.values()
        )
        if len({image.image_id for image in images}) < len(images):
            images = [replace(image, image_id=number) for number, image in enumerate(images)]
        return replace(next(iter(self.splits.values())), images=images)


def log_problems(problems: Problems) -> None:
    for problem in problems:
        _log_once(logging.INFO if problem.cause.severity == "note" else logging.WARNING, str(problem))


@lru_cache(maxsize=64)
def _log_once(level: int, message: str) -> None:
    """Training loads a folder once for each split."""
    log.log(level, "%s", message)


def with_classes(split: LabelledImages, class_names: Sequence[str], where: Path) -> LabelledImages:
    """The same boxes, numbered by name as a model numbers its classes."""
    if tuple(class_names) == split.class_names:
        return split
    lookup = np.array([class_names.index(name) if name in class_names else -1 for name in split.class_names])
    counts = split.box_counts()
    raise_together(
        f"{where}: {count} boxes are of the class '{name}', which the model does not have."
        f"{did_you_mean(name, class_names)} Its {len(class_names)} classes are {', '.join(class_names[:20])}"
        f"{', ...' if class_names[20:] else ''}. Rename the label, or train a model with it in class_names."
        for name, count, index in zip(split.class_names, counts, lookup, strict=True)
        if count and index < 0
    )
    images = [replace(image, class_ids=lookup[image.class_ids].astype(np.int64)) for image in split.images]
    known_ids = dict(zip(split.class_names, split.category_ids, strict=True))
    return LabelledImages(images, tuple(class_names), category_ids_for(class_names, known_ids))


def category_ids_for(class_names: Sequence[str], known: dict[str, int]) -> tuple[int, ...]:
    """The ids that a COCO file gives, and fresh ones for the rest. With none given, 0, 1, 2 and so on."""
    fresh = iter(range(max(known.values(), default=-1) + 1, 1 << 62))
    return tuple(known[name] if name in known else next(fresh) for name in class_names)
