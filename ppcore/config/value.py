"""The config as an immutable value."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import yaml

from ppcore.config.merge import follow_anchors, merge, set_path
from ppcore.config.node import Node, Origin, OriginKind
from ppcore.config.overrides import Overrides, as_options, flag_origin
from ppcore.config.parse import parse_text
from ppcore.errors import UserError, raise_together

_OVERRIDES = Origin("overrides", kind=OriginKind.OVERRIDE)


class Config(Mapping[str, Any]):
    """A resolved config. Reading a key gives a fresh plain copy; changes give a new config."""

    def __init__(self, root: Node, name: str) -> None:
        self.root = follow_anchors(root)
        self.name = name  # the file's stem, which names the run's folder

    def __getitem__(self, key: str) -> Any:
        return self.root.entries[key].plain()

    def __iter__(self) -> Iterator[str]:
        return iter(self.root.entries)

    def __len__(self) -> int:
        return len(self.root.entries)

    def __repr__(self) -> str:
        return f"<Config {self.name}>"

    def origin(self, dotted_key: str) -> Origin:
        """Where a value was last set; for one that was not, the config as a whole, below every layer."""
        node = self.root
        for key in dotted_key.split("."):
            if key not in node.entries:
                return Origin(self.root.origin.source, layer=-1)
            node = node.entries[key]
        return node.newest

    def override(self, values: Mapping[str, Any], source: str | Origin = _OVERRIDES) -> "Config":
        """Lay plain values over this config, each at its dotted key.

        A `source` that is only a name stands for values that ppcore derived.
        """
        origin = Origin(source, kind=OriginKind.DERIVED) if isinstance(source, str) else source
        root, origin, faults = self.root, replace(origin, layer=self.next_layer), []
        for key, value in values.items():
            try:
                if not isinstance(key, str) or not all(key.split(".")):
                    raise UserError(
                        f"{origin}: {key!r} is not a key. Write one such as TrainReader.batch_size."
                    )
                root = set_path(root, key.split("."), Node.of(value, origin))
            except UserError as error:
                faults.append(str(error))
        raise_together(faults)
        return Config(root, self.name)

    def with_flags(self, flags: Mapping[str, Any]) -> "Config":
        """Set each dotted key whose flag was given, which is to say that it is not None."""
        config = self
        for key, value in flags.items():
            if value is not None:
                config = config.override({key: value}, flag_origin(key.rpartition(".")[2]))
        return config

    def with_overrides(self, overrides: Overrides | None) -> "Config":
        """Lay a user's changes over this config, in either of their forms."""
        if isinstance(overrides, Mapping):
            return self.override(overrides)
        return self.with_options(as_options(overrides))

    def with_options(self, options: Iterable[str]) -> "Config":
        """Lay the command line's `key=value` options over this config, in order."""
        root, layer, faults = self.root, self.next_layer, []
        for option in options:
            key, equals, text = (part.strip() for part in option.partition("="))
            origin = Origin(f"-o {key}", layer=layer, kind=OriginKind.OVERRIDE)
            try:
                if not equals or not all(key.split(".")):
                    raise UserError(f"-o {option}: write an option as key=value, with no spaces around =.")
                root = set_path(root, key.split("."), parse_text(text, origin))
            except UserError as error:
                faults.append(str(error))
        raise_together(faults)
        return Config(root, self.name)

    def overlaid(self, other: "Config") -> "Config":
        """Lay another config over this one, as if this were its base."""
        merged = merge(self.root, other.root.raised(self.next_layer))
        return Config(self.root.with_entries(merged.entries), self.name)

    def without(self, *keys: str) -> "Config":
        """This config less some top-level keys."""
        kept = {key: node for key, node in self.root.entries.items() if key not in keys}
        return Config(self.root.with_entries(kept), self.name)

    def renamed(self, name: str | None) -> "Config":
        """This config under the name of a run, if one is given."""
        return self if name is None else Config(self.root, checked_name(name))

    @property
    def next_layer(self) -> int:
        return self.root.newest.layer + 1

    def to_yaml(self, *, origins: bool = False) -> str:
        """YAML that loads as this config, optionally with each value's origin as a comment."""
        rows = list(_rows(self.root))
        if not origins:
            return "".join(f"{text}\n" for text, _ in rows)
        return "".join(f"{text:<58}  # {origin}\n" if origin else f"{text}\n" for text, origin in rows)


def checked_name(name: str) -> str:
    """A run's name, which must be that of one folder."""
    if not name.strip(". ") or not name.isprintable() or {"/", "\\"} & set(name) or len(name.encode()) > 200:
        raise UserError(
            f"--name is {name!r}, which cannot name a folder. Give a short name with no slash, such as v2. "
            "To choose the folder above it, pass -o save_dir=DIR."
        )
    return name


def _rows(node: Node) -> Iterator[tuple[str, Origin | None]]:
    """Block style wherever a mapping lies below, so that each setting has its own line."""
    children = [("-", item) for item in node.value] if node.is_list else []
    children += [(f"{_inline(key)}:", child) for key, child in node.entries.items()]
    for label, child in children:
        if not any(below.entries for below in child.walk()):
            yield f"{label} {_inline(child.plain())}", child.newest
            continue
        if label != "-":
            yield label, None
        for index, (text, origin) in enumerate(_rows(child)):
            yield ("- " if label == "-" and index == 0 else "  ") + text, origin


def _inline(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"

    def dump(**style: Any) -> str:
        return yaml.safe_dump([value], default_flow_style=True, width=2**31, **style).strip()[1:-1]

    # Text such as "1e3" is plain to PyYAML but a number to ppcore: quote whatever would come back changed.
    bare = dump(allow_unicode=True)
    is_safe = bare.isprintable() and parse_text(f"[{bare}]", Origin("")).plain() == [value]
    return bare if is_safe else dump(default_style='"')
