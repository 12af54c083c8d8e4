"""Real ranks under Paddle's launcher. Its store listens everywhere, so each job gets its own network."""

import json
import shutil
import sys

import numpy as np
import pytest

from ppcore.cli.main import main
from tests.support import TINY_DETECTOR, assert_same_tensors, lacking, metric_lines, run, tensors, tool
from tests.support.ranks import isolated, launch

pytestmark = pytest.mark.long

PLUGIN = """
import os, signal, time
import ppcore
from ppcore.data.augment import Augmentation

@ppcore.register
class Mishap(Augmentation):
    def __init__(self, what: str = "", epoch: int = 1):
        self.what, self.epoch = what, epoch

    def __call__(self, sample, context):
        if context.epoch == self.epoch and os.environ["PADDLE_TRAINER_ID"] == "0" and self.what == "raise":
            time.sleep(600)  # so that the launcher ends this rank before it notices
        if context.epoch == self.epoch and os.environ["PADDLE_TRAINER_ID"] == "1":
            if self.what == "raise":
                raise MemoryError("rank one ran out")
            if self.what:
                what, self.what = self.what, ""
                os.kill(os.getpid(), getattr(signal, what))
        return sample
"""

NO_MISHAP = "Mishap.what=''"  # a resumed run keeps its own settings

BY_SAMPLE = """
import paddle, ppcore

@ppcore.register
class BySample(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        one = paddle.nn.initializer.Constant(1.0)
        self.gains = paddle.nn.ParameterList([self.create_parameter([1], attr=one) for _ in range(3)])

    def forward(self, levels):
        return levels[0].square().mean(axis=[1, 2, 3])

    def loss(self, energies, batch):
        gains = paddle.concat([self.gains[label] for label in batch["gt_class"][:, 0].tolist()])
        return {"loss": (gains * energies).mean()}
"""

DIES_WHILE_WAITING = """
import os, time
from ppcore.engine import distributed

ranks = distributed.Ranks.join()
distributed._SILENCE_SECONDS = 1
distributed.dist.all_reduce = lambda tensor: time.sleep(600)  # as NCCL does when a rank is lost
with ranks.explaining_failures(), ranks.no_timeout():
    if not ranks.is_main:
        os._exit(9)
"""

# Gloo's limit of 30 seconds is compiled in, so this fails if a slow save finds any rank in a collective.
SLOW_SAVE = """
import os, time
from pathlib import Path
from ppcore.engine import distributed
from ppcore.engine.run_folder import RunFolder

def watched(collective):
    def call(*arguments, **options):
        (mark := Path(f"waiting_{os.getpid()}_{collective.__name__}")).touch()
        collective(*arguments, **options)
        mark.unlink()
    return call

for name in ("all_reduce", "all_gather_object", "broadcast", "broadcast_object_list"):
    setattr(distributed.dist, name, watched(getattr(distributed.dist, name)))
distributed.fused_allreduce_gradients = watched(distributed.fused_allreduce_gradients)

def slow_save(*arguments, save=RunFolder.save):
    distributed._SILENCE_SECONDS = 3
    time.sleep(4)
    assert not any(Path().glob("waiting_*")), "a rank waits in a collective"
    Path("saved_slowly").touch()
    RunFolder.save = save
    return save(*arguments)

RunFolder.save = slow_save
"""


@pytest.fixture(autouse=True)
def needs_namespaces():
    if not (shutil.which("unshare") and shutil.which("ip")) or isolated(["true"]).returncode:
        lacking("a network namespace, made by unshare and ip")


def two_ranks(folder, name, *arguments):
    return isolated(launch(tool(name, *arguments), "--nproc_per_node", 2), cwd=folder)


@pytest.fixture
def detector(shapes, tmp_path):
    (tmp_path / "mishap.py").write_text(PLUGIN)
    mishap = "TrainReader.batch_transforms=[Mishap: {}]"
    return [
        "-c",
        TINY_DETECTOR,
        "--data",
        shapes,
        "--plugin",
        tmp_path / "mishap.py",
        "-o",
        mishap,
        "worker_num=0",
    ]


def test_two_ranks_give_the_gradients_of_one_with_twice_the_batch(table, tmp_path):
    # Without dropout, and with a mean over samples as the loss, the two are the same sum.
    common = ["-c", "housing", "--data", str(table), "-o", "MLP.dropout=0", "epoch=2", "accumulate_steps=2"]
    common += ["OptimizerBuilder.optimizer={type: SGD}", "LearningRate.base_lr=0.1"]
    done = two_ranks(tmp_path, "train", *common, "TrainReader.batch_size=4", "save_dir=two")
    assert done.returncode == 0, done.output
    assert main(["train", *common, "TrainReader.batch_size=8", f"save_dir={tmp_path}/one"]) == 0
    one, two = (tensors(tmp_path / name / "housing/model_final.pdparams") for name in ("one", "two"))
    for name in one:
        np.testing.assert_allclose(two[name], one[name], atol=1e-6)


