"""What ppcore and PaddleDetection are both run on. It imports neither."""

import zlib
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
NO_DROP = {"PPYOLOFPN": {"keep_prob": 1.0}}
DEEP = {"ResNet": {"depth": 101, "freeze_at": 1, "freeze_norm": True, "lr_mult_list": [0.1, 0.2, 0.3, 0.4]}}

# Name: (config, under the parity folder or here; overrides; input height and width).
CASES = {
    "yolov3_mobilenet": ("yolov3/yolov3_mobilenet_v1_roadsign.yml", {"MobileNet": {"scale": 0.5}}, (96, 128)),
    "yolov3_darknet": ("yolov3/yolov3_darknet53_270e_coco.yml", {}, (96, 128)),
    "yolov3_r101": ("yolov3/yolov3_r34_270e_coco.yml", DEEP, (96, 128)),
    "ppyolo_r18vd": (
        "ppyolo/ppyolo_r18vd_coco.yml",
        {"PPYOLOFPN": {"keep_prob": 1.0, "spp": True}},
        (96, 128),
    ),
    "ppyolo_r50vd_dcn": ("ppyolo/ppyolo_r50vd_dcn_1x_coco.yml", NO_DROP, (96, 128)),
    "ppyoloe_m": ("ppyoloe/ppyoloe_plus_crn_m_80e_coco.yml", {}, (96, 128)),
    "picodet": (
        "picodet/picodet_s_320_coco_lcnet.yml",
        {"LCNet": {"scale": 1.5}, "PicoHeadV2": {"static_assigner": {"force_gt_matching": True}}},
        (192, 256),
    ),
    "detr": (HERE / "detr.yml", {}, (96, 128)),
    "detr_focal": (HERE / "detr.yml", {"use_focal_loss": True}, (96, 128)),
}
EPOCHS = (0, 200)  # before and after the assigners change over
STEPS_PER_EPOCH = 50
SCHEDULE_SAMPLE = 37  # the rate is recorded at every 37th step, and around each epoch's start


def weights(initial):
    """Rule-made values for a state dict of arrays. Fixed projections keep theirs."""
    made = {}
    for name, array in initial.items():
        one_name = name.replace("_list.", "")  # PicoDet's predictors have two
        u = np.random.RandomState(zlib.crc32(one_name.encode())).uniform(-1, 1, array.shape)
        if name.endswith(("proj_conv.weight", ".project", "num_points_scale")):
            made[name] = array
        elif array.ndim > 1:
            made[name] = u / np.sqrt(array[0].size if array.ndim == 4 else len(array))
        else:
            made[name] = 0.1 * u + name.endswith(("weight", "_variance", "alpha"))
    return {name: np.asarray(array, np.float32) for name, array in made.items()}


def scene(height, width, classes):
    """Images with ten objects, none and two: their pixels, boxes, classes and mixup weights."""
    rng = np.random.RandomState(1)
    corner = rng.uniform(0, 0.55, (12, 2))
    boxes = np.hstack([corner, corner + rng.uniform(0.03, 0.45, (12, 2))]) * [width, height, width, height]
    boxes[8:10] = boxes[:2] + 0.25  # these fight over the same cells and anchors
    cuts = [10, 10]
    labels, scores = rng.randint(classes, size=12), np.float32(rng.uniform(0.2, 1, 12))
    images = np.float32(rng.uniform(-2, 2, (3, 3, height, width)))
    return images, np.split(np.float32(boxes), cuts), np.split(labels, cuts), np.split(scores, cuts)


def describe(model):
    """Each parameter's rate multiplier (0 if frozen), own decay (or -1), mean and deviation."""
    rows = {}
    for name, tensor in model.state_dict().items():
        if hasattr(tensor, "optimize_attr") and not name.endswith(("_mean", "_variance", "scale_reg")):
            rate = 0.0 if tensor.stop_gradient else tensor.optimize_attr["learning_rate"]
            decay = -1.0 if tensor.regularizer is None or not rate else tensor.regularizer._coeff
            rows[name] = [rate, decay, tensor.numpy().mean(), tensor.numpy().std()]
    return dict(sorted(rows.items()))


def gradient_norms(model, names):
    state = model.state_dict()
    return np.float32([0 if state[n].grad is None else np.linalg.norm(state[n].grad.numpy()) for n in names])


def schedule_steps(epochs):
    starts = np.arange(1, epochs) * STEPS_PER_EPOCH
    return np.union1d(np.arange(0, epochs * STEPS_PER_EPOCH, SCHEDULE_SAMPLE), [*starts, *(starts - 1)])
