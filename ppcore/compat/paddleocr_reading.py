"""Reading one of PaddleOCR's sections so that no key goes unnoticed and each value keeps its place."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ppcore.config.node import Node, Origin, OriginKind
from ppcore.errors import UserError, did_you_mean

log = logging.getLogger(__name__)


class Section:
    """A mapping whose keys are taken one by one. Whatever is never taken is a fault."""

    def __init__(self, node: Node, path: str = "") -> None:
        if not node.is_mapping and node.value is not None:
            raise UserError(f"{node.origin}: {path} takes a mapping of settings.")
        self.node, self.path = node, path
        self._asked: set[str] = set()
        self._inner: list[Section] = []

    def take(self, key: str) -> Node | None:
        """A value with its place, or None if it is absent or empty."""
        self._asked.add(key)
        node = self.node.entries.get(key)
        return None if node is None or node.value is None else node

    def value(self, key: str, kind: Any, default: Any = None) -> Any:
        """A plain value that the translation computes with. Without a default it must be there."""
        node = self.take(key)
        if node is None and default is None:
            raise self.fault(key, "is missing. Add it.")
        if node is not None and not isinstance(node.plain(), kind):
            raise self.fault(key, f"cannot be {node.plain()!r}. Compare it with PaddleOCR's own configs.")
        return default if node is None else node.plain()

    def choice(self, key: str, supported: Collection[Any], default: Any = None) -> Any:
        """A value that must be one of those that ppcore has."""
        node = self.take(key)
        chosen = default if node is None else node.plain()
        if chosen not in list(supported):
            offer = ", ".join(str(option) for option in supported if option is not None) or "null"
            raise self.fault(key, f"is {chosen}, but ppcore supports only {offer}.")
        return chosen

    def renamed(self, **names: str) -> dict[str, Node]:
        """The values that are there, given as `new_name="old_name"`."""
        return {new: node for new, old in names.items() if (node := self.take(old))}

    def rest(self) -> dict[str, Node]:
        """All values not yet taken, for a class whose own check will judge them."""
        return self.renamed(**{str(key): key for key in self.node.entries if key not in self._asked})

    def ignore(self, *keys: str) -> None:
        for key in keys:
            if (node := self.take(key)) and node.newest.kind is OriginKind.OVERRIDE:
                log.warning("%s has no effect in ppcore.", node.newest)

    def section(self, key: str) -> "Section":
        return self._open(self.take(key) or Node(None, self.node.origin), key)

    def listed(self, key: str, supported: Collection[str]) -> Iterator[tuple[str, "Section"]]:
        """The name and settings of each `- Name: {...}` in a list."""
        self.value(key, list)
        for item in self.node.entries[key].value:
            for name, settings in Section(item, f"Each of {self._dotted(key)}").node.entries.items():
                if name not in supported:
                    hint = did_you_mean(str(name), supported) or f" It has {', '.join(supported)}."
                    raise UserError(f"{settings.origin}: {self._dotted(key)}: ppcore has no {name}.{hint}")
                yield name, self._open(settings, f"{key}.{name}")

    def placed(self, data: Any) -> Node:
        """Plain data as if it were written here. Nodes inside it keep their own places."""
        return _wrapped(data, self.node.origin)

    def fault(self, key: str, message: str) -> UserError:
        return UserError(f"{self.node.entries.get(key, self.node).origin}: {self._dotted(key)} {message}")

    def leftovers(self) -> Iterator[str]:
        for key, node in self.node.entries.items():
            if key not in self._asked and node.value is not None:
                hint = did_you_mean(str(key), self._asked) or " Remove it."
                yield f"{node.origin}: {self._dotted(key)} is not a setting that ppcore has.{hint}"
        for section in self._inner:
            yield from section.leftovers()

    def _open(self, node: Node, key: str) -> "Section":
        self._inner.append(Section(node, self._dotted(key)))
        return self._inner[-1]

    def _dotted(self, key: str) -> str:
        return f"{self.path}.{key}".lstrip(".")


def _wrapped(data: Any, origin: Origin) -> Node:
    if isinstance(data, Node):
        return replace(data, anchor=None)
    if isinstance(data, Mapping):
        return Node(None, origin).with_entries({key: _wrapped(item, origin) for key, item in data.items()})
    if isinstance(data, list):
        return Node(None, origin).with_items([_wrapped(item, origin) for item in data])
    return Node(data, origin)
