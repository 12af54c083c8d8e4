"""Choosing the photos that a person should label next."""

import numpy as np

from ppcore.structures import Array

_CURIOSITY = 0.1  # a photo in which nothing was seen may be one in which everything was missed


def most_useful(doubts: Array, summaries: Array, known: Array, count: int) -> list[int]:
    """Rows of `summaries` [P, D], most useful first.

    Each has the greatest product of its doubt and its distance from the nearest photo that is `known`
    [K, D] or chosen already, so that the list is not thirty views of one hard scene.
    """
    both = np.vstack([summaries, known]).astype(np.float32)
    both -= both.mean(axis=0)
    both /= np.linalg.norm(both, axis=1, keepdims=True) + 1e-9
    photos, known = np.split(both, [len(summaries)])
    distances = (1 - photos @ known.T).min(axis=1, initial=2.0).clip(0)
    worth = np.log1p(doubts) + _CURIOSITY
    chosen: list[int] = []
    for _ in range(min(count, len(photos))):
        gains = worth * distances
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        distances = np.minimum(distances, (1 - photos @ photos[chosen[-1]]).clip(0))
    return chosen
