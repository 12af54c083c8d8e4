"""The changes that a user makes for one call. `-o` and `overrides=` are two spellings of the same thing."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, TypeAlias

from ppcore.config.node import Origin, OriginKind

Overrides: TypeAlias = Mapping[str, Any] | Sequence[str]
"""Values by dotted key, or `key=value` texts whose values are YAML."""


def as_options(options: Sequence[str] | None) -> Sequence[str]:
    return [options] if isinstance(options, str) else options or ()


def partition(overrides: Overrides | None, top_keys: Container[str]) -> tuple[Overrides, Overrides]:
    """The changes at or below these top-level keys, and the others."""

    def is_below(key: object) -> bool:
        return str(key).partition("=")[0].partition(".")[0].strip() in top_keys

    if isinstance(overrides, Mapping):
        below = {key: value for key, value in overrides.items() if is_below(key)}
        return below, {key: value for key, value in overrides.items() if key not in below}
    options = as_options(overrides)
    return [text for text in options if is_below(text)], [text for text in options if not is_below(text)]


def flag_origin(name: str) -> Origin:
    return Origin(f"--{name}", kind=OriginKind.FLAG)
