"""What earlier releases stored, brought up to date as it is opened. No other module knows of those releases.

- A quick detector was a `YOLOv3` whose `yolo_head` was a `PointHead`. It is a `Detector` with a `head`.
- A detector that does not say how its set was split was trained on a split by image.
- `split_by: auto` kept a set's own splits, as `given` does. Such a model has no fingerprints in `learnt`.
- A model that learnt from one file named that file alone, not in a list.
- Validation did not score the starting weights.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ppcore.config.merge import merge
from ppcore.config.node import Node, Origin
from ppcore.config.value import Config

CHECKPOINT_FORMAT = 2

_YOLO_DEFAULTS = {"backbone": "DarkNet", "neck": "YOLOv3FPN"}
_KEYS_THAT_NAME_LAYERS = ("freeze", "ema_black_list", "OptimizerBuilder", "Prune")
_OLD_HEAD = re.compile(r"\byolo_head\b")


def upgrade_config(root: Node) -> Node:
    """A config file, such as a run's `config.yml`, or the config in a checkpoint."""
    if not _is_quick_as_yolo(root):
        return root
    choice, slots = root.entries["architecture"], _yolo_slots(root)
    section = merge(
        Node.of(_YOLO_DEFAULTS, choice.origin), root.entries.get("Detector", Node.of({}, choice.origin))
    )
    own = {key: node for key, node in slots.entries.items() if key in _YOLO_DEFAULTS}
    section = merge(section, slots.with_entries({**own, "head": slots.entries["yolo_head"]}))

    entries: dict[str, Node] = {}
    for key, node in root.entries.items():
        if key == "architecture":
            entries |= {key: Node("Detector", choice.origin), "Detector": section}
        elif key == "Distill" and "terms" in node.entries:  # its other settings are paths of files
            entries[key] = node.with_entries({**node.entries, "terms": _rename_head(node.entries["terms"])})
        elif key not in ("YOLOv3", "Detector"):
            entries[key] = _rename_head(node) if key in _KEYS_THAT_NAME_LAYERS else node
    return root.with_entries(entries)


def outdated_settings(config: Config) -> Iterator[str]:
    """A fault, with its step, for a setting that still takes a quick detector for YOLOv3."""
    slots, architecture = _yolo_slots(config.root), _class_name(config.root.entries.get("architecture"))
    if architecture == "Detector":
        chosen_at = config.origin("architecture").layer
        stale = {key: node for key, node in slots.entries.items() if node.newest.layer >= chosen_at}
        for key, node in stale.items():
            step = (
                "is gone. Remove it"
                if key == "post_process"
                else f"is now Detector.{_OLD_HEAD.sub('head', str(key))}. Rename it"
            )
            yield f"{node.newest}: the quick models are a Detector, so YOLOv3.{key} {step}."
    elif _is_quick_as_yolo(config.root) or (
        architecture == "YOLOv3" and "Detector" in config and "yolo_head" not in slots.entries
    ):
        yield (
            f"{config.origin('architecture')}: a model with a PointHead is now a Detector, not a YOLOv3. "
            "Set architecture: Detector, and name its backbone, neck and head under Detector."
        )


def upgrade_description(description: dict[str, Any]) -> dict[str, Any]:
    """What a checkpoint says of itself."""
    if description["format_version"] >= CHECKPOINT_FORMAT:
        return description
    upgraded = {**description, "format_version": CHECKPOINT_FORMAT}
    if "facts" in description:
        upgraded["facts"] = _upgrade_facts(_as_node(description["facts"])).plain()
    if _is_quick_as_yolo(config := _as_node(description.get("config"))):
        upgraded["config"] = upgrade_config(config).plain()
        for key in description.keys() & {"slim", "thawed"}:
            upgraded[key] = _rename_head(_as_node(description[key])).plain()
    return upgraded


def upgrade_contents(contents: dict[str, Any], description: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's weights, or its run's state. `description` is as it was stored beside them."""
    if description["format_version"] >= CHECKPOINT_FORMAT:
        return contents
    if "Validation" in contents:
        contents = {**contents, "Validation": {"start": None, **contents["Validation"]}}
    owners = ["", "model."] if _is_quick_as_yolo(_as_node(description.get("config"))) else []
    # The config of a teacher that learnt too is not stored, but only a PointHead has this layer.
    if any(name.startswith("peer.yolo_head.scores.") for name in contents.get("weights", ())):
        owners.append("peer.")
    return _rename_tensors(contents, tuple(f"{owner}yolo_head." for owner in owners)) if owners else contents


def upgrade_bundle(root: Node) -> Node:
    """A bundle's `infer_cfg.yml`."""
    facts = root.entries.get("facts")
    return root.with_entries({**root.entries, "facts": _upgrade_facts(facts)}) if facts else root


def _upgrade_facts(facts: Node) -> Node:
    if (file := facts.entries.get("learnt_from")) and file.is_mapping:
        facts = facts.with_entries({**facts.entries, "learnt_from": file.with_items([file])})
    if (way := facts.entries.get("split_by")) and way.value == "auto" and "learnt" not in facts.entries:
        facts = facts.with_entries({**facts.entries, "split_by": replace(way, value="given")})
    is_detector = "category_ids" in facts.entries
    return merge(Node.of({"split_by": "image"}, facts.origin), facts) if is_detector else facts


def _is_quick_as_yolo(root: Node) -> bool:
    is_yolo = _class_name(root.entries.get("architecture")) == "YOLOv3"
    return is_yolo and _class_name(_yolo_slots(root).entries.get("yolo_head")) == "PointHead"


def _yolo_slots(root: Node) -> Node:
    """The `YOLOv3` section, and over it what `architecture: {name: YOLOv3, ...}` sets inline."""
    section, choice = root.entries.get("YOLOv3", Node.of({}, root.origin)), root.entries.get("architecture")
    if choice is None or choice.class_name != "YOLOv3":
        return section
    return choice.with_entries({**section.entries, **choice.entries})


def _class_name(node: Node | None) -> Any:
    return node and (node.class_name or node.value)


def _as_node(value: Any) -> Node:
    return Node.of(value, Origin("the checkpoint"))


def _rename_head(node: Node) -> Node:
    """In every key and text, each of which may name layers."""

    def renamed(value: Any) -> Any:
        return _OLD_HEAD.sub("head", value) if isinstance(value, str) else value

    if node.is_list:
        return node.with_items([_rename_head(item) for item in node.value])
    if node.is_mapping:
        return node.with_entries({renamed(key): _rename_head(child) for key, child in node.entries.items()})
    return replace(node, value=renamed(node.value))


def _rename_tensors(value: Any, prefixes: tuple[str, ...]) -> Any:
    """Wherever they are keys: in the weights, their averages and the optimizer's state."""
    if not isinstance(value, dict):
        return value
    return {
        _OLD_HEAD.sub("head", key) if str(key).startswith(prefixes) else key: _rename_tensors(item, prefixes)
        for key, item in value.items()
    }
