"""A data set after checking: what training will see, and what was wrong on the way."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress
from pathlib import Path

import numpy as np

from ppcore.data.checking.probe import ImageProbe
from ppcore.data.checking.problems import Cause, Problem, Problems
from ppcore.data.classes import listed, note_left_out
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.structures import Array

log = logging.getLogger(__name__)

NO_LABELS = "none"
"""The format of a folder in which nothing is labelled."""


class NoLabelsError(UserError):
    """A folder has no labels, as opposed to labels that cannot be read."""


@dataclass
class CheckedSet:
    """All splits share one list of class names."""

    root: Path
    format: str
    splits: dict[str, LabelledImages]
    problems: Problems
    probes: Callable[[], Mapping[str, ImageProbe]] = dict  # by path; fetched only to compare with another set
    parts: Sequence[tuple[Path, Sequence[str]]] = ()  # the root and classes of each set that was joined

    @property
    def place(self) -> str:
        return " + ".join(str(root) for root, _ in self.parts) or str(self.root)

    @property
    def class_names(self) -> tuple[str, ...]:
        return next((split.class_names for split in self.splits.values()), ())

    @property
    def is_unsplit(self) -> bool:
        """Whether ppcore has held out all of its validation split."""
        return sum(p.count for p in self.problems if p.cause is Cause.HELD_OUT) == max(len(self.parts), 1)

    def digests(self) -> dict[Path, int]:
        """Of each image's bytes."""
        return {Path(path): probe.digest for path, probe in self.probes().items()}

    def thumbnails(self) -> dict[Path, bytes]:
        return {Path(path): probe.facts.thumbnail for path, probe in self.probes().items()}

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
                f"{self.place}: has no {name} split, only {' and '.join(self.splits)}. "
                f"Add a folder, a list or a COCO file with '{name}' in its name."
            )
        images = list(
            {image.path: image for split in self.splits.values() for image in split.images}.values()
        )
        return replace(next(iter(self.splits.values())), images=with_distinct_ids(images))


def with_distinct_ids(images: list[LabelledImage]) -> list[LabelledImage]:
    """Splits may each count their images from the start."""
    if len({image.image_id for image in images}) == len(images):
        return images
    return [replace(image, image_id=number) for number, image in enumerate(images)]


def log_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        log_once(logging.INFO if problem.cause.severity == "note" else logging.WARNING, problem.in_brief())


@contextmanager
def hiding_problems() -> Iterator[None]:
    """For work that only borrows a few samples of a set, and that its problems do not touch."""
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled
        log_once.cache_clear()


@lru_cache(maxsize=64)
def log_once(level: int, message: str) -> None:
    """Training loads a folder once for each split."""
    log.log(level, "%s", message)


def with_classes(
    split: LabelledImages, class_names: Sequence[str], where: object, *, leave_out: bool = False
) -> LabelledImages:
    """The same boxes, numbered by name as a model numbers its classes.

    Those of other classes are refused. With `leave_out` they are named and dropped, unless they are all.
    """
    if tuple(class_names) == split.class_names:
        return split
    counts = dict(zip(split.class_names, split.box_counts().tolist(), strict=True))
    unknown = {name: count for name, count in counts.items() if count and name not in class_names}
    if leave_out and sum(unknown.values()) < sum(counts.values()):
        note_left_out(unknown, "boxes", class_names, where)
    else:
        raise_together(
            f"{where}: {count} boxes are of the class '{name}', which the model does not have."
            f"{did_you_mean(name, class_names)} Its {len(class_names)} classes are {listed(class_names)}. "
            "Name it in rename_classes or drop_classes, or train a model with it in class_names."
            for name, count in unknown.items()
        )
    return relabelled(split, split.class_names, class_names)


def relabelled(
    split: LabelledImages, labels: Sequence[str | None], class_names: Sequence[str]
) -> LabelledImages:
    """With each class under its new label, and less the boxes whose label is not in `class_names`."""
    numbers: dict[str | None, int] = {name: index for index, name in enumerate(class_names)}
    lookup = np.array([numbers.get(label, -1) for label in labels], np.int64)
    images = [_renumbered(image, lookup[image.class_ids]) for image in split.images]
    ids = {label or "": number for label, number in reversed([*zip(labels, split.category_ids, strict=True)])}
    return replace(
        split, images=images, class_names=tuple(class_names), category_ids=category_ids_for(class_names, ids)
    )


def _renumbered(image: LabelledImage, class_ids: Array) -> LabelledImage:
    if (kept := class_ids >= 0).all():
        return replace(image, class_ids=class_ids)
    columns = {name: getattr(image, name)[kept] for name in ("boxes", "difficult", "crowd", "areas")}
    shapes = image.shapes and {**image.shapes, **image.objects[kept].extras}
    packed = tuple(compress(image.packed_shapes, kept))
    columns["attributes"] = tuple(compress(image.attributes, kept))
    return replace(image, class_ids=class_ids[kept], shapes=shapes, packed_shapes=packed, **columns)


def category_ids_for(class_names: Sequence[str], known: dict[str, int]) -> tuple[int, ...]:
    """The ids that a COCO file gives, and fresh ones for the rest. With none given, 0, 1, 2 and so on."""
    fresh = iter(range(max(known.values(), default=-1) + 1, 1 << 62))
    return tuple(known[name] if name in known else next(fresh) for name in class_names)
