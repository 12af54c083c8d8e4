"""The flags that the slim verbs share."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ppcore.cli.model_options import named_bundle
from ppcore.cli.options import open_experiment
from ppcore.errors import UserError

if TYPE_CHECKING:
    from ppcore.experiment.core import Experiment


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--eval", action="store_true", help="evaluate during the run, and keep the best model"
    )
    parser.add_argument(
        "-r", "--resume", metavar="CHECKPOINT", help="continue a run; `auto` finds the newest"
    )


def add_bundle_arguments(parser: argparse.ArgumentParser, max_drop: float) -> None:
    parser.add_argument(
        "--output_dir",
        type=lambda text: Path(text).expanduser(),
        default=Path("output_inference"),
        metavar="DIR",
        help="write DIR/<config stem>/; output_inference by default",
    )
    parser.add_argument(
        "--max_drop",
        type=_share,
        default=max_drop,
        metavar="LOSS",
        help=f"the score that may be lost, or the share by which an error may grow; {max_drop} by default",
    )
    parser.add_argument("--threads", type=int, metavar="N", help="time on this many threads; all by default")


def open_trained(args: argparse.Namespace) -> "Experiment":
    """The experiment of the checkpoint that is to be slimmed, with its facts."""
    if bundle := named_bundle(args):
        raise UserError(f"{bundle}: is a bundle, which cannot be trained. Pass its checkpoint as --weights.")
    source = open_experiment(args)
    source.trained_model()
    return source


def fine_tuning(
    source: "Experiment",
    args: argparse.Namespace,
    section: str,
    flags: Mapping[str, Any],
    *,
    suffix: str,
    steps: float,
    rate: float,
) -> "Experiment":
    """A run from `source`'s weights, and with them as its teacher, that does what `section` says."""
    from ppcore.experiment.slim.finetune import continuing, renamed_if_overwriting, shortened

    config = continuing(source, given(section, flags))
    config = config.override(
        {key: {} for key in (section, "Distill") if key not in config}, "the command line"
    )
    if not args.slim_config:  # such a file brings its own schedule
        config = shortened(config, source, steps=steps, rate=rate)
    experiment = renamed_if_overwriting(config, source.weights_file, suffix)
    experiment.adopt(source.facts)
    return experiment


def given(section: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were passed, as settings of a section."""
    return {f"{section}.{key}": value for key, value in values.items() if value is not None}


def _share(text: str) -> float:
    try:
        if 0 <= float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"takes a number from 0 to below 1, such as 0.02, not {text}")
