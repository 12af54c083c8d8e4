"""`ppcore.check`."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.api.request import Request, verb
from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.overrides import Overrides
from ppcore.config.plan import Plan
from ppcore.config.planner import Planner
from ppcore.config.registry import register_packages
from ppcore.data.checking.problems import Cause, Problem, Problems
from ppcore.data.classes import listed
from ppcore.data.classification.images import ClassedImages
from ppcore.data.classification.source import CLASSIFIER, check_classes, holds_classes
from ppcore.data.dataset import KeypointLayout, LabelledImages, ShapeKind
from ppcore.data.detection import CheckedSet, check_folders
from ppcore.data.detection.formats.coco_writer import write_checked_coco
from ppcore.data.detection.preview import write_previews
from ppcore.data.detection.shapes import CONFIGS, shape_counts, shapes_in_words, with_shape
from ppcore.data.detection.verify.checks import check_box_sizes, check_levels, input_resize
from ppcore.data.reader import TrainReader
from ppcore.errors import UserError
from ppcore.experiment.compose import Paths, as_paths
from ppcore.processors.transforms import stretch_of
from ppcore.report.text import text_table
from ppcore.tasks.detection.recipe import Choice, QuickRecipe, explained

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment

log = logging.getLogger(__name__)

_DEFAULT_CONFIG = "quick"  # whose input size and augmentation stand in when no config is named


class CheckResult:
    """What is in a data set, and what is wrong with it. Printing it shows what `ppcore check` prints."""

    def __init__(self, checked: CheckedSet, recipe: Sequence[Choice] = ()) -> None:
        self._checked = checked
        self.recipe: list[Choice] = list(
            recipe
        )  # the `settings` that training would choose, and each `reason`
        self.usable: bool = not checked.problems.has_errors
        self.classes: list[str] = list(checked.class_names)
        self.shapes: list[str] = list(shape_counts(*checked.splits.values()))  # besides boxes
        self.problems: list[Problem] = list(checked.problems)  # the gravest first

    def to_dict(self) -> dict[str, Any]:
        """What `ppcore check --json` prints."""
        return _as_data(self._checked) | {"recipe": [choice._asdict() for choice in self.recipe]}

    def __str__(self) -> str:
        return _as_text(self._checked, self.recipe)

    def __repr__(self) -> str:
        return f"<CheckResult usable={self.usable} classes={self.classes} problems={len(self.problems)}>"


@verb
def check(
    *paths: Paths,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    config: Config | str | Path | None = None,
    weights: str | Path | None = None,
    to_coco: str | Path | None = None,
    preview: str | Path | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> CheckResult:
    """Check a data set, or a config against its data. Their faults are in the result, and are not raised.

    The keywords that are not listed here are those of `train`.

    Args:
        paths: Labelled folders, which add up with each other and with `data`.
        weights: A checkpoint to check against the data.
        to_coco: If the set is usable, write all its splits to this COCO file.
        preview: If the set is usable, draw augmented training batches in this folder.
    """
    named = [path for each in (*paths, [] if data is None else data) for path in as_paths(each)]
    if not (named or config or weights):
        raise UserError("Name what to check: ppcore check FOLDER, or ppcore check -c CONFIG.")
    experiment, recipe = None, []
    try:
        if config or weights or overrides or advanced_config or slim_config:
            config = config or (None if weights else _config_for(named))
            request = Request(config, weights, named or None, overrides, advanced_config, slim_config, plugin)
            experiment = request.experiment()

            from ppcore.workflows.check import check_experiment

            checked = check_experiment(experiment)
            recipe = [Choice(**choice) for choice in experiment.facts.get("recipe", ())]
        else:
            checked, recipe = _check_paths(named)
    except UserError as error:
        checked = CheckedSet(named[0] if named else Path(), "unknown", {}, Problems())
        checked.problems.add(Cause.UNUSABLE, str(error))

    if not (experiment and stretch_of(experiment.checked.parts["TrainReader"].sample_transforms)):
        check_levels(checked)
    result = CheckResult(checked, recipe)
    if result.usable and (to_coco or preview) and (not checked.splits or _has_classes(checked)):
        raise UserError("--to-coco and --preview are for detection data. Leave them out.")
    if result.usable and to_coco:
        write_checked_coco(checked, Path(to_coco).expanduser())
    if result.usable and preview:
        _preview(checked, experiment, recipe, Path(preview).expanduser())
    return result


def _config_for(paths: Sequence[Path]) -> str:
    is_for_classifier = check_folders(paths).problems.has_errors and holds_classes(paths)
    return CLASSIFIER if is_for_classifier else _DEFAULT_CONFIG


def _has_classes(checked: CheckedSet) -> bool:
    """Whether it labels whole images, and not objects."""
    return any(isinstance(split, ClassedImages) for split in checked.splits.values())


def _check_paths(paths: Sequence[Path]) -> tuple[CheckedSet, list[Choice]]:
    """Without Paddle, as the default config would meet the data."""
    checked = check_folders(paths)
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
    checked: CheckedSet, experiment: "Experiment | None", recipe: Sequence[Choice], folder: Path
) -> None:
    if experiment:
        reader, seed = experiment.checked.parts["TrainReader"], experiment.settings.seed
    else:
        reader, seed = _default_reader(recipe).build(), 0
    shape: ShapeKind = getattr(experiment.task, "shape", "box") if experiment else "box"
    paths = write_previews(
        with_shape(next(iter(checked.splits.values())), shape, checked.place), reader, folder, seed
    )
    log.info("Drew %d augmented batches in %s", len(paths), folder)


def _counts(split: LabelledImages) -> dict[str, Any]:
    """Totals, and last the counts by class."""
    if isinstance(split, ClassedImages):
        return {"images": len(split), "images_by_class": split.counts()}
    return {
        "images": len(split),
        "images_without_objects": sum(not len(image.boxes) for image in split.images),
        "boxes": int(split.box_counts().sum()),
        "boxes_by_class": dict(zip(split.class_names, split.box_counts().tolist(), strict=True)),
    }


def _as_data(checked: CheckedSet) -> dict[str, Any]:
    splits = {name: _counts(split) for name, split in checked.splits.items()}
    counts, layout = shape_counts(*checked.splits.values()), _keypoints(checked)
    return {
        "format_version": 1,
        "usable": not checked.problems.has_errors,
        "path": str(checked.root),
        "paths": [str(root) for root, _ in checked.parts] or [str(checked.root)],
        "format": checked.format,
        "classes": list(checked.class_names),
        "shapes": {kind: {"objects": count, "config": CONFIGS[kind]} for kind, count in counts.items()},
        "keypoints": layout and json.loads(json.dumps(layout._asdict())),
        "images": len({image.path for split in checked.splits.values() for image in split.images}),
        "splits": splits,
        "problems": [problem.as_dict() for problem in checked.problems],
    }


def _keypoints(checked: CheckedSet) -> KeypointLayout | None:
    return next((split.keypoints for split in checked.splits.values() if split.keypoints), None)


def _shapes_as_text(checked: CheckedSet) -> str:
    lines = shapes_in_words(checked.splits.values())
    if layout := _keypoints(checked):
        names = layout.names
        pairs = [
            f"{names[one]} with {names[other]}" for one, other in enumerate(layout.flip_order) if one < other
        ]
        lines.append(
            f"The keypoints are {listed(names)}. A mirror swaps {listed(pairs) if pairs else 'none'}."
        )
    return "\n".join(lines)


def _as_text(checked: CheckedSet, recipe: Sequence[Choice]) -> str:
    splits, parts = _as_data(checked)["splits"], []
    if splits:
        *totals, by_class = next(iter(splits.values()))
        rows = [[key.replace("_", " "), *(split[key] for split in splits.values())] for key in totals]
        rows += [[f"  {name}", *(s[by_class][name] for s in splits.values())] for name in checked.class_names]
        parts += [
            f"{checked.place}: {checked.format}, {len(checked.class_names)} classes",
            text_table(["", *splits], rows),
        ]
    parts += [f"Each image has one class, which -c {CLASSIFIER} learns."] * _has_classes(checked)
    parts += filter(None, [_shapes_as_text(checked)])
    parts += [explained(recipe)] if recipe else []
    parts += [f"{problem.cause.severity.capitalize()}: {problem}" for problem in checked.problems]
    return "\n\n".join([*parts, "Not usable." if checked.problems.has_errors else "Usable."])
