"""Where PaddleDetection's R-CNNs, SSD, FCOS and GFL keep settings that belong to a part of the model here."""

from collections.abc import Iterator

from ppcore.compat.families import model_parts
from ppcore.config import Config
from ppcore.config.node import Node

_RCNNS = ("FasterRCNN", "MaskRCNN", "CascadeRCNN")

# By architecture, the section that takes `BBoxPostProcess.nms`.
_NMS_OWNERS = {**{name: name for name in _RCNNS}, "SSD": "SSDHead"}

# By section, the slots that take a class's settings with no name, and that class.
_UNNAMED = {
    "RPNHead": {
        "anchor_generator": "AnchorGenerator",
        "rpn_target_assign": "RPNTargetAssign",
        **dict.fromkeys(["train_proposal", "test_proposal"], "ProposalGenerator"),
    },
    **{name: {"roi_extractor": "RoIAlign"} for name in ("BBoxHead", "CascadeHead", "MaskHead")},
    "SSDHead": {"anchor_generator": "AnchorGeneratorSSD"},
}

# By transform that builds targets there, the head that builds them here, and the settings that it takes over.
TARGET_SETTINGS = {
    "Gt2FCOSTarget": ("FCOSHead", ("object_sizes_boundary", "center_sampling_radius")),
    "Gt2GFLTarget": ("GFLHead", ("grid_cell_scale",)),
}


def moved_settings(config: Config) -> Iterator[tuple[str, Node]]:
    """Each value that goes elsewhere, with its new key."""
    top = config.root.entries
    for section, slots in _UNNAMED.items():
        for slot, node in top[section].entries.items() if section in top else ():
            if slot in slots and node.is_mapping and node.class_key is None:
                yield (
                    f"{section}.{slot}",
                    node.with_entries({"name": Node(slots[slot], node.newest), **node.entries}),
                )
    for section, moves in _dissolved(config).items():
        for key, node in top[section].entries.items():
            if key in moves:
                yield f"{moves[key]}.{key}", node


def without_dissolved(config: Config) -> Config:
    """The config less the sections whose settings have moved, or follow from the model.

    Any other key stays, and is reported.
    """
    top = dict(config.root.entries)
    for section, moves in _dissolved(config).items():
        known = {*moves, "decode", "mask_resolution", "num_classes"}
        if rest := {key: node for key, node in top[section].entries.items() if key not in known}:
            top[section] = top[section].with_entries(rest)
        else:
            del top[section]
    return Config(config.root.with_entries(top), config.name)


def _dissolved(config: Config) -> dict[str, dict[str, str]]:
    """By section that has no class here, the new owner of each setting."""
    architecture = next(model_parts(config), ("", None))[0]
    sections = {"BBoxPostProcess": {"nms": _NMS_OWNERS[architecture]}} if architecture in _NMS_OWNERS else {}
    if architecture in _RCNNS:
        sections |= {"MaskPostProcess": {"binary_thresh": "MaskHead"}, "MaskAssigner": {}}
    return {name: moves for name, moves in sections.items() if name in config}
