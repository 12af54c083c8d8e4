"""Scoring a trained model, or a file of its results. A bundle needs no Paddle."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ppcore.data.detection.labelled import LabelledFolder
from ppcore.errors import UserError, explaining_os_errors
from ppcore.experiment.compose import data_paths
from ppcore.experiment.loaded_model import LoadedModel
from ppcore.experiment.opening import open_bundle
from ppcore.experiment.request import Request
from ppcore.tasks.base import Task
from ppcore.tasks.detection.task import DetectionTask
from ppcore.tasks.evaluation import Evaluation
from ppcore.tasks.unseen import require_unseen
from ppcore.weights.files import read_description, read_stored, write_stored

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationResult:
    """How a model did on a data set. Printing it shows the table that `ppcore eval` prints."""

    metrics: dict[str, float]  # as in metrics.json
    folder: Path | None  # where it was written, if it was
    _summary: Callable[[], str] = field(repr=False)
    _write: Callable[[Path], object] | None = field(repr=False)  # of several ranks, only the first writes
    fingerprint: Callable[[], str | None] = field(default=lambda: None, repr=False)  # of what was scored

    def __str__(self) -> str:
        return self._summary()

    def write(self, folder: str | Path) -> None:
        """Write `metrics.json`, `report.html` and the task's other results."""
        if self._write:
            with explaining_os_errors():
                self._write(Path(folder).expanduser())


def evaluate_model(model: LoadedModel, *, only_predicts: bool, stores_threshold: bool) -> EvaluationResult:
    """Score a model on its `EvalDataset`, and write the results if its settings name a folder."""
    task, dataset, folder = model.task, model.dataset("EvalDataset"), model.settings.output_eval
    if not only_predicts:
        require_unseen(task, model.find_source("EvalDataset"), dataset, model.facts)
    evaluator = task.recorder(dataset) if only_predicts else task.evaluator(dataset, model.facts)
    if stores_threshold and not _can_store_threshold(model):
        raise UserError("--store_threshold is for a detector's checkpoint that ppcore wrote. Leave it out.")
    evaluation = model.score(evaluator)
    if not model.is_main:
        return EvaluationResult(evaluation.metrics, folder, str, None)
    evaluation = evaluation.of(model.name, model.path.absolute(), model.find_source("EvalDataset"), dataset)
    result = _write(evaluation, folder, model.history)
    threshold = evaluation.metrics.get("best_threshold")
    if stores_threshold:
        _store_threshold(model, threshold)
    elif threshold is not None and "threshold" not in model.facts:
        other_way = ", or evaluate again with --store_threshold" if _can_store_threshold(model) else ""
        log.info("To predict with the best threshold, pass --draw_threshold %.2f%s.", threshold, other_way)
    return result


def evaluate_file(request: Request, results: str | Path, output_eval: str | Path | None) -> EvaluationResult:
    """Score a results file against the request's labels. No name means the output folder's `bbox.json`."""
    task, source, folder = _find_labels(request, output_eval)
    path = Path(results).expanduser() if results else (folder or Path()) / "bbox.json"
    return _write(task.evaluate_results(source, path).of("a results file", path.absolute(), source), folder)


def _write(evaluation: Evaluation, folder: Path | None, history: Path | None = None) -> EvaluationResult:
    result = EvaluationResult(
        evaluation.metrics,
        folder,
        evaluation.summary,
        partial(evaluation.write, history=history),
        evaluation.fingerprint,
    )
    if folder is not None:
        result.write(folder)
    return result


def _can_store_threshold(model: LoadedModel) -> bool:
    is_own_checkpoint = model.path.is_file() and "facts" in read_description(model.path)
    return is_own_checkpoint and model.task.default_threshold is not None


def _store_threshold(model: LoadedModel, threshold: float | None) -> None:
    """No tensor changes."""
    if threshold is None:
        log.warning("No detection was right, so there is no best threshold to store.")
        return
    contents, description = read_stored(model.path)
    earlier = description["facts"].get("threshold", model.task.default_threshold)
    description["facts"]["threshold"] = threshold
    write_stored(model.path.resolve(), contents, description)
    log.info("%s now predicts with the threshold %.2f by default, not %.2f.", model.path, threshold, earlier)


def _find_labels(request: Request, output_eval: str | Path | None) -> tuple[Task, Any, Path | None]:
    """The task, the source of the true labels, and the output folder. No weights are loaded."""
    if request.bundle:
        model = open_bundle(request, output_eval=output_eval)
        return model.task, model.find_source("EvalDataset"), model.settings.output_eval
    if request.config or request.weights or request.overrides:
        checked = request.check(output_eval=output_eval)
        return checked.task, checked.source("EvalDataset"), checked.settings.output_eval
    if request.data is None:
        raise UserError("--json_eval needs the true labels. Name them with --data PATH or -c CONFIG.")
    source = LabelledFolder(list(map(str, data_paths(request.data))), "val")
    return DetectionTask(), source, None if output_eval is None else Path(output_eval).expanduser()
