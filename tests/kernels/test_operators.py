"""Every kernel's values and gradients against Paddle's own operator."""

import copy

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle import nn

from ppcore.kernels import fast_kernels, native, tuning

CONVOLUTIONAL = nn.Conv2D(1, 1, 1)
ACTIVATIONS = [nn.ReLU, nn.ReLU6, nn.Hardswish, nn.Silu, nn.Swish, lambda: nn.LeakyReLU(0.1)]


@pytest.fixture(autouse=True)
def kernels_run(monkeypatch):
    """Use three threads, and list the kernels that were called."""
    calls, call = [], native.Kernel.__call__

    def noted(kernel, *arguments):
        calls.append(kernel.name)
        call(kernel, *arguments)

    monkeypatch.setattr(tuning, "_threads", 3)
    monkeypatch.setattr(native.Kernel, "__call__", noted)
    paddle.seed(0)
    return calls


@pytest.fixture(autouse=True)
def guarded_scratch(monkeypatch):
    """Give each kernel just the scratch memory it asks for, full of NaN, and check that it stays inside."""
    guards = []

    def address(_, floats):
        memory = np.full(floats + 2048, np.nan, np.float32)
        memory[:1024] = memory[-1024:] = 7
        guards.append(memory)
        return memory[1024:].ctypes.data

    monkeypatch.setattr(native._Scratch, "address", address)
    yield
    assert all((memory[:1024] == 7).all() and (memory[-1024:] == 7).all() for memory in guards)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def everything(function, inputs, fast):
    """The output, every gradient, and the state that a layer is left in."""
    function = copy.deepcopy(function)
    tensors = [paddle.to_tensor(array, stop_gradient=False) for array in inputs]
    with fast_kernels(CONVOLUTIONAL, enabled=fast):
        output = function(*tensors)
        output.backward(paddle.to_tensor(noise(output.shape, seed=9)))
    parameters = function.parameters() if isinstance(function, nn.Layer) else []
    gradients = [tensor.grad for tensor in (*tensors, *parameters) if not tensor.stop_gradient]
    return [tensor.numpy() for tensor in (output, *gradients, *parameters)]


def assert_close(ours, paddles, tolerance=2e-5):
    assert ours.shape == paddles.shape
    np.testing.assert_allclose(ours, paddles, rtol=0, atol=tolerance * max(np.abs(paddles).max(), 1e-3))


def assert_same_as_paddle(function, *inputs, tolerance=2e-5):
    for pair in zip(everything(function, inputs, True), everything(function, inputs, False), strict=True):
        assert_close(*pair, tolerance)


def random_norm(channels, **settings):
    norm = nn.BatchNorm2D(channels, momentum=0.7, **settings)
    for seed, parameter in enumerate(norm.parameters()):
        parameter.set_value(np.abs(noise([channels], seed)) + 0.5)
    return norm


