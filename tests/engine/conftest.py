import pytest

from ppcore.engine.trainer import Callback
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.workflows.train.run import train
from tests.support import TINY_DETECTOR, write_table


class AfterStep(Callback):
    def __init__(self, action):
        self.action = action

    def after_step(self, trainer):
        self.action(trainer)


def _train(config, data, folder, overrides, evaluate=True, resume=None, each_step=None):
    opened = compose_config(config, data=data, overrides={"save_dir": folder, **overrides})
    callbacks = [AfterStep(each_step)] if each_step else []
    return train(CheckedConfig.of(opened), evaluate=evaluate, resume=resume, callbacks=callbacks)


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "table.csv")


@pytest.fixture
def fit(table, tmp_path):
    """Train a small MLP: 6 steps an epoch, for 4 epochs."""
    small = {
        "MLP.hidden": [8, 8],
        "snapshot_epoch": 1,
        "log_iter": 4,
        "TrainReader.batch_size": 8,
    }

    def fit(overrides=None, folder="out", config="housing", **options):
        length = {"epoch": 4} if config == "housing" else {}  # another config has its own
        return _train(config, table, tmp_path / folder, small | length | (overrides or {}), **options)

    return fit


@pytest.fixture
def detect(shapes, tmp_path):
    """Train a small detector: 4 steps an epoch, for 3 epochs."""

    def detect(overrides=None, folder="out", **options):
        return _train(TINY_DETECTOR, shapes, tmp_path / folder, overrides or {}, **options)

    return detect
