"""What a check found, for programs and for people."""

import json
from collections.abc import Sequence
from typing import Any

from ppcore.data.anomaly.source import GOOD_AND_BAD, INSPECTOR
from ppcore.data.checking.checked import CheckedSet
from ppcore.data.checking.problems import Problem
from ppcore.data.classes import listed
from ppcore.data.classification.source import CLASSIFIER
from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.shapes import CONFIGS, shape_counts, shapes_in_words
from ppcore.data.files.naming import means_good
from ppcore.report.text import text_table
from ppcore.tasks.recipe import Choice, explain_choices

RECOGNISER = "crnn"
LINES = "lists of texts"


class CheckResult:
    """What is in a data set, and what is wrong with it. Printing it shows what `ppcore check` prints."""

    def __init__(self, checked: CheckedSet, recipe: Sequence[Choice] = ()) -> None:
        self._checked = checked
        self.recipe = list(recipe)  # the `settings` that training would choose, and each `reason`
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


def _as_data(checked: CheckedSet) -> dict[str, Any]:
    splits = {name: split.totals() for name, split in checked.splits.items()}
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
        totals = [key for key in totals if key != "crowds" or any(split[key] for split in splits.values())]
        rows = [[key.replace("_", " "), *(split[key] for split in splits.values())] for key in totals]
        rows += [[f"  {name}", *(s[by_class][name] for s in splits.values())] for name in checked.class_names]
        parts += [
            f"{checked.place}: {checked.format}, {len(checked.class_names)} class"
            + "es" * (len(checked.class_names) != 1),
            text_table(["", *splits], rows),
        ]
    parts += [f"Each image has one class, which -c {CLASSIFIER} learns."] * _are_classes(checked)
    parts += [f"-c {INSPECTOR} learns from the good photos alone."] * _has_good_class(checked)
    parts += [f"Each image has a line of text, which -c {RECOGNISER} learns."] * (checked.format == LINES)
    parts += filter(None, [_shapes_as_text(checked)])
    parts += [explain_choices(recipe)] if recipe else []
    parts += [f"{problem.cause.severity.capitalize()}: {problem}" for problem in checked.problems]
    return "\n\n".join([*parts, "Not usable." if checked.problems.has_errors else "Usable."])


def has_classes(checked: CheckedSet) -> bool:
    """Whether it labels whole images, and not objects."""
    return any(split.labels_whole_images for split in checked.splits.values())


def _are_classes(checked: CheckedSet) -> bool:
    return has_classes(checked) and checked.format != GOOD_AND_BAD


def _has_good_class(checked: CheckedSet) -> bool:
    return has_classes(checked) and any(map(means_good, checked.class_names))
