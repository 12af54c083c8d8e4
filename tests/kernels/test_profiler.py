import logging
import time

from ppcore.data.augment.geometry import RandomFlip
from ppcore.engine.profiler import Profiler
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.modeling.layers import ConvNorm
from ppcore.workflows.train.run import train
from tests.support import TINY_DETECTOR, assert_same_tensors


def dawdle(self, sample, context):
    start = time.thread_time()
    while time.thread_time() - start < 0.2:
        pass
    return sample


def run(shapes, folder, *callbacks, **overrides):
    config = compose_config(
        TINY_DETECTOR, data=shapes, overrides={"save_dir": folder, "epoch": 1, **overrides}
    )
    return train(CheckedConfig.of(config), evaluate=False, callbacks=callbacks)


def line_after(text, heading):
    return text.split(heading)[1].splitlines()[1]


def test_a_slow_transform_is_named_as_the_bottleneck(shapes, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "ppcore")
    monkeypatch.setattr(RandomFlip, "__call__", dawdle)

    run(
        shapes,
        tmp_path,
        Profiler(),
        worker_num=0,
        max_iters=2,
        **{"TrainReader.sample_transforms.Collage.prob": 0},
    )

    assert "Profile of 1 step(s)" in caplog.text
    assert "Data is the bottleneck" in caplog.text
    milliseconds, _, name = line_after(caplog.text, "Slowest transforms").split()
    assert name == "RandomFlip"
    assert 800 <= float(milliseconds) < 900


def test_a_slow_layer_is_named_and_training_is_unchanged(shapes, tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "ppcore")
    plain = run(shapes, tmp_path / "plain")

    def slow_stem(block, x):
        time.sleep(1.0 * (x.shape[1] == 3))
        return super(ConvNorm, block).forward(x)

    monkeypatch.setattr(ConvNorm, "forward", slow_stem)
    profiled = run(shapes, tmp_path / "profiled", Profiler(1, 2))

    assert caplog.text.count("The model is the bottleneck") == 1
    assert line_after(caplog.text, "Slowest layers").endswith("backbone.conv1.conv1")
    assert_same_tensors(plain.final, profiled.final)
