"""Turning a PyTorch state dict into a Paddle model's, with an account of every tensor."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from paddle import nn

from ppcore.errors import UserError
from ppcore.structures import Array
from ppcore.weights.class_rows import COCO_CATEGORY_IDS
from ppcore.weights.torch_bert import SPARE
from ppcore.weights.torch_names import Rule, apply_rules, built_in_maps
from ppcore.weights.torch_slots import Slot, slots_of, split_attention
from ppcore.weights.torch_vit import VIT_SPARE, refitted

_WRAPPERS: Rule = (r"^(module\.|_orig_mod\.)+", "")  # DataParallel's and torch.compile's
_COUNTER = "num_batches_tracked"
_MOST_IN_A_LAYER = 4  # tensors, as in a batch norm


class _Piece(NamedTuple):
    source: str  # the tensor's name in the file
    values: Array


@dataclass
class Translation:
    """What became of each tensor of the file and of the model."""

    method: str
    tensors: dict[str, Array] = field(default_factory=dict)  # under the model's names, misfits included
    mapped: list[str] = field(default_factory=list)  # one line of the report each
    misfits: list[str] = field(default_factory=list)  # likewise
    made: list[str] = field(default_factory=list)  # model tensors given values that change nothing
    unfilled: list[str] = field(default_factory=list)  # model tensors with no source
    unused: list[str] = field(default_factory=list)  # file tensors with no place
    dropped: list[str] = field(default_factory=list)  # file tensors that need none

    def report(self) -> str:
        """Every tensor of the file and of the model, by its fate, and then the totals."""
        sections = {
            "mapped": self.mapped,
            "set to the identity (PyTorch has no such layer)": self.made,
            "dropped (counters, constants and copies that the model does without)": self.dropped,
            "of the wrong shape": self.misfits,
            "in the file, with no place in the model": self.unused,
            "in the model, with no source in the file": self.unfilled,
        }
        lines = []
        for title, rows in sections.items():
            lines += [f"Tensors {title}:", *(f"  {row}" for row in rows)] if rows else []
        totals = "; ".join(f"{len(rows)} {title.split(' (')[0]}" for title, rows in sections.items() if rows)
        return "\n".join([*lines, f"By {self.method}: {totals}."])


def translate(tensors: Mapping[str, Array], model: nn.Layer) -> dict[str, Array]:
    """A PyTorch state dict under the model's names. Tensors with no place keep their old names."""
    translation = match_by_name(tensors, model)
    return {**{name: tensors[name] for name in translation.unused}, **translation.tensors}


def match_by_name(tensors: Mapping[str, Array], model: nn.Layer, rules: Sequence[Rule] = ()) -> Translation:
    """Apply `rules`, then whichever built-in map places most tensors, in the model or in one part of it."""
    names = list(tensors)
    for rule in rules:
        if not any(re.search(rule[0], name) for name in names):
            raise UserError(f"The rename rule {rule[0]} matches no tensor. Their names are like {names[0]}.")
        names = [apply_rules(name, [rule]) for name in names]
    slots = slots_of(model)
    pieces = dict(_pieces(tensors, rules))
    wanted = [name for slot in slots for name in slot.torch_names]
    attempts = []
    for method, built_in in built_in_maps(pieces).items():
        renamed = {apply_rules(name, built_in): piece for name, piece in pieces.items()}
        prefix, count = _best_prefix(renamed, wanted)
        attempts.append((count, method, {prefix + name: piece for name, piece in renamed.items()}))
    _, method, placed = max(attempts, key=lambda attempt: attempt[0])
    return _fill(method, slots, placed, tensors)


def match_by_order(tensors: Mapping[str, Array], model: nn.Layer) -> Translation:
    """Pair the file's layers with the model's, first with first, whatever they are called."""
    slots = slots_of(model)
    pieces = dict(_pieces(tensors, ()))
    theirs = _by_layer(list(pieces))
    ours = _by_layer([name for slot in slots for name in slot.torch_names])
    placed: dict[str, _Piece] = {}
    for (their_layer, their_leaves), (our_layer, our_leaves) in zip(
        theirs.items(), ours.items(), strict=False
    ):
        if their_leaves != our_leaves:
            raise UserError(
                f"By order, the file's layer {their_layer!r} ({', '.join(sorted(their_leaves))}) meets the "
                f"model's {our_layer!r} ({', '.join(sorted(our_leaves))}), which is of another kind. "
                "Define the layers in the same order, or match by name with --rename."
            )
        placed |= {our_layer + leaf: pieces[their_layer + leaf] for leaf in our_leaves}
    return _fill("order", slots, placed, tensors)


