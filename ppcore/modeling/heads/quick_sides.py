"""A box's sides as distributions over their distances from a cell."""

import math
from dataclasses import dataclass

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ppcore.modeling.losses.boxes import DistributionFocalLoss

# In strides. A cell may lie just outside a tiny object, and far from the ends of a long, thin one.
_NEAREST, _FARTHEST = -1.0, 16.0
_EVEN_UP_TO = 1.5
_FIRST, _LAST = (math.asinh(distance / _EVEN_UP_TO) for distance in (_NEAREST, _FARTHEST))


@dataclass(frozen=True)
class SideBins:
    """Bins that lie close together near the cell and ever wider apart, as the sinh of even steps."""

    count: int

    def __post_init__(self) -> None:
        if self.count < 2:
            raise ValueError(f"bins is {self.count}. Give at least 2, or 0.")

    def distances(self, logits: Tensor) -> Tensor:
        """From [B, L, 4 * count], the [B, L, 4] distances to the left, top, right and bottom, in strides."""
        places = paddle.arange(self.count, dtype="float32") * self._step + _FIRST
        place = (F.softmax(self._by_side(logits)) @ places.unsqueeze(1)).squeeze(3)
        return (place.exp() - (-place).exp()) * (_EVEN_UP_TO / 2)

    def loss(self, logits: Tensor, distances: Tensor) -> Tensor:
        """The [B, L] cross-entropy towards the two bins around each true distance."""
        places = (paddle.asinh(distances / _EVEN_UP_TO) - _FIRST) / self._step
        return DistributionFocalLoss()(self._by_side(logits), places.clip(0, self.count - 1))

    @property
    def _step(self) -> float:
        return (_LAST - _FIRST) / (self.count - 1)

    def _by_side(self, logits: Tensor) -> Tensor:
        return logits.reshape([0, 0, 4, self.count])
