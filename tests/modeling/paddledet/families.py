"""The later families' cases, which ppcore and PaddleDetection are both run on. It imports neither."""

import zlib
from typing import NamedTuple

import numpy as np

CLASSES = 5
SCALE = np.float32([[0.5, 0.8]])  # of the image that is predicted on, as (y, x)
BEST = 20  # detections that are recorded
BEST_MASKS = 4


class Case(NamedTuple):
    """One of PaddleDetection's files, with what makes it small, repeatable, or of another depth or width."""

    path: str
    overrides: dict
    size: tuple = (96, 128)
    epochs: tuple = (0,)
    shape: str = "box"


def _small_detr(transformer, **settings):
    return {
        "hidden_dim": 64,
        "DETRPostProcess": {"num_top_queries": 50},
        "HybridEncoder": {
            "hidden_dim": 64,
            "depth_mult": 0.34,
            "encoder_layer": {"d_model": 64, "dim_feedforward": 96},
        },
        transformer: {"num_queries": 20, "num_decoder_layers": 2, "dim_feedforward": 96, "num_denoising": 0}
        | settings,
    }


def _small_mask_detr(**settings):
    small = _small_detr("MaskRTDETR", **settings)
    small["MaskHybridEncoder"] = small.pop("HybridEncoder") | {"mask_feat_channels": [16, 8]}
    return small | {"num_prototypes": 8, "num_sample_points": 400}


_QUERY_MASKS = "mask_rtdetr/mask_rtdetr_hgnetv2_s_6x_coco.yml"
_NARROW = {"width_mult": 0.125}
_WIDER = {"width_mult": 0.1875}
_SEG, _ROTATED = "ppyoloe_seg/ppyoloe_seg_s_80e_coco.yml", "rotate/ppyoloe_r/ppyoloe_r_crn_s_3x_dota.yml"
_SQUARE = (96, 96)  # PaddleDetection's position encodings confuse rows with columns on any other input

CASES = {
    "ppyoloe_tiny": Case("ppyoloe/ppyoloe_plus_crn_t_auxhead_300e_coco.yml", {}, epochs=(0, 200)),
    "ppyoloe_tiny_relu": Case(
        "ppyoloe/ppyoloe_plus_crn_t_auxhead_relu_320_300e_coco.yml",
        {**_NARROW, "SimpleConvHead": {"feat_in": 96, "feat_out": 64, "num_convs": 2}},
        epochs=(200,),
    ),
    "ppyoloe_sod": Case(
        "smalldet/visdrone/ppyoloe_plus_sod_crn_s_80e_visdrone.yml",
        {**_NARROW, "CustomCSPPAN": {"num_layers": 2, "dim_feedforward": 96, "dropout": 0.0}},
        _SQUARE,
        shape="specks",
    ),
    "ppyoloe_seg": Case(_SEG, _NARROW, shape="mask"),
    "ppyoloe_seg_wider": Case(_SEG, _WIDER, (64, 96), shape="mask"),
    "ppyoloe_r": Case(_ROTATED, _NARROW, shape="rotated"),
    "ppyoloe_r_wider": Case(
        _ROTATED, {**_WIDER, "PPYOLOERHead": {"angle_max": 30}}, (64, 96), shape="rotated"
    ),
    "rtdetr_l": Case("rtdetr/rtdetr_hgnetv2_l_6x_coco.yml", _small_detr("RTDETRTransformer"), _SQUARE),
    "rtdetrv2": Case(
        "rtdetrv2/rtdetrv2_r50vd_6x_coco.yml",
        {
            **_small_detr("RTDETRTransformerv2", num_decoder_points=[2, 3, 4]),
            "DETR": {"backbone": "PPHGNetV2"},
            "PPHGNetV2": {"arch": "S", "freeze_at": 1, "freeze_stem_only": False},
        },
        _SQUARE,
    ),
    "rtdetrv2_discrete": Case(
        "rtdetrv2/rtdetrv2_r18vd_dsp_3x_coco.yml", _small_detr("RTDETRTransformerv2"), _SQUARE
    ),
    "mask_rtdetr": Case(_QUERY_MASKS, _small_mask_detr(), _SQUARE, shape="mask"),
    "mask_rtdetr_denoising": Case(
        _QUERY_MASKS,
        _small_mask_detr(num_denoising=20, label_noise_ratio=0.0, box_noise_scale=0.5),
        _SQUARE,
        shape="mask",
    ),
    "ppyolo_mbv3_small": Case("ppyolo/ppyolo_mbv3_small_coco.yml", {"PPYOLOFPN": {"keep_prob": 1.0}}),
    "ppyolo_tiny": Case(
        "ppyolo/ppyolo_tiny_650e_coco.yml",
        {
            "PPYOLOTinyFPN": {"keep_prob": 1.0},
            "MobileNetV3": {"lr_mult_list": [0.1, 0.2, 0.3, 0.4], "conv_decay": 1e-4},
        },
    ),
    "ppyolov2": Case(
        "ppyolo/ppyolov2_r50vd_dcn_365e_coco.yml",
        {
            "YOLOv3": {"backbone": "LCNet"},
            "LCNet": {"scale": 0.25},
            "PPYOLOPAN": {"keep_prob": 1.0, "conv_block_num": 2},
        },
        (64, 96),
    ),
    "picodet_esnet": Case("picodet/legacy_model/picodet_s_320_coco.yml", {}, (128, 192), shape="large"),
    "picodet_shufflenet": Case(
        "picodet/legacy_model/more_config/picodet_shufflenetv2_1x_416_coco.yml",
        {
            "ShuffleNetV2": {"scale": 0.25},
            "CSPPAN": {"num_csp_blocks": 2, "use_depthwise": False, "kernel_size": 3},
        },
        (128, 192),
        shape="large",
    ),
    "yolox_s": Case("yolox/yolox_s_300e_coco.yml", _NARROW, (128, 192), epochs=(0, 290), shape="large"),
    "yolox_nano": Case("yolox/yolox_nano_300e_coco.yml", _WIDER, (128, 192), shape="large"),
    "yolox_p5": Case(
        "yolox/yolox_cdn_tiny_300e_coco.yml", {**_NARROW, "depth_mult": 0.67}, (128, 192), shape="large"
    ),
}

