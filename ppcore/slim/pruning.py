"""Choosing the channels to cut."""

import copy
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import paddle
from paddle import Tensor, nn

from ppcore.engine.model_backend import LiveModel
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.slim.channels import Channels, Group, TensorAxis, trace_channels
from ppcore.slim.distillation import evaluating
from ppcore.slim.drift import drift
from ppcore.slim.refitting import refit
from ppcore.slim.settings import Prune
from ppcore.slim.surgery import Widths, cut
from ppcore.structures import Array, Batch
from ppcore.weights.load import arrays_of, assign

log = logging.getLogger(__name__)

_LEAST_KEPT = 0.1  # of a group's channels
_PROBE = 0.25  # the share of a group that is silenced to measure its sensitivity
_PROBED_SAMPLES = 8


class OutOfReach(UserError):
    """The model does not have that many FLOPs that can be cut."""


@dataclass(frozen=True)
class Pruned:
    """What a cut left."""

    widths: Widths
    flops: tuple[int, int]  # of one sample, before and after


def prune(model: nn.Layer, batch: Batch, settings: Prune) -> Pruned:
    """Cut channels out of a model, in place. `batch` is a training batch, as tensors."""
    if settings.ratio is None and not settings.layers:
        raise UserError("Prune does not say how much to cut. Pass --ratio 0.5, or set Prune.ratio.")
    pair = _first_samples(batch, 2)
    with evaluating(model):
        channels = trace_channels(model, pair)
    arrays = arrays_of(model)
    groups = _those_that_cut_cleanly(model, pair, [group for group in channels.groups if group.width > 2])
    scores = [_importance(group, channels, arrays, settings.criterion) for group in groups]
    ranked = [
        _ordered(group, score.argsort(kind="stable")) for group, score in zip(groups, scores, strict=True)
    ]
    cost = _Cost(ranked, channels, arrays)

    if settings.ratio is None:
        counts = _counts_by_layer(model, ranked, channels, settings)
    else:
        # How much of a group's importance is gone once its first n channels are.
        losses = [np.cumsum([0, *np.sort(score)]) / max(score.sum(), 1e-30) for score in scores]
        if settings.sensitivity:
            losses = _measured_losses(model, _first_samples(batch, _PROBED_SAMPLES), ranked, losses)
        counts = _counts_for_ratio(ranked, losses, cost, settings)

    whole, removed = copy.deepcopy(model), _first_channels(ranked, counts)
    widths = cut(model, removed)
    refit(model, whole, removed, batch)
    samples = max(len(value) for value in pair.values() if isinstance(value, Tensor))
    flops = round(cost.total(0 * counts) / samples), round(cost.total(counts) / samples)
    log.info(
        "Cut %d channels from %d groups: %.1f%% of the FLOPs and %.1f%% of the weights.",
        *(counts.sum(), np.count_nonzero(counts), 100 - 100 * flops[1] / flops[0]),
        100 - 100 * _size(model) / _size(whole),
    )
    return Pruned(widths, flops)


class _Cost:
    """A model's FLOPs, as a function of how many channels each group has lost."""

    def __init__(self, groups: Sequence[Group], channels: Channels, arrays: Mapping[str, Array]) -> None:
        names = list(channels.filters)
        self.other = channels.other_flops
        self.full = np.array([2.0 * arrays[name].size * channels.filters[name].places for name in names])
        self.shares = np.zeros((2, len(groups), len(names)))  # of each axis of each weight, for one channel
        for index, group in enumerate(groups):
            for (name, axis), places in group.places.items():
                if name in channels.filters:
                    self.shares[axis, index, names.index(name)] = places.shape[1] / arrays[name].shape[axis]

    def total(self, counts: Array) -> float:
        return float(self.other + self.full @ (1 - counts @ self.shares).prod(axis=0))

    def of_a_channel(self, counts: Array) -> Array:
        """What one more channel of each group would save."""
        rows, columns = 1 - counts @ self.shares
        return (self.shares[0] * columns + self.shares[1] * rows) @ self.full


def _counts_for_ratio(
    groups: Sequence[Group], losses: Sequence[Array], cost: _Cost, settings: Prune
) -> Array:
    """Take one step at a time, wherever it loses least, until enough FLOPs are gone."""
    assert settings.ratio is not None
    widths, multiple = np.array([group.width for group in groups], int), settings.round_to
    counts = np.zeros(len(groups), int)
    whole = cost.total(counts)
    while cost.total(counts) > (1 - settings.ratio) * whole:
        after = widths - (widths - counts - 1) // multiple * multiple
        allowed = np.flatnonzero(widths - after >= np.maximum(_LEAST_KEPT * widths, 2))
        if not len(allowed):
            raise OutOfReach(
                f"Only {1 - cost.total(counts) / whole:.0%} of this model's FLOPs can be cut, not "
                f"{settings.ratio:.0%}: the other channels are its outputs, have fixed sizes, or are down to "
                f"round_to ({multiple}). Lower the ratio, or round_to."
            )
        prices = np.array([losses[index][after[index]] for index in allowed])
        if settings.sensitivity:  # measured losses are comparable, so weigh each against what it saves
            prices -= [losses[index][counts[index]] for index in allowed]
            prices /= (cost.of_a_channel(counts) * (after - counts))[allowed]
        chosen = allowed[prices.argmin()]
        counts[chosen] = after[chosen]
    return counts


