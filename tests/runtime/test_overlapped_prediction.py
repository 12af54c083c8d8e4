import threading

import numpy as np
import pytest

from ppcore.errors import UserError
from ppcore.processors.base import Processor
from ppcore.runtime.predictor import Predictor


class Doubling(Processor):
    def sample(self, source):
        return {"x": source}

    def preprocess(self, samples):
        if any(sample["x"] < 0 for sample in samples):
            raise UserError("a bad input")
        return {"x": np.array([sample["x"] for sample in samples])}

    def postprocess(self, decoded, batch):
        return [(value, threading.current_thread()) for value in decoded["y"].tolist()]


def predictor(workers, threads):
    def backend(batch):
        threads.add(threading.current_thread())
        return {"y": 2 * batch["x"]}

    model = Predictor(Doubling(), backend, batch_size=3)
    model.workers = workers
    return model


def test_workers_keep_the_order_and_leave_the_back_end_on_its_thread():
    threads = set()
    values, finishers = zip(*predictor(2, threads).run({"x": x} for x in range(20)), strict=True)
    assert values == tuple(range(0, 40, 2))
    assert threads == {threading.current_thread()}
    assert threading.current_thread() not in finishers


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(UserError, match="a bad input"):
        list(predictor(2, set()).run({"x": x} for x in (1, 2, 3, -1)))