# Too large to run in a test: only the names and shapes of their tensors are recorded.
OUTLINED = (
    "mask_rtdetr/mask_rtdetr_hgnetv2_x_6x_coco.yml",
    "picodet/legacy_model/application/layout_analysis/picodet_lcnet_x1_0_layout.yml",
    "picodet/legacy_model/picodet_l_640_coco.yml",
    "ppyolo/ppyolov2_r50vd_dcn_365e_coco.yml",
    "rtdetr/rtdetr_hgnetv2_h_6x_coco.yml",
    "rtdetr/rtdetr_hgnetv2_x_6x_coco.yml",
    "smalldet/ppyoloe_plus_sod_crn_l_80e_coco.yml",
    "yolov3/yolov3_mobilenet_v3_large_270e_coco.yml",
    "yolox/yolox_crn_s_300e_coco.yml",
    "yolox/yolox_x_300e_coco.yml",
)
SCHEDULED = "picodet/picodet_s_416_coco_npu.yml"


def outline(model):
    """A checksum of the names and shapes of a model's tensors. A scalar counts as [1], as in Paddle 2."""
    shapes = sorted((name, list(tensor.shape) or [1]) for name, tensor in model.state_dict().items())
    return zlib.crc32(repr(shapes).encode())


def adapt(scene, case):
    """The scene, with other boxes for some cases."""
    if "MaskRTDETR" in case.overrides:  # PaddleDetection's loss fails on an image with no objects
        scene = [part[::2] for part in scene]
    (images, boxes, labels, scores), shape = scene, case.shape
    if shape == "specks":  # with no anchor inside them
        boxes[0][2:4] = [[13, 21, 16, 26], [54.5, 61, 58, 66]]
    if shape == "large":  # outside a box, PaddleDetection's SimOTA chooses anchors by rounding error
        for each in boxes:
            each[:, 2:] = np.maximum(each[:, 2:], each[:, :2] + 24)
    return images, boxes, labels, scores


def outlines(boxes, shape):
    """For each of [N, 4] boxes, the [P, 2] points of a polygon or of a rotated box."""
    low, size = boxes[:, None, :2], boxes[:, None, 2:] - boxes[:, None, :2]
    if shape == "mask":
        return np.float32(low + size * [[0, 0.3], [0.6, 0], [1, 1], [0.5, 0.6], [0.1, 1]])
    upright = (size * [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]) @ [1, 1j]
    # Each is also a little smaller than the last, so that no two IoUs tie.
    turned = upright * np.exp((0.7j - 0.01) * np.arange(len(boxes)))[:, None]
    return np.float32(low + size / 2 + np.stack([turned.real, turned.imag], axis=2))


def fixed_draws(shape):
    """Stands in for `rand`: every mask gets the same points, and every denoising query its own shift."""
    draws = np.random.RandomState(shape[-2]).rand(*shape[-2:])
    return np.float32(np.broadcast_to(draws, shape))


def settle_norms(model, run_backbone):
    """Give frozen norms the scene's statistics, and have the others take those of the next training pass.

    With made-up ones the signal would die out on its way, and evaluation would check little.
    """
    norms = [layer for layer in model.sublayers() if hasattr(layer, "_use_global_stats")]
    as_built = [norm._use_global_stats for norm in norms]
    for norm in norms:
        norm._momentum, norm._use_global_stats = 0.0, None
    if any(as_built):
        run_backbone()
    for norm, frozen in zip(norms, as_built, strict=True):
        norm._use_global_stats = frozen


def watch_features(model):
    """A dict that each pass fills with a sample of every map that the backbone and the neck give."""
    seen = {}

    def keep(part, maps):
        maps = [*maps[0], maps[1]] if isinstance(maps, tuple) else maps  # levels, and prototypes
        for index, each in enumerate(maps):
            values = each.numpy().ravel()
            seen[f"{part}_{index}"] = values[np.random.RandomState(0).randint(len(values), size=100)]

    for part in ("backbone", "neck"):
        getattr(model, part).register_forward_post_hook(lambda _, __, maps, part=part: keep(part, maps))
    return seen