def _counts_by_layer(model: nn.Layer, groups: Sequence[Group], channels: Channels, settings: Prune) -> Array:
    counts, faults = np.zeros(len(groups), int), []
    layers = {
        name.removesuffix(".weight"): TensorAxis(name, found.axis) for name, found in channels.filters.items()
    }
    by_number = numbered_convolutions(model)
    for written, share in (settings.layers or {}).items():
        pattern = by_number.get(written, written).removesuffix(".weight")
        if written in by_number:
            log.info("%s is %s.", written, pattern)
        slots = {slot for path, slot in layers.items() if fnmatchcase(f"{path}.", f"{pattern}.*")}
        chosen = [index for index, group in enumerate(groups) if slots & group.places.keys()]
        if not slots:
            hint = (
                did_you_mean(written, [*layers, *(path.rpartition(".")[0] for path in layers)])
                or " `ppcore inspect` lists them; or use --ratio."
            )
            faults.append(f"Prune.layers: {written} matches no convolution or linear layer.{hint}")
        elif not chosen:
            faults.append(f"Prune.layers: {written} cannot be cut, as its width is fixed. Remove it.")
        for index in chosen:
            width, multiple = groups[index].width, settings.round_to
            kept = max(round(width * (1 - share) / multiple) * multiple, multiple, 2)
            counts[index] = max(counts[index], width - kept)
    raise_together(faults)
    if not counts.any():
        raise UserError(
            f"Prune.layers removes nothing once widths are rounded to {settings.round_to}. Raise its shares, "
            "or lower round_to."
        )
    return counts


def numbered_convolutions(model: nn.Layer) -> dict[str, str]:
    """PaddleSlim calls the weight of a model's 28th convolution `conv2d_27.w_0`."""
    names = [
        name for name, tensor in model.named_parameters() if re.fullmatch(r"conv2d_\d+\.w_0", tensor.name)
    ]
    return {f"conv2d_{place}.w_0": name for place, name in enumerate(names)}


def _importance(group: Group, channels: Channels, arrays: Mapping[str, Array], criterion: str) -> Array:
    """[channels]: summed over the layers that write them, each with its norm's gain folded in."""
    writers = {
        slot: found
        for slot in group.places
        if (found := channels.filters.get(slot.tensor)) and found.axis == slot.axis
    }
    # A gate works on a map's mean. It scales channels, but does not say what is in them.
    least_places = min(found.places for found in channels.filters.values())
    writers = {slot: found for slot, found in writers.items() if found.places > least_places} or writers
    total, is_silent = np.zeros(group.width), np.ones(group.width, bool)
    for slot, found in writers.items():
        filters = np.moveaxis(arrays[slot.tensor], slot.axis, 0).astype(float)
        rows = filters.reshape(len(filters), -1) * np.reshape(found.gain, (-1, 1))
        rows = rows[group.places[slot]].reshape(group.width, -1)
        scores = np.abs(rows).sum(axis=1) if criterion == "l1_norm" else _distances_to_the_rest(rows)
        total += scores / max(scores.mean(), 1e-30)
        is_silent &= ~rows.any(axis=1)
    return total * ~is_silent


def _distances_to_the_rest(rows: Array) -> Array:
    """FPGM: a filter near the geometric median of its layer is the easiest for the others to replace."""
    squares = np.square(rows).sum(axis=1)
    return np.sqrt((squares[:, None] + squares - 2 * rows @ rows.T).clip(0)).sum(axis=1)


def _measured_losses(
    model: nn.Layer, batch: Batch, groups: Sequence[Group], losses: Sequence[Array]
) -> list[Array]:
    """Silence a part of each group in turn, and scale its curve to the drift that this causes."""
    log.info("Measuring the sensitivity of %d groups of channels.", len(groups))
    network, arrays, measured = LiveModel(model), arrays_of(model), []
    with evaluating(model):
        whole = network(batch)
        for group, loss in zip(groups, losses, strict=True):
            count = min(int(np.sum(loss == 0)) + round(_PROBE * group.width), group.width)
            silenced = {slot.tensor: arrays[slot.tensor].copy() for slot in group.places}
            for slot, places in group.places.items():
                np.moveaxis(silenced[slot.tensor], slot.axis, 0)[places[:count]] = 0
            assign(model, silenced)
            measured.append(max(drift(whole, network(batch)), 1e-12) * np.square(loss / (loss[count] or 1)))
            assign(model, {name: arrays[name] for name in silenced})
    return measured


def _those_that_cut_cleanly(model: nn.Layer, batch: Batch, groups: list[Group]) -> list[Group]:
    """The trace misses layers that run only in training, and widths that code holds as numbers. So try."""
    trial = copy.deepcopy(model)
    cut(trial, _first_channels(groups, np.ones(len(groups), int)))
    try:
        with paddle.no_grad():
            trial.eval()
            trial.decode(trial(batch), batch)
            trial.train()
            trial.loss(trial(batch), batch)
    except (ValueError, RuntimeError, AssertionError):
        if not groups:
            raise  # the fault is the model's own
        if len(groups) == 1:
            return _those_that_cut_cleanly(model, batch, [])
        halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        return [group for half in halves for group in _those_that_cut_cleanly(model, batch, half)]
    return groups


def _ordered(group: Group, order: Array) -> Group:
    return Group({slot: places[order] for slot, places in group.places.items()})


def _first_channels(groups: Sequence[Group], counts: Array) -> dict[TensorAxis, Array]:
    parts = defaultdict(list)
    for group, count in zip(groups, counts, strict=True):
        for slot, places in group.places.items() if count else ():
            parts[slot].append(places[:count].ravel())
    return {slot: np.concatenate(indices) for slot, indices in parts.items()}


def _first_samples(batch: Batch, count: int) -> Batch:
    return {key: value[:count] if isinstance(value, Tensor) else value for key, value in batch.items()}


def _size(model: nn.Layer) -> int:
    return sum(int(np.prod(parameter.shape)) for parameter in model.parameters())
