"""PaddleDetection's settings that ppcore has too, but under another name or in another place."""

from dataclasses import replace

from ppcore.compat.families import model_parts
from ppcore.config import Config
from ppcore.config.merge import set_path
from ppcore.config.node import Node
from ppcore.config.registry import registered
from ppcore.errors import UserError

# Every transform here moves rotated boxes too.
_TRANSFORMS = {"RResize": "Resize", "RandomRFlip": "RandomFlip"}
_READERS = ("TrainReader", "EvalReader", "TestReader")
_TILE_OVERLAP = 0.25


def restate(config: Config) -> Config:
    """The config in ppcore's terms. A value keeps its origin, and yields to a later one in its new place."""
    for step in (_rename_transforms, _move_anchor_threshold, _tile_sliced_set, _state_shape):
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
        if (shape := getattr(registered.get(name), "predicts", None)) and "shape" not in config:
            config = _with(config, "shape", Node(shape, node.origin))
    if config.get("metric") == "RBOX" and config.get("shape") == "rotated":
        config = _with(config, "metric", Node("VOC", config.origin("metric")))
    return config
