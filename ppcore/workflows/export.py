"""What an export takes from an experiment."""

import logging
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.config.plan import Plan
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import BundleModel, CheckpointModel, LoadedModel
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.exporter.formats import Choices, add_formats
from ppcore.exporter.parity import SAMPLES
from ppcore.processors.options import Options
from ppcore.runtime.bundle import DEFAULT_FOLDER, Bundle, Description, as_plain
from ppcore.runtime.inputs import describe_input
from ppcore.structures import Sample

log = logging.getLogger(__name__)


def export(
    request: Request, output_dir: Path | None, choices: Choices, options: Options, **flags: Any
) -> Bundle:
    """Export a checkpoint, or add to a bundle. `options` are those of `predict`."""
    with request.as_guest():
        # The formats are checked on the CPU, and a GPU's own rounding would blur the comparison.
        model = open_model(request, options=options, device=None if request.bundle else "cpu", **flags)
        # What is wrong with data that was asked for must not pass as its absence.
        if request.data is not None and choices.verify:
            model.dataset("EvalDataset" if model.find_source("EvalDataset") else "TrainDataset")
        if isinstance(model, BundleModel):
            return _add_to_bundle(model, output_dir, choices)
        if model.slim_plan.rounded:
            raise UserError(
                f"{model.path}: was trained for INT8. Export it with: ppcore quantize --weights {model.path}"
            )
        return export_checkpoint(model, output_dir, choices)


def export_checkpoint(loaded: CheckpointModel, output_dir: Path | None, choices: Choices) -> Bundle:
    """Write the bundle `<output_dir>/<the run's name>/`."""
    from ppcore.exporter.model import export_model

    plans, for_use, for_scores = loaded.experiment.plans, loaded.predictor(), loaded.predictor("EvalReader")
    if as_plain(for_use.processor) != as_plain(for_scores.processor):
        log.warning("TestReader and EvalReader differ. The bundle follows TestReader, in `ppcore eval` too.")
    description = Description(
        name=loaded.experiment.config.name,
        processor=for_use.processor,
        inputs={},
        outputs={},
        takes=describe_input(loaded.task.example_input(loaded.facts)),
        task=_as_written(plans["task"]),
        facts=dict(loaded.facts),
        batch_size=for_use.batch_size,
        eval_batch_size=for_scores.batch_size,
        datasets={key: _as_written(plan) for key, plan in plans.items() if key == "EvalDataset"},
        written_by=f"ppcore {version('ppcore')}",
    )
    target = (output_dir or DEFAULT_FOLDER).expanduser() / description.name
    return export_model(loaded.network, description, _real_samples(loaded, choices), target, choices)


def _add_to_bundle(loaded: BundleModel, output_dir: Path | None, choices: Choices) -> Bundle:
    """Add formats to a bundle, where it is unless `output_dir` says."""
    bundle = loaded.bundle
    target = bundle.folder if output_dir is None else output_dir.expanduser() / bundle.folder.resolve().name
    return add_formats(bundle, _real_samples(loaded, choices), target, choices)


def _real_samples(loaded: LoadedModel, choices: Choices) -> list[Sample]:
    if not choices.verify:
        return []
    for key in ("EvalDataset", "TrainDataset"):
        with suppress(UserError):  # models are often exported far from their data
            dataset = loaded.dataset(key)
            indices = np.linspace(0, len(dataset) - 1, min(SAMPLES, len(dataset)), dtype=int)
            log.info("Checking each format on %d samples of %s.", len(indices), key)
            return [dataset[index] for index in indices.tolist()]
    log.warning("No data set could be read, so the checks use made-up inputs. Pass --data for real ones.")
    return []


def _as_written(value: Any) -> Any:
    if isinstance(value, Plan):
        return {
            "name": value.cls.__name__,
            **{key: _as_written(item) for key, item in value.arguments.items()},
        }
    return list(map(_as_written, value)) if isinstance(value, list) else value
