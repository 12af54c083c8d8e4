"""From what a user names (a config, options, data, weights) to one config."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ppcore.compat import paddleocr
from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.node import Node, Origin
from ppcore.config.registry import registered
from ppcore.errors import UserError
from ppcore.experiment.checked_config import register_all, task_class_of
from ppcore.weights.fetch import fetch
from ppcore.weights.files import read_description, read_weights
from ppcore.weights.text_checkpoint import shipped_config_for
from ppcore.weights.torch_files import is_torch_file

USER_SOURCES = ("-o ", "overrides")
"""How the origins of values given for one call begin."""


def compose_config(
    config: Config | str | Path | None,
    *,
    options: Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
    flags: Mapping[str, Any] | None = None,
    data: str | Path | None = None,
    weights: str | Path | None = None,
    advanced: Path | None = None,
) -> Config:
    """Later wins: the config (or the one in `weights`), `advanced`, `data`, `flags`, then the options."""
    register_all()
    if config is None:
        config = _stored_config(weights)
    elif not isinstance(config, Config):
        config = read_config(config)
    if paddleocr.is_paddleocr(config):
        config, options, overrides = _from_paddleocr(config, options, overrides or {})
    if advanced is not None:
        config = _with_advanced(config, advanced)

    def with_users_values(base: Config) -> Config:
        for key, value in {**(flags or {}), "weights": weights}.items():
            if value is not None:
                base = base.override({key: value}, f"--{key}")
        return base.with_options(options).override(overrides or {})

    if data is not None:
        architecture = [option for option in options if option.partition("=")[0] == "architecture"]
        config = _with_data(config, config.with_options(architecture), Path(data).expanduser())
    return with_users_values(config)


def _stored_config(weights: str | Path | None) -> Config:
    if weights is None:
        raise UserError("Name a config with -c, such as -c quick, or a checkpoint with --weights.")
    path = fetch(weights)
    description = read_description(path)
    if not description and is_torch_file(path) and (shipped := shipped_config_for(str(weights))):
        name = Path(str(weights)).name if "://" in str(weights) else path.absolute().parent.name
        return Config(read_config(shipped).override({"pretrain_weights": weights}, "--weights").root, name)
    description = description or read_weights(path).description
    if "config" not in description:
        raise UserError(f"{path}: was not written by ppcore, so it holds no config. Add -c CONFIG.")
    return Config(Node.of(description["config"], Origin(str(path))), description["name"])


def _from_paddleocr(
    config: Config, options: Sequence[str], overrides: Mapping[str, Any]
) -> tuple[Config, list[str], dict[str, Any]]:
    """Apply the changes that are in PaddleOCR's terms, and translate. The others are still to be applied."""
    is_theirs = paddleocr.names_a_section
    config = config.with_options(filter(is_theirs, options))
    config = config.override({key: value for key, value in overrides.items() if is_theirs(key)})
    return (
        paddleocr.translate(config),
        [option for option in options if not is_theirs(option)],
        {key: value for key, value in overrides.items() if not is_theirs(key)},
    )


def _with_advanced(config: Config, path: Path) -> Config:
    extra = read_config(path)
    if not extra or ("freeze" in extra and not extra["freeze"]):
        raise UserError(f"{path}: sets nothing. Write `freeze:` and the names to freeze, or leave it out.")
    return config.overlaid(extra)


def _with_data(config: Config, chosen: Config, path: Path) -> Config:
    node = chosen.root.entries.get("architecture")
    task_class = task_class_of(registered.get(node.class_name or str(node.value))) if node else None
    if task_class is None:
        return config  # checking the config will say what is wrong with its architecture
    if not path.exists():
        raise UserError(f"{path}: there is no such file or folder. Check the path given as --data.")
    settings = task_class.data_settings([path.absolute()])
    given = {key: value for key, value in settings.items() if value is not None}
    return config.without(*settings).override(given, "--data")
