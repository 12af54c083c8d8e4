"""An evaluator gets each prediction in order, and long before the last is made."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from threading import Barrier

import pytest

from ppcore.experiment import scoring
from ppcore.tasks.evaluation import Evaluation, Evaluator

SAMPLES, BATCH = 23, 2


class Squaring:
    batch_size = BATCH

    def __init__(self):
        self.seen = []

    def run(self, samples):
        for sample in samples:
            self.seen.append(sample)
            yield sample**2


class Watching(Evaluator):
    def __init__(self, predictor):
        super().__init__(range(SAMPLES))
        self.predictor, self.given, self.ahead = predictor, [], 0

    def update(self, index, prediction):
        self.given.append((index, prediction))
        self.ahead = max(self.ahead, max(self.predictor.seen) - index)

    def result(self):
        return Evaluation({"ahead": self.ahead})


class ThreadRank:
    size, no_timeout = 3, nullcontext

    def __init__(self, rank, board, barrier):
        self.rank, self.is_main, self.board, self.barrier = rank, rank == 0, board, barrier

    def gather(self, value):
        self.board[self.rank] = value
        self.barrier.wait()
        values = list(self.board)
        self.barrier.wait()
        return values


def test_alone_no_prediction_waits():
    evaluator = Watching(Squaring())
    assert scoring.score(evaluator, evaluator.predictor).metrics == {"ahead": 0}
    assert evaluator.given == [(n, n**2) for n in range(SAMPLES)]


def test_too_few_predictions_are_not_scored():
    with pytest.raises(ValueError, match="shorter"):
        Watching(predictor := Squaring()).score(predictor.run(range(SAMPLES - 1)))


def test_ranks_share_out_whole_batches_and_hold_only_a_round_of_them(monkeypatch):
    monkeypatch.setattr(scoring, "_BATCHES_PER_ROUND", 1)
    board, barrier = [None] * 3, Barrier(3, timeout=30)
    evaluators = [Watching(Squaring()) for _ in board]

    def score(rank):
        evaluator = evaluators[rank]
        return scoring.score_on_ranks(evaluator, evaluator.predictor, ThreadRank(rank, board, barrier))

    with ThreadPoolExecutor(3) as threads:
        assert [result.metrics["ahead"] for result in threads.map(score, range(3))] == [1, 3, 5]
    assert [evaluator.given for evaluator in evaluators] == [[(n, n**2) for n in range(SAMPLES)]] * 3
    assert evaluators[1].predictor.seen == [2, 3, 8, 9, 14, 15, 20, 21]
