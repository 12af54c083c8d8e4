"""PaddleDetection's files for tracking: an assembled config, or a deployment's `tracker_config.yml`."""

import logging
from collections.abc import Collection
from dataclasses import replace

from ppcore.config import Config
from ppcore.errors import UserError

log = logging.getLogger(__name__)

ASSEMBLY_KEYS = ("ByteTrack", "det_weights", "reid_weights")
"""What joins a detector to a tracker there."""

_TRACKERS = ("JDETracker", "OCSORTTracker", "BOTSORTTracker")


def is_assembled(config: Config) -> bool:
    """Whether it holds a detector and a tracker. `ByteTrack` is the architecture of all of these."""
    return config.get("architecture") == "ByteTrack" and isinstance(config.get("ByteTrack"), dict)


def detector_section(config: Config) -> Config:
    """An assembled config as that of its detector, with the weights and the reader that it tracks with.

    One with a network for appearance is returned whole, and is then refused.
    """
    top, parts = config.root.entries, config.root.entries["ByteTrack"].entries
    if config["ByteTrack"].get("reid") is not None:
        return config
    if "detector" not in parts:
        raise UserError(f"{top['ByteTrack'].origin}: ByteTrack has no detector. Name one, such as YOLOX.")
    moved = {"architecture": parts["detector"]}
    for theirs, ours in (("det_weights", "weights"), ("TestMOTReader", "TestReader")):
        if config.get(theirs):
            moved[ours] = top[theirs]
    if config.get("metric") in ("MOT", "MCMOT", "KITTI"):
        moved["metric"] = replace(top["metric"], value="COCO")
    rest = config.without(*ASSEMBLY_KEYS, *_TRACKERS, "EvalMOTReader", "TestMOTReader").root
    return Config(rest.with_entries({**rest.entries, **moved}), config.name)


def tracker_section(config: Config, known: Collection[str]) -> Config:
    """Of such a file, only the choice of tracker and its settings. Any other file is returned whole."""
    if "type" in config:
        key, chosen = "type", config["type"]
    elif isinstance(parts := config.get(architecture := str(config.get("architecture"))), dict):
        key, chosen = f"{architecture}.tracker", parts.get("tracker")
    else:
        return config
    origin = config.origin(key)
    if not isinstance(chosen, str) or chosen not in known:
        raise UserError(f"{origin}: {key} is {chosen}. Choose from {', '.join(known)}.")
    log.info("The tracker is %s, with the settings in %s.", chosen, config.root.origin.source)
    return config.without(*config.keys() - {chosen}).override({"tracker": chosen}, origin)
