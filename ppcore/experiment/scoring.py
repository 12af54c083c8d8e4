"""Handing an evaluator the predictions for its data set, as they are made. It needs no Paddle."""

from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING

from ppcore.console import show_progress
from ppcore.runtime.predictor import Predictor
from ppcore.tasks.evaluation import Evaluation, Evaluator

if TYPE_CHECKING:
    from ppcore.engine.distributed import Ranks

_BATCHES_PER_ROUND = 64  # on each rank, before they meet to pass on what they found


def score(evaluator: Evaluator, predictor: Predictor) -> Evaluation:
    """Predict for every sample in this process."""
    dataset = evaluator.dataset
    indices = show_progress(range(len(dataset)), "evaluating")
    return evaluator.score(predictor.run(dataset[index] for index in indices))


def score_on_ranks(evaluator: Evaluator, predictor: Predictor, ranks: "Ranks") -> Evaluation:
    """The ranks share out whole batches, so each prediction is what it would be in one process."""
    dataset, size = evaluator.dataset, predictor.batch_size
    indices, per_round = range(len(dataset)), size * ranks.size * _BATCHES_PER_ROUND
    for start in show_progress(indices[::per_round], "evaluating", is_shown=ranks.is_main):
        own = [
            index for index in indices[start : start + per_round] if index // size % ranks.size == ranks.rank
        ]
        with ranks.no_timeout():
            found = list(zip(own, predictor.run(dataset[index] for index in own), strict=True))
        for index, prediction in sorted(chain(*ranks.gather(found)), key=itemgetter(0)):
            evaluator.update(index, prediction)
    with ranks.no_timeout():
        return evaluator.result()
