"""PaddleDetection's settings that ppcore has no use for: accepted where harmless, refused where not."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ppcore.compat.static_graph import refuse_static_graph
from ppcore.config import Config
from ppcore.config.node import Node, OriginKind
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import registered
from ppcore.errors import did_you_mean

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Retired:
    """A key that is dropped. With `only`, any other value is a fault."""

    reason: str
    only: tuple[Any, ...] | None = None
    setting: tuple[Any, ...] = ()  # with one of these values it is a setting of ppcore's, and stays
    is_for_log: bool = False  # it changes no result, so to ask for it gives a notice


def _off(reason: str) -> Retired:
    return Retired(reason, only=(False, None))


def _for_log(reason: str) -> Retired:
    return Retired(reason, is_for_log=True)


TOP_LEVEL = ""
ANY_CLASS = "*"

_BATCHING = {
    "use_shared_memory": Retired("workers are threads"),
    "collate_batch": Retired("boxes are always padded"),
    "inputs_def": Retired("shapes follow from the transforms"),
}
_IN_ORDER = {**_BATCHING, **dict.fromkeys(["shuffle", "drop_last"], _off("every sample is used, in order"))}
_LABELS = {"data_fields": Retired("all labels are read")}
_NCHW = Retired("tensors are NCHW", only=("NCHW",))

_NOT_HERE = _off("ppcore lacks it")
_PRE_NORM = {"normalize_before": _off("layers normalise last")}
_VARIFOCAL = {"use_varifocal_loss": Retired("the class loss is varifocal", only=(True,))}
_WITH_MASK = {"with_mask": Retired("the head decides whether there are masks")}
_ON_DEVICE = {"assign_on_cpu": Retired("targets are built on the device")}
_NO_CROWDS = {"ignore_thresh": Retired("crowd regions are not trained on", only=(-1,)), **_ON_DEVICE}
_FROM_BACKBONE = Retired("they follow from the backbone")
_FROM_HEAD = Retired("the head defines it")
_NMS_PRE = {"nms_pre": Retired("nms.nms_top_k limits the candidates")}
_PROBABILITIES = {"use_sigmoid": Retired("heads give it probabilities")}
_L1 = {
    "bbox_loss": _off("the loss on boxes is L1"),
    "loss_normalize_pos": Retired("with L1 it changes nothing"),
}
_IN_STRIDES = {
    "norm_reg_targets": Retired("distances are in strides", only=(True,)),
    "multiply_strides_reg_targets": _off("distances are in strides"),
}
_WINDOW = dict.fromkeys(["trainsize", "pixel_std"], Retired("TopDownAffine fits the window to the input"))
_FLIP_PAIRS = Retired("the pairs are those of the top level's flip_perm, or else the data's")
_CLASS_COUNT = {"num_classes": Retired("it follows from the head's outputs")}
_EXPORT_SWITCHES = {
    "eval_size": Retired("models take any size; the reader's Resize sets it"),
    "use_shared_conv": Retired("both forms give the same boxes"),
    **dict.fromkeys(
        ["trt", "exclude_nms", "exclude_post_process", "export_onnx", "export_eb"],
        _off("every export has decoding inside the graph and NMS outside"),
    ),
}

RETIRED_KEYS: dict[str, dict[str, Retired]] = {
    TOP_LEVEL: {
        **dict.fromkeys(["print_flops", "print_params"], _for_log("`ppcore inspect` prints this")),
        **dict.fromkeys(["use_wandb", "wandb"], _for_log("use metrics.jsonl or --use_vdl")),
        **dict.fromkeys(["to_static", "use_fused_allreduce_gradients"], _off("training is eager")),
        **dict.fromkeys(["print_prune_params", "print_model"], _for_log("`ppcore inspect` prints this")),
        "print_mem_info": _for_log("the log has no memory figures"),
        "log_ranks": _for_log("the first rank writes the log"),
        "profiler_options": _for_log("`ppcore train --profile` times a run"),
        "classwise": Retired("each class is always scored"),
        "export": Retired("every export has decoding inside the graph and NMS outside"),
        "amp_level": Retired("weights stay in float32", only=("O1",)),
        "master_grad": Retired("weights and their gradients stay in float32"),
        "ema_filter_no_grad": Retired("a frozen tensor's average is always the tensor itself"),
        "for_distill": Retired("models need no change to be distilled"),
        "data_format": _NCHW,
        **_EXPORT_SWITCHES,
        "reset_norm_param_attr": Retired("it is off", only=(False, None), setting=(True,)),
        **dict.fromkeys(["EvalMOTDataset", "TestMOTDataset"], Retired("`ppcore track` takes a video")),
        "target_metrics": Retired("a model of masks is chosen by its masks' score", only=("mask",)),
        "pixel_std": _WINDOW["pixel_std"],
        "keep_best_weight": Retired("--eval always keeps the best"),
        **_WITH_MASK,
    },
    ANY_CLASS: {
        "norm_type": Retired("norms are batch norms; set sync_bn at the top level", only=("bn", "sync_bn")),
        "data_format": _NCHW,
        **_EXPORT_SWITCHES,
    },
    "TrainReader": {
        **_BATCHING,
        "cutmix_epoch": Retired("ppcore lacks that transform", only=(-1,)),
    },
    "EvalReader": _IN_ORDER,
    "TestReader": {**_IN_ORDER, "fuse_normalize": Retired("images are normalised before the graph")},
    "VOCDataSet": _LABELS,
    "COCODataSet": {**_LABELS, "load_crowd": _off("crowd regions are not trained on")},
    "RandomCrop": {"is_mask_crop": Retired("masks are always cropped too"), "use_box_candidates": _NOT_HERE},
    "Mosaic": {"remove_outside_box": Retired("objects that end up outside are always left out")},
    "AugmentHSV": {"is_bgr": Retired("a change of hue is as likely either way round")},
    "Poly2Mask": {"del_poly": Retired("outlines never reach the batch")},
    "Poly2RBox": {"rbox_type": Retired("the head defines the angles", only=("oc",))},
    "RandomRRotate": {"auto_bound": Retired("the image keeps its size", only=(True,))},
    "MultiClassNMS": {
        "cpu": Retired("NMS always runs on the host"),
        "nms_eta": Retired("the threshold is fixed", only=(1,)),
        "return_index": Retired("every shape follows its box"),
    },
    **{
        name: {"for_mot": _off("ppcore tracks by boxes alone"), **_WITH_MASK}
        for name in ("YOLOv3", "PPYOLOE", "PPYOLOEWithAuxHead")
    },
    "ResNet": {"std_senet": _NOT_HERE},
    "CSPResNet": {"depth_wise": _NOT_HERE, "use_checkpoint": _NOT_HERE},
    "CustomCSPPAN": {
        "stage_fn": Retired("it is the only kind of stage", only=("CSPStage",)),
        "block_fn": Retired("it is the only kind of block", only=("BasicBlock",)),
        **_PRE_NORM,
    },
    "PPYOLOFPN": {"in_channels": _FROM_BACKBONE},
    "CSPPAN": {"spatial_scales": _FROM_BACKBONE},
    "PPYOLOEHead": _VARIFOCAL,
    "PPYOLOEInsHead": {
        **_VARIFOCAL,
        **dict.fromkeys(["static_assigner_epoch", "grid_cell_scale"], Retired("it has one assigner")),
    },
    "PPYOLOERHead": {
        **_VARIFOCAL,
        "static_assigner": Retired("it has one assigner"),
        "static_assigner_epoch": Retired("it has one assigner", only=(-1, 0)),
        "grid_cell_offset": Retired("anchor points are the cells' centres", only=(0.5,)),
    },
    "SimpleConvHead": {
        "norm_type": Retired("its norms are group norms", only=("gn",)),
        "act": Retired("it is the only activation", only=("LeakyReLU",)),
    },
    "PicoDet": {"nms_cpu": Retired("NMS always runs on the host")},
    "PicoFeat": {"share_cls_reg": Retired("classes and boxes share one tower", only=(True,))},
    **{name: {**_NMS_PRE, "dgqp_module": _NOT_HERE} for name in ("PicoHead", "PicoHeadV2")},
    **dict.fromkeys(["VarifocalLoss", "FocalLoss", "QualityFocalLoss"], _PROBABILITIES),
    "IouLoss": dict.fromkeys(["diou", "ciou"], _NOT_HERE),
    "ATSSAssigner": {**_CLASS_COUNT, "sm_use": _NOT_HERE},
    "SimOTAAssigner": _CLASS_COUNT,
    "YOLOX": {
        "for_mot": _off("ppcore tracks by boxes alone"),
        **dict.fromkeys(["input_size", "size_stride", "size_range"], Retired("the reader draws the sizes")),
        "random_interval": Retired("every batch draws its size"),
    },
    "Pad": {"pad_mode": Retired("the padding is below and to the right", only=(0,))},
    **dict.fromkeys(["YOLOv3Loss", "YOLOBox", "DETRLoss", "DINOLoss", "MaskDINOLoss"], _CLASS_COUNT),
    "DETRPostProcess": {**_CLASS_COUNT, "mask_stride": Retired("prototypes have stride 4", only=(4,))},
    **dict.fromkeys(["TransformerLayer", "DETRTransformer"], _PRE_NORM),
    **{name: {"query_pos_head_inv_sig": _NOT_HERE} for name in ("RTDETRTransformer", "RTDETRTransformerv2")},
    "PPHGNetV2": {"use_lab": _NOT_HERE},
    **{
        name: {
            "bbox_post_process": Retired("the model holds its NMS", only=("BBoxPostProcess",)),
            "mask_post_process": Retired("the mask head holds its threshold", only=("MaskPostProcess", None)),
        }
        for name in ("FasterRCNN", "MaskRCNN", "CascadeRCNN")
    },
    "SSD": {"post_process": Retired("the head holds its NMS", only=("BBoxPostProcess",))},
    "FPN": {**dict.fromkeys(["in_channels", "spatial_scales"], _FROM_BACKBONE), "freeze_norm": _NOT_HERE},
    "RPNHead": {"loss_rpn_bbox": _L1["bbox_loss"]},
    "ProposalGenerator": {
        "topk_after_collect": Retired("either way gives the same proposals"),
        "eta": Retired("the threshold is fixed", only=(1,)),
    },
    "RPNTargetAssign": _NO_CROWDS,
    "BBoxAssigner": {**_NO_CROWDS, **_CLASS_COUNT},
    "RoIAlign": {
        "aligned": Retired("PaddleDetection ignores it too; half_pixel does what it did in release 2.6"),
        "spatial_scale": _FROM_BACKBONE,
    },
    "BBoxHead": {**_L1, "with_pool": Retired("a head that gives maps is always pooled")},
    "CascadeHead": {**_L1, "reg_class_agnostic": Retired("all classes share a box", only=(True,))},
    "MaskHead": {
        "mask_assigner": Retired("targets take the size of the predicted masks", only=("MaskAssigner",)),
        "share_bbox_feat": Retired("it goes on from a box head that gives maps, and from no other"),
    },
    **dict.fromkeys(["RetinaHead", "GFLHead"], _NMS_PRE),
    "FCOSHead": _IN_STRIDES,
    "AnchorGeneratorSSD": {"flip": Retired("each ratio's inverse is always added", only=(True,))},
    "RandomResize": {"random_range": _NOT_HERE},
    "Gt2FCOSTarget": {
        **dict.fromkeys(
            ["object_sizes_boundary", "center_sampling_radius"], Retired("it is passed on to FCOSHead")
        ),
        **dict.fromkeys(["downsample_ratios", "num_shift"], _FROM_HEAD),
        **_IN_STRIDES,
    },
    "Gt2GFLTarget": {
        "grid_cell_scale": Retired("it is passed on to GFLHead"),
        **dict.fromkeys(["downsample_ratios", "cell_offset", "num_classes"], _FROM_HEAD),
    },
    **{name: {"freeze_at": Retired("use freeze", only=(-1,))} for name in ("HRNet", "LiteHRNet")},
    "KeypointTopDownCocoDataset": {
        **_WINDOW,
        "num_joints": Retired("it follows from the labels"),
        "use_gt_bbox": Retired("for a detector's boxes, run both models as a pipeline", only=(True,)),
        **dict.fromkeys(["bbox_file", "image_thre"], Retired("the labelled boxes are used")),
    },
    "RandomFlipHalfBodyTransform": {**_WINDOW, "flip_pairs": _FLIP_PAIRS},
    "TopDownRandomFlip": {"flip_perm": _FLIP_PAIRS},
    "AugmentationbyInformantionDropping": _WINDOW,
    **{
        name: {"hmsize": Retired("heat maps have a quarter of the input's size")}
        for name in ("ToHeatmapsTopDown", "ToHeatmapsTopDown_DARK")
    },
    "MaskRTDETR": {
        "query_pos_head_inv_sig": _NOT_HERE,
        "mask_enhanced": Retired("queries start from their masks' boxes", only=(True,)),
    },
    "PadBatch": {"return_pad_mask": Retired("the model works it out from the images' sizes")},
    "Poly2Array": {},
    "PadRGT": {},
    "NormalizeBox": {},
    "BboxXYXY2XYWH": {},
    "PadGT": {"return_gt_mask": Retired("padding always has a score of 0")},
    "Gt2YoloTarget": {
        **dict.fromkeys(["anchors", "anchor_masks", "downsample_ratios"], Retired("the head defines them")),
        "num_classes": _FROM_HEAD,
        "iou_thresh": Retired("it is passed on to YOLOv3Loss"),
    },
}

FORMAT_TRANSFORMS = (
    *("NormalizeBox", "BboxXYXY2XYWH", "PadGT", "Poly2Array", "PadRGT"),
    *("Gt2YoloTarget", "Gt2FCOSTarget", "Gt2GFLTarget"),
)
"""These only put boxes into one head's layout. Here each loss does that itself."""


