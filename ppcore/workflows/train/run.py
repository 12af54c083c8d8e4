"""A training run from start to end: what the ranks agree on, when its folder changes, and its results."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ppcore.data.dataset import Dataset
from ppcore.engine.mlflow_log import MLflowLog
from ppcore.engine.run_folder import BEST, FINAL, RunFolder
from ppcore.engine.trainer import Callback
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.pretrained import describe_pretrained
from ppcore.experiment.resolving import join_ranks, resolve, resolve_for_training
from ppcore.experiment.slim_plan import SlimPlan
from ppcore.files import write_atomically
from ppcore.kernels import fast_kernels, tuned_for_batches
from ppcore.tasks.base import Facts
from ppcore.tasks.recipe import choices_in, explain_choices
from ppcore.tasks.unseen import ALL_LEARNT
from ppcore.workflows.train.assembly import Training
from ppcore.workflows.train.fitting import run_fit
from ppcore.workflows.train.resuming import find_checkpoint, resume_from
from ppcore.workflows.train.teacher import DistillationSetup

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished training run."""

    folder: Path
    final: Path
    best: Path  # the final weights, if there was no evaluation to choose by
    metrics: dict[str, float]  # of the best weights, as in metrics.json; empty without evaluation
    final_metrics: dict[str, float]


def train(
    checked: CheckedConfig,
    *,
    evaluate: bool | None = None,
    resume: str | Path | None = None,
    callbacks: Sequence[Callback] = (),
    facts: Facts | None = None,
    examples: Dataset | None = None,
    started: float | None = None,
) -> Run:
    """Train. With `evaluate` unset, the model is evaluated if the config has data for it.

    Args:
        facts: Those of a trained model that is to learn more. A new model takes them from its data.
        examples: What that trained model learns from, in place of `TrainDataset`.
        started: When, on the monotonic clock, the run's `minutes` began; by default, at the first step.
    """
    ranks, folder, settings = join_ranks(checked), RunFolder(checked.run_path), checked.settings
    evaluate = "EvalDataset" in checked.parts if evaluate is None else evaluate
    if fitter := checked.task.fitter():
        started = time.monotonic() if started is None else started
        metrics = run_fit(checked, fitter, ranks, evaluate=evaluate, resume=resume, started=started)
        return Run(folder.path, folder.weights(FINAL), folder.weights(BEST), metrics, metrics)
    if settings.early_stop_patience and not evaluate:
        place = checked.config.origin("early_stop_patience")
        raise UserError(f"{place}: early_stop_patience needs evaluation. Add --eval, or remove it.")
    with ranks.explaining_failures(), ExitStack() as held:
        checkpoint, pretrained = None, {}
        with ranks.no_timeout():
            if ranks.is_main and resume is not None:
                held.enter_context(folder.claimed())
                checkpoint = find_checkpoint(folder, resume)
            if ranks.is_main and checkpoint is None:
                pretrained = describe_pretrained(checked)
        checkpoint, pretrained = ranks.share((checkpoint, pretrained))
        resumed = checkpoint.description if checkpoint else None
        with ranks.no_timeout():
            if facts is not None:
                experiment, first_read = resolve(checked, facts, ranks), None
            else:
                experiment, first_read = resolve_for_training(checked, pretrained, resumed, ranks)
                if choices := choices_in(experiment.facts):
                    log.info("%s", explain_choices(choices))
            distillation = DistillationSetup(experiment) if "Distill" in experiment.parts else None
            if distillation:  # the teacher may have the classes in another order
                experiment, first_read = distillation.student, None
            if resumed:
                experiment = experiment.with_facts({**resumed["facts"], **experiment.facts})
            examples = examples or first_read or experiment.dataset("TrainDataset")
            training = Training(experiment, examples, distillation, evaluate, pretrained)
            if training.scorer and training.scorer.has_nothing_new and facts is None:
                log.warning(
                    "%s This run is not scored. For a score, name other data as EvalDataset.", ALL_LEARNT
                )
                training.scorer = None
            if ranks.is_main and resume is None:
                held.enter_context(folder.claimed())
            if ranks.is_main and checkpoint is None:
                training.start()  # the other ranks get the weights from this one
            if ranks.is_main and settings.use_mlflow:
                mlflow = MLflowLog(experiment.config, folder, settings.output_eval or folder.path)
                callbacks = [*callbacks, held.enter_context(mlflow)]
        slim_plan, thawed = ranks.share((training.slim_plan, training.thawed))
        if checkpoint is not None:
            training.follow(SlimPlan.stored_in(checkpoint.description))
        elif not ranks.is_main:
            training.follow(slim_plan)
        training.thaw(thawed if checkpoint is None else checkpoint.description.get("thawed", []))
        trainer = training.trainer(callbacks, started)
        if checkpoint is not None:
            resume_from(checkpoint, trainer, experiment)

        # Only now that nothing can be wrong with the settings is the folder changed.
        with ranks.no_timeout():
            if ranks.is_main:
                if checkpoint is None:
                    folder.start_afresh()
                else:
                    folder.continue_from(checkpoint)
                with write_atomically(folder.config) as file:
                    file.write(experiment.config.to_yaml().encode())
        with fast_kernels(trainer.objective, settings.fast_kernels), tuned_for_batches():
            trainer.run()
        return _finish(training, trainer.progress.step)


def _finish(training: Training, last_step: int) -> Run:
    """Write the results beside the weights."""
    folder, scorer = training.experiment.folder, training.scorer
    metrics, final_metrics = {}, {}
    if scorer:
        # A run that was resumed with no step left to take has not been scored yet.
        final_metrics = scorer.latest.metrics if scorer.latest else training.evaluate()
        metrics = scorer.write(training.model, last_step)
    final, best = folder.weights(FINAL), folder.weights(BEST)
    log.info("Saved %s", final)
    return Run(folder.path, final, best if best.exists() else final, metrics, final_metrics)
