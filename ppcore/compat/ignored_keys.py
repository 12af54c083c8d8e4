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
_NO_EXTRA_BLOCKS = {
    "with_extra_blocks": _off("they serve SSD, which ppcore lacks"),
    "extra_block_filters": Retired("there are no extra blocks"),
}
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
        **dict.fromkeys(["use_xpu", "use_npu", "use_mlu", "use_gcu"], _off("ppcore runs on CPUs and GPUs")),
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
    "PPYOLOFPN": {"in_channels": Retired("they follow from the backbone")},
    "CSPPAN": {"spatial_scales": Retired("they follow from the backbone")},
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
    **{
        name: {"nms_pre": Retired("nms.nms_top_k limits the candidates"), "dgqp_module": _NOT_HERE}
        for name in ("PicoHead", "PicoHeadV2")
    },
    "VarifocalLoss": {"use_sigmoid": Retired("heads give it probabilities")},
    "IouLoss": dict.fromkeys(["diou", "ciou"], _NOT_HERE),
    "ATSSAssigner": {**_CLASS_COUNT, "sm_use": _NOT_HERE},
    "SimOTAAssigner": {**_CLASS_COUNT, "use_vfl": Retired("the class cost is varifocal", only=(True,))},
    **dict.fromkeys(["YOLOv3Loss", "YOLOBox", "DETRLoss", "DINOLoss", "DETRPostProcess"], _CLASS_COUNT),
    **dict.fromkeys(["TransformerLayer", "DETRTransformer"], _PRE_NORM),
    **{name: {"query_pos_head_inv_sig": _NOT_HERE} for name in ("RTDETRTransformer", "RTDETRTransformerv2")},
    "MobileNet": _NO_EXTRA_BLOCKS,
    "MobileNetV3": {**_NO_EXTRA_BLOCKS, "multiplier": Retired("ppcore lacks it", only=(1,))},
    "PPHGNetV2": {"use_lab": _NOT_HERE},
    "Poly2Array": {},
    "PadRGT": {},
    "NormalizeBox": {},
    "BboxXYXY2XYWH": {},
    "PadGT": {"return_gt_mask": Retired("padding always has a score of 0")},
    "Gt2YoloTarget": {
        **dict.fromkeys(["anchors", "anchor_masks", "downsample_ratios"], Retired("the head defines them")),
        "num_classes": Retired("the head defines it"),
        "iou_thresh": Retired("it is passed on to YOLOv3Loss"),
    },
}

FORMAT_TRANSFORMS = ("NormalizeBox", "BboxXYXY2XYWH", "PadGT", "Gt2YoloTarget", "Poly2Array", "PadRGT")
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
