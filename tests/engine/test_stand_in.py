"""The accelerator's path, on a plugin whose tensors have a place of their own and whose ranks use xccl."""

import json
import shutil
import sys

import numpy as np
import pytest

import ppcore
from tests.engine.stand_in_jobs import BARS, CHOICES, DETECTOR, DEVICE, JOBS
from tests.stored_formats.answers import assert_alike
from tests.support import lacking, run, tensors, write_table
from tests.support.ranks import isolated, launch

pytestmark = pytest.mark.long

# One launch does it all, as starting ranks costs more than their work.
TWO_RANKS = """
import json, os, sys
import paddle, ppcore
from ppcore.engine.trainer import Trainer

table, detector, bars, settings = sys.argv[1:]
ppcore.train("housing", table, json.loads(settings) | {"save_dir": "two"}, evaluate=False)
open(f"device{paddle.distributed.get_rank()}", "w").write(paddle.get_device())
ppcore.evaluate(detector, bars, {"EvalReader.batch_size": 1}, output_eval="sharded")
short = {"max_iters": 2, "TrainReader.batch_size": 2, "pretrain_weights": detector, "fast_kernels": False}
config = detector.replace("model_final.pdparams", "config.yml")
ppcore.distill(config, bars, short | {"save_dir": "two"}, teacher=detector, name="taught")

if os.environ["PADDLE_TRAINER_ID"] == "1":  # a status of 0 keeps the launcher from ending the other rank
    Trainer._loss = lambda *arguments: os._exit(0)
try:
    ppcore.train("housing", table, {"save_dir": "lost"})
except Exception as error:
    open("lost.txt", "w").write(str(error))
"""
HOUSING = {"MLP.dropout": 0, "max_iters": 3, "OptimizerBuilder.optimizer": {"type": "SGD"}}
HOUSING |= {"LearningRate.base_lr": 0.1, "TrainReader.batch_size": 4}


@pytest.fixture(scope="module")
def results(stand_in, made_once):
    def work(folder):
        done = run([*stand_in, sys.executable, "-m", "tests.engine.stand_in_jobs"], cwd=folder, timeout=1500)
        assert done.returncode == 0, done.output

    return json.loads((made_once("stand_in_jobs", work) / "results.json").read_text())


def assert_stays_on_the_device(found, reads=0):
    assert set(found["places"]) <= {DEVICE}, "a tensor is on another device"
    assert found.get("reads", 0) == reads, "a step reads a tensor back"


@pytest.mark.parametrize("name", JOBS)
def test_a_job_stays_on_the_device_and_has_the_cpus_results(results, name):
    on_cpu, on_device = results[name]
    for found in (on_cpu, on_device):
        assert "error" not in found, found["error"]
    assert on_device["places"] or name == "export"  # which is checked on the CPU
    assert_stays_on_the_device(on_device, reads=int(name == "scaled_loss"))  # whether it overflowed
    assert_alike(on_device["result"], on_cpu["result"])


@pytest.mark.parametrize(
    ("name", "fault"),
    [("batch_left_on_the_host", "on another device"), ("read_back_in_a_loss", "reads a tensor")],
)
def test_a_planted_fault_fails_that_test(results, name, fault):
    with pytest.raises(AssertionError, match=fault):
        assert_stays_on_the_device(results[name])


def test_the_device_is_the_one_asked_for_or_else_the_callers(results):
    for (asked, wanted), found in zip(CHOICES.items(), results["choices"], strict=True):
        assert wanted in found, asked


def test_the_recipe_trains_every_stage_for_longer(results):
    on_cpu, on_device = results["recipe"]
    assert (on_cpu["frozen_stride"], on_device["frozen_stride"]) == (4, 0)
    assert on_device["epoch"] == 3 * on_cpu["epoch"]
    assert not on_device["amp"]  # the stand-in has no half precision


def test_doctor_lists_and_tries_the_device(results):
    assert results["doctor"]["healthy"]
    for line in ("standin:0: ranks over xccl", "standin:1 in float32: losses", "half precision: not tried"):
        assert line in results["doctor"]["report"]


@pytest.fixture(scope="module")
def ranks(stand_in, made_once):
    if not (shutil.which("unshare") and shutil.which("ip")) or isolated(["true"]).returncode:
        lacking("a network namespace, made by unshare and ip")

    def work(folder):
        (folder / "job.py").write_text(TWO_RANKS)
        script = ["", "job.py", write_table(folder / "table.csv"), DETECTOR, BARS, json.dumps(HOUSING)]
        command = [*stand_in, "PADDLE_XCCL_BACKEND=standin", *launch(script, "--devices", "0,1")]
        done = isolated(command, cwd=folder, timeout=1500)
        assert done.returncode == 0, done.output

    return made_once("stand_in_ranks", work)


def test_two_ranks_give_the_gradients_of_one_with_twice_the_batch(ranks, tmp_path):
    assert [(ranks / f"device{rank}").read_text() for rank in range(2)] == ["standin:0", "standin:1"]
    assert "on 2 standin ranks, over xccl" in (ranks / "log/workerlog.0").read_text()
    alone = HOUSING | {"TrainReader.batch_size": 8, "save_dir": tmp_path}
    one = tensors(ppcore.train("housing", ranks / "table.csv", alone, evaluate=False).final)
    two = tensors(ranks / "two/housing/model_final.pdparams")
    for name in one:
        np.testing.assert_allclose(two[name], one[name], atol=1e-6)


def test_two_ranks_score_as_the_cpu_does(ranks):
    alone = ppcore.evaluate(DETECTOR, BARS, {"EvalReader.batch_size": 1, "fast_kernels": False}).metrics
    assert alone["AP"] > 0
    assert json.loads((ranks / "sharded/metrics.json").read_text()) == pytest.approx(alone, abs=1e-4)


def test_two_ranks_end_a_distillation_with_its_report(ranks):
    report = json.loads((ranks / "two/taught/slim_report.json").read_text())
    assert (report["baseline"]["name"], report["result"]["name"]) == ("teacher", "student")
    assert report["result"]["score"] > 0.5


def test_a_lost_rank_is_named_as_the_cause(ranks):
    assert "Rank 0 lost contact with another rank" in (ranks / "lost.txt").read_text()
