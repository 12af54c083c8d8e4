"""PaddleDetection's settings that ppcore has too, but under another name or in another place."""

from collections.abc import Iterator
from dataclasses import replace

from ppcore.compat.families import model_parts
from ppcore.compat.head_settings import TARGET_SETTINGS, moved_settings, without_dissolved
from ppcore.compat.top_down import restate_top_down
from ppcore.config import Config
from ppcore.config.merge import set_path
from ppcore.config.node import Node
from ppcore.config.registry import registered
from ppcore.errors import UserError

# Every transform here moves rotated boxes too.
_TRANSFORMS = {
    "RResize": "Resize",
    "RandomRFlip": "RandomFlip",
    "TopDownEvalAffine": "TopDownAffine",
    "PadMaskBatch": "PadBatch",
}
_READERS = ("TrainReader", "EvalReader", "TestReader")
_TILE_OVERLAP = 0.25
_RESIZING = {"BatchRandomResize", "BatchRandomScale"}
# By transform and setting, a value of PaddleDetection's files and what it comes to. Any text counts as true.
_VALUES = {("PadBatch", "pad_to_stride"): (-1, 0), ("RandomCrop", "allow_no_crop"): ("Fasle", True)}
_MASK_CROP = 112  # four times the side of Mask R-CNN's masks


def restate(config: Config) -> Config:
    """The config in ppcore's terms. A value keeps its origin, and yields to a later one in its new place."""
    for step in (
        *(restate_top_down, _rename_transforms, _respell_values, _move_anchor_threshold, _move_head_settings),
        *(_tile_sliced_set, _state_shape, _add_mask_targets, _draw_masks_last, _move_training_sizes),
    ):
        config = step(config)
    return config


def _with(config: Config, key: str, node: Node) -> Config:
    if config.origin(key).layer > node.newest.layer:
        return config
    return Config(set_path(config.root, key.split("."), node), config.name)


def _transform_lists(config: Config) -> dict[str, Node]:
    readers = {name: config.root.entries[name] for name in _READERS if name in config}
    return {
        f"{name}.{key}": steps
        for name, reader in readers.items()
        for key, steps in reader.entries.items()
        if key in ("sample_transforms", "batch_transforms") and steps.is_list
    }


def _rename_transforms(config: Config) -> Config:
    def renamed(step: Node) -> Node:
        entries = {_TRANSFORMS.get(name, name): settings for name, settings in step.entries.items()}
        return step.with_entries(entries) if entries else step

    for key, steps in _transform_lists(config).items():
        if any(step.entries.keys() & _TRANSFORMS.keys() - registered.keys() for step in steps.value):
            config = _with(config, key, steps.with_items(list(map(renamed, steps.value))))
    return config


def _transform_settings(config: Config) -> Iterator[tuple[str, str, str, Node]]:
    """Each setting of each transform: the key of that transform, its name, the setting's, and its value."""
    for key, steps in _transform_lists(config).items():
        for index, step in enumerate(steps.value):
            for name, settings in step.entries.items():
                for setting, node in settings.entries.items():
                    yield f"{key}.{index}.{name}", name, setting, node


def _respell_values(config: Config) -> Config:
    for key, name, setting, node in _transform_settings(config):
        if (spellings := _VALUES.get((name, setting))) and node.value == spellings[0]:
            config = _with(config, f"{key}.{setting}", replace(node, value=spellings[1]))
    return config


def _move_head_settings(config: Config) -> Config:
    for key, node in moved_settings(config):
        config = _with(config, key, node)
    for _, name, setting, node in _transform_settings(config):
        head, settings = TARGET_SETTINGS.get(name, ("", ()))
        if setting in settings:
            config = _with(config, f"{head}.{setting}", node)
    return without_dissolved(config)


def _add_mask_targets(config: Config) -> Config:
    """There Mask R-CNN draws its targets from the outlines, which no batch holds here."""
    key, lists = "TrainReader.sample_transforms", _transform_lists(config)
    if key not in lists or "MaskHead" not in dict(model_parts(config)):
        return config
    steps = list(lists[key].value)
    if any("CropMasks" in (*step.entries, step.class_name) for each in lists.values() for step in each.value):
        return config
    place = next((index for index, step in enumerate(steps) if "NormalizeImage" in step.entries), len(steps))
    steps.insert(place, Node.of({"CropMasks": {"size": _MASK_CROP}}, lists[key].origin))
    return _with(config, key, lists[key].with_items(steps))


