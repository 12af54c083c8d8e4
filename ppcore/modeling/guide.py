"""A large network that does not learn, and tells a detector's small one what it sees."""

from collections.abc import Sequence

import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.vit import ViT
from ppcore.modeling.layers import ConvNorm, freeze, scaled_size
from ppcore.structures import ShapeSpec

_STRIDE = 16  # at 32, the guide costs a quarter as much and adds no accuracy


@register
class Guide(nn.Layer):
    """Adds the tokens of a frozen vision transformer to a backbone's stages from stride 16 on.

    Args:
        network: The transformer.
        weights: Its weights: a path, a URL or `hf://owner/name`. With none, it is not frozen.
        taps: The layers, counted from 1, whose tokens are taken.
    """

    __inject__ = ("network",)

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        network: ViT = "ViT",  # type: ignore[assignment]
        weights: str | None = None,
        taps: Sequence[int] = (8, 12),
    ) -> None:
        super().__init__()
        strides = [stage.stride for stage in input_shape]
        if _STRIDE not in strides:
            raise ValueError(
                f"it needs the backbone's stage at stride {_STRIDE}, but gets those at {strides}."
            )
        if not taps or not all(1 <= tap <= len(network.layers) for tap in taps):
            raise ValueError(f"taps is {list(taps)}. Choose from the layers 1 to {len(network.layers)}.")
        if weights:
            freeze(network)
        self.network, self.weights, self.taps = network, weights, sorted(set(taps))
        self.first = strides.index(_STRIDE)
        widths = [stage.channels for stage in input_shape[self.first :]]
        self.stage_norms = nn.LayerList(nn.BatchNorm2D(width) for width in widths)
        self.from_tokens = nn.LayerList(ConvNorm(len(self.taps) * network.width, width) for width in widths)

    def forward(self, image: Tensor, stages: Sequence[Tensor]) -> list[Tensor]:
        """The stages, in their own shapes."""
        a_patch_a_cell = scaled_size(stages[self.first], self.network.out_shape[0].stride)
        tokens = self.network.tapped(F.interpolate(image, a_patch_a_cell, mode="bilinear"), self.taps)
        guided = list(stages[: self.first])
        for stage, norm, take in zip(stages[self.first :], self.stage_norms, self.from_tokens, strict=True):
            guided.append(norm(stage) + take(tokens))
            tokens = F.avg_pool2d(tokens, 2, ceil_mode=True)
        return guided