def drop_retired(config: Config) -> tuple[Config, list[str]]:
    """The config without the retired keys, and a fault for each that asks for something ppcore lacks."""
    refuse_static_graph(config)
    faults: list[str] = []
    aliased = {node.anchor for node in config.root.walk()}  # such a key acts through its aliases

    def clean(node: Node, owner: str | None) -> Node:
        if node.is_list:
            items = [clean(item, None) for item in node.value]
            return node.with_items(
                [new for old, new in zip(node.value, items, strict=True) if new.value or not old.value]
            )
        if not node.is_mapping:
            return node
        owner = owner if owner == TOP_LEVEL else node.class_name or owner
        kept = {}
        for key, child in node.entries.items():
            if (rule := _rule_for(owner, key)) and child.value not in rule.setting:
                if owner != TOP_LEVEL or rule.only is not None or key not in aliased:
                    faults.extend(_judge(f"{owner}.{key}".lstrip("."), child, rule))
            elif key in FORMAT_TRANSFORMS:
                faults.extend(_judge_transform(key, clean(child, key), child, config))
            else:
                kept[key] = clean(child, key)
        return node.with_entries(kept)

    return Config(clean(config.root, TOP_LEVEL), config.name), faults


def _rule_for(owner: str | None, key: str) -> Retired | None:
    if owner is None:
        return None
    if owner in registered:
        if key in arguments_of(registered[owner]):
            return None
        return RETIRED_KEYS.get(owner, {}).get(key) or RETIRED_KEYS[ANY_CLASS].get(key)
    return RETIRED_KEYS.get(owner, {}).get(key)


