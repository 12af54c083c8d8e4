"""Each way of extending ppcore that the manual describes, from a plugin file on the command line."""

from pathlib import Path

import paddle
import pytest

from ppcore.cli.main import main
from tests.support.stored import STORED

PLUGIN = ("--plugin", str(Path(__file__).with_name("own_parts.py")))
OWN_DETECTOR = """
architecture: Detector
Detector: {backbone: OwnBackbone}
own_width: 8
LightFPN: {out_channels: 8, max_stride: 16}
epoch: 1
TrainReader:
  batch_size: 2
  sample_transforms:
    - Decode: {}
    - OwnFirstBox: {}
    - RandomFlip: {}
    - OwnBlot: {}
    - Resize: {target_size: 64, keep_ratio: true}
    - NormalizeImage: {}
    - Permute: {}
  batch_transforms: [OwnWholeBatch: {}]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_backbone_and_three_kinds_of_transform():
    Path("own.yml").write_text(OWN_DETECTOR)
    assert main(["train", "-c", "own.yml", "--data", str(STORED / "data/photos"), *PLUGIN]) == 0
    assert set(Path("calls.txt").read_text().split()) == {"plain", "augmentation", "batch_of_2"}
    assert paddle.load("output/own/model_final.pdparams")["backbone.conv.weight"].shape == [8, 3, 8, 8]


def test_a_distillation_term():
    Path("slim.yml").write_text("Distill: {terms: [OwnGap: {weight: 2}]}\n")
    student = ["-c", "housing", "--data", str(STORED / "data/table.csv"), "--slim_config", "slim.yml"]
    teacher = ["--teacher", str(STORED / "runs/housing/model_final.pdparams")]
    assert main(["distill", *student, *teacher, *PLUGIN, "-o", "max_iters=2"]) == 0
    assert "loss_OwnGap" in Path("output/slim/metrics.jsonl").read_text()
