"""A pipeline's config: the `stages`, each of which names a model and what it runs on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ppcore.config import Config
from ppcore.config.loader import read_config, shipped_configs
from ppcore.config.node import Node, Origin
from ppcore.config.overrides import Overrides, partition
from ppcore.config.planner import Planner
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.files import read_bytes
from ppcore.processors.options import check_options, declared
from ppcore.runtime.bundle import DESCRIPTION, STAGES, bundle_folder, is_bundle, read_description
from ppcore.structures.detections import OWN_NAMES

_BUNDLE_KEYS = ("format_version", "name", "files", "checks", "written_by")
_OPTIONS = declared().keys() - {"classes"}
_MAY_HAVE_STAGES = re.compile(rb"^\W*stages\W*:", re.MULTILINE)


@dataclass(frozen=True)
class StageSettings:
    """One stage. It also takes the options of `predict`, such as `threshold` and `image_size`.

    Args:
        name: What its answers are called.
        weights: Its checkpoint or bundle.
        config: Its config, for weights that bring none.
        prompt: The classes, for a model that takes prompts.
        crops_of: The earlier stage on whose objects it runs; the first by default.
        classes: Run only on these classes of that stage. The first stage reports only these of its own.
        margin: Widen each crop on every side by this share of its size.
        required: Drop an object in which this stage reads or finds nothing.
        every: When tracking, look at an object in every nth frame.
        attribute: The attribute of the labelled objects that `eval` takes as the truth; `name` by default.
    """

    name: str
    weights: str | None = None
    config: str | None = None
    prompt: str | Sequence[str] | None = None
    crops_of: str | None = None
    classes: str | int | Sequence[str | int] | None = None
    margin: float = 0.0
    required: bool = False
    every: int | None = None
    attribute: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]{0,59}", self.name):
            raise ValueError(f"name is {self.name!r}. Write it with letters, digits, _ and -.")
        if not (self.weights or self.config):
            raise ValueError(
                f"the stage {self.name} names no model. Give it weights: a checkpoint or a bundle."
            )
        if not 0 <= self.margin <= 2:
            raise ValueError(f"margin is {self.margin}. Give a share of the object's size, from 0 to 2.")
        if self.every is not None and self.every < 1:
            raise ValueError(f"every is {self.every}. Give a number of frames, from 1.")
        if self.classes == []:
            raise ValueError("classes is empty. Name some, or leave it out to take all.")


@dataclass(frozen=True)
class StageConfig:
    """A stage as it is written, with full paths."""

    settings: StageSettings
    options: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin = field(default=Origin(STAGES), compare=False)

    @property
    def name(self) -> str:
        return self.settings.name

    def changed(self, **settings: Any) -> "StageConfig":
        return replace(self, settings=replace(self.settings, **settings))

    def in_bundle(self) -> dict[str, Any]:
        """As a pipeline's bundle writes it, where it has a folder whose bundle has its options."""
        usual = vars(StageSettings(self.name, self.name))
        own = {key: value for key, value in vars(self.settings).items() if value != usual[key]}
        own = {key: value for key, value in own.items() if key not in ("weights", "config", "prompt")}
        return {"name": self.name, "weights": self.name, **own}


def read_pipeline(source: Config | str | Path | None) -> Config | None:
    """The config of a pipeline, if that is what a config, a YAML file or a bundle is."""
    if source is None or isinstance(source, Config):
        config = source
    else:
        path = bundle_folder(source) / DESCRIPTION if is_bundle(source) else Path(source).expanduser()
        is_yaml = path.suffix.lower() in (".yml", ".yaml") and path.is_file()
        if not (is_yaml and _MAY_HAVE_STAGES.search(read_bytes(path).replace(b"\0", b""))):
            return None
        config = read_description(path.parent) if is_bundle(source) else read_config(path)
    is_pipeline = config and STAGES in config and "architecture" not in map(str.lower, map(str, config))
    return config if is_pipeline else None


def read_stages(config: Config, overrides: Overrides | None = None) -> tuple[list[StageConfig], Overrides]:
    """The checked stages, and the overrides that are left. Those such as `text.margin` change a stage."""
    stages, others = _own_stages(config, overrides)
    stages = [each for stage in stages for each in _unfolded(stage)]
    raise_together(_faults_in_order(stages))
    first, *later = stages
    return [first, *(each.changed(crops_of=each.settings.crops_of or first.name) for each in later)], others


