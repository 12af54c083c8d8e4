"""The vision transformer against what transformers computes (see vit/record.py)."""

import numpy as np
import paddle
import pytest

from ppcore.modeling.backbones.vit import ViT
from ppcore.weights.fetch import fetch
from ppcore.weights.files import read_weights
from ppcore.weights.load import load_leniently, load_strictly
from tests.modeling.vit.recorded import EXPECTED, RECORDED, images


def tiny_dinov2(grid):
    model = ViT(width=16, num_layers=2, num_heads=2, patch_size=4, grid=grid)
    load_strictly(model, read_weights(fetch(RECORDED / "dinov2")))
    return model


@pytest.mark.parametrize(("grid", "height", "width"), [(7, 28, 28), (4, 16, 16), (7, 16, 16), (7, 20, 36)])
def test_dinov2_matches_whether_positions_are_resampled_on_loading_or_on_the_fly(grid, height, width):
    model, expected = tiny_dinov2(grid), EXPECTED[f"dinov2_{height}x{width}"]
    np.testing.assert_allclose(model.encode(images(2, 3, height, width))[0], expected, atol=1e-4)
    (feature,) = model(images(2, 3, height, width))
    as_map = expected[:, 1:].reshape(2, height // 4, width // 4, 16).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(feature, as_map, atol=1e-4)


def test_a_tap_gives_what_the_network_would_if_it_ended_there():
    whole, cut, image = tiny_dinov2(7), tiny_dinov2(7), images(2, 3, 20, 36)
    del cut.layers[1]
    expected = np.concatenate([each.encode(image)[0][:, 1:] for each in (cut, whole)], axis=2)
    np.testing.assert_allclose(whole.tapped(image, [1, 2]).flatten(2), expected.transpose(0, 2, 1), atol=1e-6)


def test_the_clip_layout_loads_as_a_backbone_from_a_whole_owlvit():
    backbone = ViT("clip", width=32, num_layers=2, num_heads=2, patch_size=16, grid=6)
    model = paddle.nn.Sequential(("backbone", backbone))
    assert load_leniently(model, read_weights(fetch(RECORDED / "owlvit"))).missing == []
    np.testing.assert_allclose(backbone.encode(images(2, 3, 96, 96))[0][:, 0], EXPECTED["clip"], atol=1e-4)


def test_the_defaults_are_the_published_dinov2_small():
    model = ViT(grid=8)
    load_strictly(model, read_weights(fetch("hf://facebook/dinov2-small")))
    with paddle.no_grad():
        tokens = model.encode(images(1, 3, 112, 112))[0]
    np.testing.assert_allclose(tokens[:, ::16], EXPECTED["dinov2_small"], atol=1e-3)
