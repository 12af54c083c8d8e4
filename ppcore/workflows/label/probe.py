"""A logistic regression on a frozen model's tokens, which learns classes from a few boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ppcore.data.dataset import LabelledImage
from ppcore.ops.overlaps import overlaps
from ppcore.structures import Array
from ppcore.workflows.label.labeller import Proposals
from ppcore.workflows.label.objects import sigmoid

_POOR_FIT, _GOOD_FIT = 0.4, 0.8  # between these IoUs, a token's target rises from 0 to 1
_BACKGROUND = 256  # tokens taken from each image: half the most deceptive, and half at random
_DECAY = 3.0
_STEPS = 40


class ProbeExamples(NamedTuple):
    """The tokens of one image that the probe learns from."""

    tokens: Array  # [R, D]
    targets: Array  # [R, C]
    weights: Array  # [R]: how many of the image's tokens each stands for

    @classmethod
    def of(cls, image: LabelledImage, proposals: Proposals, logits: Array) -> "ProbeExamples":
        """`logits` [N, C] are those of the prompts, which say what background is deceptive."""
        fits = overlaps(proposals.boxes, image.boxes) * ~image.crowd
        targets = np.zeros(logits.shape, np.float32)
        np.maximum.at(targets.T, image.class_ids, ((fits.T - _POOR_FIT) / (_GOOD_FIT - _POOR_FIT)).clip(0, 1))
        in_crowd = (overlaps(proposals.boxes, image.boxes, of_first=True)[:, image.crowd] > 0.5).any(axis=1)
        is_object = targets.any(axis=1)
        background = np.flatnonzero(~is_object & ~in_crowd)
        hard, rest = np.split(background[np.argsort(-logits[background].max(axis=1))], [_BACKGROUND // 2])
        drawn = np.random.default_rng(0).permutation(rest)[: _BACKGROUND // 2]
        weights = np.ones(len(targets), np.float32)
        weights[drawn] = len(rest) / max(len(drawn), 1)
        rows = np.concatenate([np.flatnonzero(is_object), hard, drawn])
        return cls(proposals.features[rows], targets[rows], weights[rows])


@dataclass(frozen=True)
class LinearProbe:
    weights: Array  # [D, C]
    biases: Array  # [C]

    @classmethod
    def fit(cls, images: Sequence[ProbeExamples]) -> Self:
        from scipy.optimize import minimize

        tokens, targets, counts = (
            np.concatenate(part, dtype=np.float32) for part in zip(*images, strict=True)
        )
        mean, spread = tokens.mean(axis=0), tokens.std(axis=0) + 1e-3
        tokens, counts = (tokens - mean) / spread, counts[:, None]
        share = ((targets * counts).sum(axis=0) + 0.5) / (counts.sum() + 1)
        start = np.vstack([np.zeros((tokens.shape[1], len(share))), np.log(share / (1 - share))])

        def loss(flat: Array) -> tuple[float, Array]:
            weights, biases = np.split(flat.reshape(start.shape).astype(np.float32), [-1])
            logits = tokens @ weights + biases
            errors = (sigmoid(logits) - targets) * counts
            entropy = ((np.logaddexp(0, logits) - targets * logits) * counts).sum(dtype=np.float64)
            slopes = np.vstack([tokens.T @ errors + _DECAY * weights, errors.sum(axis=0)])
            return entropy + _DECAY / 2 * np.square(weights).sum(), slopes.ravel().astype(np.float64)

        best = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x
        weights, biases = np.split(best.reshape(start.shape).astype(np.float32), [-1])
        return cls(weights / spread[:, None], biases[0] - (mean / spread) @ weights)

    def __call__(self, tokens: Array) -> Array:
        """[N, C] logits."""
        return tokens.astype(np.float32) @ self.weights + self.biases
