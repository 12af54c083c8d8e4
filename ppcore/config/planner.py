"""Checking a config against constructors, before anything is built."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ppcore.config.node import POSITIONAL, Node, Origin
from ppcore.config.plan import Plan
from ppcore.config.reflect import REQUIRED, WIRED, Argument, arguments_of
from ppcore.config.registry import registered
from ppcore.config.value import Config
from ppcore.errors import did_you_mean

log = logging.getLogger(__name__)


class Planner:
    """Turns parts of a config into plans, gathering every fault and noting every key that is read."""

    def __init__(self, config: Config) -> None:
        self.top: Mapping[str, Node] = config.root.entries
        self.whole = Origin(config.root.origin.source)
        self.faults: list[str] = []
        self.used: set[str] = set()
        self.valid_keys: set[str] = set()  # for suggestions
        # For each setting of a class's section, what an inline key made of it wherever the class is built.
        self._in_force: dict[tuple[str, str], list[Node]] = defaultdict(list)
        self._open: list[tuple[type, Mapping[str, Node]]] = []

    def plan_key(self, key: str) -> Plan | None:
        """The object that a top-level key names, as `architecture` and `TrainDataset` do."""
        node = self._read(key)
        return None if node is None or node.value is None else self._reference(node, key)

    def plan_class(
        self, cls: type, inline: Mapping[str, Node] | None = None, origin: Origin | None = None
    ) -> Plan:
        """Later wins: defaults, shared top-level keys, the class's section, and then `inline` keys."""
        name, signature, inline = cls.__name__, arguments_of(cls), inline or {}
        section = self._read(name) if registered.get(name) is cls else None
        origin = origin or (section.origin if section else self.whole)
        if (cls, inline) in self._open:
            self.faults.append(f"{origin}: {name} contains itself. Name another class here.")
            return Plan(cls, {}, origin, {})
        if section and not section.is_mapping and section.value is not None:
            self.faults.append(f"{section.origin}: {name} takes a mapping of settings.")
        written = {**(section.entries if section else {}), **self._bind_positional(cls, inline)}
        for key in section.entries if section else ():
            self._in_force[name, key].append(written[key])
        for key in written:
            if key not in signature:
                self._report_unknown(f"{name}.{key}", written[key], str(key), set(signature) - {WIRED})

        self._open.append((cls, inline))
        arguments, origins, earlier_faults = {}, {}, len(self.faults)
        for key, argument in signature.items():
            node, label = written.get(key), f"{name}.{key}"
            if argument.shared and (node is None or node.value is None):
                node, label = self._read(key), key
                node = None if node is None or node.value is None else node
            elif argument.shared:
                self.valid_keys.add(key)
            if node is None and argument.injected and isinstance(argument.default, str):
                node = Node(argument.default, origin)
            if node is not None:
                origins[key] = node.newest
                arguments[key] = (
                    self._slot(node, label) if argument.injected else self._value(node, argument, label)
                )
            elif argument.default is REQUIRED and key != WIRED and not argument.shared:
                self.faults.append(f"{origin}: {name} needs a value for {key}.")
        self._open.pop()
        return Plan(cls, arguments, origin, origins, len(self.faults) == earlier_faults)

    def account_for_unused(self, chosen_at: Origin, as_written: Config | None = None) -> list[str]:
        """Judge each top-level key that no plan has read, and return them all.

        Swapping a part strands its section, which only earns a notice. A section written in a
        later layer than the newest choice of part, `chosen_at`, was meant to act: that is a fault.
        `as_written` is the config with its retired keys, which a file's anchor may have served alone.
        """
        unused = [key for key in self.top if key not in self.used]
        shared = {key for cls in registered.values() for key, arg in arguments_of(cls).items() if arg.shared}
        mentions = Counter(node.anchor for root in self.top.values() for node in root.walk())
        anchors = {anchor for anchor in mentions if anchor}
        written = (as_written.root.entries if as_written else self.top).items()
        aliased = {node.anchor for key, root in written for node in root.walk() if node.anchor != key}
        last_layer = max(node.newest.layer for node in self.top.values()) if self.top else 0
        was_sound = not self.faults
        for key in unused:
            node = self.top[key]
            if mentions[key] > (node.anchor == key):  # it acts through its aliases
                continue
            if key in aliased and not node.newest.is_given:
                continue
            if key not in registered and key not in shared and node.anchor != key:
                self._report_unknown(
                    key, node, str(key), {*self.valid_keys, *registered, *anchors}, deep=True
                )
                continue
            if key in registered:
                settings = arguments_of(registered[key])
                for name in node.entries.keys() - settings.keys():
                    self._report_unknown(f"{key}.{name}", node.entries[name], str(name), settings)
            message = f"{node.newest}: {key} has no effect, because nothing in this config uses it."
            # An anchor is stranded by any later override of its aliases.
            last_chance = last_layer - 1 if node.anchor == key else chosen_at.layer
            if was_sound and node.newest.layer > last_chance:
                self.faults.append(f"{message} Remove it, or choose a part that does.")
            elif was_sound:
                log.warning(message)
        self._warn_of_overruled()
        return unused

    def _warn_of_overruled(self) -> None:
        """A section's setting was meant to act if it is newer than every inline key that overrules it."""
        for (name, key), nodes in self._in_force.items():
            stated = self.top[name].entries[key]
            if all(
                node.newest.layer < stated.newest.layer and node.plain() != stated.plain() for node in nodes
            ):
                log.warning(
                    "%s: %s.%s has no effect, because %s sets it inline. Change it there, or give -o its "
                    "whole path, which `ppcore inspect --config` shows.",
                    *(stated.newest, name, key, nodes[0].newest),
                )

    def _read(self, key: str) -> Node | None:
        self.used.add(key)
        self.valid_keys.add(key)
        return self.top.get(key)

    def _report_unknown(
        self, label: str, node: Node, key: str, valid: Iterable[str], *, deep: bool = False
    ) -> None:
        sections = sorted(name for name in self.used & registered.keys())
        homes = [f"{name}.{key}" for name in sections if deep and key in arguments_of(registered[name])]
        hint = f" Did you mean {' or '.join(homes)}?" if homes else did_you_mean(key, valid)
        if not hint:
            hint = " Remove it." if deep or not valid else f" The settings are {', '.join(sorted(valid))}."
        self.faults.append(f"{node.origin}: {label} is not a setting.{hint}")

    def _value(self, node: Node, argument: Argument, label: str) -> Any:
        try:
            return argument.convert(node.plain())
        except TypeError as expected:
            self.faults.append(f"{node.newest}: {label} must be {expected}, not {node.plain()!r}.")
            return None

    def _slot(self, node: Node, label: str) -> Plan | list[Plan] | None:
        if node.value is None or node.value is False:
            return None
        if node.is_list:
            return [plan for item in node.value for plan in self._list_item(item, label) if plan]
        return self._reference(node, label)

    def _list_item(self, item: Node, label: str) -> Iterator[Plan | None]:
        if not item.is_mapping or item.class_key:
            yield self._reference(item, label)
            return
        for name, settings in item.entries.items():  # the `- X: {...}` form
            if not settings.is_mapping and settings.value is not None:
                self.faults.append(f"{settings.origin}: {name} takes a mapping of settings, or {{}}.")
            yield self._named(str(name), settings.entries, settings.origin, label)

    def _reference(self, node: Node, label: str) -> Plan | None:
        if isinstance(node.value, str):
            return self._named(node.value, {}, node.origin, label)
        if node.class_key is None:
            self.faults.append(f"{node.origin}: {label} must name a class, as `X` or `{{name: X, ...}}`.")
            return None
        inline = dict(node.entries)
        name = inline.pop(node.class_key)
        return self._named(str(name.value), inline, name.origin, label)

    def _named(self, name: str, inline: Mapping[str, Node], origin: Origin, label: str) -> Plan | None:
        if name in registered:
            return self.plan_class(registered[name], inline, origin)
        self.used.add(name)  # its section is not a second fault
        hint = did_you_mean(name, registered)
        self.faults.append(
            f"{origin}: {label}: ppcore has no class {name}.{hint} "
            "`ppcore inspect --modules` lists them, and --plugin adds your own."
        )
        return None

    def _bind_positional(self, cls: type, inline: Mapping[str, Node]) -> dict[str, Node]:
        named = dict(inline)
        positional = named.pop(POSITIONAL, None)
        if positional is None:
            return named
        keys = [key for key in arguments_of(cls) if key != WIRED]
        if not positional.is_list or len(positional.value) > len(keys):
            self.faults.append(f"{positional.origin}: {cls.__name__} takes at most {', '.join(keys)}.")
            return named
        return dict(zip(keys, positional.value, strict=False)) | named
