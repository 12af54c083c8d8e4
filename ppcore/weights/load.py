"""Putting a file's tensors into a model: strictly to use it, leniently to start training."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from paddle import nn

from ppcore.errors import UserError
from ppcore.structures import Array
from ppcore.weights.class_rows import keep_matching_classes
from ppcore.weights.files import Weights
from ppcore.weights.torch_import import translate

log = logging.getLogger(__name__)

# PaddleDetection keeps these in a head that was built for one input size. ppcore works them out for any.
_WORKED_OUT = (".anchor_points", ".stride_tensor")


@dataclass(frozen=True)
class Match:
    """How a file's tensors pair with a model's."""

    paired: dict[str, Array]  # by the model's names
    missing: list[str]
    misshapen: list[str]
    unused: list[str]

    def leftovers(self) -> list[str]:
        """A line for each kind of tensor that found no partner."""
        kinds = {
            "of another shape": self.misshapen,
            "in the model only": _by_part(self.missing),
            "in the file only": _by_part(self.unused),
        }
        return [f"  {kind}: {_abridged(names)}" for kind, names in kinds.items() if names]


def arrays_of(model: nn.Layer) -> dict[str, Array]:
    """A copy of the model's state on the host."""
    return {name: tensor.numpy() for name, tensor in model.state_dict().items()}


def assign(model: nn.Layer, arrays: Mapping[str, Array]) -> None:
    """Write arrays into the model's tensors of the same names."""
    state = model.state_dict()
    for name, array in arrays.items():
        state[name].set_value(np.asarray(array, state[name].numpy().dtype).reshape(state[name].shape))


def load_strictly(model: nn.Layer, weights: Weights) -> None:
    """Fill every tensor of the model, and use every tensor of the file."""
    found = match(model, _adapted(model, weights).tensors, by_ending=not weights.from_pytorch)
    found = replace(found, unused=[name for name in found.unused if not name.endswith(_WORKED_OUT)])
    if problems := found.leftovers():
        advice = "Use the config that it was trained with, or give it as pretrain_weights to fine-tune."
        raise UserError("\n".join([f"{weights.path}: does not fit this model. {advice}", *problems]))
    assign(model, found.paired)


def load_leniently(
    model: nn.Layer, weights: Weights, class_names: Sequence[str] = (), filled: Collection[str] = ()
) -> Match:
    """Take whatever fits, and report what is neither that nor `filled` from another file.

    A head keeps its rows for classes of the same name.
    """
    by_ending = not weights.from_pytorch  # what its translation left over is still in PyTorch's layout
    weights = _adapted(model, weights)
    tensors, new = weights.tensors, []
    if class_names:
        earlier_names = weights.description.get("facts", {}).get("class_names")
        tensors, kept = keep_matching_classes(tensors, model, earlier_names, class_names)
        if any(tensors[name] is not weights.tensors[name] for name in tensors):
            known = set(kept)
            new = [name for name in class_names if name not in known]
        if kept:
            log.info("Kept what %s knows of the classes %s.", weights.path.name, _abridged(kept))
    found = match(model, tensors, by_ending)
    if not found.paired:
        advice = "Give weights of this architecture or its backbone, or pass -o pretrain_weights=null."
        raise UserError("\n".join([f"{weights.path}: no tensor fits. {advice}", *found.leftovers()]))
    assign(model, found.paired)
    found = replace(found, missing=[name for name in found.missing if name not in filled])
    summary = f"Loaded {len(found.paired)} of {len(model.state_dict())} tensors from {weights.path}"
    if new:
        summary += f", but {len(new)} class(es) start from random values: {_abridged(new)}"
    log.info("\n".join([summary, *found.leftovers()]))
    return found


def match(model: nn.Layer, tensors: Mapping[str, Array], by_ending: bool = True) -> Match:
    """Pair tensors by name. `by_ending` takes the longest that ends the model's own, as a backbone's do."""
    paired, missing, misshapen, taken = {}, [], [], set()
    for name, tensor in model.state_dict().items():
        segments = name.split(".")
        endings = (".".join(segments[start:]) for start in range(len(segments) if by_ending else 1))
        source = next((ending for ending in endings if ending in tensors), None)
        if source is None:
            missing.append(name)
            continue
        taken.add(source)
        shape = list(tensors[source].shape)
        # Paddle 2 stored scalars with shape [1].
        if (shape or [1]) == (list(tensor.shape) or [1]):
            paired[name] = tensors[source]
        else:
            misshapen.append(f"{name} (file {shape}, model {list(tensor.shape)})")
    return Match(paired, missing, misshapen, [name for name in tensors if name not in taken])


def _adapted(model: nn.Layer, weights: Weights) -> Weights:
    """In Paddle's layout, and with what the model's own `adapt_weights` makes of the file, if it has one."""
    if weights.from_pytorch:
        weights = replace(weights, tensors=translate(weights.tensors, model), from_pytorch=False)
    return model.adapt_weights(weights) if hasattr(model, "adapt_weights") else weights


def _by_part(names: Sequence[str]) -> list[str]:
    """The names themselves if they are few, else a count for each part of the model."""
    if len(names) <= 8:
        return list(names)
    parts = [".".join(name.split(".")[:2]) for name in names]
    return [f"{part} ({parts.count(part)})" for part in dict.fromkeys(parts)]


def _abridged(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
