"""`ppcore check`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.cli.options import add_config_arguments, open_experiment
from ppcore.config.loader import read_config
from ppcore.config.planner import Planner
from ppcore.config.registry import register_packages
from ppcore.data.detection import CheckedSet, check_folder
from ppcore.data.detection.checks import check_box_sizes
from ppcore.data.detection.problems import Cause, Problems
from ppcore.data.detection.writers import write_checked_coco
from ppcore.errors import UserError
from ppcore.processing.transforms import Resize
from ppcore.report.text import text_table

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment

_DEFAULT_CONFIG = "quick"  # whose input size and augmentation stand in when no config is named


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", type=Path, metavar="PATH", help="a labelled folder, as for --data")
    add_config_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--to-coco", "--to_coco", type=Path, metavar="FILE", help="write all splits as COCO")
    parser.add_argument("--preview", type=Path, metavar="DIR", help="draw augmented training batches")


def run(args: argparse.Namespace) -> int:
    if args.path and args.data:
        raise UserError("Give the data once: as PATH, or with --data.")
    args.data = args.path or args.data
    if not (args.data or args.config or args.weights):
        raise UserError("Name what to check: ppcore check FOLDER, or ppcore check -c CONFIG.")
    try:
        checked, experiment = _check(args)
    except UserError as error:
        checked, experiment = CheckedSet(args.data or Path(), "unknown", {}, Problems()), None
        checked.problems.add(Cause.UNUSABLE, str(error))

    is_usable = not checked.problems.has_errors
    if args.json:
        print(json.dumps(_as_data(checked), indent=2, ensure_ascii=False).encode(errors="replace").decode())
    else:
        print(
            _as_text(checked).encode(errors="replace").decode(), file=sys.stdout if is_usable else sys.stderr
        )
    if is_usable and (args.to_coco or args.preview) and not checked.splits:
        raise UserError("--to-coco and --preview are for detection data. Leave them out.")
    if is_usable and args.to_coco:
        write_checked_coco(checked, args.to_coco)
    if is_usable and args.preview:
        _preview(checked, experiment, args.preview)
    return 0 if is_usable else 2


def _check(args: argparse.Namespace) -> tuple[CheckedSet, "Experiment | None"]:
    if not (args.config or args.weights or args.opt or args.advanced_config):
        checked = check_folder(args.data)
        if "train" in checked.splits:
            resize = Resize(read_config(_DEFAULT_CONFIG)["image_size"], keep_ratio=True)
            check_box_sizes(checked.splits["train"], resize, checked.problems)
        return checked, None

    args.config = args.config or (None if args.weights else _DEFAULT_CONFIG)
    experiment = open_experiment(args)

    from ppcore.experiment.checking import check_experiment

    return check_experiment(experiment), experiment


def _preview(checked: CheckedSet, experiment: "Experiment | None", folder: Path) -> None:
    from ppcore.data.detection.preview import write_previews
    from ppcore.data.reader import TrainReader

    if experiment:
        reader, seed = experiment.checked.parts["TrainReader"], experiment.settings.seed
    else:
        register_packages("ppcore.processing", "ppcore.data")
        reader, seed = Planner(read_config(_DEFAULT_CONFIG)).plan_class(TrainReader).build(), 0
    paths = write_previews(next(iter(checked.splits.values())), reader, folder, seed)
    print(f"Drew {len(paths)} augmented batches in {folder}", file=sys.stderr)


def _as_data(checked: CheckedSet) -> dict[str, Any]:
    splits = {
        name: {
            "images": len(split),
            "images_without_objects": sum(not len(image.boxes) for image in split.images),
            "boxes": int(split.box_counts().sum()),
            "boxes_by_class": dict(zip(split.class_names, split.box_counts().tolist(), strict=True)),
        }
        for name, split in checked.splits.items()
    }
    return {
        "format_version": 1,
        "usable": not checked.problems.has_errors,
        "path": str(checked.root),
        "format": checked.format,
        "classes": checked.class_names,
        "images": len({image.path for split in checked.splits.values() for image in split.images}),
        "splits": splits,
        "problems": [problem.as_dict() for problem in checked.problems],
    }


def _as_text(checked: CheckedSet) -> str:
    splits, parts = _as_data(checked)["splits"], []
    if splits:
        totals = ("images", "images_without_objects", "boxes")
        rows = [[key.replace("_", " "), *(split[key] for split in splits.values())] for key in totals]
        rows += [
            [f"  {name}", *(s["boxes_by_class"][name] for s in splits.values())]
            for name in checked.class_names
        ]
        parts += [
            f"{checked.root}: {checked.format}, {len(checked.class_names)} classes",
            text_table(["", *splits], rows),
        ]
    parts += [f"{problem.cause.severity.capitalize()}: {problem}" for problem in checked.problems]
    return "\n\n".join([*parts, "Not usable." if checked.problems.has_errors else "Usable."])
