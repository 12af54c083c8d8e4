"""The tracker in PaddleDetection's files: an assembled config, or a deployment's `tracker_config.yml`."""

import logging
from collections.abc import Collection

from ppcore.config import Config
from ppcore.errors import UserError

log = logging.getLogger(__name__)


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
    log.info("Of %s, only the settings of %s are used.", config.root.origin.source, chosen)
    return config.without(*config.keys() - {chosen}).override({"tracker": chosen}, origin)
