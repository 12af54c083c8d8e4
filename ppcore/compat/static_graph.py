"""PaddleDetection's static-graph dialect (releases 0.x): recognising it, and rewriting its YOLO configs.

The two dialects spell much alike and mean different things by it (milestones count steps there, and
stages count from 2), so an old file is never read as it is. Keys that no rule here knows are carried
over unchanged, for the usual check to refuse by name.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.errors import UserError

Section: TypeAlias = dict[str, Any]

_READERS = ("TrainReader", "EvalReader", "TestReader")
_SIGNS = (
    "_READER_",
    "snapshot_iter",
    "use_fine_grained_loss",
    "YOLOv3Head.yolo_loss",
    *(f"{reader}.dataset" for reader in _READERS),
)
_NECK_KEYS = ("coord_conv", "conv_block_num", "drop_block", "block_size", "keep_prob", "spp")
_LAYOUT_TRANSFORMS = ("NormalizeBox", "BboxXYXY2XYWH", "Gt2YoloTarget")
_RENAMED_TRANSFORMS = {
    "DecodeImage": "Decode",
    "MixupImage": "Mixup",
    "ColorDistort": "RandomDistort",
    "RandomFlipImage": "RandomFlip",
    "RandomShape": "BatchRandomResize",
    "ResizeImage": "Resize",
}
_PUBLISHED = "https://paddledet.bj.bcebos.com/models/{}.pdparams"
_BACKBONE_WEIGHTS = ("MobileNetV1", "DarkNet53", "ResNet34", "ResNet18_vd", "ResNet50_vd_ssld")
_SUCCESSOR_WEIGHTS = {
    **{f"{name}_pretrained": f"pretrained/{name}_pretrained" for name in _BACKBONE_WEIGHTS},
    "yolov3_mobilenet_v1": "yolov3_mobilenet_v1_270e_coco",
    "yolov3_darknet": "yolov3_darknet53_270e_coco",
    "yolov3_r34": "yolov3_r34_270e_coco",
    "ppyolo": "ppyolo_r50vd_dcn_1x_coco",
    "ppyolo_r18vd": "ppyolo_r18vd_coco",
}


def static_graph_sign(config: Config) -> str | None:
    """A dotted key that only the static-graph dialect has, if the config has one."""
    return next((key for key in _SIGNS if config.origin(key).layer >= 0), None)


def refuse_static_graph(config: Config) -> None:
    """Stop at an old config, and say how to bring it over."""
    if key := static_graph_sign(config):
        origin = config.origin(key)
        raise UserError(
            f"{origin}: {key} belongs to PaddleDetection's old static-graph dialect (0.x), whose settings "
            f"mean other things. Rewrite the file with: ppcore convert {config.root.origin.source}"
        )


def rewrite(path: Path) -> tuple[Section, list[str]]:
    """An old YOLOv3 or PP-YOLO config in today's dialect, and a note on each change of meaning."""
    config = read_config(path)
    if static_graph_sign(config) is None:
        raise UserError(f"{path}: is not in the static-graph dialect. Use it as it is, with -c.")
    if config.get("architecture") != "YOLOv3":
        raise UserError(
            f"{config.origin('architecture')}: only YOLOv3 and PP-YOLO configs can be converted, and this is "
            f"{config.get('architecture')}. Start from a shipped config, such as ppyoloe_plus_s_finetune."
        )
    if "_READER_" in config:
        config = read_config(path.parent / str(config["_READER_"])).overlaid(config).without("_READER_")
    rewriter = _Rewriter(path, dict(config))
    try:
        return rewriter.run(), rewriter.notes
    except (AttributeError, TypeError, KeyError, ValueError) as error:
        raise UserError(
            f"{path}: a setting is missing or of the wrong type ({error}). Mend the old file."
        ) from None


