"""What would stall a GPU, counted on the CPU: reads of a tensor by the host, and Python loops over boxes."""

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.engine.ema import WeightAverage
from ppcore.engine.trainer import Callback
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.kernels import fast_kernels, to_device
from ppcore.workflows.train.run import train
from tests.support import TINY_DETECTOR
from tests.support.counting import counting_reads, operators_of

# The host must wait to learn the shape of these operators' results.
SIZED_BY_DATA = {
    "nonzero",
    "masked_select",
    "unique",
    "unique_consecutive",
    "repeat_interleave_with_tensor_index",
}


@pytest.fixture
def reads():
    with counting_reads() as counts:
        yield counts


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


def test_the_optimizer_and_the_average_launch_few_operators_for_many_tensors():
    config = ppcore.load_config("quick", {"num_classes": 3})
    model = ppcore.build_model(config)
    optimizer, average = (
        CheckedConfig.of(config).parts["OptimizerBuilder"].create(model),
        WeightAverage(model, 0.9),
    )
    learning = [weight for weight in model.parameters() if not weight.stop_gradient]
    paddle.add_n([weight.sum() for weight in learning]).backward()
    optimizer._create_accumulators(paddle.static.default_main_program().global_block(), learning)
    for action, most in [
        (optimizer.step, 12 * len(learning)),
        (lambda: average.after_step(None), len(model.state_dict()) / 5),
    ]:
        operators = operators_of(action)
        assert operators.total() - operators["reshape"] < most  # a reshape launches nothing
