"""A tree of YAML values in which each one remembers where it was written."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import PurePath
from types import MappingProxyType
from typing import Any

CLASS_KEYS = ("name", "type")
"""The keys by which a mapping names the class that it configures."""

POSITIONAL = "_ARGS_"
"""The key under which `!Tag [a, b]` keeps its arguments."""


class OriginKind(Enum):
    """Who set a value."""

    FILE = auto()
    CHECKPOINT = auto()  # the config that is stored with the weights
    FLAG = auto()  # such as --weights, or the keyword of that name
    OVERRIDE = auto()  # -o, or `overrides=`
    DERIVED = auto()  # worked out by ppcore


@dataclass(frozen=True)
class Origin:
    """A place in a file or on the command line. A higher `layer` was applied later."""

    source: str
    line: int | None = None
    layer: int = 0
    kind: OriginKind = OriginKind.FILE

    @property
    def is_given(self) -> bool:
        """Whether the user set the value for this very call."""
        return self.kind in (OriginKind.FLAG, OriginKind.OVERRIDE)

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


@dataclass(frozen=True)
class Node:
    """A scalar, a tuple of nodes, or a read-only mapping of nodes."""

    value: Any
    origin: Origin
    replaces: bool = False  # a `!Tag` object is not merged with what it overrides
    anchor: str | None = None  # the top-level key that this value is, or is an alias of

    @classmethod
    def of(cls, data: Any, origin: Origin) -> "Node":
        """Wrap plain data."""
        if isinstance(data, Mapping):
            return cls(MappingProxyType({key: cls.of(item, origin) for key, item in data.items()}), origin)
        if isinstance(data, list | tuple):
            return cls(tuple(cls.of(item, origin) for item in data), origin)
        return cls(str(data) if isinstance(data, PurePath) else data, origin)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, (MappingProxyType, dict))  # far quicker to ask than `Mapping`

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, tuple)

    @property
    def entries(self) -> Mapping[Any, "Node"]:
        """A mapping's children by key; nothing for any other node."""
        return self.value if self.is_mapping else {}

    @property
    def class_key(self) -> str | None:
        """The key by which this mapping names a class, if it does."""
        return next((key for key in CLASS_KEYS if key in self.entries), None)

    @property
    def class_name(self) -> str | None:
        return None if self.class_key is None else str(self.entries[self.class_key].value)

    def with_entries(self, entries: Mapping[Any, "Node"]) -> "Node":
        return replace(self, value=MappingProxyType(dict(entries)))

    def with_items(self, items: list["Node"]) -> "Node":
        return replace(self, value=tuple(items))

    def raised(self, layers: int) -> "Node":
        """The same values, as if they were applied this many layers later."""
        node = replace(self, origin=replace(self.origin, layer=self.origin.layer + layers))
        if self.is_list:
            return node.with_items([item.raised(layers) for item in self.value])
        if self.is_mapping:
            return node.with_entries({key: child.raised(layers) for key, child in self.entries.items()})
        return node

    def plain(self) -> Any:
        """A fresh copy as dicts, lists and scalars."""
        if self.is_mapping:
            return {key: child.plain() for key, child in self.entries.items()}
        if self.is_list:
            return [item.plain() for item in self.value]
        return self.value

    def walk(self) -> Iterator["Node"]:
        """This node and all below it."""
        yield self
        for child in self.value if self.is_list else self.entries.values():
            yield from child.walk()

    @property
    def newest(self) -> Origin:
        """Where this node, or anything below it, was last set."""
        return max((node.origin for node in self.walk()), key=lambda origin: origin.layer)