def _judge(label: str, node: Node, rule: Retired) -> Iterator[str]:
    if rule.only is not None and node.plain() not in rule.only:
        yield f"{node.newest}: {label}: {node.plain()} is not supported ({rule.reason}). Remove it."
    elif node.newest.kind is OriginKind.OVERRIDE or (rule.is_for_log and node.plain()):
        log.warning("%s: %s has no effect (%s).", node.newest, label, rule.reason)


def _judge_transform(name: str, unknown: Node, written: Node, config: Config) -> Iterator[str]:
    for key, node in unknown.entries.items():
        yield f"{node.origin}: {name}.{key} is not a setting.{did_you_mean(key, RETIRED_KEYS[name])}"
    for key in {"anchors", "anchor_masks"} & written.entries.keys():
        in_reader, in_head = written.entries[key], config.origin(f"YOLOv3Head.{key}")
        if in_head.layer < 0 or config["YOLOv3Head"][key] in ("auto", in_reader.plain()):
            continue
        log.warning(
            "%s: %s.%s differ from the head's (%s). The head's are used: define them only there.",
            *(in_reader.newest, name, key, in_head),
        )
        if in_reader.newest.kind is OriginKind.OVERRIDE:
            yield f"{in_reader.newest}: {key} are defined once, in the head. Set YOLOv3Head.{key}."
