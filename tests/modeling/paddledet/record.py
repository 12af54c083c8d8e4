"""Records what PaddleDetection 2.6 does where the parity references are silent, for test_paddledet.py.

In an environment with paddlepaddle 2.6.2 and paddledet 2.6.0:

    python tests/modeling/paddledet/record.py "$PPCORE_TEST_DATA/parity/configs"
"""

import multiprocessing
import sys
from pathlib import Path

import cases
import numpy as np
import pyclipper  # noqa: F401  (it crashes if Paddle is loaded first)


def make_batch(config, scene, shapes=({}, {}, {})):
    from ppdet.data import transform

    images, boxes, labels, scores = scene
    samples = [
        {
            "image": image.transpose(1, 2, 0),
            "gt_bbox": b.copy(),
            "gt_class": np.int32(c[:, None]),
            "gt_score": s[:, None],
            **more,
        }
        for image, b, c, s, more in zip(images, boxes, labels, scores, shapes, strict=True)
    ]
    default = [{"NormalizeBox": {}}, {"BboxXYXY2XYWH": {}}, {"Permute": {}}]
    for entry in config["TrainReader"].get("batch_transforms") or default:
        ((name, settings),) = entry.items()
        if name not in ("BatchRandomResize", "NormalizeImage"):
            extra = {"num_classes": config["num_classes"]} if name == "Gt2YoloTarget" else {}
            samples = getattr(transform, name)(**settings | extra)(samples)
    return samples


def record(name):
    import paddle
    from ppdet.core.workspace import create, load_config, merge_config

    path, overrides, size = cases.CASES[name]
    config = load_config(str(Path(sys.argv[1]) / path))
    merge_config(overrides)
    (config["BBoxPostProcess"].get("nms") or {}).pop("cpu", None)
    model = create(config["architecture"])
    described = cases.describe(model)
    recorded = {"names": np.array(list(described), "S"), "parameters": np.float32(list(described.values()))}
    model.set_state_dict(cases.weights({key: tensor.numpy() for key, tensor in model.state_dict().items()}))

    samples = make_batch(config, cases.scene(*size, config["num_classes"]))
    batch = {key: [paddle.to_tensor(sample[key]) for sample in samples] for key in samples[0]}
    ragged = ("gt_bbox", "gt_class", "gt_score") if config["architecture"] == "DETR" else ()
    batch = {key: tensors if key in ragged else paddle.stack(tensors) for key, tensors in batch.items()}
    batch |= {"im_id": paddle.zeros([3, 1]), "pad_mask": paddle.ones([3, *size])}
    for epoch in cases.EPOCHS if "pad_gt_mask" in batch else cases.EPOCHS[:1]:
        model.clear_gradients()
        losses = model({**batch, "epoch_id": epoch})
        losses["loss"].backward()
        recorded |= {f"{epoch}.{term}": np.float32(value.item()) for term, value in losses.items()}
        recorded[f"gradients{epoch}"] = cases.gradient_norms(model, described)

    if "epoch" in config:
        recorded["rates"] = rates(config)
    return recorded


def rates(config):
    from ppdet.core.workspace import create

    schedule, found = create("LearningRate")(cases.STEPS_PER_EPOCH), []
    for step in cases.schedule_steps(config["epoch"]):
        schedule.step(int(step))
        found.append(schedule())
    return np.float32(found)


def record_each(recorder, names):
    """PaddleDetection keeps its config in a global, so each case gets a new process."""
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        parts = zip(names, pool.map(recorder, names, chunksize=1), strict=True)
    return {f"{name}/{key}": value for name, part in parts for key, value in part.items()}


if __name__ == "__main__":
    np.savez_compressed(cases.HERE / "expected.npz", **record_each(record, list(cases.CASES)))