def _draw_masks_last(config: Config) -> Config:
    """There Mask RT-DETR's reader draws the masks first, and moves them. Here outlines move, at less cost."""
    lists, keys = _transform_lists(config), ("TrainReader.sample_transforms", "TrainReader.batch_transforms")
    if "MaskRTDETR" not in dict(model_parts(config)) or not lists.keys() >= set(keys):
        return config
    first, then = (lists[key] for key in keys)
    if not any("Poly2Mask" in step.entries for step in first.value):
        return config
    drawing, steps = Node.of({"Poly2Mask": {"stride": 1}}, first.origin), list(then.value)
    steps.insert(
        next((n for n, step in enumerate(steps) if "NormalizeImage" in step.entries), len(steps)), drawing
    )
    config = _with(
        config, keys[0], first.with_items([s for s in first.value if "Poly2Mask" not in s.entries])
    )
    return _with(config, keys[1], then.with_items(steps))


def _move_training_sizes(config: Config) -> Config:
    """There YOLOX resizes each batch itself. Here that is the reader's work, unless it does so already."""
    key, top = "TrainReader.batch_transforms", config.root.entries
    settings, steps = top["YOLOX"].entries if "YOLOX" in top else {}, _transform_lists(config).get(key)
    sizes = {name: settings[name] for name in ("input_size", "size_stride", "size_range") if name in settings}
    listed = {name for step in (steps.value if steps else ()) for name in step.entries}
    if not sizes or steps is None or "Permute" not in listed or listed & _RESIZING:
        return config
    place = top["YOLOX"]
    step = place.with_entries({"BatchRandomScale": place.with_entries(sizes)})
    rest = place.with_entries({name: node for name, node in settings.items() if name not in sizes})
    config = Config(config.root.with_entries({**top, "YOLOX": rest}), config.name)
    return _with(config, key, steps.with_items([step, *steps.value]))


def _move_anchor_threshold(config: Config) -> Config:
    """The loss builds the targets that `Gt2YoloTarget` did."""
    for steps in _transform_lists(config).values():
        for step in steps.value:
            threshold = step.entries.get("Gt2YoloTarget", step).entries.get("iou_thresh")
            if "Gt2YoloTarget" in step.entries and threshold and threshold.value != 1:
                config = _with(config, "YOLOv3Loss.iou_thresh", threshold)
    return config


def _tile_sliced_set(config: Config) -> Config:
    """It is the model that predicts on tiles here, so the set stays whole."""
    source = config.root.entries.get("EvalDataset")
    if source is None or source.class_name != "SlicedCOCODataSet" or source.class_name in registered:
        return config
    settings = source.plain()
    size, overlap = settings.get("sliced_size", [640] * 2), settings.get("overlap_ratio", [_TILE_OVERLAP] * 2)
    if not (isinstance(size, list) and size and size == size[:1] * 2 and overlap == [_TILE_OVERLAP] * 2):
        raise UserError(
            f"{source.origin}: SlicedCOCODataSet takes square tiles that overlap by {_TILE_OVERLAP}. "
            "For others, name COCODataSet, and pass --slice_size and --overlap_ratio."
        )
    kept = {key: node for key, node in source.entries.items() if key not in ("sliced_size", "overlap_ratio")}
    whole = source.with_entries(kept | {str(source.class_key): Node("COCODataSet", source.origin)})
    config = _with(config, "EvalDataset", replace(whole, replaces=True))
    return _with(config, "tiles", Node(size[0], source.origin))


def _state_shape(config: Config) -> Config:
    """There the head implies what is learnt. RBOX is VOC's score, of rotated boxes."""
    for name, node in model_parts(config):
        part = registered.get(name)  # a whole model that predicts a shape has a task that knows it
        if (shape := getattr(part, "predicts", None)) and "shape" not in config and not hasattr(part, "task"):
            config = _with(config, "shape", Node(shape, node.origin))
    if config.get("metric") == "RBOX" and config.get("shape") == "rotated":
        config = _with(config, "metric", Node("VOC", config.origin("metric")))
    return config
