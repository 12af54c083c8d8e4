"""Continuing a run, and saying how the new settings differ from its own."""

import json
import logging
from pathlib import Path

from ppcore.config.leaves import differences
from ppcore.engine.run_folder import Checkpoint, RunFolder
from ppcore.engine.trainer import Trainer
from ppcore.errors import UserError
from ppcore.experiment.core import Experiment
from ppcore.weights.load import match

log = logging.getLogger(__name__)


def find_checkpoint(folder: RunFolder, resume: str | Path | None) -> Checkpoint | None:
    """What `-r` names: `auto`, a run's folder, or a checkpoint with or without its suffix."""
    if resume is None:
        return None
    if resume == "auto":
        checkpoint = folder.newest_checkpoint()
        if checkpoint is None:
            log.info("%s has no whole checkpoint, so this run starts afresh.", folder.path)
        return checkpoint
    path = Path(resume).expanduser()
    if not path.is_dir():
        return Checkpoint.read(path)
    if (checkpoint := RunFolder(path).newest_checkpoint()) is None:
        raise UserError(f"{path}: holds no whole checkpoint. Leave out -r to start afresh.")
    return checkpoint


def resume_from(checkpoint: Checkpoint, trainer: Trainer, experiment: Experiment) -> None:
    """Put the trainer in the checkpoint's state."""
    stored = checkpoint.description
    advice = "Keep its config and data, or start a new run with it as pretrain_weights."
    if problems := match(trainer.objective, checkpoint.state["weights"]).leftovers():
        raise UserError("\n".join([f"{checkpoint.path}: is of another model. {advice}", *problems]))
    if stored["facts"].get("class_names") != experiment.facts.get("class_names"):
        raise UserError(f"{checkpoint.path}: has other classes: {stored['facts']['class_names']}. {advice}")
    for key in stored["facts"].keys() & experiment.facts.keys():
        if stored["facts"][key] != json.loads(json.dumps(experiment.facts[key])):
            log.warning("The training data has changed since then, and with it the model's %s.", key)
    trainer.restore(checkpoint.state)

    progress = trainer.progress
    log.info("Resuming from %s, after step %d.", checkpoint.path.with_suffix(""), progress.step)
    for key, (before, now) in differences(stored["config"], experiment.config).items():
        log.warning("Changed since then: %s was %s, is now %s", key, before, now)

    earlier = checkpoint.state["Progress"]
    if minutes := experiment.settings.minutes:
        log.info("%.1f of its %g minutes are left.", max(minutes - progress.seconds / 60, 0), minutes)
    elif progress.finished:
        log.info("No step is left to take. Raise epoch, or max_iters, to extend the run.")
    elif progress.length.steps != earlier["steps"]:
        rates = [
            trainer.schedule.at(step, progress.length)
            for step in (progress.position, progress.length.steps - 1)
        ]
        log.warning(
            "The run now ends at step %d, not %d. A schedule that follows the run's length stretches "
            "with it, but milestones and max_epochs stay as written: the learning rate goes on at %.3g "
            "and ends at %.3g.",
            *(progress.length.steps, earlier["steps"], *rates),
        )
