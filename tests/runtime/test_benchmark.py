"""`infer --benchmark` charges each moment to one stage."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

from ppcore.processors.base import Processor
from ppcore.runtime import benchmark
from ppcore.runtime.predictor import Predictor


def test_each_stage_gets_its_own_time_though_predict_works_on_a_copy(monkeypatch):
    spent = []
    monkeypatch.setattr(benchmark, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))

    @dataclass(frozen=True)
    class Slow(Processor):
        def sample(self, source):
            return {}

        def preprocess(self, samples):
            spent.append(1)

        def postprocess(self, decoded, batch):
            spent.append(100)
            return [None]

        def for_selection(self):
            return replace(self)

    seconds = benchmark.time_stages(Predictor(Slow(), lambda batch: spent.append(10)), ["a"], runs=2)
    assert seconds.tolist() == [[1, 10, 100]] * 2
