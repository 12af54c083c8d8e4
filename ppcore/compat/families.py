"""PaddleDetection's families that ppcore lacks, each refused in one line with the nearest that it has."""

from collections.abc import Iterator
from typing import NamedTuple

from ppcore.config import Config
from ppcore.config.node import Node
from ppcore.config.registry import registered
from ppcore.errors import UserError


class Lack(NamedTuple):
    """What a config asks for, and the shipped config to use in its place."""

    family: str
    nearest: str
    then: str = ""  # the verb that completes it


class LackingFamilyError(UserError):
    """A config is of a family that ppcore lacks."""

    def __init__(self, node: Node, lack: Lack) -> None:
        super().__init__(
            f"{node.origin}: ppcore lacks {lack.family}. The nearest that it has is -c {lack.nearest}"
            + (f", with `ppcore {lack.then}`." if lack.then else ".")
        )
        self.lack = lack


# By the nearest config and its verb: each family, under the class that gives it away.
_FAMILIES = {
    ("picodet_s_finetune", ""): {"BlazeFace": "BlazeFace", "GhostNet": "GhostNet backbones"},
    ("ppyoloe_plus_s_finetune", ""): {
        **{name: name for name in ("CenterNet", "TOOD", "TTFNet", "YOLOF")},
        "PPYOLOEContrastHead": "few-shot learning",
    },
    ("ppyoloe_plus_l_finetune", ""): {
        "ConvNeXt": "ConvNeXt backbones",
        "VisionTransformer": "ViTDet",
    },
    ("faster_rcnn_r50_finetune", ""): {
        "Res2Net": "Res2Net backbones",
        "HRFPN": "HRFPN necks",
        "AutoAugment": "AutoAugment",
        "MultiscaleTestResize": "testing at several scales",
        "use_cot": "few-shot learning",
    },
    ("rtdetr_r50vd_finetune", ""): {
        "SparseRCNN": "Sparse R-CNN",
        "DeformableTransformer": "Deformable DETR",
        "QRDeformableTransformer": "SQR",
        "DINOTransformer": "DINO",
        "GroupDINOTransformer": "Group DETR",
        "SwinTransformer": "Swin backbones",
        "FocalNet": "FocalNet backbones",
    },
    ("quick", ""): {"SniperCOCODataSet": "SNIPER"},
    ("quick", "distill"): dict.fromkeys(["SemiCOCODataSet", "ARSL_FCOS"], "semi-supervised training"),
    ("ppyoloe_plus_s_finetune", "distill"): {"LDGFLHead": "GFL's distilling head"},
    ("quick", "track"): {
        "ByteTrack": "tracking by appearance",  # without that, the config has become its detector's
        **{name: name for name in ("DeepSORT", "CenterTrack", "FairMOT", "JDE")},
        "JDEBBoxPostProcess": "JDE",
    },
    ("quick_seg", ""): {
        **{name: name for name in ("QueryInst", "SOLOv2")},
        "CLRNet": "CLRNet",
    },
    ("quick_obb", ""): {"S2ANet": "S2ANet", "FCOSRHead": "FCOSR"},
    ("tinypose_finetune", ""): {
        "KeypointTopDownMPIIDataset": "a reader for MPII's files",
        "KeypointTopDownCocoWholeBodyHandDataset": "a reader for COCO-WholeBody's hands",
    },
    ("quick_pose", ""): {
        **{name: name for name in ("HigherHRNet", "PETR")},
        "VitPose_TopDown": "ViTPose",
        **dict.fromkeys(["METRO_Body", "TinyPose3DHRNet", "TinyPose3DHRHeatmapNet"], "3D pose"),
    },
}
LACKING = {sign: Lack(name, *way) for way, names in _FAMILIES.items() for sign, name in names.items()}

_SOURCES = ("TrainDataset", "UnsupTrainDataset", "EvalDataset")


def refuse_lacking_family(config: Config) -> None:
    """Stop at the first class that gives such a family away, unless a plugin supplies it."""
    top = config.root.entries
    sources = [(top[key].class_name, top[key]) for key in _SOURCES if key in top]
    lists = [top[key].entries.get("sample_transforms") for key in ("TrainReader", "EvalReader") if key in top]
    steps = [step for each in lists if each and each.is_list for step in each.value]
    transforms = [pair for step in steps for pair in step.entries.items()]
    switches = [(key, top[key]) for key in ("use_cot",) if config.get(key)]
    for name, node in (*model_parts(config), *sources, *transforms, *switches):
        if name in LACKING and name not in registered:
            raise LackingFamilyError(node, _for_masks(config, LACKING[name]))


def model_parts(config: Config) -> Iterator[tuple[str, Node]]:
    """The architecture's class and those in its slots, backbone last, each with the place that names it."""
    top = config.root.entries
    if (architecture := top.get("architecture")) is None:
        return
    name = architecture.class_name or str(architecture.value)
    yield name, architecture
    slots = {**(top[name].entries if name in top else {}), **architecture.entries}
    for _, node in sorted(slots.items(), key=lambda slot: slot[0] == "backbone"):
        yield node.class_name or str(node.value), node


def _for_masks(config: Config, lack: Lack) -> Lack:
    """An R-CNN predicts masks if it is given a head for them."""
    return lack._replace(nearest="mask_rcnn_r50_finetune") if "MaskHead" in config else lack
