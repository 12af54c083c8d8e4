"""Holding a config and its weights against its data, without training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ppcore.data.checking.checked import log as problem_log
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.classification.source import ClassFolder, with_changes
from ppcore.data.detection import CheckedSet, DetectionSource
from ppcore.data.detection.verify.checks import check_box_sizes, check_sources, input_resize
from ppcore.errors import UserError
from ppcore.experiment.core import Experiment
from ppcore.tasks.detection.task import SPLIT_KEYS
from ppcore.weights.fetch import DownloadError, fetch
from ppcore.weights.files import read_weights
from ppcore.weights.load import load_leniently
from ppcore.workflows.train.run import run_length


def check_experiment(experiment: Experiment) -> CheckedSet:
    """The config's data, with every problem that a run would meet before its first step.

    Weights named on the command line are checked as evaluation loads them; otherwise `pretrain_weights` are.
    """
    parts = experiment.checked.parts
    sources = {split: parts[key] for split, key in SPLIT_KEYS.items() if key in parts}
    if not sources:
        raise UserError(f"{experiment.config.origin('TrainDataset')}: names no data. Give a PATH as well.")
    if all(isinstance(source, DetectionSource) for source in sources.values()):
        checked = check_sources(sources, experiment.task.class_changes)
    elif isinstance(first := next(iter(sources.values())), ClassFolder):
        checked = with_changes(first.check(), experiment.task.class_changes)
    else:
        checked = CheckedSet(Path(), "not detection data", {}, Problems())
    if checked.problems.has_errors:
        return checked
    try:
        with _problems_unlogged():
            if experiment.config.origin("weights").is_given:
                experiment.trained_model()
                if "val" in sources:
                    experiment.task.require_known_classes(sources["val"], experiment.facts)
            elif "train" in sources:
                _check_training(experiment, checked.problems)
            if "val" in sources:
                experiment.dataset("EvalDataset")
    except UserError as error:
        checked.problems.add(Cause.UNUSABLE, str(error))
    if "train" in checked.splits:  # only now is the input size settled
        resize = input_resize(experiment.checked.plans["TrainReader"])
        check_box_sizes(checked.splits["train"], resize, checked.problems)
    return checked


@contextmanager
def _problems_unlogged() -> Iterator[None]:
    """Loading logs the data's problems, which the caller is about to print."""
    problem_log.disabled = True
    try:
        yield
    finally:
        problem_log.disabled = False


def _check_training(experiment: Experiment, problems: Problems) -> None:
    examples = experiment.dataset("TrainDataset")
    experiment.learn_facts(examples, experiment.describe_pretrained())
    length = run_length(experiment, experiment.task.for_training(examples, experiment.facts))
    warmup = experiment.checked.parts["LearningRate"].warmup_steps(length)
    if 2 * warmup > length.steps:
        place = experiment.config.origin("LearningRate")
        problems.add(Cause.LONG_WARMUP, f"{place}: {warmup} steps of warm-up, in a run of {length.steps}")

    model = experiment.build_model()
    experiment.frozen_names(model)
    if location := experiment.settings.pretrain_weights:
        try:
            load_leniently(model, read_weights(fetch(location)), experiment.facts.get("class_names", ()))
        except DownloadError as error:
            problems.add(Cause.UNCHECKED_WEIGHTS, str(error))
