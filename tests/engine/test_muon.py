import numpy as np
import paddle
import pytest
from paddle import nn

from ppcore.engine.muon import whitenings
from ppcore.engine.optim import AdamW, Muon, OptimizerBuilder, optimizer_state, restore_optimizer


@pytest.mark.parametrize("shape", [(16, 144), (48, 16)])
def test_singular_values_come_near_one_and_directions_stay(shape):
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    matrix = left * np.geomspace(300, 6, 16) @ right
    whitening = whitenings([paddle.to_tensor(matrix, "float32")])[0].numpy()
    step = matrix @ whitening if shape[0] > shape[1] else whitening @ matrix
    assert np.linalg.norm(step) == pytest.approx(1, rel=1e-3)
    found = 4 * left.T @ step @ right.T
    assert np.abs(found - np.diag(found.diagonal())).max() < 1e-2
    assert 0.6 < found.diagonal().min() < found.diagonal().max() < 1.35


def test_a_gradient_of_zeros_moves_nothing():
    zeros = paddle.zeros([8, 8])
    assert not (whitenings([zeros])[0] @ zeros).numpy().any()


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


def by_the_book(weight, gradients, rate, decay):
    """Muon for one convolution, through its singular values."""
    momentum = 0
    for gradient in gradients:
        momentum = 0.9 * momentum + gradient
        left, values, right = np.linalg.svd((gradient + 0.9 * momentum).reshape(len(weight), -1), False)
        values /= (values**4).sum() ** 0.25
        for _ in range(4):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        direction = (left * values @ right).reshape(weight.shape)
        weight = weight * (1 - rate * decay) - rate * 0.2 * direction / np.sqrt(np.square(direction).mean())
    return weight


@pytest.mark.parametrize("clipping", [{"clip_grad_by_norm": 3.0}, {"clip_grad_by_value": 0.5}])
def test_tensors_updated_together_move_as_each_would_alone(clipping):
    """They differ in shape, size, rate and decay, and one begins to learn late."""
    shapes = [
        (8, 16, 1, 1),
        (24, 8, 1, 1),
        (8, 8, 3, 3),
        (16, 512, 3, 3),
        (8, 1, 3, 3),
        (8,),
        (5,),
        (300, 300),
    ]
    rng, factors, late = np.random.default_rng(0), [1, 0.5, 1, 1, 1, 0.5, 0.5, 1], 6
    starts = [rng.normal(size=shape).astype("float32") for shape in shapes]
    ours, theirs = (
        nn.ParameterList([paddle.create_parameter(shape, "float32") for shape in shapes]) for _ in "ab"
    )
    for model in (ours, theirs):
        for weight, start, factor in zip(model, starts, factors, strict=True):
            weight.set_value(start)
            weight.optimize_attr["learning_rate"] = factor
    decay = {"weight_decay": 0.5, "decay_norms_and_biases": False}
    muon, adamw = (
        OptimizerBuilder(Muon(**decay), **clipping).create(ours),
        OptimizerBuilder(AdamW(**decay)).create(theirs),
    )
    seen = []
    for number in range(3):
        raw = [rng.normal(size=shape) * (place != late or number > 0) for place, shape in enumerate(shapes)]
        share = 3 / np.sqrt(sum(np.square(each).sum() for each in raw))
        seen.append(
            [each * share if "clip_grad_by_norm" in clipping else each.clip(-0.5, 0.5) for each in raw]
        )
        for model, optimizer, gradients in ((ours, muon, raw), (theirs, adamw, seen[-1])):
            for weight, gradient in zip(model, gradients, strict=True):
                if gradient.any():
                    (weight * paddle.to_tensor(gradient, "float32")).sum().backward()
            optimizer.set_lr(0.1)
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
    for place, weight in enumerate(ours):
        wanted = theirs[place].numpy()
        if place < 4:
            wanted = by_the_book(starts[place], [each[place] for each in seen], 0.1 * factors[place], 0.5)
        np.testing.assert_allclose(weight.numpy(), wanted, atol=2e-4)


def test_tensors_that_part_company_keep_their_own_corrections():
    """A warm-up from 0 gives them all one rate at first, and then one has no gradient for a step."""
    moved = []
    for kind in (Muon, AdamW):
        model = nn.ParameterList([paddle.create_parameter([3], "float32") for _ in range(3)])
        for weight, factor in zip(model, [1, 0.5, 1], strict=True):
            weight.set_value(np.ones(3, "float32"))
            weight.optimize_attr["learning_rate"] = factor
        optimizer = OptimizerBuilder(kind(weight_decay=0.1)).create(model)
        for rate, used in [(0.0, 3), (0.1, 2), (0.1, 3)]:
            sum(weight.square().sum() for weight in list(model)[:used]).backward()
            optimizer.set_lr(rate)
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
        moved.append([weight.numpy() for weight in model])
    np.testing.assert_allclose(*moved, atol=1e-6)