def _pieces(tensors: Mapping[str, Array], rules: Sequence[Rule]) -> Iterator[tuple[str, _Piece]]:
    taken: dict[str, str] = {}
    for source, values in tensors.items():
        if source.endswith(_COUNTER):
            continue
        name = apply_rules(source, [*rules, _WRAPPERS])
        if taken.setdefault(name, source) != source:
            raise UserError(f"The rules rename both {taken[name]} and {source} to {name}. Narrow them.")
        names = split_attention(name)
        parts = [values] if len(names) == 1 else np.array_split(values, len(names))
        yield from ((part_name, _Piece(source, part)) for part_name, part in zip(names, parts, strict=True))


def _by_layer(names: Sequence[str]) -> dict[str, set[str]]:
    layers: dict[str, set[str]] = {}
    for name in names:
        leaf = name.rpartition(".")[2]
        layers.setdefault(name.removesuffix(leaf), set()).add(leaf)
    return layers


def _best_prefix(offered: Mapping[str, _Piece], wanted: Sequence[str]) -> tuple[str, int]:
    """The part of the model, such as `backbone.`, that most names belong to, and how many do."""
    votes = Counter({"": 0})
    for name in wanted:
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", name))]
        votes.update(name[:start] for start in starts if name[start:] in offered)
    prefix, count = votes.most_common(1)[0]
    # A stray `fc.weight` that happens to end some name does not make the file a part's weights.
    fills_part = count > _MOST_IN_A_LAYER and 2 * count >= sum(name.startswith(prefix) for name in wanted)
    return (prefix, count) if fills_part or 2 * count >= len(offered) else ("", votes[""])


def _fill(
    method: str, slots: Sequence[Slot], placed: Mapping[str, _Piece], tensors: Mapping[str, Array]
) -> Translation:
    result = Translation(method)
    used: set[str] = set()
    for slot in slots:
        name = slot.names[0]
        if all(torch_name in placed for torch_name in slot.torch_names):
            pieces = [placed[torch_name] for torch_name in slot.torch_names]
            sources = dict.fromkeys(piece.source for piece in pieces)
            used.update(sources)
            values, note = _without_spare_classes(slot, slot.fill([piece.values for piece in pieces]))
            values, resampled = refitted(name, values, slot.shape)
            line = f"{' + '.join(sources)} -> {name}{' (transposed)' * slot.transposed}{note}{resampled}"
            if values.shape == slot.shape:
                result.mapped.append(line)
            else:
                result.misfits.append(f"{line}: {list(values.shape)}, but the model's is {list(slot.shape)}")
        elif (identity := _identity_shortcut(slot, placed)) is not None:
            values = identity
            result.made.append(name)
        else:
            result.unfilled.append(name)
            continue
        result.tensors |= dict.fromkeys(slot.names, values)
    for name in tensors:
        if name not in used:
            spare = name.endswith(_COUNTER) or re.search(f"{SPARE}|{VIT_SPARE}", name)
            (result.dropped if spare else result.unused).append(name)
    return result


def _identity_shortcut(slot: Slot, placed: Mapping[str, _Piece]) -> Array | None:
    """Values that make a no-op of the first shortcut, which only Paddle's ResNet-18 and -34 project."""
    block, _, leaf = slot.names[0].rpartition("res2a.short.")
    if f"{block}res2a.branch2a.conv.weight" not in placed or f"{block}res2a.branch2c.conv.weight" in placed:
        return None
    if leaf == "conv.weight":
        return np.eye(*slot.shape[:2], dtype=np.float32).reshape(slot.shape)
    constants = {"norm.weight": 1.0, "norm.bias": 0.0, "norm._mean": 0.0, "norm._variance": 1 - 1e-5}
    return np.full(slot.shape, constants[leaf], np.float32) if leaf in constants else None


def _without_spare_classes(slot: Slot, values: Array) -> tuple[Array, str]:
    """PyTorch's DETR has a row for each COCO id up to 90, of which 80 are classes, then "no object"."""
    if "detr_head.score_head." in slot.names[0] and values.shape[-1] == 92 != slot.shape[-1]:
        return values[..., [*COCO_CATEGORY_IDS, 91]], " (less the 11 ids that COCO does not use)"
    return values, ""