@pytest.mark.parametrize("depthwise", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_convolutions_of_odd_shapes(seed, depthwise, kernels_run):
    rng = np.random.default_rng(seed)
    size, stride = int(rng.choice([1, 1, 2, 3, 3, 5, 7])), int(rng.integers(1, 3))
    padding = int(rng.integers(size))
    batch, channels, filters = rng.integers([1, 2, 1], [5, 40, 80]).tolist()
    height, width = rng.integers(max(1, size - 2 * padding), [14, 70]).tolist()
    filters, groups = (channels, channels) if depthwise else (filters, 1)
    conv = nn.Conv2D(
        channels, filters, size, stride, padding, groups=groups, bias_attr=nn.initializer.Normal()
    )

    assert_same_as_paddle(conv, noise([batch, channels, height, width]))
    assert kernels_run
    assert ("depthwise._backward" in kernels_run) == depthwise


@pytest.mark.parametrize(
    ("shape", "filters", "size", "stride", "scheme"),
    [
        ([3, 21, 13, 18], 70, 3, 1, "winograd"),
        ([2, 150, 30, 9], 133, 3, 1, "winograd"),
        ([5, 16, 41, 43], 17, 3, 1, "winograd"),
        ([1, 33, 3, 301], 20, 3, 1, "winograd"),
        ([50, 17, 1, 2], 65, 3, 1, "winograd"),
        ([3, 610, 5, 7], 300, 1, 1, "direct"),
        ([7, 9, 50, 51], 20, 1, 1, "direct"),
        ([2, 70, 21, 19], 90, 3, 2, "direct"),
        ([3, 3, 65, 97], 64, 7, 2, "direct"),
    ],
)
def test_convolutions_that_are_cut_into_parts(shape, filters, size, stride, scheme, kernels_run):
    conv = nn.Conv2D(shape[1], filters, size, stride, size // 2, bias_attr=nn.initializer.Normal())
    assert_same_as_paddle(conv, noise(shape))
    assert f"{scheme}._forward" in kernels_run
    np.testing.assert_equal(*(everything(conv, [noise(shape)], fast=True) for _ in range(2)))


@pytest.mark.parametrize(
    "settings",
    [
        {"dilation": 2},
        {"groups": 2},
        {"stride": 3},
        {"stride": (2, 1)},
        {"padding": "SAME", "stride": 2},
        {"padding": [0, 1]},
        {"padding": 1, "padding_mode": "reflect"},
        {"data_format": "NHWC"},
    ],
)
def test_other_convolutions_are_left_to_paddle(settings, kernels_run):
    assert_same_as_paddle(nn.Conv2D(8, 8, 3, **settings), noise([2, 8, 8, 8]), tolerance=0)
    assert not kernels_run


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("activation", [nn.Identity, *ACTIVATIONS])
def test_norm_and_activation_are_one_kernel(activation, stored, kernels_run):
    layers = nn.Sequential(random_norm(37, use_global_stats=stored or None), activation())
    assert_same_as_paddle(layers, 3 * noise([3, 37, 23, 29]) + 2)
    assert kernels_run == ["norm._forward", "norm._backward"]


def test_norm_keeps_its_precision_far_from_zero():
    x = noise([4, 3, 9, 11]) + 1000
    exact = (x - x.mean((0, 2, 3), np.float64, keepdims=True)) / x.std((0, 2, 3), np.float64, keepdims=True)
    assert_close(everything(nn.BatchNorm2D(3), [x], fast=True)[0], exact)


@pytest.mark.parametrize(("size", "stride", "groups"), [(3, 1, 1), (3, 2, 1), (1, 1, 1), (5, 2, 70)])
@pytest.mark.parametrize("activation", [nn.ReLU, nn.ReLU6, nn.Identity])
def test_a_convolution_learns_through_its_frozen_norm_in_one_pass(
    activation, size, stride, groups, kernels_run
):
    conv = nn.Conv2D(70, 70, size, stride, size // 2, groups=groups, bias_attr=False)
    norm = random_norm(70, use_global_stats=True)
    norm.weight.trainable = norm.bias.trainable = False
    assert_same_as_paddle(nn.Sequential(conv, norm, activation()), 3 * noise([3, 70, 17, 19]))
    assert "norm._fold" in kernels_run and "norm._forward" not in kernels_run


def test_an_output_that_the_backward_pass_reads_cannot_change_unnoticed():
    block = nn.Sequential(
        nn.Conv2D(4, 4, 1, bias_attr=False), random_norm(4, use_global_stats=True), nn.ReLU()
    )
    block[1].weight.trainable = block[1].bias.trainable = False
    with fast_kernels(block), pytest.raises((RuntimeError, OSError), match="changed in place"):
        block(paddle.ones([1, 4, 8, 8])).scale_(-1).sum().backward()


@pytest.mark.parametrize(("size", "stride", "groups"), [(3, 1, 1), (3, 2, 1), (1, 1, 1), (5, 2, 70)])
def test_a_frozen_block_is_one_pass_with_no_backward(size, stride, groups, kernels_run):
    conv = nn.Conv2D(70, 70, size, stride, size // 2, groups=groups, bias_attr=nn.initializer.Normal())
    block = nn.Sequential(conv, random_norm(70, use_global_stats=True), nn.Hardswish())
    for parameter in block.parameters():
        parameter.trainable = False
    x = paddle.to_tensor(noise([3, 70, 17, 19]))

    with fast_kernels(block):
        ours = block(x)

    assert_close(ours.numpy(), block(x).numpy())
    assert ours.stop_gradient
    assert "norm._fold" in kernels_run
    assert "norm._forward" not in kernels_run
    assert_same_as_paddle(block, x.numpy())  # and a gradient still passes through when one is wanted


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_with_their_corners(activation, kernels_run):
    x = 4 * noise([3, 7, 41, 43])
    x.ravel()[:6] = 0, 3, -3, 6, 80, -80
    assert_same_as_paddle(activation(), x, tolerance=1e-6)
    assert kernels_run
    x[0, 0, 0, 0] = np.nan
    assert np.isnan(everything(activation(), [x], fast=True)[0][0, 0, 0, 0])


@pytest.mark.parametrize("shape", [[2, 3, 5, 6], [3, 11, 37, 71]])
@pytest.mark.parametrize(
    "function",
    [
        nn.MaxPool2D(3, 2, 1),
        nn.MaxPool2D(2),
        nn.MaxPool2D(5, 1, 2),
        nn.AdaptiveAvgPool2D(1),
        nn.Upsample(scale_factor=2),
        lambda x: F.interpolate(x, size=[2 * side for side in x.shape[2:]], mode="nearest"),
    ],
)
def test_pooling_and_upsampling(function, shape, kernels_run):
    assert_same_as_paddle(function, noise(shape).round(1))  # rounded, so that maxima tie
    assert len(kernels_run) == 2


@pytest.mark.parametrize(
    "function",
    [
        nn.MaxPool2D(3, 2, ceil_mode=True),
        nn.MaxPool2D((2, 1), (2, 1)),
        nn.AdaptiveAvgPool2D(2),
        nn.Upsample(scale_factor=3),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        lambda x: F.relu(x=x),
        lambda x: F.relu(x.astype("float64")).astype("float32"),
        lambda x: x * x[:1, :, :1, :1] + 2,
    ],
)
def test_other_calls_are_left_to_paddle(function, kernels_run):
    assert_same_as_paddle(function, noise([2, 9, 40, 42]), tolerance=0)
    assert not kernels_run


@pytest.mark.parametrize("function", [lambda x, y: x * y, lambda x, y: y * x + x, lambda x, y: (x + y) * x])
def test_broadcasts_over_maps(function, kernels_run):
    assert_same_as_paddle(function, noise([3, 19, 31, 33]), noise([3, 19, 1, 1]))
    assert "elementwise._broadcast" in kernels_run


class Views(nn.Conv2D):
    def forward(self, x):
        return super().forward(x.transpose([0, 1, 3, 2])[1:, 1:, ::2]).transpose([0, 2, 3, 1])


class Slices(nn.Conv2D):
    def forward(self, x):
        return super().forward(x[1:])


def test_views_of_other_tensors(kernels_run):
    assert_same_as_paddle(Views(4, 6, 3), noise([3, 5, 11, 13]))
    assert_same_as_paddle(Slices(5, 6, 3), noise([3, 5, 11, 13]))
    assert kernels_run.count("direct._forward") == 2


def test_a_moving_average_leaves_what_never_changes_as_it_is(kernels_run):
    start, goal = noise([301, 701]), noise([301, 701], seed=1)
    goal[:100] = start[:100]
    average = paddle.to_tensor(start)

    with fast_kernels(CONVOLUTIONAL):
        average.lerp_(paddle.to_tensor(goal), paddle.full([], 0.3))

    assert kernels_run == ["elementwise._lerp"]
    assert_close(average.numpy(), 0.7 * start + 0.3 * goal, 1e-6)
    np.testing.assert_array_equal(average.numpy()[:100], start[:100])


@pytest.mark.parametrize(("shape", "outputs"), [([3, 401, 17], 1), ([20_001], 70), ([2, 5, 47, 384], 131)])
def test_a_linear_layer_and_gelu_that_need_no_gradient(shape, outputs, kernels_run):
    layer, x = nn.Linear(shape[-1], outputs, bias_attr=nn.initializer.Normal()), noise(shape)
    with fast_kernels(CONVOLUTIONAL), paddle.no_grad():
        projected, activated = layer(paddle.to_tensor(x)), F.gelu(paddle.to_tensor(3 * x))

    assert len(kernels_run) == 2
    assert_close(projected.numpy(), x @ layer.weight.numpy() + layer.bias.numpy())
    assert_close(activated.numpy(), F.gelu(paddle.to_tensor(3 * x)).numpy(), 1e-6)


def test_a_linear_layer_that_learns_is_left_to_paddle(kernels_run):
    layer = nn.Linear(200, 8)
    with fast_kernels(CONVOLUTIONAL):
        F.gelu(layer(paddle.to_tensor(noise([4000, 200])))).sum().backward()

    assert not kernels_run
    assert layer.weight.grad.abs().sum() > 0