def test_two_ranks_give_a_backbones_gradients_even_if_they_use_different_tensors(shapes, tmp_path):
    (tmp_path / "by_sample.py").write_text(BY_SAMPLE)
    common = [
        "-c",
        TINY_DETECTOR,
        "--data",
        shapes,
        "--plugin",
        "by_sample.py",
        "-o",
        "Detector.head=BySample",
    ]
    common += ["freeze=[backbone.conv1, '*._mean']", "max_iters=2", "OptimizerBuilder.optimizer={type: SGD}"]
    done = two_ranks(tmp_path, "train", *common, "TrainReader.batch_size=1", "save_dir=two")
    assert done.returncode == 0, done.output
    assert (
        run(tool("train", *common, "TrainReader.batch_size=2", "save_dir=one"), cwd=tmp_path).returncode == 0
    )
    one, two = (tensors(tmp_path / name / "tiny_detector/model_final.pdparams") for name in ("one", "two"))
    assert sum(one[f"head.gains.{label}"].item() != 1 for label in range(3)) > 1
    for name in one:
        np.testing.assert_allclose(two[name], one[name], atol=1e-6)


def test_two_ranks_resume_exactly_and_score_as_one_rank_does(detector, tmp_path, capsys):
    settings = [
        *detector,
        "epoch=12",
        "snapshot_epoch=6",
        "freeze=neck.lateral",
        "unfreeze_epoch=2",
        "--eval",
    ]
    done = two_ranks(tmp_path, "train", *settings, "-o", "save_dir=whole", "norm_type=sync_bn")
    assert done.returncode == 0, done.output
    assert "sync_bn needs a device that has it" in done.output
    stopped = two_ranks(tmp_path, "train", *settings, "-o", "Mishap.what=SIGTERM")
    assert "Stopped, and saved as" in stopped.output
    assert two_ranks(tmp_path, "train", *settings, "-o", NO_MISHAP, "-r", "auto").returncode == 0
    whole, resumed = tmp_path / "whole/tiny_detector", tmp_path / "output/tiny_detector"
    assert_same_tensors(whole / "model_final.pdparams", resumed / "model_final.pdparams")
    assert metric_lines(whole) == metric_lines(resumed)

    weights = ["--weights", str(whole / "best_model.pdparams"), "--plugin", str(tmp_path / "mishap.py")]
    assert main(["eval", *weights, "--output_eval", str(tmp_path / "alone")]) == 0
    alone = json.loads((tmp_path / "alone/metrics.json").read_text())
    assert alone["mAP"] > 0
    assert alone == json.loads((whole / "metrics.json").read_text())
    ours, theirs = (json.loads((folder / "bbox.json").read_text()) for folder in (tmp_path / "alone", whole))
    for one, other in zip(ours, theirs, strict=True):  # on some CPUs a box's last bit differs
        assert one == other | {"bbox": pytest.approx(other["bbox"], abs=1e-5)}

    alone_settings = [*map(str, settings), "-o", f"save_dir={whole.parent}", "epoch=13"]
    assert main(["train", *alone_settings, "TrainReader.batch_transforms=[]", "-r", "auto"]) == 0
    assert "An epoch now has 4 steps, not 2" in capsys.readouterr().err
    assert metric_lines(whole)[-1]["step"] == 28


def test_a_failing_ranks_error_reaches_the_console(detector, tmp_path):
    done = two_ranks(tmp_path, "train", *detector, "Mishap.what=raise")
    assert done.returncode != 0
    assert "MemoryError: rank one ran out" in done.output


def test_two_nodes_train_together_and_resume_after_one_is_killed(detector, tmp_path):
    def nodes(*options):
        script = tool("train_multi_machine", *detector, *options, "-r", "auto")
        flags = ["--nnodes", 2, "--master", "127.0.0.1:6170", "--nproc_per_node", 1]
        return isolated(
            *(launch(script, *flags, "--rank", n, "--log_dir", f"log{n}") for n in (0, 1)), cwd=tmp_path
        )

    killed = nodes("Mishap.what=SIGKILL")
    assert killed.returncode != 0
    assert "Rank 0 lost contact with another rank" in killed.output
    resumed = nodes(NO_MISHAP)
    assert resumed.returncode == 0, resumed.output
    assert "after step 2" in resumed.output
    assert [line["step"] for line in metric_lines(tmp_path / "output/tiny_detector")] == [1, 2, 4, 6]


def test_a_rank_that_dies_while_the_others_wait_is_missed_with_no_collective():
    def rank(number):
        job = ["PADDLE_TRAINERS_NUM=2", "PADDLE_TRAINER_ENDPOINTS=127.0.0.1:6170,127.0.0.1:6171"]
        own = [f"PADDLE_TRAINER_ID={number}", f"PADDLE_CURRENT_ENDPOINT=127.0.0.1:617{number}"]
        return ["env", "PADDLE_DISTRI_BACKEND=gloo", *job, *own, sys.executable, "-c", DIES_WHILE_WAITING]

    done = isolated(rank(0), rank(1))
    assert "Rank 0 lost contact with another rank" in done.output


def test_a_slow_save_does_not_trip_the_collectives_timeout(table, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_SAVE)
    settings = ["-o", "max_iters=2", "snapshot_epoch=1"]  # a step follows the first save
    done = two_ranks(tmp_path, "train", "-c", "housing", "--data", table, "--plugin", "slow.py", *settings)
    assert done.returncode == 0, done.output
    assert (tmp_path / "saved_slowly").exists()
