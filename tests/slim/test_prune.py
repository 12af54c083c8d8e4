import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

import ppcore
from ppcore.engine.model_backend import LiveModel
from ppcore.errors import UserError
from ppcore.experiment.slim_plan import SlimPlan
from ppcore.modeling.layers import ChannelGate, ConvNorm
from ppcore.modeling.summary import trace
from ppcore.slim.pruning import prune
from ppcore.slim.settings import Prune
from ppcore.weights.load import arrays_of, assign, match
from tests.support import assert_same_tensors, tensors
from tests.support.slim import SMALL_MLP, command, fit, image_batch, report_in

pytestmark = pytest.mark.long


class Tangle(nn.Layer):
    """A residual add, a concatenation, a depthwise convolution and a gate; and two layers that must stay."""

    def __init__(self):
        super().__init__()
        self.stem, self.side = ConvNorm(3, 16, 3, act="relu"), ConvNorm(16, 8, act="swish")
        self.block = nn.Sequential(ConvNorm(16, 12, 3, act="relu"), ConvNorm(12, 16, 3))
        self.depthwise = ConvNorm(24, 24, 3, groups=24, act="hard_swish")
        steps = nn.Conv2D(24, 6, 1), nn.ReLU(), nn.Conv2D(6, 24, 1), nn.Sigmoid()
        self.gate = ChannelGate(*zip("abcd", steps, strict=True))
        self.shuffled, self.watched = ConvNorm(24, 8), ConvNorm(8, 8)
        self.out, self.auxiliary = nn.Conv2D(8, 4, 1), nn.Conv2D(8, 4, 1)

    def forward(self, batch):
        x = self.stem(batch["image"])
        x = F.relu(x + self.block(x))
        x = self.gate(self.depthwise(paddle.concat([self.side(x), F.max_pool2d(x, 3, 1, 1)], axis=1)))
        x = self.watched(paddle.flip(self.shuffled(x), [1]))
        return self.out(x) + self.auxiliary(x) if self.training else self.out(x)

    def loss(self, outputs, batch):
        return {"loss": outputs.mean()}

    def decode(self, outputs, batch):
        return {"values": outputs}


@pytest.fixture
def tangle():
    model, rng = Tangle(), np.random.default_rng(0)
    values = {name: rng.normal(0, 0.3, array.shape) for name, array in arrays_of(model).items()}
    assign(model, {name: abs(v) + 0.5 if "_variance" in name else v for name, v in values.items()})
    model.eval()
    return model


def silence(block, channels):
    for tensor in (block.conv.weight, block.bn.weight, block.bn.bias):
        values = tensor.numpy()
        values[channels] = 0
        tensor.set_value(values)


@pytest.mark.parametrize("criterion", ["l1_norm", "fpgm"])
@pytest.mark.parametrize("sensitivity", [False, True])
def test_cutting_channels_that_are_already_zero_changes_no_output(tangle, criterion, sensitivity):
    trunk, side, batch = np.array([1, 4, 9, 15]), np.array([0, 5]), image_batch(8)
    for block in (tangle.stem, tangle.block[1]):
        silence(block, trunk)
    silence(tangle.block[0], [2, 3, 7])
    silence(tangle.side, side)
    silence(tangle.depthwise, [*side, *(8 + trunk)])
    before = tangle(batch).numpy()
    prune(tangle, batch, Prune(0.37, criterion=criterion, sensitivity=sensitivity, round_to=1))
    assert tangle.stem.conv.weight.shape[0] < 16 and tangle.depthwise.conv.weight.shape[0] < 24
    assert np.ptp(before) > 0.1
    np.testing.assert_allclose(tangle(batch).numpy(), before, atol=1e-5)


class Chain(nn.Layer):
    def __init__(self, writer, reader):
        super().__init__()
        self.writer, self.reader = writer, reader

    def forward(self, batch):
        return self.reader(F.relu(self.writer(batch["x"])))

    loss, decode = Tangle.loss, Tangle.decode


@pytest.mark.parametrize(
    "window",
    [None, {"kernel_size": 1}, {"kernel_size": (3, 2), "stride": 2, "padding": (2, 1), "dilation": 2}],
)
def test_the_channels_that_stay_take_over_from_their_cut_copies(window):
    if window:
        model, shape, axis = Chain(nn.Conv2D(3, 8, 1), nn.Conv2D(8, 4, **window)), [32, 3, 21, 30], 0
    else:
        model, shape, axis = Chain(nn.Linear(3, 8, bias_attr=False), nn.Linear(8, 4)), [32, 200, 3], 1
    half = np.split(model.writer.weight.numpy(), 2, axis)[0]
    half /= np.abs(half).sum(axis=1 - axis, keepdims=True)
    model.writer.weight.set_value(np.concatenate([0.8 * half, half], axis))
    unseen = {"x": paddle.randn(shape)}
    before = model(unseen).numpy()
    prune(model, {"x": paddle.randn(shape)}, Prune(layers={"writer": 0.5}, round_to=1))
    assert model.writer.weight.shape[axis] == 4
    assert np.abs(model(unseen).numpy() - before).mean() < 0.02 * before.std()


