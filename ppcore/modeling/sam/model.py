"""SAM 2's two halves: a slow one that looks at an image, and a quick one that answers each prompt."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from dataclasses import replace
from functools import cached_property

import numpy as np
import paddle
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling.backbones.hiera import Hiera, take_rows, window_cells
from ppcore.modeling.model import Model
from ppcore.modeling.sam.decoder import ImageFeatures, SamDecoder
from ppcore.modeling.transformers.layers import linear
from ppcore.structures import Array
from ppcore.weights.files import Weights
from ppcore.weights.torch_sam import from_transformers


@register
class Sam(Model):
    """Segment Anything 2, without its memory for video. It is run with fixed weights, and never trained.

    Args:
        backbone: The image encoder.
        decoder: Turns a prompt into masks.
        side: That of the square to which a photo is stretched.
    """

    task = "OutlineTask"
    __inject__ = ("backbone", "decoder")

    def __init__(
        self, backbone: Hiera = "Hiera", decoder: SamDecoder = "SamDecoder", side: int = 1024
    ) -> None:
        super().__init__()
        if side < 1 or side % 32:
            raise ValueError("side must be a multiple of 32.")
        self.backbone, self.decoder, self.side = backbone, decoder, side
        widths = (decoder.width // 8, decoder.width // 4, decoder.width, decoder.width)
        self.fine, self.middle, self.coarse, self.coarsest = (
            linear(shape.channels, width) for shape, width in zip(backbone.out_shape, widths, strict=True)
        )
        self._middle_order = window_cells(side // 8, 2).ravel()
        self._fine_order = window_cells(side // 4, 2)[self._middle_order].ravel()
        self._row_order = np.argsort(self._fine_order).reshape(side // 4, side // 4)
        self._parents = np.arange((side // 32) ** 2).reshape(side // 32, -1).repeat(2, 0).repeat(2, 1).ravel()

    @cached_property
    def _positions(self) -> tuple[Tensor, Tensor]:
        return self.backbone.positions(self.side), self.decoder.positions(self.side // 16)

    def look(self, image: Tensor) -> ImageFeatures:
        """`image` is [1, 3, side, side]."""
        fine, middle, coarse, coarsest = self.backbone.encode(image, self._positions[0])
        return ImageFeatures(
            self.coarse(coarse) + take_rows(self.coarsest(coarsest), self._parents),
            take_rows(self.middle(middle), self._middle_order),
            take_rows(self.fine(fine), self._fine_order),
        )

    def answer(self, features: ImageFeatures, points: Tensor, marks: Tensor) -> tuple[Array, Array]:
        """The logits of four masks, [4, side / 4, side / 4], and the IoU that each expects.

        `points` are [P, 2], in the stretched image's pixels.
        """
        logits, qualities = self.decoder(features, self._positions[1], (points + 0.5) / self.side, marks)
        return logits.numpy().take(self._row_order, axis=1), qualities.numpy()

    def warm_up(self) -> None:
        """Answer a prompt on a blank image."""
        cells, width = (self.side // 16) ** 2, self.decoder.width
        sizes = (cells, width), (4 * cells, width // 4), (16 * cells, width // 8)
        self.answer(
            ImageFeatures(*map(paddle.zeros, sizes)), paddle.zeros([1, 2]), paddle.zeros([1], "int64")
        )

    def adapt_weights(self, weights: Weights) -> Weights:
        return replace(weights, tensors=from_transformers(weights))
