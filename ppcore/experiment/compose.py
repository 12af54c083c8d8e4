"""From what a user names (a config, overrides, data, weights) to one config."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ppcore.compat import paddleocr, tracking
from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.node import Node, Origin, OriginKind
from ppcore.config.overrides import Overrides, flag_origin, partition
from ppcore.config.registry import registered
from ppcore.errors import UserError
from ppcore.experiment.checked_config import register_all, task_class_of
from ppcore.experiment.settings import DEVICE_KEYS
from ppcore.tasks.base import Task
from ppcore.weights.fetch import fetch
from ppcore.weights.files import read_description, read_weights
from ppcore.weights.text_checkpoint import shipped_config_for
from ppcore.weights.torch_files import is_torch_file

Paths: TypeAlias = str | Path | Iterable[str | Path]
"""One path, or several."""


class NoStoredConfigError(UserError):
    """Weights from elsewhere were named without a config."""

    def __init__(self, path: Path, flag: str = "-c CONFIG") -> None:
        super().__init__(f"{path}: was not written by ppcore, so it holds no config. Add {flag}.")
        self.path = path


def compose_config(
    config: Config | str | Path | None,
    *,
    overrides: Overrides | None = None,
    flags: Mapping[str, Any] | None = None,
    data: Paths | None = None,
    weights: str | Path | None = None,
    advanced: str | Path | None = None,
) -> Config:
    """Later wins: the config (or the one in `weights`), `advanced`, `data`, `flags`, then `overrides`."""
    register_all()
    if config is None:
        config = _stored_config(weights)
    elif not isinstance(config, Config):
        config = read_config(config)
    if paddleocr.is_paddleocr(config):
        in_their_terms, overrides = partition(overrides, paddleocr.SECTIONS)
        config = paddleocr.translate(config.with_overrides(in_their_terms))
    if tracking.is_assembled(config):
        in_their_terms, overrides = partition(overrides, tracking.ASSEMBLY_KEYS)
        config = tracking.detector_section(config.with_overrides(in_their_terms))
    if advanced is not None:
        config = _with_advanced(config, advanced)
    # Without a task, checking the config will say what is wrong with its architecture.
    if data is not None and (task_class := find_task_class(config, overrides)):
        settings = task_class.data_settings(data_paths(data))
        if partition(overrides, ["EvalDataset"])[0] and not settings.get("EvalDataset"):
            # Too small to split, and still to be scored.
            settings["EvalDataset"] = settings.get("TrainDataset")
        given = {key: value for key, value in settings.items() if value is not None}
        config = config.without(*settings).override(given, flag_origin("data"))
    return config.with_flags({**(flags or {}), "weights": weights}).with_overrides(overrides)


def as_paths(paths: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def data_paths(data: Paths) -> list[Path]:
    """What `--data` names: absolute paths that exist, each once."""
    distinct: dict[Path, Path] = {}
    for path in as_paths(data):
        if not path.exists():
            raise UserError(f"{path}: there is no such file or folder. Check the path given as --data.")
        distinct.setdefault(path.resolve(), path.absolute())
    if not distinct:
        raise UserError("data is an empty list. Name a path, or leave it out to use the config's own data.")
    return list(distinct.values())


def takes_prompts(config: Config) -> bool:
    """Whether an unchecked config's model is told its classes in words."""
    task_class = find_task_class(config)
    return task_class is not None and task_class.takes_prompts


def _stored_config(weights: str | Path | None) -> Config:
    if weights is None:
        raise UserError("Name a config with -c, such as -c quick, or a checkpoint with --weights.")
    path = fetch(weights)
    description = read_description(path)
    if not description and is_torch_file(path) and (shipped := shipped_config_for(str(weights))):
        name = Path(str(weights)).name if "://" in str(weights) else path.absolute().parent.name
        config = read_config(shipped).override({"pretrain_weights": weights}, "--weights")
        return Config(config.root, name)
    description = description or read_weights(path).description
    if "config" not in description:
        raise NoStoredConfigError(path)
    origin = Origin(str(path), kind=OriginKind.CHECKPOINT)
    # The machine that trained it may have had other devices than this one.
    return Config(Node.of(description["config"], origin), description["name"]).without(*DEVICE_KEYS)


def _with_advanced(config: Config, path: str | Path) -> Config:
    extra = read_config(path)
    if not extra or ("freeze" in extra and not extra["freeze"]):
        raise UserError(f"{path}: sets nothing. Write `freeze:` and the names to freeze, or leave it out.")
    return config.overlaid(extra)


def find_task_class(config: Config, overrides: Overrides | None = None) -> type[Task] | None:
    """The task of an unchecked config, if its architecture has one."""
    choice, _ = partition(overrides, ["architecture"])
    node = config.with_overrides(choice).root.entries.get("architecture")
    return task_class_of(registered.get(node.class_name or str(node.value))) if node else None
