"""What would stall a GPU, counted on the CPU: reads of a tensor by the host, and Python loops over boxes."""

from collections import Counter

import numpy as np
import paddle
import pytest
from paddle import profiler

import ppcore
from ppcore.engine.trainer import Callback
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.kernels import fast_kernels, to_device
from ppcore.workflows.train.run import train
from tests.support import TINY_DETECTOR

READS = ["numpy", "item", "tolist", "cpu", "__bool__", "__int__", "__float__", "__index__", "__array__"]
# The host must wait to learn the shape of these operators' results.
SIZED_BY_DATA = {
    "nonzero",
    "masked_select",
    "unique",
    "unique_consecutive",
    "repeat_interleave_with_tensor_index",
}


@pytest.fixture
def reads(monkeypatch):
    counts = Counter()

    def counting(name, original):
        def read(*arguments, **named):
            counts[name] += 1
            return original(*arguments, **named)

        return read

    for name in READS:
        monkeypatch.setattr(paddle.Tensor, name, counting(name, getattr(paddle.Tensor, name)))
    return counts


def operators_of(action):
    """How often Paddle runs each operator, forward and backward."""

    def names(event):
        is_operator = event.name.endswith(" dygraph") or "GradNode" in event.name
        return (
            [event.name] if is_operator else [name for inner in event.children_node for name in names(inner)]
        )

    with profiler.Profiler(targets=[profiler.ProfilerTarget.CPU], on_trace_ready=lambda _: None) as trace:
        action()
    threads = trace.profiler_result.get_data().values()
    return Counter(name.removesuffix(" dygraph") for thread in threads for name in names(thread))


def batch_of(images, boxes, epoch):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 30, (images, boxes, 2))
    return to_device({
        "image": rng.standard_normal((images, 3, 128, 128), np.float32),
        "im_shape": np.full((images, 2), 128, np.float32),
        "scale_factor": np.ones((images, 2), np.float32),
        "gt_bbox": np.concatenate([corners, corners + 30], axis=2, dtype=np.float32),
        "gt_class": rng.integers(3, size=(images, boxes)),
        "gt_score": np.ones((images, boxes), np.float32),
        "epoch": epoch,
    })  # fmt: skip


def test_the_counters_see_what_they_are_meant_to(reads):
    x = paddle.ones([3])
    assert SIZED_BY_DATA & operators_of(lambda: x[x > 0]).keys()
    assert not reads
    assert x.sum() > 0
    assert reads


@pytest.mark.parametrize(
    "config",
    ["quick", "yolov3_mobilenet_v1_coco", "ppyolo_r18vd_coco", "picodet_s_coco", "ppyoloe_plus_s_coco"],
)
def test_a_loss_is_batched_code_that_never_waits(config, reads):
    model = ppcore.build_model(ppcore.load_config(config, {"num_classes": 3}))
    for epoch in (0, 200):  # some heads change their assigner on the way
        counts = []
        for images, boxes in [(2, 2), (2, 2), (3, 7)]:  # the first pass fills any caches
            batch = batch_of(images, boxes, epoch)
            reads.clear()
            with fast_kernels(model):
                outputs = model(batch)
            counts.append(operators_of(lambda: model.loss(outputs, batch)))  # noqa: B023
            assert not reads
        assert not SIZED_BY_DATA & counts[-1].keys()
        assert counts[-1] == counts[-2]


def test_the_trainer_reads_only_for_its_log_lines(shapes, tmp_path, reads):
    totals = []

    class Tally(Callback):
        def before_step(self, trainer):
            totals.append(reads.total())

    settings = {
        "save_dir": tmp_path,
        "fast_kernels": False,
        "TrainReader.batch_size": 2,
        "log_iter": 5,
        "epoch": 1,
    }
    train(
        CheckedConfig.of(compose_config(TINY_DETECTOR, data=shapes, overrides=settings)),
        evaluate=False,
        callbacks=[Tally()],
    )

    assert np.diff(totals).tolist()[1:] == [0, 0, 0, 1, 0, 0]
