import cv2
import numpy as np
import paddle
import pytest

from ppcore.errors import UserError
from ppcore.kernels import fast_kernels, to_device
from ppcore.processors.collate import PackedImages, collate, make_batch
from ppcore.processors.transforms import Decode, NormalizeImage, Pad, PadBatch, Permute, Resize


def noise(height, width):
    return np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("interp", range(5))
def test_evaluation_arithmetic_is_exact(interp):
    image = noise(37, 50)
    expected = cv2.resize(image, None, fx=64 / 50, fy=32 / 37, interpolation=interp).astype(np.float32)
    expected *= 1 / 255
    expected -= np.array([0.485, 0.456, 0.406])
    expected /= np.array([0.229, 0.224, 0.225])

    steps = [Decode(), Resize([32, 64], False, interp), NormalizeImage(), Permute()]
    batch = make_batch([{"image": image}], steps, [])

    assert batch["image"].dtype == np.float32
    np.testing.assert_array_equal(batch["image"][0], expected.transpose(2, 0, 1))
    np.testing.assert_array_equal(batch["im_shape"], [[32, 64]])
    np.testing.assert_allclose(batch["scale_factor"], [[32 / 37, 64 / 50]])


def test_kept_ratios_are_padded_to_the_stride():
    steps = [Decode(), Resize([40, 70], True), NormalizeImage(norm_type="none"), Permute()]
    samples = [{"image": np.full((*size, 3), 255, np.uint8)} for size in [(10, 15), (100, 20)]]
    batch = make_batch(samples, steps, [PadBatch(32)])

    assert batch["image"].shape == (2, 3, 96, 64)
    np.testing.assert_array_equal(batch["im_shape"], [[40, 60], [70, 14]])
    np.testing.assert_allclose(batch["image"].sum(axis=(1, 2, 3)), [3 * 40 * 60, 3 * 70 * 14])
    assert samples[0]["image"].shape == (10, 15, 3)


def test_collation_pads_ragged_arrays_and_drops_the_rest():
    samples = [
        {"boxes": np.ones((count, 4)), "none": np.ones((0, 2)), "label": np.int64(count), "name": "x"}
        for count in (0, 2)
    ]
    batch = collate(samples)

    assert {key: value.shape for key, value in batch.items()} == {
        "boxes": (2, 2, 4),
        "none": (2, 1, 2),
        "label": (2,),
    }
    assert batch["boxes"].sum(axis=(1, 2)).tolist() == [0, 8]
    assert not batch["none"].any()


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("size", [(9, 7), (3, 5), (4, 4)])
def test_packed_images_become_the_normalised_batch_on_either_path(size, fast):
    images, normalise = np.stack([noise(*size), 255 - noise(*size)]), NormalizeImage()
    expected = make_batch([{"image": image} for image in images], [normalise, Permute()], [])["image"]
    packed = PackedImages(images, normalise.table)

    with fast_kernels(paddle.nn.Conv2D(3, 1, 1), fast):
        batch = to_device({"image": packed, "ids": np.arange(2), "epoch": 3})

    np.testing.assert_array_equal(np.asarray(packed), expected)
    np.testing.assert_allclose(batch["image"].numpy(), expected, atol=1e-6)
    assert batch["ids"].dtype == paddle.int64
    assert batch["epoch"] == 3


@pytest.mark.parametrize(
    ("steps", "advice"),
    [([Permute(), NormalizeImage()], "before Permute"), ([PadBatch()], "List Permute before")],
)
def test_transforms_in_the_wrong_order_say_so(steps, advice):
    with pytest.raises(UserError, match=advice):
        make_batch([{"image": noise(8, 8)}], [], steps)


@pytest.mark.parametrize(("size", "padded"), [((30, 64), (32, 64)), ((40, 20), (64, 64))])
def test_pad_fills_below_and_right_and_never_cuts(size, padded):
    image = noise(*size)
    batch = make_batch([{"image": image}], [Decode(), Pad((32, 64), fill_value=(1, 2.5, 3))], [])
    expected = np.full((*padded, 3), (1, 2.5, 3))
    expected[: size[0], : size[1]] = image
    np.testing.assert_array_equal(batch["image"][0], expected)
    np.testing.assert_array_equal(batch["im_shape"], [size])
