"""PaddleDetection's top-down keypoint configs, whose data sets do some of the reader's work."""

from ppcore.config import Config
from ppcore.config.merge import set_path
from ppcore.config.node import Node

_MODEL = "TopDownHRNet"
_FROM_DATA = ("num_joints", "flip_perm")


def restate_top_down(config: Config) -> Config:
    """Each reader decodes its photos, and what follows from the data is stated once, at the top level."""
    if config.get("architecture") != _MODEL:
        return config
    top = dict(config.root.entries)
    if str(config.get("metric")).startswith("KeyPointTopDown"):
        del top["metric"]
    if section := top.get(_MODEL):
        own = {
            key: node
            for key, node in section.entries.items()
            if not (key in _FROM_DATA and node.anchor == key)
        }
        top[_MODEL] = section.with_entries(own)
    root = config.root.with_entries(top)
    for reader in ("TrainReader", "EvalReader", "TestReader"):
        steps = top[reader].entries.get("sample_transforms") if reader in top else None
        if steps and steps.is_list:
            root = set_path(root, [reader, "sample_transforms"], _restated_steps(steps, reader))
    return Config(root, config.name)


def _restated_steps(steps: Node, reader: str) -> Node:
    """Only training has a use for target heat maps."""
    named = [(step.class_name or next(iter(step.entries), ""), step) for step in steps.value]
    kept = [step for name, step in named if reader == "TrainReader" or not str(name).startswith("ToHeatmaps")]
    decoding = [] if "Decode" in dict(named) else [Node.of({"Decode": {}}, steps.origin)]
    return steps.with_items([*decoding, *kept])
