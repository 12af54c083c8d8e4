"""Holding a config and its weights against its data, without training."""

from collections.abc import Iterator
from contextlib import contextmanager

from ppcore.data.checking.checked import CheckedSet
from ppcore.data.checking.checked import log as problem_log
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.dataset import Dataset
from ppcore.data.detection.verify.checks import check_box_sizes, input_resize
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.core import Experiment
from ppcore.experiment.opening import open_checkpoint
from ppcore.experiment.pretrained import describe_pretrained, load_pretrained
from ppcore.experiment.resolving import join_ranks, resolve_for_training
from ppcore.tasks.base import SPLIT_KEYS, Facts
from ppcore.tasks.recipe import Choice, choices_in
from ppcore.tasks.unseen import load_unseen
from ppcore.weights.fetch import DownloadError
from ppcore.workflows.train.assembly import run_length
from ppcore.workflows.train.fitting import fit_model


def check_config(checked: CheckedConfig) -> tuple[CheckedSet, CheckedConfig, list[Choice]]:
    """The config's data, with every problem that a run would meet before its first step.

    Weights named on the command line are checked as evaluation loads them; otherwise `pretrain_weights` are.
    It also returns the config as far as it could be resolved, and what its recipe chose.
    """
    sources = {split: checked.parts[key] for split, key in SPLIT_KEYS.items() if key in checked.parts}
    if not sources:
        raise UserError(f"{checked.config.origin('TrainDataset')}: names no data. Give a PATH as well.")
    data = checked.task.check(sources)
    facts: Facts = {}
    if data.problems.has_errors:
        return data, checked, []
    try:
        with _problems_unlogged():
            if checked.config.origin("weights").is_given:
                checked = experiment = open_checkpoint(checked).experiment
                facts = experiment.facts
                if "val" in sources:
                    checked.task.require_known_classes(sources["val"], facts)
            elif "train" in sources:
                experiment, examples = resolve_for_training(
                    checked, describe_pretrained(checked), ranks=join_ranks(checked)
                )
                checked, facts = experiment, experiment.facts
                _check_training(experiment, examples, data.problems)
            if "val" in sources and facts:
                load_unseen(checked.task, sources["val"], facts)
            elif "val" in sources:
                checked.task.load(sources["val"], None)
    except UserError as error:
        data.problems.add(Cause.UNUSABLE, str(error))
    if "train" in data.splits:  # only now is the input size settled
        check_box_sizes(data.splits["train"], input_resize(checked.plans["TrainReader"]), data.problems)
    return data, checked, choices_in(facts)


@contextmanager
def _problems_unlogged() -> Iterator[None]:
    """Loading logs the data's problems, which the caller is about to print."""
    problem_log.disabled = True
    try:
        yield
    finally:
        problem_log.disabled = False


def _check_training(experiment: Experiment, examples: Dataset, problems: Problems) -> None:
    if not (fitter := experiment.task.fitter()):
        length = run_length(experiment, experiment.task.for_training(examples, experiment.facts))
        warmup = experiment.parts["LearningRate"].warmup_steps(length)
        if 2 * warmup > length.steps:
            place = experiment.config.origin("LearningRate")
            problems.add(Cause.LONG_WARMUP, f"{place}: {warmup} steps of warm-up, in a run of {length.steps}")

    model = experiment.build_model()
    experiment.frozen_names(model)
    try:
        model = load_pretrained(experiment, model).model
    except DownloadError as error:
        problems.add(Cause.UNCHECKED_WEIGHTS, str(error))
        return
    for problem in fit_model(experiment, model, fitter, examples).problems if fitter else ():
        problems.merge(problem)
