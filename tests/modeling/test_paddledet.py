"""Other depths and widths, initial values, rates, decays, crowded scenes and gradients, against
PaddleDetection 2.6 (see paddledet/record.py)."""

import pickle

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.weights.files import write_stored
from ppcore.weights.load import arrays_of
from tests.modeling.paddledet import cases
from tests.modeling.paddledet.checks import (
    check_losses,
    check_parameters,
    check_rates,
    recording,
    scene_batch,
)


def load(shared, name):
    path, overrides, _ = cases.CASES[name]
    config = ppcore.load_config(shared / "parity/configs" / path, overrides)
    return config, recording(cases.HERE / "expected.npz", name)


@pytest.mark.parametrize("name", cases.CASES)
def test_parameters_losses_and_gradients_match(shared, name):
    config, expected = load(shared, name)
    paddle.seed(0)
    model = ppcore.build_model(config)
    names = check_parameters(model, expected)

    model.set_state_dict(cases.weights(arrays_of(model)))
    batch = scene_batch(cases.scene(*cases.CASES[name][2], config["num_classes"]))
    check_losses(model, batch, names, expected, [e for e in cases.EPOCHS if f"gradients{e}" in expected])


@pytest.mark.parametrize("name", [name for name in cases.CASES if not name.startswith("detr")])
def test_the_rate_matches_over_a_whole_run(shared, name):
    check_rates(*load(shared, name))


def test_a_checkpoint_names_nothing_that_numpy_1_lacks(tmp_path):
    """PaddleDetection runs on NumPy 1, which has no `numpy._core`."""

    class OldUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            assert "_core" not in module
            return super().find_class(module, name)

    weight = np.arange(6, dtype=np.float32).reshape(2, 3).T
    write_stored(tmp_path / "model.pdparams", {"weight": weight}, {"name": "model"})
    with (tmp_path / "model.pdparams").open("rb") as file:
        assert np.array_equal(OldUnpickler(file).load()["weight"], weight)
