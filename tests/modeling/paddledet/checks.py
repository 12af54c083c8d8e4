"""Holding ppcore against the recordings in this folder."""

import numpy as np
import pytest

from ppcore.engine.schedule import RunLength
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.weights.load import arrays_of
from tests.modeling.paddledet import cases, families
from tests.support import synthetic


def recording(file, name):
    with np.load(file) as recorded:
        return {key.rpartition("/")[2]: recorded[key] for key in recorded if key.startswith(f"{name}/")}


def check_parameters(model, expected):
    described = cases.describe(model)
    assert list(described) == list(expected["names"].astype(str))
    state = model.state_dict()
    for (name, ours), theirs in zip(described.items(), expected["parameters"], strict=True):
        assert ours[:2] == pytest.approx(theirs[:2]), f"{name}: rate multiplier and decay"
        if state[name].shape == [1, 1, 1, 1]:
            continue  # one random draw says nothing of its distribution
        sampling_error = 6 * max(ours[3], theirs[3]) / np.sqrt(np.prod(state[name].shape))
        assert ours[2:] == pytest.approx(theirs[2:], abs=sampling_error + 1e-6), f"{name}: mean and deviation"
    return list(described)


def scene_batch(scene):
    images, boxes, labels, scores = scene
    batch = {**synthetic.small_batch(boxes, labels, *images.shape[2:]), "image": images}
    batch["gt_score"][batch["gt_score"] > 0] = np.concatenate(scores)
    return batch


def roundings(image):
    """The image, and then copies that differ in their last bit.

    A ReLU whose input is within rounding of 0 is on for one CPU and off for another, which moves the
    gradients below it. A fault shows with every copy.
    """
    yield image
    for seed in range(12):
        yield image * np.float32(1 + 2e-7 * np.random.default_rng(seed).standard_normal(image.shape))


def check_losses(model, batch, names, expected, epochs, gradient_error=0.03):
    for epoch in epochs:
        recorded = {
            key.partition(".")[2]: value.item()
            for key, value in expected.items()
            if key.startswith(f"{epoch}.")
        }
        start, norms = arrays_of(model), expected[f"gradients{epoch}"]
        tolerance = {"rtol": gradient_error, "atol": 1e-5 * norms.max()}
        for image in roundings(batch["image"]):
            model.set_state_dict(start)
            model.clear_gradients()
            tensors = synthetic.on_device(batch | {"image": image}, epoch)
            losses = model.loss(model(tensors), tensors)
            assert {term: value.item() for term, value in losses.items()} == pytest.approx(recorded, rel=1e-3)
            losses["loss"].backward()
            if np.allclose(found := cases.gradient_norms(model, names), norms, **tolerance):
                break
        np.testing.assert_allclose(found, norms, **tolerance)


def check_detections(found, expected):
    places = found.boxes if found.corners is None else np.sort(found.corners, axis=1).reshape(-1, 8)
    theirs = expected["bbox"]
    wanted = theirs[:, 2:] if found.corners is None else np.sort(theirs[:, 2:].reshape(-1, 4, 2), axis=1)
    partners = (
        (theirs[:, :1] == found.class_ids)
        & (np.abs(theirs[:, 1:2] - found.scores) < 1e-3)
        & (np.abs(wanted.reshape(len(theirs), 1, -1) - places).max(axis=2) < 0.5)
    )
    assert len(theirs) == families.BEST
    assert partners.any(axis=1).all()
    if "masks" in expected:
        ours, masks = found[partners.argmax(axis=1)[: families.BEST_MASKS]].masks, expected["masks"]
        assert (ours & masks).sum() > 0.95 * (ours | masks).sum()


def check_rates(config, expected):
    schedule = CheckedConfig.of(config).parts["LearningRate"]
    length = RunLength(config["epoch"] * cases.STEPS_PER_EPOCH, cases.STEPS_PER_EPOCH)
    rates = [schedule.at(int(step), length) for step in cases.schedule_steps(config["epoch"])]
    np.testing.assert_allclose(rates, expected["rates"], rtol=1e-5, atol=1e-12)
