"""Scores for one class an example."""

from collections.abc import Sequence

import numpy as np

from ppcore.structures import Array


def confusion_counts(truth: Sequence[int], found: Sequence[int], num_classes: int) -> Array:
    """[C, C] int: a row for each true class, and a column for each predicted one."""
    cells = np.asarray(truth, np.int64) * num_classes + np.asarray(found, np.int64)
    return np.bincount(cells, minlength=num_classes**2).reshape(num_classes, num_classes)


def score_classes(counts: Array, class_names: Sequence[str]) -> dict[str, float]:
    """Accuracy, macro F1, and each class's own scores. As in scikit-learn, a class that is neither
    true nor predicted anywhere has no part in the mean."""
    right, true, found = np.diag(counts), counts.sum(axis=1), counts.sum(axis=0)
    by_class = {
        "precision": right / np.maximum(found, 1),
        "recall": right / np.maximum(true, 1),
        "F1": 2 * right / np.maximum(true + found, 1),
    }
    present = np.flatnonzero(true + found)
    scores = {"accuracy": right.sum() / counts.sum(), "macro_F1": by_class["F1"][present].mean()}
    scores |= {f"{kind}/{class_names[i]}": values[i] for i in present for kind, values in by_class.items()}
    return {name: float(value) for name, value in scores.items()}


def balanced_accuracy(counts: Array) -> float:
    """The mean recall of the classes that have examples, in which a rare one counts as much as any."""
    true = counts.sum(axis=1)
    return float((np.diag(counts)[true > 0] / true[true > 0]).mean())


def top_accuracy(truth: Sequence[int], probabilities: Array, count: int) -> float:
    """The share of examples whose class is among the `count` likeliest of [N, C]."""
    likeliest = np.argsort(-probabilities, axis=1, kind="stable")[:, :count]
    return float((likeliest == np.asarray(truth)[:, None]).any(axis=1).mean())


def most_doubts(hits: int, score: float) -> int:
    """How many labels a model may doubt. Most of a weak model's disagreements are its own errors."""
    return max(5, int(hits * score / 2))


def doubted_labels(truth: Sequence[int], probabilities: Array) -> Array:
    """The examples for which another class is likelier than all the rest together, the clearest first."""
    best, own = probabilities.max(axis=1), probabilities[np.arange(len(truth)), truth]
    order = np.argsort(own - best, kind="stable")
    hits = int(np.count_nonzero(own >= best))
    return order[(best > 0.5)[order] & (own < best)[order]][: most_doubts(hits, hits / max(len(truth), 1))]
