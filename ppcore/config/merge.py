"""Laying one node over another, whole or at a dotted path."""

from collections.abc import Sequence
from dataclasses import replace

from ppcore.config.node import Node
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import registered
from ppcore.errors import UserError, did_you_mean


def merge(old: Node | None, new: Node) -> Node:
    """Mappings merge key by key; anything else replaces."""
    if old is not None and old.is_mapping and new.is_mapping and not new.replaces:
        entries = _inherited(old, new)
        for key, child in new.entries.items():
            entries[key] = _keeping_anchor(key, entries.get(key), merge(entries.get(key), child))
        return new.with_entries(entries)
    return new


def _keeping_anchor(key: str, old: Node | None, new: Node) -> Node:
    """A key that defined an anchor still does once it is overridden."""
    return replace(new, anchor=key) if old is not None and old.anchor == key else new


def _inherited(old: Node, new: Node) -> dict[str, Node]:
    """A mapping that switches class keeps only the settings that the new class has."""
    cls = registered.get(new.class_name or "")
    if cls is None or new.class_name == old.class_name:
        return dict(old.entries)
    return {key: child for key, child in old.entries.items() if key in arguments_of(cls)}


def inherit(own: Node | None, other: Node | None, layer: int) -> Node | None:
    """`other`, but for the values of `own` that were set in `layer` or later."""
    if own is None or own.newest.layer < layer:
        return other
    if other is not None and own.is_mapping and other.is_mapping and own.class_name == other.class_name:
        keys = {**own.entries, **other.entries}
        children = {key: inherit(own.entries.get(key), other.entries.get(key), layer) for key in keys}
        return own.with_entries({key: child for key, child in children.items() if child})
    is_same_list = other is not None and own.is_list and other.is_list and len(own.value) == len(other.value)
    if other is not None and is_same_list and own.origin.layer < layer:
        pairs = zip(own.value, other.value, strict=True)
        return own.with_items([inherit(item, twin, layer) or item for item, twin in pairs])
    return own


def set_path(node: Node | None, path: Sequence[str], value: Node) -> Node:
    """Merge `value` in at `path`, whose steps are keys, list indices or list items' class names."""
    if not path:
        return merge(node, value)
    step, rest = path[0], path[1:]
    if node is not None and node.is_list:
        index = _find_item(node, step, value)
        item = node.value[index]
        wrapped = _wrapped_class(item)
        if wrapped and (step == wrapped or (rest and rest[0] != wrapped)):
            rest = [wrapped, *rest]
        items = list(node.value)
        items[index] = set_path(item, rest, value) if rest or not wrapped else value
        return node.with_items(items)

    if node is None or node.value is None:
        node = Node.of({}, value.origin)
    elif isinstance(node.value, str) and node.value in registered:
        node = Node.of({"name": node.value}, node.origin)
    elif not node.is_mapping:
        raise UserError(f"{value.origin}: {node.value!r} ({node.origin}) has no {step} inside it.")
    old = node.entries.get(step)
    child = _keeping_anchor(step, old, set_path(old, rest, value))
    kept = _inherited(node, node.with_entries({step: child}))
    return node.with_entries({**kept, step: child})


def _wrapped_class(item: Node) -> str | None:
    """The X of a list item written `- X: {...}`."""
    keys = list(item.entries)
    return keys[0] if len(keys) == 1 and item.class_key is None and str(keys[0])[:1].isupper() else None


def _find_item(items: Node, step: str, value: Node) -> int:
    count = len(items.value)
    if step.removeprefix("-").isdecimal():
        if -count <= int(step) < count:
            return int(step)
        raise UserError(f"{value.origin}: the list at {items.origin} has items 0 to {count - 1}, not {step}.")
    names = [_wrapped_class(item) or item.class_name or str(item.plain()) for item in items.value]
    if names.count(step) > 1:
        raise UserError(f"{value.origin}: {step} stands twice in the list at {items.origin}. Use its index.")
    if step not in names:
        hint = did_you_mean(step, names) or f" It holds {', '.join(names)}."
        raise UserError(f"{value.origin}: the list at {items.origin} has no {step}.{hint}")
    return names.index(step)


def follow_anchors(root: Node) -> Node:
    """Give each alias of a top-level value that key's final value, wherever it was overridden."""

    def follow(node: Node, through: frozenset[str]) -> Node:
        target = None if node.anchor in through else root.entries.get(node.anchor)
        if target is not None and not node.is_mapping and target.newest.layer > node.newest.layer:
            node = replace(target, anchor=node.anchor)
        through |= {node.anchor or ""}
        if node.is_list:
            return node.with_items([follow(item, through) for item in node.value])
        if node.is_mapping:
            return node.with_entries({key: follow(child, through) for key, child in node.entries.items()})
        return node

    return follow(root, frozenset())
