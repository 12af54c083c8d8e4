"""Records what PaddleDetection at commit 666f597f computes for families.py, for test_families.py.

With that source on the path, in an environment with its requirements, shapely and paddlepaddle 3.2.2:

    python tests/modeling/paddledet/record_families.py "$PPCORE_TEST_DATA/upstream-configs" [CASE ...]
"""

import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cases
import families
import numpy as np
import paddle
import shapely
from ppdet.core.workspace import create, load_config, merge_config
from ppdet.data import transform
from ppdet.engine import Trainer
from ppdet.modeling.rbox_utils import box2corners
from record import make_batch, rates, record_each


def rbox_iou(first, second):
    """Shapely stands in for PaddleDetection's own operator, which would have to be compiled."""
    a, b = (shapely.polygons(box2corners(boxes[None])[0].numpy()) for boxes in (first, second))
    a = a[:, None]
    shared = shapely.area(shapely.intersection(a, b))
    return paddle.to_tensor(shared / (shapely.area(a) + shapely.area(b) - shared), "float32")


sys.modules["ext_op"] = SimpleNamespace(rbox_iou=rbox_iou)


def build(path, overrides):
    config = load_config(str(Path(sys.argv[1]) / path))
    merge_config({**overrides, "eval_size": None})
    model = create(config["architecture"])
    if config.get("reset_norm_param_attr"):
        model = object.__new__(Trainer).reset_norm_param_attr(model, weight_attr=None, bias_attr=None)
    if config["architecture"] == "YOLOX":
        model._preprocess = lambda: None  # it would draw a size
        for norm in (each for each in model.sublayers() if isinstance(each, paddle.nn.BatchNorm2D)):
            norm._epsilon = 1e-3  # as its trainer sets it
    return config, model


def shape_targets(case, boxes):
    """What the reader's sample transforms make of one image's outlines."""
    if case.shape == "mask":
        draw = transform.Poly2Mask()._poly2mask
        masks = [draw([ring.ravel().tolist()], *case.size) for ring in families.outlines(boxes, "mask")]
        return {"gt_segm": np.uint8(masks).reshape(-1, *case.size)}
    if case.shape == "rotated":
        corners = families.outlines(boxes, "rotated").reshape(-1, 8)
        return {"gt_rbox": transform.Poly2RBox(rbox_type="oc").get_rbox(corners)[0]}
    return {}


def training_batch(case, config, scene):
    samples = make_batch(config, scene, [shape_targets(case, boxes) for boxes in scene[1]])
    batch = {key: [paddle.to_tensor(sample[key]) for sample in samples] for key in samples[0]}
    is_ragged = not config["TrainReader"].get("collate_batch", True)
    batch = {key: each if is_ragged and "gt_" in key else paddle.stack(each) for key, each in batch.items()}
    if config["architecture"] == "DETR":
        del batch["gt_score"]  # it would take them for a teacher's class scores
    return batch | {"im_id": paddle.zeros([3, 1])}


def predict(case, model, image):
    batch = {"image": image, "im_shape": np.float32([case.size]), "scale_factor": families.SCALE}
    batch = {key: paddle.to_tensor(value) for key, value in batch.items()}
    model.eval()
    if hasattr(model, "aux_head"):  # its own evaluation fails at this commit, on the count of these results
        outputs = model.yolo_head(model.neck(model.backbone(batch)))
        found = {"bbox": model.yolo_head.post_process(outputs, batch["scale_factor"])[0]}
    else:
        found = model(batch)
    best = np.argsort(-found["bbox"].numpy()[:, 1], kind="stable")[: families.BEST]
    masks = {"masks": found["mask"].numpy()[best[: families.BEST_MASKS]] > 0} if "mask" in found else {}
    return {"bbox": found["bbox"].numpy()[best], **masks}


def record(name):
    paddle.disable_static()  # a process that a pool's thread started is not in eager mode
    if name == families.SCHEDULED:
        return {"rates": rates(load_config(str(Path(sys.argv[1]) / name)))}
    if name in families.OUTLINED:
        return {"outline": families.outline(build(name, {})[1])}
    case = families.CASES[name]
    config, model = build(case.path, {**case.overrides, "num_classes": families.CLASSES})
    described = cases.describe(model)
    recorded = {"names": np.array(list(described), "S"), "parameters": np.float32(list(described.values()))}
    recorded["outline"] = families.outline(model)
    model.set_state_dict(cases.weights({key: tensor.numpy() for key, tensor in model.state_dict().items()}))
    if "MaskRTDETR" in case.overrides:
        paddle.rand = lambda shape: paddle.to_tensor(families.fixed_draws(shape))
    elif case.shape == "mask":  # its loss takes every input for 640 px, so it is told the true size
        loss, size = model.yolo_head.get_loss_from_assign, paddle.to_tensor(case.size)
        model.yolo_head.get_loss_from_assign = lambda *arguments: loss(*arguments[:-1], size)

    scene = families.adapt(cases.scene(*case.size, families.CLASSES), case)
    batch = training_batch(case, config, scene)
    families.settle_norms(model, partial(model.backbone, batch))
    for epoch in case.epochs:
        model.clear_gradients()
        losses = model({**batch, "epoch_id": epoch})
        losses.pop("size", None)  # YOLOX logs its input's
        losses["loss"].backward()
        recorded |= {f"{epoch}.{term}": np.float32(value.item()) for term, value in losses.items()}
        recorded[f"gradients{epoch}"] = cases.gradient_norms(model, described)
    features = families.watch_features(model)
    with paddle.no_grad():
        return recorded | predict(case, model, scene[0][:1]) | features


if __name__ == "__main__":
    every = [*families.CASES, *families.OUTLINED, families.SCHEDULED]
    earlier = dict(np.load(cases.HERE / "families.npz")) if sys.argv[2:] else {}
    np.savez_compressed(cases.HERE / "families.npz", **earlier | record_each(record, sys.argv[2:] or every))
