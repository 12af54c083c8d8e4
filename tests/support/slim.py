"""Training small models to slim, and reading what that reports."""

import json
from pathlib import Path

import numpy as np
import paddle

from ppcore.cli.main import main
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.workflows.train.run import train
from tests.support import ROOT

TINY_BERT = ROOT / "tests/modeling/text/references/BertForSequenceClassification"
SMALL_MLP = {"MLP.hidden": [32, 32], "epoch": 4, "snapshot_epoch": 1, "TrainReader.batch_size": 8}


def fit(config, data, folder, overrides=None, **options):
    opened = compose_config(config, data=data, overrides={"save_dir": folder, **(overrides or {})})
    return train(CheckedConfig.of(opened), **{"evaluate": False, **options})


def command(*arguments):
    return main(list(map(str, arguments)))


def report_in(folder):
    return json.loads((Path(folder) / "slim_report.json").read_text())


def image_batch(size=64, count=2):
    pixels = np.random.default_rng(0).normal(size=(count, 3, size, size)).astype("float32")
    return {
        "image": paddle.to_tensor(pixels),
        "im_shape": paddle.full([count, 2], float(size)),
        "gt_bbox": paddle.to_tensor([[[4.0, 6.0, 40.0, 50.0]]] * count),
        "gt_class": paddle.zeros([count, 1], "int64"),
        "gt_score": paddle.ones([count, 1]),
        "epoch": 0,
    }