class _Rewriter:
    """Takes settings out of the old config as it builds the new one. What is left is carried over."""

    def __init__(self, path: Path, old: Section) -> None:
        self.path, self.old = path, old
        self.new: Section = {}
        self.notes: list[str] = []

    def run(self) -> Section:
        self._model()
        self._weights()
        self._schedule()
        for reader in _READERS:
            if reader in self.old:
                self._reader(reader)
        _drop(self.old, "use_fine_grained_loss", "log_smooth_window")
        self._require(self.old, "", save_prediction_only=False)
        return {**self.old, **self.new}

    def _section(self, name: str) -> Section:
        return self.old.pop(name, None) or {}

    def _require(self, section: Section, owner: str, **values: Any) -> None:
        """Take out settings that ppcore has at one value only."""
        for key, value in values.items():
            if (given := section.pop(key, value)) != value:
                label = f"{owner}.{key}".lstrip(".")
                raise UserError(
                    f"{self.path}: {label} is {given}, but ppcore supports only {value}. Change it."
                )

    def _model(self) -> None:
        slots, head = self._section("YOLOv3"), self._section("YOLOv3Head")
        _drop(slots, "use_fine_grained_loss")
        self._require(head, "YOLOv3Head", norm_decay=0)
        masks = head.get("anchor_masks")
        neck = _take(head, *_NECK_KEYS)
        # The old head was always PP-YOLO's, which equals YOLOv3's at three plain levels.
        neck_name = "PPYOLOFPN" if neck or (masks and len(masks) != 3) else "YOLOv3FPN"
        self.new["YOLOv3"] = {**slots, "neck": neck_name, "post_process": "BBoxPostProcess"}
        self._backbone(slots["backbone"])
        if neck:
            self.new[neck_name] = neck

        nms = self._nms(head.pop("nms", None))
        decode: Section = {
            "name": "YOLOBox",
            "conf_thresh": nms.get("score_threshold", 0.05),
            **_take(head, "scale_x_y", "clip_bbox"),
        }
        self._require(head, "YOLOv3Head", yolo_loss="YOLOv3Loss")
        _drop(head, "downsample")
        self.new["YOLOv3Head"] = head
        self._losses()
        self.new["BBoxPostProcess"] = {"decode": decode, "nms": nms}

    def _backbone(self, name: str) -> None:
        if name not in ("MobileNet", "DarkNet", "ResNet"):
            raise UserError(
                f"{self.path}: ppcore converts no backbone {name}. Use MobileNet, DarkNet or ResNet."
            )
        backbone = self._section(name)
        norm_type = backbone.pop("norm_type", "affine_channel" if name == "ResNet" else "bn")
        if norm_type == "affine_channel":
            backbone["freeze_norm"] = True
        elif norm_type != "bn":
            self.new["norm_type"] = norm_type
        if "conv_group_scale" in backbone:
            backbone["scale"] = backbone.pop("conv_group_scale")
        if name == "ResNet":  # stages counted from 2
            backbone["return_idx"] = [stage - 2 for stage in backbone.pop("feature_maps", (2, 3, 4, 5))]
            backbone["freeze_at"] = max(backbone.get("freeze_at", 2) - 2, -1)
            if deformable := backbone.pop("dcn_v2_stages", None):
                backbone["dcn_v2_stages"] = [stage - 2 for stage in deformable]
        self.new[name] = backbone

    def _nms(self, written: str | Section | None) -> Section:
        if written is None:
            written = {
                "score_threshold": 0.01,
                "nms_top_k": 1000,
                "nms_threshold": 0.45,
                "background_label": -1,
            }
        nms = {"name": written, **self._section(written)} if isinstance(written, str) else written
        nms = {"name": "MultiClassNMS", "normalized": False, **nms}
        if nms["name"] == "MultiClassNMS" and nms.pop("background_label", 0) != -1:
            self.notes.append(
                "NMS treated one class as background and never reported it. Now all are reported."
            )
        return nms

    def _losses(self) -> None:
        loss = {"label_smooth": True, **self._section("YOLOv3Loss")}
        _drop(loss, "batch_size", "use_fine_grained_loss", "downsample")
        self._require(loss, "YOLOv3Loss", match_score=False)
        self.new["YOLOv3Loss"] = loss
        for name in ("IouLoss", "IouAwareLoss"):
            if name in self.old:
                self.new[name] = self._section(name)
                _drop(self.new[name], "max_height", "max_width")
                self._require(self.new[name], name, ciou_term=False)

    def _weights(self) -> None:
        _drop(self.old, "weights", "finetune_exclude_pretrained_params")
        if not (location := self.old.pop("pretrain_weights", None)):
            return
        successor = _SUCCESSOR_WEIGHTS.get(PurePosixPath(location).stem) if "://" in location else None
        self.new["pretrain_weights"] = successor and _PUBLISHED.format(successor)
        outcome = (
            "It now names the same network's 2.x checkpoint." if successor else "Set it to a 2.x checkpoint."
        )
        self.notes.append(f"pretrain_weights was {location}, in a format that ppcore cannot read. {outcome}")

    def _schedule(self) -> None:
        for scheduler in self.old.get("LearningRate", {}).get("schedulers", ()):
            if scheduler["name"] == "PiecewiseDecay":
                scheduler.setdefault("milestones", [60000, 80000])
                scheduler["unit"] = "step"
            elif scheduler["name"] == "CosineDecay":
                self._require(scheduler, "CosineDecay", max_iters=self.old["max_iters"])
        if self.old.pop("snapshot_iter", None):
            self.new["snapshot_epoch"] = "auto"
            self.notes.append(
                "snapshot_iter became snapshot_epoch: auto, which is four checkpoints in a run."
            )

    def _reader(self, name: str) -> None:
        reader, training = self._section(name), name == "TrainReader"
        _drop(reader, "inputs_def", "bufsize", "use_process", "memsize")
        workers, drop_empty = reader.pop("worker_num", None), reader.pop("drop_empty", True)
        if training and workers is not None:
            self.new["worker_num"] = max(workers, 0)
        if dataset := reader.pop("dataset", None):
            dataset = self._dataset(dataset, f"{name}.dataset")
            self.new[name.replace("Reader", "Dataset")] = {
                **dataset,
                **({"allow_empty": False} if training and drop_empty else {}),
            }
        if training:  # the old defaults
            reader = {"shuffle": False, "drop_last": False, "mixup_epoch": -1, **reader}
        for key in ("sample_transforms", "batch_transforms"):
            if key in reader:
                reader[key] = [new for old in reader[key] for new in self._transform(old, training)]
        self.new[name] = reader

    def _dataset(self, dataset: Section, owner: str) -> Section:
        self._require(dataset, owner, with_background=False)
        voc_names = dataset.pop("use_default_label", False)
        if dataset["name"] == "VOCDataSet" and not voc_names:
            dataset.setdefault("label_list", "label_list.txt")
        return dataset

    def _transform(self, settings: Section, training: bool) -> Iterator[Section]:
        name: str = settings.pop("name")
        if name in _LAYOUT_TRANSFORMS or (name == "PadBox" and not training):
            return
        _drop(settings, "with_mixup", "is_normalized", "is_channel_first", "use_cv2", "resize_box")
        if name == "DecodeImage":
            self._require(settings, name, to_rgb=True)
        elif name == "Permute":
            settings.setdefault("to_bgr", True)
            self._require(settings, name, to_bgr=False, channel_first=True)
        elif name == "NormalizeImage":
            settings.setdefault("std", [1, 1, 1])
        elif name == "RandomShape":
            settings |= {"target_size": settings.pop("sizes"), "keep_ratio": False}
            settings["random_interp"] = settings.pop("random_inter", False)
        elif name == "ResizeImage":
            short, long = settings["target_size"], settings.pop("max_size", 0)
            settings |= {"target_size": [short, long or short], "keep_ratio": bool(long)}
        yield {_RENAMED_TRANSFORMS.get(name, name): settings}


def _take(section: Section, *keys: str) -> Section:
    """Take out those of these settings that are there, to put them elsewhere."""
    return {key: section.pop(key) for key in keys if key in section}


def _drop(section: Section, *keys: str) -> None:
    """Take out settings that have no effect in ppcore."""
    for key in keys:
        section.pop(key, None)
