"""A config as a flat table, for showing and comparing."""

from collections.abc import Mapping
from typing import Any

from ppcore.config.node import CLASS_KEYS


def leaves(value: Any, path: str = "") -> dict[str, Any]:
    """Each setting under the dotted key that `-o` takes. A list of modules is also their names, in order."""
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        modules = [_named(item) for item in value]
        names = [name for name, _ in modules]
        found: dict[str, Any] = {path: names}
        for index, (name, settings) in enumerate(modules):
            if settings:
                found |= leaves(settings, f"{path}.{name if names.count(name) == 1 else index}")
        return found
    if not isinstance(value, Mapping) or not value:
        return {path: value}
    children = (leaves(child, f"{path}.{key}" if path else str(key)) for key, child in value.items())
    return {key: leaf for child in children for key, leaf in child.items()}


def differences(*configs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """The settings that are not the same in all, with each config's value, or None where it has none."""
    tables = [leaves(config) for config in configs]
    rows = {key: [table.get(key) for table in tables] for key in sorted(set().union(*tables))}
    return {key: values for key, values in rows.items() if any(value != values[0] for value in values)}


def _named(item: Any) -> tuple[str, Any]:
    """The class and the settings of a list's item, in any of the forms that name a module."""
    if not isinstance(item, Mapping):
        return str(item), None
    if key := next((key for key in CLASS_KEYS if key in item), None):
        return str(item[key]), {name: value for name, value in item.items() if name != key}
    is_wrapped = len(item) == 1 and str(first := next(iter(item)))[:1].isupper()
    return (str(first), item[first]) if is_wrapped else ("item", item)