def _own_stages(config: Config, overrides: Overrides | None) -> tuple[list[StageConfig], Overrides]:
    raise_together(
        f"{config.origin(key)}: {key} is not a setting of a pipeline. Set it on a stage, or remove it."
        for key in config
        if key not in (STAGES, *_BUNDLE_KEYS)
    )
    listed = config.root.entries[STAGES]
    if not (listed.is_list and listed.value and all(item.is_mapping for item in listed.value)):
        raise UserError(
            f"{listed.origin}: stages takes a list, with items such as {{name: NAME, weights: PATH}}."
        )
    planner, plans, options = Planner(Config(Node.of({}, config.root.origin), config.name)), [], []
    for item in listed.value:
        name = str(item.plain().get("name"))
        own, overrides = partition(overrides, [name])
        named = Config(config.root.with_entries({name: item}), name).with_overrides(own)
        entries = {key: _located(key, node) for key, node in named.root.entries[name].entries.items()}
        options.append({key: entries.pop(key) for key in list(entries) if key in _OPTIONS})
        plans.append(planner.plan_class(StageSettings, entries, item.origin))
    raise_together(
        fault.replace("StageSettings.", "").replace("StageSettings", "A stage") for fault in planner.faults
    )
    pairs = zip(plans, options, strict=True)
    return [StageConfig(plan.build(), _checked(nodes), plan.origin) for plan, nodes in pairs], overrides or ()


def _located(key: str, node: Node) -> Node:
    """A path in a file starts from that file's folder."""
    written = node.value
    if key not in ("weights", "config") or not isinstance(written, str) or node.origin.is_given:
        return node
    if "://" in written or (key == "config" and written in shipped_configs()):
        return node
    path = Path(node.origin.source).parent / Path(written.replace("\\", "/")).expanduser()
    return replace(node, value=str(path))


def _checked(options: Mapping[str, Node]) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for name, node in options.items():
        try:
            checked |= check_options({name: node.plain()})
        except UserError as error:
            raise UserError(f"{node.newest}: {error}") from None
    return checked


def _unfolded(stage: StageConfig) -> list[StageConfig]:
    """A pipeline's bundle stands for its stage of the same name, or else for all its stages."""
    weights = stage.settings.weights
    if not (config := read_pipeline(weights)):
        return [stage]
    if not is_bundle(weights):
        raise UserError(
            f"{stage.origin}: {weights} is a pipeline's config. Export it, or list its stages here."
        )
    inner, _ = _own_stages(config, None)
    namesake = next((each for each in inner if each.name == stage.name), None)
    model = namesake or inner[0]
    taken = replace(stage.changed(weights=model.settings.weights), options={**model.options, **stage.options})
    if namesake:
        return [taken]
    parents = (
        stage.name if each.settings.crops_of in (None, model.name) else each.settings.crops_of
        for each in inner[1:]
    )
    return [taken, *(each.changed(crops_of=parent) for each, parent in zip(inner[1:], parents, strict=True))]


def _faults_in_order(stages: Sequence[StageConfig]) -> Iterator[str]:
    first, *later = stages
    usual = StageSettings(first.name, first.name)
    for key in ("crops_of", "margin", "required", "every", "attribute"):
        if getattr(first.settings, key) != getattr(usual, key):
            yield f"{first.origin}: the first stage sees the whole photo, so it takes no {key}. Remove that."
    earlier = [first.name]
    for stage in later:
        parent = stage.settings.crops_of
        if stage.name.casefold() in map(str.casefold, earlier):
            yield f"{stage.origin}: two stages are called {stage.name}. Rename one."
        if stage.name in OWN_NAMES:
            yield f"{stage.origin}: objects have a {stage.name} of their own. Give the stage another name."
        if parent is not None and parent not in earlier:
            hint = did_you_mean(parent, earlier) or f" Choose from {', '.join(earlier)}."
            yield f"{stage.origin}: crops_of is {parent}, which is no earlier stage.{hint}"
        earlier.append(stage.name)
