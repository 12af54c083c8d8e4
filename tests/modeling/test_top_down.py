"""The top-down keypoint models against PaddleDetection's (see paddledet/record_top_down.py)."""

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.config.registry import registered
from ppcore.experiment.checked_config import CheckedConfig, register_all
from ppcore.processors.collate import collate
from ppcore.processors.top_down import HRNetPostProcess, TopDownAffine, object_at
from ppcore.weights.load import arrays_of
from tests.modeling.paddledet import cases, families, top_down
from tests.modeling.paddledet.checks import check_losses, check_parameters, recording
from tests.modeling.paddledet.top_down import BOX, SIZE

RECORDINGS = cases.HERE / "top_down.npz"


def targets(draw):
    cut = {"to_photo": np.eye(2, 3, dtype=np.float32), "im_shape": np.float32(SIZE[::-1])}
    return collate([draw(cut | {"gt_keypoints": points[None]}, None) for points in top_down.crops()[1]])


@pytest.mark.parametrize("name", top_down.CASES)
def test_tensors_losses_gradients_and_heat_maps_match(shared, name):
    (path, overrides), expected = top_down.CASES[name], recording(RECORDINGS, name)
    checked = CheckedConfig.of(ppcore.load_config(shared / "upstream-configs" / path, overrides))
    model = checked.build_model()
    names = check_parameters(model, expected)
    assert families.outline(model) == expected["outline"]
    model.set_state_dict(cases.weights(arrays_of(model)))

    batch = targets(checked.parts["TrainReader"].sample_transforms[-1]) | {"image": top_down.crops()[0]}
    families.settle_norms(model, None)
    check_losses(model, batch, names, expected, [0])

    model.eval()
    with paddle.no_grad():
        first = {"image": paddle.to_tensor(batch["image"][:1])}
        maps = model.decode(model(first), first)["heat_maps"].numpy()[:, :, ::4, ::3]
    np.testing.assert_allclose(maps, expected["heat_maps"], atol=0.01 * expected["heat_maps"].std())


@pytest.mark.parametrize("path", top_down.OUTLINED)
def test_the_large_models_have_upstreams_tensors(shared, path):
    with paddle.LazyGuard():
        model = ppcore.build_model(ppcore.load_config(shared / "upstream-configs" / path))
    assert families.outline(model) == recording(RECORDINGS, path)["outline"]


@pytest.mark.parametrize(("name", "sigma"), top_down.TARGETS.items())
def test_the_targets_match(name, sigma):
    register_all()
    ours, expected = targets(registered[name](sigma)), recording(RECORDINGS, "processing")
    np.testing.assert_array_equal(ours["gt_is_taught"], expected[f"{name}.target_weight"][..., 0])
    np.testing.assert_allclose(ours["gt_heat_maps"], expected[f"{name}.target"], atol=1e-5)


@pytest.mark.parametrize("use_udp", [False, True])
def test_the_crop_and_its_points_match(use_udp):
    (image, points), expected = top_down.photo(), recording(RECORDINGS, "processing")
    sample = {"image": image, "gt_bbox": BOX[None], "gt_keypoints": points[None], **object_at(BOX)}
    sample["window"] = sample["window"]._replace(degrees=20)
    cut = TopDownAffine(SIZE, use_udp)(sample)
    np.testing.assert_allclose(cut["image"][::3, ::3], expected[f"crop{use_udp}"], atol=1)
    np.testing.assert_allclose(cut["gt_keypoints"][0, :, :2], expected[f"points{use_udp}"], atol=1e-3)


@pytest.mark.parametrize("use_dark", [False, True])
def test_the_keypoints_match(use_dark):
    batch = collate([TopDownAffine(SIZE)({"image": top_down.photo()[0], **object_at(BOX)})])
    (found,) = HRNetPostProcess(use_dark)({"heat_maps": top_down.heat_maps()}, batch)
    expected = recording(RECORDINGS, "processing")[f"keypoints{use_dark}"]
    np.testing.assert_allclose(found.keypoints, expected, atol=1e-2)
