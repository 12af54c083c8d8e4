"""`minutes`, against a clock that the test moves."""

import json
import time
from types import SimpleNamespace

import pytest

from ppcore.errors import StoppedError, UserError
from ppcore.workflows.train.scoring import RunScorer

COSINE = {"LearningRate.base_lr": 0.01, "LearningRate.schedulers": [{"name": "CosineDecay"}], "log_iter": 1}


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    return clock


def taking(clock, seconds):
    def pass_time(trainer):
        clock.now += seconds(trainer.progress.step)

    return pass_time


def rates(run):
    rows = map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines())
    return [row["lr"] for row in rows if "lr" in row]


@pytest.fixture
def timed(fit, tmp_path):
    """A run whose config file plans 24 steps."""

    def timed(overrides, **options):
        return fit(COSINE | overrides, config=tmp_path / "planned.yml", **options)

    (tmp_path / "planned.yml").write_text("_BASE_: [housing]\nepoch: 4\n")
    return timed


@pytest.mark.parametrize(
    "seconds",
    [
        lambda step: 1,
        lambda step: 4,
        lambda step: 20 if step == 1 else 1,
        lambda step: 1 if step < 20 else 1.5,
    ],
    ids=["fast", "slow", "compiling", "slowing"],
)
def test_the_run_and_its_schedule_end_with_the_time(timed, clock, seconds):
    run = timed({"minutes": 1.5}, each_step=taking(clock, seconds), evaluate=False)
    assert clock.now == pytest.approx(90, rel=0.05)
    assert rates(run)[0] == 0.01 and rates(run)[-1] < 0.0003


def test_milestones_move_with_the_length(timed, clock):
    halving = {"LearningRate.schedulers": [{"name": "PiecewiseDecay", "milestones": [2], "gamma": 0.5}]}
    run = timed({"minutes": 1} | halving, each_step=taking(clock, lambda step: 1), evaluate=False)
    assert rates(run).index(0.005) == pytest.approx(30, abs=1)


def test_time_is_kept_for_the_last_evaluation(timed, clock, monkeypatch):
    monkeypatch.setattr(RunScorer, "time_closing", lambda *_: 20)
    assert timed({"minutes": 1}, each_step=taking(clock, lambda step: 1)).metrics
    assert clock.now == pytest.approx(40, abs=1)


def test_epochs_that_were_asked_for_are_not_exceeded(timed, clock):
    assert len(rates(timed({"minutes": 10, "epoch": 2}, each_step=taking(clock, lambda step: 1)))) == 12


def test_a_resumed_run_uses_what_is_left(timed, clock):
    def stop_late(trainer):
        clock.now += 1
        if trainer.progress.step == 37:
            raise StoppedError("stopped")

    with pytest.raises(StoppedError):
        timed({"minutes": 1}, each_step=stop_late, evaluate=False)
    clock.now = 1000
    run = timed({"minutes": 1}, each_step=taking(clock, lambda step: 1), evaluate=False, resume="auto")
    assert clock.now - 1000 == pytest.approx(60 - 36, abs=1)  # it was saved after its sixth epoch
    assert rates(run)[3:] == sorted(rates(run)[3:], reverse=True)


@pytest.mark.parametrize("minutes", [0, -1, float("nan"), float("inf")])
def test_a_time_that_is_none_is_refused(timed, minutes):
    with pytest.raises(UserError, match="minutes must be"):
        timed({"minutes": minutes})
