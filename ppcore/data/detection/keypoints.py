"""What a set's keypoints are called, and which of them a mirror swaps."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.geometry import as_points
from ppcore.data.sides import mirror_pairs, sided_names
from ppcore.structures import Array

MAX_KEYPOINTS = 10_000


def keypoint_layout(
    names: Sequence[str] | int, flip_order: Any = (), skeleton: Any = (), sigmas: Any = (), first: int = 0
) -> KeypointLayout:
    """From a file's values. Raises ValueError with the reason.

    Args:
        names: Or their number, for points that have none.
        first: The number by which `skeleton` calls the first point. One that holds 0 counts from 0.
    """
    count = names if isinstance(names, int) else len(names)
    if not 0 < count <= MAX_KEYPOINTS:
        raise ValueError(f"there are {count} keypoints, where 1 to {MAX_KEYPOINTS:,} are possible")
    if isinstance(names, int) or len(set(names) - {""}) < count:
        names = [str(number + 1) for number in range(count)]
    order = as_points(flip_order or [], 1).astype(int).reshape(-1).tolist()
    if order and sorted(order) != list(range(count)):
        raise ValueError(f"flip_idx must hold each of the numbers 0 to {count - 1} once")
    if order == sorted(order):  # tools write that where nobody has named the pairs
        order = _order_by_name(names) or order
    spreads = as_points(sigmas or [], 1).reshape(-1)
    if len(spreads) not in (0, count) or (spreads <= 0).any():
        raise ValueError(f"the sigmas must be {count} positive numbers, one for each keypoint")
    limbs = as_points(skeleton or []).astype(int)
    limbs = limbs - first * limbs.all()
    limbs = limbs[((limbs >= 0) & (limbs < count)).all(axis=1)]  # they are only drawn
    return KeypointLayout(tuple(names), tuple(order), tuple(map(tuple, limbs.tolist())), (*spreads.tolist(),))


def _order_by_name(names: Sequence[str]) -> list[int]:
    pairs = mirror_pairs(names, abbreviated=True)
    partners = {one: other for pair in pairs for one, other in (pair, pair[::-1])}
    order = [names.index(partners.get(name, name)) for name in names] if partners else []
    return order if len(set(order)) == len(order) and partners.keys() >= set(sided_names(names)) else []


def in_name_order(names: Iterable[str]) -> list[str]:
    """For points that their files give in no order. 2 comes before 10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(9), name))


def merged_layout(layouts: Iterable[KeypointLayout]) -> KeypointLayout | None:
    """One layout for classes or sets that each have their own. Points of one name are one point."""
    distinct = list(dict.fromkeys(layouts))
    if len(distinct) < 2:
        return distinct[0] if distinct else None
    names = list(dict.fromkeys(name for each in distinct for name in each.names))
    if all(list(each.names) == in_name_order(each.names) for each in distinct):
        names = in_name_order(names)
    place = {name: index for index, name in enumerate(names)}
    partners = {names[i]: names[j] for i, j in enumerate(_order_by_name(names))}
    partners |= {e.names[i]: e.names[j] for e in distinct for i, j in enumerate(e.flip_order) if i != j}
    order = [place[partners.get(name, name)] for name in names]
    sigmas = {name: sigma for e in distinct for name, sigma in zip(e.names, e.sigmas, strict=False)}
    return keypoint_layout(
        names,
        order if partners and len(set(order)) == len(order) else (),
        [*dict.fromkeys((place[e.names[a]], place[e.names[b]]) for e in distinct for a, b in e.skeleton)],
        [sigmas[name] for name in names] if len(sigmas) == len(names) else (),
    )


def reorder_keypoints(points: Array, own: KeypointLayout, layout: KeypointLayout) -> Array:
    """[K, 3] in the order of a layout that has all of their names."""
    if own.names == layout.names:
        return points
    placed = np.zeros((len(layout.names), 3))
    placed[[layout.names.index(name) for name in own.names]] = points
    return placed


def parse_keypoints(values: Any, count: int) -> Array:
    """[count, 3] from x, y or x, y, visibility. One that is not labelled is all 0, as COCO has it."""
    numbers = as_points(values, 1)
    if len(numbers) not in (2 * count, 3 * count):
        raise ValueError(f"it has {len(numbers)} values for {count} keypoints, and not {3 * count}")
    points = np.full((count, 3), 2.0)
    points[:, : len(numbers) // count] = numbers.reshape(count, -1)
    if len(numbers) == 2 * count:
        points[(points[:, :2] < 0).any(axis=1) | ~points[:, :2].any(axis=1), 2] = 0
    flags = points[:, 2]
    # A model's labels have a score there.
    points[:, 2] = np.where(flags == flags.round(), flags.clip(0, 2), 2 * (flags >= 0.5))
    points[points[:, 2] == 0] = 0
    return points
