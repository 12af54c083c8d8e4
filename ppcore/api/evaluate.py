"""`ppcore.evaluate`."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard, Unpack

from ppcore.api.request import Request, chosen_runtime, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.data.detection import LabelledFolder
from ppcore.errors import UserError, explaining_os_errors
from ppcore.experiment.compose import Paths, data_paths
from ppcore.experiment.loaded_model import CheckpointModel, LoadedModel
from ppcore.metrics.detection import DEFAULT_THRESHOLD
from ppcore.outputs import replacing
from ppcore.processors.options import Search, check_options, takes_options
from ppcore.tasks.base import RESULT_FILES, Task
from ppcore.tasks.detection.task import DetectionTask
from ppcore.weights.files import read_description, read_stored, write_stored

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationResult:
    """How a model did on a data set. Printing it shows the table that `ppcore eval` prints."""

    metrics: dict[str, float]  # as in metrics.json
    folder: Path | None  # where it was written, if it was
    _summary: Callable[[], str] = field(repr=False)
    _write: Callable[[Path], object] | None = field(repr=False)  # of several ranks, only the first writes

    def __str__(self) -> str:
        return self._summary()

    def write(self, folder: str | Path) -> None:
        """Write `metrics.json`, `report.html` and the task's other results."""
        if self._write:
            with explaining_os_errors():
                self._write(Path(folder).expanduser())


@verb
@takes_options
def evaluate(
    weights: str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    prompt: str | Sequence[str] | None = None,
    output_eval: str | Path | None = None,
    json_eval: str | Path | None = None,
    save_prediction_only: bool = False,
    store_threshold: bool = False,
    backend: str | None = None,
    providers: Sequence[str] = (),
    threads: int | None = None,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
    **search: Unpack[Search],
) -> EvaluationResult:
    """Score a model on labelled data. Nothing is written unless `output_eval` says where.

    The keywords that are not listed here are those of `train` and `load`.

    Args:
        weights: A checkpoint or a bundle.
        prompt: For a model that takes prompts, the classes, each as `NAME` or `NAME=a description`.
        data: A data set or several, whose validation splits are scored; by default the model's own.
        output_eval: The folder for `metrics.json`, `report.html` and the task's other results.
        json_eval: Score a COCO results file instead of a model: this one, or else `bbox.json` in
            `output_eval`. In Python, "" asks for the latter.
        save_prediction_only: Score nothing, and write only `bbox.json`.
        store_threshold: Make the best threshold on this data the checkpoint's default. It changes that file.
    """
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    options = check_options(search, Search)
    if store_threshold and (json_eval is not None or save_prediction_only):
        raise UserError("--store_threshold needs a checkpoint to be scored. Leave out the other flag.")
    if json_eval is not None:
        for flag, value in {"save_prediction_only": save_prediction_only, **options}.items():
            if value is not None and value is not False:
                raise UserError(f"--json_eval predicts nothing. Leave out --{flag}.")
        task, source, folder = _labels(request, output_eval)
        results = Path(json_eval).expanduser() if json_eval else (folder or Path()) / "bbox.json"
        evaluation = task.evaluate_results(source, results).of("a results file", results.absolute(), source)
        return _written(EvaluationResult(evaluation.metrics, folder, evaluation.summary, evaluation.write))

    model = request.model(
        chosen_runtime(backend, providers, threads), options, output_eval=output_eval, prompt=prompt
    )
    dataset, folder = model.dataset("EvalDataset"), model.settings.output_eval
    if save_prediction_only and not model.task.finds_objects:
        raise UserError("--save_prediction_only is for detectors. Use `ppcore infer` instead.")
    checkpoint = _checkpoint_to_change(model) if store_threshold else None
    predictions = model.predict_all(model.predictor("EvalReader"), dataset)
    if save_prediction_only:
        save = partial(_write_predictions, model.task, dataset, predictions)
        return _written(EvaluationResult({}, folder, str, save if model.is_main else None))
    evaluation = model.task.evaluate(dataset, predictions, model.facts)
    if not model.is_main:
        return EvaluationResult(evaluation.metrics, folder, str, None)
    evaluation = evaluation.of(model.name, model.path.absolute(), model.find_source("EvalDataset"))
    write = partial(evaluation.write, history=model.history)
    result = _written(EvaluationResult(evaluation.metrics, folder, evaluation.summary, write))
    threshold = evaluation.metrics.get("best_threshold")
    if checkpoint:
        _store_threshold(checkpoint, threshold)
    elif threshold is not None and "threshold" not in model.facts:
        other_way = ", or evaluate again with --store_threshold" if _takes_threshold(model) else ""
        log.info("To predict with the best threshold, pass --draw_threshold %.2f%s.", threshold, other_way)
    return result


def _takes_threshold(model: LoadedModel) -> TypeGuard[CheckpointModel]:
    is_checkpoint = isinstance(model, CheckpointModel) and "facts" in read_description(
        model.experiment.weights_file
    )
    return is_checkpoint and model.task.finds_objects


def _checkpoint_to_change(model: LoadedModel) -> Path:
    if not _takes_threshold(model):
        raise UserError("--store_threshold is for a detector's checkpoint that ppcore wrote. Leave it out.")
    return model.experiment.weights_file


def _store_threshold(checkpoint: Path, threshold: float | None) -> None:
    """No tensor changes."""
    if threshold is None:
        log.warning("No detection was right, so there is no best threshold to store.")
        return
    contents, description = read_stored(checkpoint)
    earlier = description["facts"].get("threshold", DEFAULT_THRESHOLD)
    description["facts"]["threshold"] = threshold
    write_stored(checkpoint.resolve(), contents, description)
    log.info("%s now predicts with the threshold %.2f by default, not %.2f.", checkpoint, threshold, earlier)


def _written(result: EvaluationResult) -> EvaluationResult:
    if result.folder is not None:
        result.write(result.folder)
    return result


def _write_predictions(task: Task, dataset: Any, predictions: Sequence[Any], folder: Path) -> None:
    with replacing(folder, RESULT_FILES):
        log.info("Wrote %s", task.write_predictions(dataset, predictions, folder))


def _labels(request: Request, output_eval: str | Path | None) -> tuple[Task, Any, Path | None]:
    """The task, the source of the true labels, and the output folder. No weights are loaded."""
    if request.bundle:
        model = request.bundle_model(output_eval=output_eval)
        return model.task, model.find_source("EvalDataset"), model.settings.output_eval
    if request.config or request.weights or request.overrides:
        experiment = request.experiment(output_eval=output_eval)
        return experiment.task, experiment.source("EvalDataset"), experiment.settings.output_eval
    if request.data is None:
        raise UserError("--json_eval needs the true labels. Name them with --data PATH or -c CONFIG.")
    source = LabelledFolder(list(map(str, data_paths(request.data))), "val")
    return DetectionTask(), source, None if output_eval is None else Path(output_eval).expanduser()
