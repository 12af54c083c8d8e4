"""The rule-made weights, images and boxes that the recorded references were computed from."""

import zlib

import numpy as np
import paddle


def noise(name, shape, salt):
    return np.random.RandomState(zlib.crc32((salt + name).encode())).uniform(-1, 1, shape)


def weights(state):
    return {name: _fill(name, recipe, state["salt"]) for name, recipe in state["tensors"].items()}


def _fill(name, recipe, salt):
    if recipe["kind"] == "fixed":
        return np.float32(recipe["values"]).reshape(recipe["shape"])
    u = noise(recipe.get("same_as", name), recipe["shape"], salt)
    if recipe.get("zero_mean"):
        u -= u.mean(axis=(1, 2, 3), keepdims=True)
    scale = recipe["gain"] / np.sqrt(recipe["fan_in"]) if "fan_in" in recipe else recipe["scale"]
    return (np.asarray(recipe.get("offset", 0.0)) + scale * u).astype(np.float32)


def images(salt):
    layers = [
        noise(f"image{c}", (2, 3, 320 // c, 320 // c), salt).repeat(c, 2).repeat(c, 3) for c in (1, 4, 16, 64)
    ]
    return sum(layers).astype(np.float32)


def padded_truth(boxes, classes):
    """Lists of each image's boxes and classes, as the three padded arrays of a batch."""
    rows = max(1, *map(len, boxes))
    truth = {
        "gt_bbox": np.zeros((len(boxes), rows, 4), np.float32),
        "gt_class": np.zeros((len(boxes), rows), np.int64),
        "gt_score": np.zeros((len(boxes), rows), np.float32),
    }
    for image, count in enumerate(map(len, boxes)):
        truth["gt_bbox"][image, :count] = np.reshape(boxes[image], (-1, 4))
        truth["gt_class"][image, :count] = classes[image]
        truth["gt_score"][image, :count] = 1
    return truth


def small_batch(boxes, classes, height=64, width=96):
    count = len(boxes)
    return {
        "image": np.random.default_rng(0).normal(size=(count, 3, height, width)).astype(np.float32),
        "im_shape": np.float32([[height, width]] * count),
        "scale_factor": np.ones((count, 2), np.float32),
        **padded_truth(boxes, classes),
    }


def on_device(batch, epoch=0):
    return {**{key: paddle.to_tensor(value) for key, value in batch.items()}, "epoch": epoch}


def detect(model, batch):
    tensors = on_device(batch)
    with paddle.no_grad():
        decoded = model.decode(model(tensors), tensors)
    return model.postprocess({key: value.numpy() for key, value in decoded.items()}, batch)
