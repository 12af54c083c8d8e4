"""The images that a person has labelled."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ppcore.data.checking.checked import CheckedSet, log_problems
from ppcore.data.checking.problems import Cause
from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.labelled import check_folders
from ppcore.data.splits.holdout import SplitBy
from ppcore.errors import UserError

log = logging.getLogger(__name__)

_OF_TRAINING = (Cause.HELD_OUT, Cause.CLASS_NOT_IN_SPLIT, Cause.LEAK, Cause.MODEL_LABELLED, Cause.AGREEMENT)


def read_labelled(paths: Sequence[Path], split_by: SplitBy = "auto") -> CheckedSet:
    """Checked, with no word of the problems that only training would have."""
    checked = check_folders(paths, split_by=split_by)
    checked.raise_errors()
    log_problems(problem for problem in checked.problems if problem.cause not in _OF_TRAINING)
    return checked


def read_examples(paths: Sequence[Path]) -> LabelledImages:
    """Every split of these sets, less the images that are still as a model labelled them."""
    checked = read_labelled(paths)
    whole = checked.split("all")
    images = [image for image in whole.images if not image.is_model_labelled]
    if not images:
        raise UserError(
            f"{checked.place}: every image is still model-labelled, so none is an example. Correct some, "
            "or remove the mark from those that are right."
        )
    if len(images) < len(whole):
        log.info(
            "%s: %d of %d images are corrected, and are examples.", checked.place, len(images), len(whole)
        )
    return replace(whole, images=images, digests=checked.digests(), thumbnails=checked.thumbnails())


def require_fitting_format(examples: LabelledImages, label_format: str) -> None:
    """Refuse a format in which the examples' boxes would change their meaning."""
    for flag, formats in {"crowd": ["coco"], "difficult": ["coco", "voc"]}.items():
        flagged = [image.path for image in examples.images if getattr(image, flag).any()]
        if flagged and label_format not in formats:
            raise UserError(
                f"{flagged[0]}: has a box flagged as {flag}, which {label_format} would lose. "
                f"Use --format {' or '.join(formats)}."
            )