def test_outputs_unknown_operators_and_layers_that_only_train_pin_their_channels(tangle):
    widths = prune(tangle, image_batch(8), Prune(0.8, round_to=2)).widths
    assert widths["shuffled.conv.weight"][0] is None
    assert not [name for name in widths if name.startswith(("watched", "out", "auxiliary"))]


def test_fpgm_cuts_a_filter_that_others_resemble_and_l1_the_smallest(tangle):
    block, weights = tangle.block[0], tangle.block[0].conv.weight.numpy()
    weights[3], weights[7] = 0.3 * weights[3], 0.7 * weights[7].mean() + 0 * weights[7]
    weights[np.arange(12) != 3] += 1
    for criterion, gone in (("l1_norm", 3), ("fpgm", 7)):
        model = Tangle()
        block = model.block[0]
        block.conv.weight.set_value(weights)
        prune(model, image_batch(8), Prune(layers={"block.0": 1 / 12}, criterion=criterion, round_to=1))
        np.testing.assert_array_equal(block.conv.weight.numpy(), np.delete(weights, gone, 0))


def test_a_cut_that_cannot_be_made_fails_and_says_why(tangle):
    faults = {
        "stme matches no convolution or linear layer. Did you mean": Prune(layers={"stme": 0.5}),
        "conv2d_99.w_0 matches no": Prune(layers={"conv2d_99.w_0": 0.5}),
        "out cannot be cut": Prune(layers={"out": 0.5}),
        "removes nothing": Prune(layers={"stem": 0.1}),
        r"Only \d+% of this model's FLOPs can be cut, not 95%": Prune(0.95),
    }
    for message, settings in faults.items():
        with pytest.raises(UserError, match=message):
            prune(tangle, image_batch(8), settings)


@pytest.mark.parametrize("config", ["quick", "picodet_s_coco", "ppyoloe_plus_s_coco", "ppyolo_r18vd_coco"])
def test_a_detector_loses_its_share_of_flops_and_is_rebuilt_from_the_plan(config):
    model, fresh = (ppcore.build_model(ppcore.load_config(config)) for _ in range(2))
    batch = image_batch(count=1)
    whole = trace(model, batch).flops[""]
    plan = SlimPlan().after_pruning(model, batch, Prune(0.3))
    assert 0.67 < trace(model, batch).flops[""] / whole < 0.701
    weights = {name: widths for name, widths in plan.widths.items() if len(widths) == 4}
    assert np.mean([widths[0] % 8 == 0 for widths in weights.values() if widths[0]]) > 0.9

    found = match(plan.replay(fresh), arrays_of(model))
    assert found.leftovers() == []
    assign(fresh, found.paired)
    fresh.eval()
    np.testing.assert_array_equal(LiveModel(fresh)(batch)["boxes"], LiveModel(model)(batch)["boxes"])


def test_bert_loses_feed_forward_width(bert, texts):
    run = fit(
        "bert_finetune", texts, "out", {"pretrain_weights": str(bert), "max_iters": 1, "Prune.ratio": 0.05}
    )
    before, after = tensors(bert), tensors(run.final)
    changed = {name.split(".")[-2] for name in before if before[name].shape != after[name].shape}
    assert {"expand", "contract"} <= changed <= {"expand", "contract", "pooler", "classifier"}
    assert ppcore.load(run.final).predict("the film").label in ("yes", "no")


def test_a_pruned_run_resumes_exactly_and_can_be_pruned_again(mlp, table):
    settings = SMALL_MLP | {"pretrain_weights": str(mlp), "Prune.ratio": 0.3, "Distill": {}}
    whole = fit("housing", table, "whole", settings)
    resumed = fit("housing", table, "resumed", settings, resume=whole.folder / "1.pdparams")
    assert_same_tensors(whole.final, resumed.final)
    again = fit("housing", table, "again", settings | {"pretrain_weights": str(whole.final)}).final
    sizes = [sum(array.size for array in tensors(path).values()) for path in (mlp, whole.final, again)]
    assert sizes[1] < 0.75 * sizes[0] and sizes[2] < 0.75 * sizes[1]
    assert ppcore.load(again).predict({"a": 0, "b": 500, "c": 0})["y"] == pytest.approx(10, abs=1)


def test_the_command_keeps_the_original_and_reports_on_the_exported_models(mlp):
    original = mlp.read_bytes()
    assert command("prune", "--weights", mlp, "--ratio", 0.5) == 0
    report = report_in(mlp.parent.with_name("housing_pruned"))
    assert mlp.read_bytes() == original
    assert report["result"]["details"]["flops_kept"] <= 0.5
    assert report["size_ratio"] > 1.2
    assert report["result"]["score"] < 1.5 * report["baseline"]["score"]
