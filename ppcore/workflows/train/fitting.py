"""A run whose model is fitted in one go, by its task's `Fitter`, and takes no steps."""

import json
import logging
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ppcore.data.dataset import Dataset
from ppcore.engine.distributed import Ranks
from ppcore.engine.mlflow_log import MLflowLog
from ppcore.engine.run_folder import BEST, FINAL, RunFolder
from ppcore.errors import raise_together
from ppcore.experiment.checked_config import OPTIONAL_SECTIONS, CheckedConfig
from ppcore.experiment.core import Experiment
from ppcore.experiment.pretrained import describe_pretrained, load_pretrained
from ppcore.experiment.resolving import resolve_for_training
from ppcore.files import write_atomically
from ppcore.kernels import fast_kernels, to_device, tuned_for_batches
from ppcore.modeling.model import Model
from ppcore.slim.distillation import evaluating
from ppcore.structures import Array, Batch
from ppcore.tasks.evaluation import Evaluation
from ppcore.tasks.fitting import Fit, Fitter
from ppcore.tasks.unseen import has_unseen
from ppcore.weights.files import write_stored
from ppcore.weights.load import arrays_of, assign

log = logging.getLogger(__name__)

_FOR_STEPS = ("epoch", "max_iters", "early_stop_patience", "freeze", "use_ema", "use_vdl", "amp")
_TIME_FOR_EXAMPLES = 0.6  # of a time limit. The rest is for the fit itself, and for writing
_LEAST_EXAMPLES = 10


def run_fit(
    checked: CheckedConfig,
    fitter: Fitter,
    ranks: Ranks,
    *,
    evaluate: bool,
    resume: str | Path | None,
    started: float,
) -> dict[str, float]:
    """Fit, save and score a model, and return its metrics."""
    _require_no_steps(checked, ranks, resume)
    folder, settings = RunFolder(checked.run_path), checked.settings
    experiment, examples = resolve_for_training(checked, describe_pretrained(checked), ranks=ranks)
    source, results = experiment.parts.get("EvalDataset"), settings.output_eval or folder.path
    if source is None or not has_unseen(experiment.task, source, experiment.facts):
        experiment, evaluate = replace(experiment, config=experiment.config.without("EvalDataset")), False
    scored = experiment.dataset("EvalDataset") if evaluate else None
    with folder.claimed(), ExitStack() as held:
        model = load_pretrained(experiment, experiment.build_model()).model
        model.eval()
        if settings.use_mlflow:
            held.enter_context(MLflowLog(experiment.config, folder, results)).begin()
        if settings.minutes:
            deadline = started + 60 * settings.minutes
            examples = _as_many_as_fit(experiment, model, examples, len(scored or ()), deadline)
        log.info("Fitting on %d examples, into %s", len(examples), folder.path)
        fit = fit_model(experiment, model, fitter, examples)
        for problem in fit.problems:
            log.warning("%s", problem)
        log.info("%s", fit.summary)
        experiment = experiment.with_facts(fit.facts)
        _save(experiment, model)
        evaluation = fit.evaluation if scored is None else _score(experiment, model, scored)
        source = experiment.parts["TrainDataset"] if scored is None else source
        weights = folder.weights(BEST).absolute()
        evaluation = evaluation.of(experiment.model_name, weights, source, scored or examples)
        _write(evaluation, folder, results, time.monotonic() - started)
    return evaluation.metrics


def fit_model(experiment: Experiment, model: Model, fitter: Fitter, examples: Dataset) -> Fit:
    """Fit a model that has its pretrained weights. Nothing is written."""

    def features(batch: Batch) -> Array:
        return model.features(to_device(batch)["image"]).numpy()

    processor = experiment.predictor(model, "EvalReader").processor
    with evaluating(model), fast_kernels(model, experiment.settings.fast_kernels), tuned_for_batches():
        fit = fitter.fit(model, examples, processor, features)
    assign(model, fit.tensors)
    return fit


def _require_no_steps(checked: CheckedConfig, ranks: Ranks, resume: str | Path | None) -> None:
    """Refuse what only a run with gradients can do. With nothing to continue, `-r auto` starts afresh."""
    config, why = checked.config, "This model is fitted in one go, without gradients"
    faults = [
        f"{config.origin(key)}: {why}, so it takes no {key}. For speed, use quantize without --qat."
        for key in OPTIONAL_SECTIONS
        if key in checked.parts
    ]
    faults += [f"{why}, so there is nothing to resume. Leave out -r."] * (resume not in (None, "auto"))
    faults += [f"{why}, by one process. Start it without a launcher."] * (ranks.size > 1)
    raise_together(faults)
    if idle := [key for key in _FOR_STEPS if config.origin(key).is_given]:
        log.warning("%s, so these have no effect: %s.", why, ", ".join(idle))


def _as_many_as_fit(
    experiment: Experiment, model: Model, examples: Dataset, scored: int, deadline: float
) -> Dataset:
    """As many examples, evenly spread, as leave the time to score so many others."""
    predictor = experiment.predictor(model, "EvalReader")
    list(predictor.run([examples[0]]))  # the first call loads kernels
    start = time.monotonic()
    list(predictor.run([examples[0]] * 2))
    now = time.monotonic()
    count = max(int(_TIME_FOR_EXAMPLES * (deadline - now) / (now - start) * 2) - scored, _LEAST_EXAMPLES)
    if count >= len(examples):
        return examples
    log.warning(
        "There is time for %d of the %d examples. Give more minutes to use all.", count, len(examples)
    )
    return experiment.task.subset(examples, np.linspace(0, len(examples) - 1, count, dtype=int).tolist())


def _save(experiment: Experiment, model: Model) -> None:
    """Under both of a run's names. Only now is an earlier run set aside."""
    folder = experiment.folder
    folder.start_afresh()
    with write_atomically(folder.config) as file:
        file.write(experiment.config.to_yaml().encode())
    for stem in (FINAL, BEST):
        write_stored(folder.weights(stem), arrays_of(model), {**experiment.describe(), "step": 0, "epoch": 0})
    log.info("Saved %s", folder.weights(BEST))


def _score(experiment: Experiment, model: Model, dataset: Dataset) -> Evaluation:
    evaluator = experiment.task.evaluator(dataset, experiment.facts)
    return experiment.score(evaluator, experiment.predictor(model, "EvalReader"))


def _write(evaluation: Evaluation, folder: RunFolder, results: Path, seconds: float) -> None:
    record = {"step": 0, "epoch": 0, "time": round(seconds, 3), **evaluation.metrics}
    with write_atomically(folder.metrics) as file:
        file.write(json.dumps(record).encode() + b"\n")
    evaluation.write(results)
    log.info("%s", evaluation.summary())
