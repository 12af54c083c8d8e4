"""Against what PaddleOCR computed for its own config."""

import json

import numpy as np
import paddle
import pytest
from paddle import nn

import ppcore
from ppcore.kernels import fast_kernels
from ppcore.weights.load import assign
from tests.support.synthetic import noise, weights


@pytest.fixture(scope="module")
def state(recorded):
    return json.loads((recorded / "state.json").read_text())


@pytest.fixture(scope="module")
def expected(recorded):
    return np.load(recorded / "expected.npz")


def built(config, **overrides):
    return ppcore.build_model(ppcore.load_config(config, overrides))


@pytest.fixture(scope="module")
def filled(upstream, recorded, state):
    return built(upstream, **{"Global.character_dict_path": recorded / "digits.txt"}), weights(state)


@pytest.fixture
def model(filled):
    assign(*filled)  # a pass in training mode moves the norms' statistics
    filled[0].eval()
    return filled[0]


@pytest.fixture(scope="module")
def batch(expected):
    layers = (noise(f"line{c}", (2, 3, 48 // c, 320 // c), "").repeat(c, 2).repeat(c, 3) for c in (1, 4, 16))
    image = sum(layers).astype(np.float32)
    assert (image.ravel()[::601] == expected["image_check"]).all()
    arrays = {
        "image": image,
        "valid_ratio": np.float32(expected["valid_ratio"]),
        "label": expected["label_ctc"][:, :5],
    }
    return {name: paddle.to_tensor(array) for name, array in arrays.items()}


def test_tensor_names_and_shapes(model, state, recorded):
    recipes = {name: recipe["shape"] for name, recipe in state["tensors"].items()}
    assert {name: list(tensor.shape) for name, tensor in model.state_dict().items()} == recipes
    shipped = built("ppocr_v3", dictionary=recorded / "digits.txt", use_space_char=True)
    ours = {f"Student.{name}": list(tensor.shape) for name, tensor in shipped.state_dict().items()}
    assert ours == {name: shape for name, shape in recipes.items() if name.startswith("Student.")}


@pytest.mark.parametrize("role", ["Teacher", "Student"])
def test_features_and_probabilities(model, batch, expected, role):
    member = getattr(model, role)
    with paddle.no_grad():
        outputs = member({"image": batch["image"]})
        probabilities = member.decode(outputs, batch)["probabilities"].numpy()
    for ours, theirs in (
        (outputs["features"].numpy().ravel()[::11], "backbone"),
        (probabilities, "ctc_probs"),
    ):
        reference = expected[f"{role}.{theirs}"]
        assert np.abs(ours - reference).max() < 3e-3 * reference.std()


@pytest.mark.parametrize("fast", [False, True])
def test_every_loss(model, batch, expected, fast):
    model.train()
    for layer in model.sublayers():
        if isinstance(layer, nn.Dropout):
            layer.p = 0.0
        if isinstance(layer, nn.LSTM):
            layer.dropout = 0.0
    assert model.Student.head.sar_head.tokens(batch["label"]).tolist() == expected["label_sar"].tolist()
    with fast_kernels(model, fast):
        losses = {f"train.{name}": value.item() for name, value in model.loss(model(batch), batch).items()}
    assert losses == pytest.approx(
        {name: expected[name].item() for name in expected if "train." in name}, rel=2e-3
    )


def test_sar_reads_step_by_step_what_it_predicts_in_one_pass(model, batch):
    head = model.Student.head.sar_head
    with paddle.no_grad():
        features = model.Student.backbone(batch["image"])
        head.decoder.prediction.bias[-2:] = -50.0  # neither "unknown" nor the end, so every step is a label
        stepwise = head.read(features, batch["valid_ratio"])
        forced = head(features, batch["valid_ratio"], stepwise.argmax(axis=2) + 1)
    np.testing.assert_allclose(nn.functional.softmax(forced)[:, :25], stepwise, atol=1e-5)
