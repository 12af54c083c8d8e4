"""Scoring a trained model, or a file of its results. A bundle needs no Paddle."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ppcore.data.detection.labelled import LabelledFolder
from ppcore.errors import UserError, explaining_os_errors
from ppcore.experiment.compose import data_paths
from ppcore.experiment.loaded_model import LoadedModel
from ppcore.experiment.opening import open_bundle
from ppcore.experiment.request import Request
from ppcore.metrics.verdicts import PhotoScores, Verdict
from ppcore.processors.options import SHARES
from ppcore.tasks.base import Task
from ppcore.tasks.detection.task import DetectionTask
from ppcore.tasks.evaluation import Evaluation, identities
from ppcore.tasks.unseen import require_unseen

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


@dataclass(frozen=True)
class Target:
    """What the verdict on each photo should achieve: the keywords of `evaluate` that choose a threshold."""

    recall: float | None = None
    false_rejects: float | None = None
    good_classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        SHARES.require("target_recall", self.recall)
        SHARES.require("max_false_rejects", self.false_rejects)
        if self.recall is not None and self.false_rejects is not None:
            raise UserError("--target_recall and --max_false_rejects each choose the threshold. Give one.")

    @property
    def chooses(self) -> bool:
        return self.recall is not None or self.false_rejects is not None

    @property
    def is_set(self) -> bool:
        return self.chooses or bool(self.good_classes)

    def verdict(self, photos: PhotoScores) -> Verdict:
        if self.recall is None:
            return Verdict(photos, photos.threshold_for_false_rejects(self.false_rejects or 0), True)
        verdict = Verdict(photos, photos.threshold_for_recall(self.recall), True)
        if verdict.recall.value < self.recall:
            missed = verdict.recall.total - verdict.recall.hits
            log.warning(
                "No threshold reaches that recall: the model finds nothing in %d bad photo(s).", missed
            )
        return verdict


def evaluate_model(
    model: LoadedModel, target: Target, *, only_predicts: bool, stores_threshold: bool
) -> EvaluationResult:
    """Score a model on its `EvalDataset`, and write the results if its settings name a folder."""
    task, folder = model.task, model.settings.output_eval
    if target.is_set and not model.gives_verdicts:
        kind = "pipeline" if task.gives_verdicts else f"model of {type(task).__name__}"
        raise UserError(f"A {kind} gives no verdict on photos. Leave that flag out.")
    if stores_threshold and (fault := _why_not_store(model, target)):
        raise UserError(fault)
    dataset = model.dataset("EvalDataset")
    if not only_predicts:
        require_unseen(task, model.find_source("EvalDataset"), dataset, model.facts)
    evaluator = task.recorder(dataset) if only_predicts else model.evaluator(dataset)
    if target.is_set:
        evaluator.take_as_good(target.good_classes)
    evaluation = model.score(evaluator)
    if target.chooses:
        evaluation = evaluation.with_verdict(target.verdict(evaluator.photo_scores()))
    if not model.is_main:
        return EvaluationResult(evaluation.metrics, folder, str, None)
    evaluation = evaluation.of(model.name, model.path.absolute(), model.find_source("EvalDataset"), dataset)
    result = _write(evaluation, folder, model.history)
    threshold = evaluation.metrics.get("threshold" if target.chooses else "best_threshold")
    if stores_threshold and threshold is None:
        log.warning("No detection was right, so there is no best threshold to store.")
    elif stores_threshold:
        chosen = evaluation.verdict if target.chooses else None
        model.store_facts(chosen.facts if chosen else {"threshold": threshold})
        log.info("%s now predicts with the threshold %.4g by default.", model.path, threshold)
    elif target.chooses and not _why_not_store(model, target):
        log.info("To make it the model's own threshold, evaluate again with --store_threshold.")
    elif threshold is not None and "threshold" not in model.facts:
        other_way = "" if _why_not_store(model, target) else ", or evaluate again with --store_threshold"
        log.info("To predict with the best threshold, pass --draw_threshold %.2f%s.", threshold, other_way)
    return result


def evaluate_alike(models: Sequence[LoadedModel]) -> list[Evaluation]:
    """Score each model on the same examples: those of their `EvalDataset` that are new to them all."""
    datasets = [model.dataset("EvalDataset") for model in models]
    for model, dataset in zip(models, datasets, strict=True):
        require_unseen(model.task, model.find_source("EvalDataset"), dataset, model.facts)
    known = [list(identities(dataset)) for dataset in datasets]
    if not (common := set.intersection(*map(set, known))):
        raise UserError(
            "No example of the data is new to every run. Name data that none of them learnt from."
        )
    evaluations = []
    for model, dataset, own in zip(models, datasets, known, strict=True):
        if len(rows := [row for row, identity in enumerate(own) if identity in common]) < len(own):
            log.info("%s is scored on the %d examples that are new to every run.", model.path, len(rows))
            dataset = model.task.subset(dataset, rows)
        evaluations.append(replace(model.score(model.evaluator(dataset)), examples=dataset))
    return evaluations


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


def _why_not_store(model: LoadedModel, target: Target) -> str | None:
    if not (target.chooses or model.task.default_threshold is not None):
        fix = "Add --target_recall or --max_false_rejects." if model.task.gives_verdicts else "Leave it out."
        return f"--store_threshold has no threshold to store for this model. {fix}"
    if not model.can_store_facts:
        return (
            "--store_threshold is for a checkpoint or a bundle that ppcore wrote, of one model. Leave it out."
        )
    return None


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
