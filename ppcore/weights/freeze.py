"""Choosing tensors by name, and holding them still."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from paddle import nn

from ppcore.errors import raise_together

log = logging.getLogger(__name__)


def freeze_patterns(spec: Any, prefix: str = "") -> Iterator[str]:
    """The dotted patterns that a string, a list or a nested mapping of names stands for."""
    if isinstance(spec, Mapping):
        for key, below in spec.items():
            for parent in freeze_patterns(key, prefix):
                yield from list(freeze_patterns(below, f"{parent}.")) or [parent]
    elif isinstance(spec, list | tuple):
        for item in spec:
            yield from freeze_patterns(item, prefix)
    elif spec is not None:
        yield from (prefix + name for name in re.findall(r"[^\s,]+", str(spec)))


def select(model: nn.Layer, patterns: Sequence[str], origin: str) -> list[str]:
    """The tensors at or below any pattern. Patterns match whole segments, from the model's root."""
    paths = {name: _prefixes(name) for name in model.state_dict()}
    known = {path for prefixes in paths.values() for path in prefixes}
    matched = {pattern: {path for path in known if fnmatchcase(path, pattern)} for pattern in patterns}
    raise_together(
        f"{origin}: freeze: {pattern} matches no tensor. Nearest: {', '.join(_nearest(pattern, known))}. "
        "`ppcore inspect --params` lists them all."
        for pattern, hits in matched.items()
        if not hits
    )
    chosen = set().union(*matched.values())
    return [name for name, prefixes in paths.items() if chosen.intersection(prefixes)]


class Freeze:
    """Some of a model's tensors, with the statistics of each norm whose scale is among them."""

    def __init__(self, model: nn.Layer, names: Sequence[str]) -> None:
        state = model.state_dict()
        chosen = {id(state[name]) for name in names}
        self.names = list(names)
        self._parameters = [p for p in model.parameters() if id(p) in chosen and not p.stop_gradient]
        self._norms = {
            layer: layer._use_global_stats
            for layer in model.sublayers()
            if hasattr(layer, "_use_global_stats")
            and chosen & {id(layer.weight), id(layer._mean), id(layer._variance)}
        }

    def hold(self, frozen: bool) -> None:
        """Freeze, or give back the state that the model was built with."""
        for parameter in self._parameters:
            parameter.stop_gradient = frozen
        for norm, as_built in self._norms.items():
            norm._use_global_stats = frozen or as_built


def frozen_as_loaded(model: nn.Layer) -> dict[str, str]:
    """The tensors that the model froze to keep their pretrained values, each with the path of its layer."""
    return {
        f"{path}.{name}": path
        for path, layer in model.named_sublayers()
        if getattr(layer, "frozen_as_loaded", False)
        for name, _ in layer.named_parameters(include_sublayers=False)
    }


def to_thaw(model: nn.Layer, loaded: Collection[str], chosen: Sequence[str]) -> list[str]:
    """The layers that the model froze to keep weights which turned out not to be among those `loaded`.

    What `freeze` has `chosen`, and a model that loaded nothing, stay as they were asked for, with a warning.
    """
    paths = list(dict.fromkeys(path for name, path in frozen_as_loaded(model).items() if name not in loaded))
    if random := [name for name in chosen if name not in loaded]:
        log.warning("freeze holds %d tensors that got no weights, such as %s.", len(random), random[0])
    if paths and not loaded:
        log.warning(
            "%d layers, such as %s, are frozen at random values, as there are no pretrain_weights. "
            "To have them learn, set freeze_norm: false, and freeze_at: -1 or frozen_stride: 0.",
            *(len(paths), paths[0]),
        )
        return []
    if paths:
        log.warning(
            "%d frozen layers, such as %s, got nothing from pretrain_weights, so they learn after all. "
            "Weights of this very network would do better.",
            *(len(paths), paths[0]),
        )
    return paths


def thaw(model: nn.Layer, paths: Collection[str]) -> None:
    """Let these layers learn, although the model froze them."""
    for path, layer in model.named_sublayers():
        if path in paths:
            layer.frozen_as_loaded = False
            for name, parameter in layer.named_parameters(include_sublayers=False):
                parameter.trainable = name not in ("_mean", "_variance")
            if hasattr(layer, "_use_global_stats"):
                layer._use_global_stats = None


def _prefixes(name: str) -> list[str]:
    segments = name.split(".")
    return [".".join(segments[: count + 1]) for count in range(len(segments))]


def _nearest(pattern: str, known: set[str]) -> list[str]:
    endings = sorted(path for path in known if path.endswith(f".{pattern}"))
    return endings[:3] or get_close_matches(pattern, sorted(known), n=3, cutoff=0)
