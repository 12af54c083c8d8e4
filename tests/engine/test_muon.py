import numpy as np
import paddle
import pytest
from paddle import nn

from ppcore.engine.muon import orthogonalised
from ppcore.engine.optim import AdamW, Muon, OptimizerBuilder, optimizer_state, restore_optimizer


@pytest.mark.parametrize("shape", [(16, 144), (48, 16)])
def test_singular_values_come_near_one_and_directions_stay(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    matrix = left * np.geomspace(300, 6, 16) @ right
    found = left.T @ orthogonalised(paddle.to_tensor(matrix, "float32")).numpy() @ right.T
    assert np.abs(found - np.diag(found.diagonal())).max() < 1e-2
    assert 0.6 < found.diagonal().min() < found.diagonal().max() < 1.25


def test_a_gradient_of_zeros_moves_nothing():
    assert not orthogonalised(paddle.zeros([8, 8])).numpy().any()


def network():
    paddle.seed(0)
    return nn.Sequential(nn.Conv2D(8, 8, 3), nn.Conv2D(8, 2, 1))


def step(model, optimizer):
    optimizer.set_lr(0.01)
    images = paddle.to_tensor(np.random.default_rng(0).normal(size=(4, 8, 6, 6)), "float32")
    model(images).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()
    return {name: tensor.numpy() for name, tensor in model.state_dict().items()}


@pytest.mark.parametrize("groups", [(), [{"params": ["^1"]}]])
def test_only_hidden_convolutions_step_otherwise_than_under_adamw(groups):
    ours, theirs, start = network(), network(), network()[0].weight.numpy()
    muon = step(ours, OptimizerBuilder(Muon(weight_decay=0.0, param_groups=groups)).create(ours))
    adamw = step(theirs, OptimizerBuilder(AdamW(weight_decay=0.0)).create(theirs))
    assert [name for name in muon if not np.array_equal(muon[name], adamw[name])] == ["0.weight"]
    assert np.sqrt(np.square(muon["0.weight"] - start).mean()) == pytest.approx(0.002, rel=1e-3)


def test_a_restored_optimizer_takes_the_same_step():
    model, twin = network(), network()
    optimizer, resumed = (OptimizerBuilder(Muon()).create(each) for each in (model, twin))
    twin.set_state_dict(step(model, optimizer))
    restore_optimizer(resumed, twin, optimizer_state(optimizer, model))
    np.testing.assert_equal(step(twin, resumed), step(model, optimizer))
