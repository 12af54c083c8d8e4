"""One YAML text to nodes. YAML is data here: no tag imports or calls anything."""

import logging
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from ppcore.config.node import POSITIONAL, Node, Origin
from ppcore.errors import UserError, raise_together
from ppcore.files import read_text

log = logging.getLogger(__name__)

MAX_VALUES = 200_000  # after aliases are expanded
MAX_DEPTH = 50

_STANDARD = "tag:yaml.org,2002:"
_SCALAR_TAGS = {_STANDARD + kind for kind in ("null", "bool", "int", "float", "str")}
_LOOKALIKE_SPACES = str.maketrans("\u00a0\u202f\u3000", "   ")


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` and `010` as people mean them, `None` as null, and dates as text."""

    depth = 0

    def resolve(self, kind: type, value: Any, implicit: Any) -> str:
        if kind is yaml.ScalarNode and implicit[0]:
            if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", value):
                return _STANDARD + "float"
            if re.fullmatch(r"[-+]?\d+", value):
                return _STANDARD + "int"
            if value == "None":
                return _STANDARD + "null"
            if value == "=" or re.match(r"\d+[-:]\d", value):
                return _STANDARD + "str"
        return super().resolve(kind, value, implicit)

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"values are nested more than {MAX_DEPTH} deep", problem_mark=self.get_mark()
            )
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def parse_yaml(path: Path) -> Node:
    """Parse a file."""
    return parse_text(read_text(path), Origin(str(path), 1))


def parse_text(text: str, origin: Origin) -> Node:
    """Parse text. Its values get line numbers if `origin` has one."""
    try:
        loader = _Loader(text.translate(_LOOKALIKE_SPACES))
        document = loader.get_single_node()
        return Node(None, origin) if document is None else _Converter(loader, origin).document(document)
    except yaml.MarkedYAMLError as error:
        hint = "Indent with spaces." if "\\t" in str(error.problem) else "Check it and the line before."
        place = _at(origin, error.problem_mark)
        raise UserError(f"{place}: this is not valid YAML: {error.problem}. {hint}") from None
    except yaml.YAMLError:
        raise UserError(f"{origin.source}: holds control characters. Save it as plain text.") from None


def _at(origin: Origin, mark: Any) -> Origin:
    return origin if origin.line is None or mark is None else replace(origin, line=mark.line + 1)


class _Converter:
    def __init__(self, loader: _Loader, origin: Origin) -> None:
        self.loader = loader
        self.origin = origin
        self.sizes: dict[int, float] = {}
        self.faults: list[str] = []
        self.top_keys: dict[int, str] = {}  # id of a top-level value -> its key
        self.aliased: set[str] = set()
        self.seen: set[int] = set()

    def document(self, source: yaml.Node) -> Node:
        if isinstance(source, yaml.MappingNode):
            self.top_keys = {id(value): key.value for key, value in reversed(source.value)}
        root = self.convert(source, self.origin, 0)
        raise_together(self.faults)
        if not root.is_mapping:
            return root
        return root.with_entries(
            {k: replace(v, anchor=k) if k in self.aliased else v for k, v in root.entries.items()}
        )

    def convert(self, source: yaml.Node, origin: Origin, depth: int) -> Node:
        if depth > MAX_DEPTH or self.expanded_size(source) > MAX_VALUES:
            raise UserError(
                f"{origin}: its aliases expand past the limit of {MAX_VALUES:,} values or "
                f"{MAX_DEPTH} levels. Remove the aliases that repeat or contain each other."
            )
        anchor = self.top_keys.get(id(source)) if id(source) in self.seen else None
        self.seen.add(id(source))
        if anchor is not None:
            self.aliased.add(anchor)

        if isinstance(source, yaml.MappingNode):
            node = Node(None, origin).with_entries(self.entries(source, depth))
        elif isinstance(source, yaml.SequenceNode):
            items = [self.convert(item, _at(origin, item.start_mark), depth + 1) for item in source.value]
            node = Node(tuple(items), origin)
        else:
            node = Node(self.scalar(source, origin), origin)

        if source.tag.startswith("!"):
            node = _tagged(source.tag[1:], node)
        elif source.tag not in {*_SCALAR_TAGS, _STANDARD + "map", _STANDARD + "seq"}:
            tag = source.tag.replace(_STANDARD, "!!")
            self.faults.append(f"{origin}: the tag {tag} is not allowed. Write plain values.")
        return replace(node, anchor=anchor)

    def expanded_size(self, source: yaml.Node) -> float:
        """How many values a node stands for, without expanding it."""
        if id(source) not in self.sizes:
            self.sizes[id(source)] = math.inf  # what it is, if it turns out to contain itself
            children = [] if isinstance(source, yaml.ScalarNode) else source.value
            values = (child[1] if isinstance(child, tuple) else child for child in children)
            self.sizes[id(source)] = 1 + sum(map(self.expanded_size, values))
        return self.sizes[id(source)]

    def scalar(self, source: yaml.Node, origin: Origin) -> Any:
        if source.tag not in _SCALAR_TAGS:
            return source.value or None
        try:
            if source.tag == _STANDARD + "int" and source.value.lstrip("+-").isdecimal():
                return int(source.value)
            return self.loader.construct_object(source)
        except (ValueError, KeyError):
            raise UserError(f"{origin}: {source.value[:40]!r} is not a readable value.") from None

    def entries(self, source: yaml.MappingNode, depth: int) -> dict[Any, Node]:
        inherited: dict[Any, Node] = {}
        own: dict[Any, Node] = {}
        for key_source, value_source in source.value:
            origin = _at(self.origin, key_source.start_mark)
            if not isinstance(key_source, yaml.ScalarNode):
                raise UserError(f"{origin}: a key must be a plain word.")
            value = self.convert(value_source, origin, depth + 1)
            if key_source.tag == _STANDARD + "merge":
                for base in value.value if value.is_list else [value]:
                    inherited = {**base.entries, **inherited}
                continue
            key = self.scalar(key_source, origin)
            if key in own and own[key].plain() != value.plain():
                log.warning(
                    "%s: %s is already set at %s. The later value is used.", origin, key, own[key].origin
                )
            own[key] = value
        return inherited | own


def _tagged(class_name: str, arguments: Node) -> Node:
    """`!X {a: 1}` is `{name: X, a: 1}`, but for how it merges."""
    entries = {"name": Node(class_name, arguments.origin), **arguments.entries}
    if not arguments.is_mapping and arguments.value is not None:
        entries[POSITIONAL] = arguments if arguments.is_list else arguments.with_items([arguments])
    return replace(arguments.with_entries(entries), replaces=True)
