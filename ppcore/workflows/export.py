"""What an export takes from an experiment."""

import logging
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ppcore.config.plan import Plan
from ppcore.data.checking.checked import hiding_problems
from ppcore.data.dataset import Dataset
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import BundleModel, CheckpointModel, LoadedModel
from ppcore.experiment.opening import open_model
from ppcore.experiment.pipeline_model import PipelineModel
from ppcore.experiment.request import Request
from ppcore.exporter.edge.npu import CALIBRATION_IMAGES
from ppcore.exporter.formats import Choices, add_formats
from ppcore.exporter.parity import SAMPLES
from ppcore.exporter.pipeline import check_pipeline, describe_pipeline
from ppcore.exporter.staging import staged
from ppcore.processors.options import Options
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DEFAULT_FOLDER, NPU, WEB, Bundle, Description, as_plain
from ppcore.runtime.inputs import describe_input
from ppcore.structures import Sample

log = logging.getLogger(__name__)


def export(
    request: Request, output_dir: Path | None, choices: Choices, options: Options, **flags: Any
) -> Path:
    """Export a checkpoint or a pipeline, or add to a bundle. `options` are those of `predict`."""
    with request.as_guest(), hiding_problems():
        # The formats are checked on the CPU, and a GPU's own rounding would blur the comparison.
        model = open_model(request, options=options, device=None if request.bundle else "cpu", **flags)
        # What is wrong with data that was asked for must not pass as its absence.
        if request.data is not None and choices.verify:
            model.dataset("EvalDataset" if model.find_source("EvalDataset") else "TrainDataset")
        return _export_model(model, output_dir, choices)


def _export_model(model: LoadedModel, output_dir: Path | None, choices: Choices) -> Path:
    if isinstance(model, PipelineModel):
        return _export_pipeline(model, output_dir, choices)
    if isinstance(model, BundleModel):
        return _add_to_bundle(model, output_dir, choices).folder
    assert isinstance(model, CheckpointModel)
    if model.slim_plan.rounded:
        raise UserError(
            f"{model.path}: was trained for INT8. Export it with: ppcore quantize --weights {model.path}"
        )
    return export_checkpoint(model, output_dir, choices).folder


def _export_pipeline(model: PipelineModel, output_dir: Path | None, choices: Choices) -> Path:
    """Each stage is exported and checked as any model is, with its options as its own, and then the whole."""
    if WEB in choices.formats:
        raise UserError(
            f"The page of --format {WEB} runs one model. Put a pipeline behind a page with: ppcore serve"
        )
    is_bundle = model.path.is_dir()
    name = model.path.resolve().name if is_bundle else model.name
    target = (
        model.path if is_bundle and output_dir is None else (output_dir or DEFAULT_FOLDER).expanduser() / name
    )
    for each in () if is_bundle else model.models.values():
        if each.path.resolve().is_relative_to(target.resolve()):
            raise UserError(f"{target}: holds the model of a stage. Choose another --output_dir.")
    stages = [stage.in_bundle() for stage in model.stages]
    with staged(target) as folder, TemporaryDirectory(dir=folder.parent) as work:
        for stage, each in model.models.items():
            log.info("Exporting the stage %s.", stage)
            own = choices if each is model.first else choices.for_crops()
            with Request(weights=each.path).as_guest():
                _export_model(each, Path(work), own).rename(folder / stage)
        describe_pipeline(folder, model.name, stages, "not checked")
        if choices.verify and not choices.changes_onnx:  # which would change every answer a little
            exported = open_model(Request(weights=folder), Runtime(threads=1)).predictor()
            check = check_pipeline(model.predictor(), exported, _real_samples(model, choices.for_crops()))
            log.info("The whole pipeline: %s", check)
            describe_pipeline(folder, model.name, stages, check)
    return target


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
    choices = choices.added_to(bundle.description)
    return add_formats(bundle, _real_samples(loaded, choices) if choices.needs_onnx else [], target, choices)


def _real_samples(loaded: LoadedModel, choices: Choices) -> list[Sample]:
    """For the checks. An NPU's compiler needs more of them, and not those that will score the result."""
    if NPU in choices.formats:
        return _spread_over(loaded.calibration_set(), CALIBRATION_IMAGES)
    if not choices.verify:
        return []
    for key in ("EvalDataset", "TrainDataset"):
        with suppress(UserError):  # models are often exported far from their data
            samples = _spread_over(loaded.dataset(key), SAMPLES)
            log.info("Checking each format on %d samples of %s.", len(samples), key)
            return samples
    log.warning("No data set could be read, so the checks use made-up inputs. Pass --data for real ones.")
    return []


def _spread_over(dataset: Dataset, count: int) -> list[Sample]:
    indices = np.linspace(0, len(dataset) - 1, min(count, len(dataset)), dtype=int)
    return [dataset[index] for index in indices.tolist()]


def _as_written(value: Any) -> Any:
    if isinstance(value, Plan):
        return {
            "name": value.cls.__name__,
            **{key: _as_written(item) for key, item in value.arguments.items()},
        }
    return list(map(_as_written, value)) if isinstance(value, list) else value
