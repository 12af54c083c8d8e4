"""Records what PaddleDetection at commit 666f597f computes for pyramids.py, for test_pyramids.py.

In the environment that record_families.py describes:

    python tests/modeling/paddledet/record_pyramids.py "$PPCORE_TEST_DATA/upstream-configs"
"""

from functools import partial

import cases
import families
import numpy as np
import paddle
import pyramids
from ppdet.data import transform
from record import record_each
from record_families import build

RAGGED = ("FasterRCNN", "MaskRCNN", "CascadeRCNN", "RetinaNet")


def training_batch(case, config, scene):
    samples = [
        {"image": image, "gt_bbox": boxes.copy(), "gt_class": np.int32(labels[:, None])}
        for image, boxes, labels, _ in zip(*scene, strict=True)
    ]
    for entry in config["TrainReader"].get("batch_transforms") or ():
        ((name, settings),) = entry.items()
        if name.startswith("Gt2"):
            extra = {"num_classes": families.CLASSES} if name == "Gt2GFLTarget" else {}
            samples = getattr(transform, name)(**settings | extra)(samples)
    if config["architecture"] == "SSD":
        for sample in samples:
            sample["gt_bbox"] /= np.float32(case.size[::-1] * 2)
            transform.PadBox(90)(sample)
    batch = {key: [paddle.to_tensor(sample[key]) for sample in samples] for key in samples[0]}
    is_ragged = config["architecture"] in RAGGED
    batch = {key: each if is_ragged and "gt_" in key else paddle.stack(each) for key, each in batch.items()}
    outlines = [[[ring.ravel().tolist()] for ring in families.outlines(boxes, "mask")] for boxes in scene[1]]
    return batch | {"im_shape": paddle.to_tensor(np.float32([case.size] * len(samples))), "gt_poly": outlines}


def predict(case, model, image):
    batch = {"image": image, "im_shape": np.float32([case.size]), "scale_factor": families.SCALE}
    model.eval()
    has_quality = getattr(getattr(model, "head", None), "dgqp_module", None) is not None
    if has_quality:  # it takes the sigmoid of scores that have had one, and reports a class too many
        nms = model.head.nms
        model.head.nms = lambda boxes, scores: nms(boxes, paddle.logit(scores[:, :-1]))
    found = model({key: paddle.to_tensor(value) for key, value in batch.items()})
    rows = found["bbox"].numpy()
    best = [row for row in np.argsort(-rows[:, 1], kind="stable") if rows[row, 0] >= 0][: families.BEST]
    masks = {"masks": found["mask"].numpy()[best[: families.BEST_MASKS]] > 0} if "mask" in found else {}
    return {"bbox": rows[best], **masks}


def record(name):
    paddle.disable_static()  # a process that a pool's thread started is not in eager mode
    if name in pyramids.OUTLINED:
        with paddle.LazyGuard():
            return {"outline": families.outline(build(name, {})[1])}
    case = pyramids.CASES[name]
    config, model = build(case.path, {**case.overrides, "num_classes": families.CLASSES})
    described = cases.describe(model)
    recorded = {"names": np.array(list(described), "S"), "parameters": np.float32(list(described.values()))}
    recorded["outline"] = families.outline(model)
    initial = {key: tensor.numpy() for key, tensor in model.state_dict().items()}
    model.set_state_dict(pyramids.livelier(cases.weights(initial)))

    scene = pyramids.of_case(cases.scene(*case.size, families.CLASSES), case)
    batch = training_batch(case, config, scene)
    families.settle_norms(model, partial(model.backbone, batch))
    losses = model(batch)
    losses["loss"].backward()
    recorded |= {f"0.{term}": np.float32(value.item()) for term, value in losses.items()}
    recorded["gradients0"] = cases.gradient_norms(model, described)
    with paddle.no_grad():
        return recorded | predict(case, model, scene[0][:1])


if __name__ == "__main__":
    every = [*pyramids.CASES, *pyramids.OUTLINED]
    np.savez_compressed(cases.HERE / "pyramids.npz", **record_each(record, every))
