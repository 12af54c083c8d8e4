"""Scoring all that is new to a model, and nothing that it has learnt."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from ppcore.data.checking.checked import CheckedSet
from ppcore.data.checking.problems import Cause
from ppcore.data.classification.source import ClassFolder
from ppcore.data.dataset import Dataset
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.data.several import as_list, one_or_list
from ppcore.data.splits.holdout import split_as_trained
from ppcore.data.splits.learnt import is_learnt, remember
from ppcore.data.splits.looks import looks_learnt, remember_looks
from ppcore.data.tabular.source import CSVDataSet
from ppcore.data.text.source import TextDataSet
from ppcore.errors import UserError
from ppcore.structures import Array
from ppcore.tasks.base import Facts, Task

log = logging.getLogger(__name__)

ALL_LEARNT = (
    "The model was trained on every example of EvalDataset, so a score there says nothing of new ones."
)


def learnt_facts(task: Task, examples: Dataset, facts: Facts, earlier: Facts) -> Facts:
    """Those by which a model knows these examples again, and all that the `earlier` facts knew."""
    if not (contents := task.contents(examples, facts)):
        return {}
    return remember(contents, earlier) | remember_looks(task.thumbnails(examples), earlier)


def load_unseen(task: Task, source: Any, facts: Facts) -> Dataset:
    """A set in a model's terms. Where ppcore chooses what to score, it takes what was not learnt."""
    source = split_as_trained(source, facts)
    if not _leaves_choice(source, facts):
        return task.load(source, facts)
    if isinstance(source, LabelledFolder | ClassFolder):
        dataset = _load_images(task, source, facts)
    else:
        whole = "trainval" if isinstance(source, TextDataSet | CSVDataSet) else "all"  # test rows stay apart
        splits = [whole if split == "unseen" else split for split in as_list(source.split)]
        dataset = task.load(replace(source, split=one_or_list(splits)), facts)
    learnt = which_are_learnt(task, dataset, facts)
    if learnt.all() or not learnt.any():  # whoever would score it asks `is_all_learnt`
        return dataset
    new = f"{(~learnt).sum()} of {len(learnt)} examples that are new to the model"
    log.info("Scoring the %s, and leaving out %d that it was trained on.", new, learnt.sum())
    return task.subset(dataset, np.flatnonzero(~learnt).tolist())


def is_all_learnt(task: Task, source: Any, dataset: Dataset, facts: Facts) -> bool:
    """Whether none of what `load_unseen` gave is new, although the user did not ask for learnt examples."""
    is_chosen = _leaves_choice(split_as_trained(source, facts), facts)
    return is_chosen and bool(which_are_learnt(task, dataset, facts).all())


def require_unseen(task: Task, source: Any, dataset: Dataset, facts: Facts) -> None:
    if is_all_learnt(task, source, dataset, facts):
        raise UserError(f"{ALL_LEARNT} Name other data, or pass -o EvalDataset.split=all to score these.")


def which_are_learnt(task: Task, dataset: Dataset, facts: Facts) -> Array:
    """[N] bool: by their contents or, for pictures, by their looks."""
    learnt, thumbnails = is_learnt(task.contents(dataset, facts), facts), task.thumbnails(dataset)
    return learnt | looks_learnt(thumbnails, facts) if thumbnails else learnt


def has_unseen(task: Task, source: Any, facts: Facts) -> bool:
    """Whether a set has any example that the model has not learnt."""
    dataset = task.load(split_as_trained(source, facts), facts)
    return not (task.contents(dataset, facts) and which_are_learnt(task, dataset, facts).all())


def _leaves_choice(source: Any, facts: Facts) -> bool:
    if not facts.get("learnt"):
        return False
    if isinstance(source, LabelledFolder | ClassFolder):
        return source.split == "val" and (source.split_by != "given" or source.check().is_unsplit)
    return "unseen" in as_list(getattr(source, "split", "all"))


def _load_images(task: Task, source: LabelledFolder | ClassFolder, facts: Facts) -> Dataset:
    """A split that ppcore would make for training holds nothing back from a model that had another."""
    checked = source.check()
    if not checked.problems.has_errors and not (learnt := _train_is_learnt(checked, facts)).all():
        if checked.is_unsplit:
            whole: Any = task.load(replace(source, split="all"), facts)
            return whole.without(checked.splits["test"].paths if "test" in checked.splits else set())
        if not learnt.any() and any(problem.cause is Cause.LEAK_SPLIT_ANEW for problem in checked.problems):
            source = replace(source, split_by="given")
    return task.load(source, facts)


def _train_is_learnt(checked: CheckedSet, facts: Facts) -> Any:
    digests, train = checked.digests(), checked.splits.get("train")
    return is_learnt((digests.get(path) for path in (train.paths if train else ())), facts)
