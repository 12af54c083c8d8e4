"""One run of `ppcore check`. Paths alone need no Paddle."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from ppcore.config.loader import read_config
from ppcore.config.plan import Plan
from ppcore.config.planner import Planner
from ppcore.config.registry import register_packages
from ppcore.data.anomaly.source import INSPECTOR, check_parts, holds_good_parts
from ppcore.data.checking.checked import CheckedSet
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.classification.source import CLASSIFIER, check_classes, holds_classes
from ppcore.data.dataset import ShapeKind
from ppcore.data.detection.formats.coco_writer import write_checked_coco
from ppcore.data.detection.labelled import check_folders
from ppcore.data.detection.preview import write_previews
from ppcore.data.detection.shapes import with_shape
from ppcore.data.detection.verify.checks import check_box_sizes, check_levels, input_resize
from ppcore.data.files.survey import PADDLEOCR
from ppcore.data.ocr.lists import lists_of_lines
from ppcore.data.ocr.source import SimpleDataSet
from ppcore.data.reader import TrainReader
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.request import Request
from ppcore.processors.transforms import stretch_of
from ppcore.tasks.detection.recipe import QuickRecipe
from ppcore.tasks.recipe import Choice
from ppcore.workflows.check.result import LINES, RECOGNISER, CheckResult, has_classes

log = logging.getLogger(__name__)

_DEFAULT_CONFIG = "quick"  # whose input size and augmentation stand in when no config is named


def check_data(
    request: Request, paths: Sequence[Path], to_coco: Path | None, preview: Path | None
) -> CheckResult:
    """Check the sets at `paths`, with the request's model if it names any. Faults are not raised."""
    config, recipe = None, list[Choice]()
    try:
        if (
            request.config
            or request.weights
            or request.overrides
            or request.advanced_config
            or request.slim_config
            or (find_spec("paddle") and holds_good_parts(paths))  # it takes a network to compare the photos
        ):
            named = request.config or (None if request.weights else _config_for(paths))
            config = replace(request, config=named, data=paths or None).check()

            from ppcore.workflows.check.config import check_config

            checked, config, recipe = check_config(config)
        else:
            checked, recipe = _check_paths(paths)
    except UserError as error:
        checked = CheckedSet(paths[0] if paths else Path(), "unknown", {}, Problems())
        checked.problems.add(Cause.UNUSABLE, str(error))

    if config and not stretch_of(
        config.parts["TrainReader"].sample_transforms
    ):  # or training would see to it
        check_levels(checked)
    result = CheckResult(checked, recipe)
    if result.usable and (to_coco or preview) and (not checked.splits or has_classes(checked)):
        raise UserError("--to-coco and --preview are for detection data. Leave them out.")
    if result.usable and to_coco:
        write_checked_coco(checked, to_coco)
    if result.usable and preview:
        _preview(checked, config, recipe, preview)
    return result


def _config_for(paths: Sequence[Path]) -> str:
    if holds_good_parts(paths):
        return INSPECTOR
    checked = check_folders(paths)
    if _may_be_lines(checked) and all(map(lists_of_lines, paths)):
        return RECOGNISER
    return CLASSIFIER if checked.problems.has_errors and holds_classes(paths) else _DEFAULT_CONFIG


def _may_be_lines(checked: CheckedSet) -> bool:
    """PPOCRLabel keeps the crops that it exports beside its boxes."""
    return checked.problems.has_errors or checked.format == PADDLEOCR


def _check_paths(paths: Sequence[Path]) -> tuple[CheckedSet, list[Choice]]:
    """Without Paddle, as the default config would meet the data."""
    if holds_good_parts(paths):
        return check_parts(paths), []
    checked = check_folders(paths)
    if _may_be_lines(checked) and all(lists := list(map(lists_of_lines, paths))):
        SimpleDataSet([str(file) for files in lists for file in files]).load()
        return CheckedSet(paths[0], LINES, {}, Problems()), []
    if checked.problems.has_errors and holds_classes(paths):
        return check_classes(paths), []
    if "train" not in checked.splits:
        return checked, []
    recipe = QuickRecipe().choose(checked.splits["train"], {})
    check_box_sizes(checked.splits["train"], input_resize(_default_reader(recipe)), checked.problems)
    return checked, recipe


def _default_reader(recipe: Sequence[Choice]) -> Plan:
    register_packages("ppcore.ops", "ppcore.processors", "ppcore.data")
    chosen = {key: value for choice in recipe for key, value in choice.settings.items()}
    return Planner(read_config(_DEFAULT_CONFIG).override(chosen, "the recipe")).plan_class(TrainReader)


def _preview(
    checked: CheckedSet, config: CheckedConfig | None, recipe: Sequence[Choice], folder: Path
) -> None:
    if config:
        reader, seed = config.parts["TrainReader"], config.settings.seed
    else:
        reader, seed = _default_reader(recipe).build(), 0
    shape: ShapeKind = (config.task.shape if config else None) or "box"
    paths = write_previews(
        with_shape(next(iter(checked.splits.values())), shape, checked.place), reader, folder, seed
    )
    log.info("Drew %d augmented batches in %s", len(paths), folder)
