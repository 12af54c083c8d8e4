"""The cases of the R-CNNs, RetinaNet, FCOS, GFL and SSD, which both programs run on. It imports neither."""

from typing import NamedTuple


class Case(NamedTuple):
    """One of PaddleDetection's files, with what makes it small and its sampling repeatable."""

    path: str
    overrides: dict
    size: tuple = (64, 96)
    images: tuple = (0, 1, 2)  # of the scene. The second has no objects
    shape: str = "box"
    objects: tuple = tuple(range(10))  # of the first image
    gradient_error: float = 0.03


def _rcnn(box_head, body, **more):
    proposals = {"pre_nms_top_n": 100, "post_nms_top_n": 40}
    return {
        "ResNet": {"depth": 18},
        "FPN": {"out_channel": 32},
        "RPNHead": {
            "anchor_generator": {"anchor_sizes": [[8], [16], [32], [48], [64]]},
            "rpn_target_assign": {"use_random": False, "batch_size_per_im": 32},
            **dict.fromkeys(["train_proposal", "test_proposal"], proposals),
        },
        "BBoxAssigner": {"use_random": False, "batch_size_per_im": 44},
        box_head: {"roi_extractor": {"canonical_size": 40}},  # so that every level is read
        body: {"out_channel": 48},
    } | more


def _towers(head, slot, width=32, **settings):
    towers = {slot: {"feat_in": 32, "feat_out": width, "num_convs": 1 if width > 32 else 2}}
    return {"ResNet": {"depth": 18}, "FPN": {"out_channel": 32}, head: towers | settings}


_MASKS = {
    "MaskFeat": {"out_channel": 32, "num_convs": 2},
    "MaskHead": {"roi_extractor": {"canonical_size": 40}},
}
_FEW = {"pre_nms_top_n": 60, "post_nms_top_n": 8}
_C4 = {
    "ResNet": {"depth": 18},
    "Res5Head": {"depth": 18},
    "RPNHead": {
        "anchor_generator": {"anchor_sizes": [16, 32, 48]},
        "rpn_target_assign": {"use_random": False},
        **dict.fromkeys(["train_proposal", "test_proposal"], _FEW),
    },
    "BBoxAssigner": {"use_random": False, "batch_size_per_im": 8},
    "MaskFeat": {"out_channel": 32},
}
# PaddleDetection's FCOS fails on an image with no objects, and its mask loss counts a made-up region for one.
_FULL = (0, 2)
_WIDE = (128, 256)  # a multiple of the coarsest stride

CASES = {
    "faster": Case("faster_rcnn/faster_rcnn_r50_vd_fpn_1x_coco.yml", _rcnn("BBoxHead", "TwoFCHead")),
    "mask_resnext_dcn": Case(
        "dcn/mask_rcnn_dcn_x101_vd_64x4d_fpn_1x_coco.yml",
        _rcnn("BBoxHead", "TwoFCHead", **_MASKS, ResNet={"depth": 50, "groups": 4}),
        images=_FULL,
        shape="mask",
    ),
    # Four masks of 14 x 14 pixels are all that it learns from, so each pixel that is drawn differently shows.
    "mask_c4": Case(
        "mask_rcnn/mask_rcnn_r50_1x_coco.yml", _C4, images=_FULL, shape="mask", gradient_error=0.1
    ),
    "cascade": Case(
        "cascade_rcnn/cascade_rcnn_r50_fpn_1x_coco.yml", _rcnn("CascadeHead", "CascadeTwoFCHead"), (96, 96)
    ),
    "cascade_mask_gn": Case(
        "gn/cascade_mask_rcnn_r50_fpn_gn_2x_coco.yml",
        _rcnn(
            "CascadeHead",
            "CascadeXConvNormHead",
            **_MASKS,
            CascadeXConvNormHead={"out_channel": 48, "conv_dim": 32, "num_convs": 2},
        ),
        images=_FULL,
        shape="mask",
    ),
    "retina": Case(
        "retinanet/retinanet_r50_fpn_1x_coco.yml",
        _towers("RetinaHead", "conv_feat", loss_bbox={"beta": 0.3})
        | {"FPN": {"out_channel": 32, "use_c5": True}},
    ),
    "fcos": Case("fcos/fcos_r50_fpn_1x_coco.yml", _towers("FCOSHead", "fcos_feat", 256), _WIDE, _FULL),
    "fcos_dcn_iou": Case(
        "fcos/fcos_dcn_r50_fpn_1x_coco.yml",
        _towers("FCOSHead", "fcos_feat", 256, fcos_loss={"quality": "iou", "iou_loss_type": "linear_iou"}),
        images=_FULL,
    ),
    "gfl": Case("gfl/gfl_r18vd_1x_coco.yml", _towers("GFLHead", "conv_feat", feat_in_chan=32), _WIDE),
    "gflv2": Case("gfl/gflv2_r50_fpn_1x_coco.yml", _towers("GFLHead", "conv_feat", feat_in_chan=32)),
    # Rounding chooses between anchors that fit an object equally well. These scenes have no such tie.
    "ssd_mobilenet": Case(
        "ssd/ssd_mobilenet_v1_300_120e_voc.yml", {}, (160, 192), (0, 1), objects=(0, 2, 4, 5, 6, 8)
    ),
    "ssdlite": Case("ssd/ssdlite_mobilenet_v1_300_coco.yml", {}, (160, 192)),
    "ssdlite_v3": Case("ssd/ssdlite_mobilenet_v3_small_320_coco.yml", {}, (160, 192)),
    "ssd_vgg": Case(
        "ssd/ssd_vgg16_300_240e_voc.yml",
        {"VGG": {"extra_block_filters": [[16, 512, 1, 2, 3], *[[16, 32, 1, 2, 3]] * 3]}},
        (76, 92),
        (0,),
        objects=(0, 2, 4, 6, 8),
    ),
    "ssd_r34": Case("ssd/ssd_r34_70e_coco.yml", {}, (264, 264), (0,), objects=(0, 1, 4, 6, 7)),
}

# Too large to run in a test: only the names and shapes of their tensors are recorded.
OUTLINED = (
    "dcn/cascade_rcnn_dcn_x101_vd_64x4d_fpn_1x_coco.yml",
    "faster_rcnn/faster_rcnn_r101_1x_coco.yml",
    "gn/mask_rcnn_r50_fpn_gn_2x_coco.yml",
    "mask_rcnn/mask_rcnn_r50_1x_coco.yml",
    "retinanet/retinanet_r101_fpn_2x_coco.yml",
    "ssd/ssdlite_mobilenet_v3_large_320_coco.yml",
)


def of_case(scene, case):
    """The scene's images that a case uses."""
    images, *labels = scene
    labels = [[each[0][list(case.objects)], *each[1:]] for each in labels]
    return images[list(case.images)], *([each[index] for index in case.images] for each in labels)


def livelier(weights):
    """Layers with no norm need larger weights for the image to show in their answers.

    Smaller ones keep deformable convolutions from magnifying rounding errors, and the mask loss from
    turning on the few pixels of its targets that the two programs draw differently.
    """

    def gain(name, array):
        if "offset" in name or "mask_fcn_logits" in name:
            return 0.1
        is_normed = name.startswith("backbone") and not name.startswith(
            ("backbone.conv_block", "backbone.fc")
        )
        return 1 if is_normed or array.ndim < 2 or "delta" in name else 2

    return {name: array * gain(name, array) + name.endswith("scale_reg") for name, array in weights.items()}
