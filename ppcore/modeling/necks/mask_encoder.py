"""Mask RT-DETR's neck."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence

from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.feature_maps import coarsest
from ppcore.modeling.layers import Activation, doubled, resize_like
from ppcore.modeling.necks.hybrid_encoder import HybridEncoder, silu_conv
from ppcore.modeling.transformers.layers import TransformerLayer
from ppcore.structures import ShapeSpec


class _Doubling(nn.Layer):
    def forward(self, x: Tensor) -> Tensor:
        return doubled(x, "bilinear")


class _LevelSum(nn.Layer):
    """Brings three levels to the size of the finest, by a convolution for each doubling, and adds them."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()

        def conv(channels: int) -> nn.Layer:
            return nn.Sequential(silu_conv(channels, width, 3))

        self.scale_heads = nn.LayerList(
            [
                nn.Sequential(conv(inputs)),
                nn.Sequential(conv(inputs), _Doubling()),
                nn.Sequential(conv(inputs), _Doubling(), conv(width), _Doubling()),
            ]
        )
        self.output_conv = silu_conv(width, outputs, 3)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        fine, middle, coarse = (self.scale_heads[level](maps[level]) for level in range(3))
        return self.output_conv(fine + middle + coarse)


@register
class MaskHybridEncoder(HybridEncoder):
    """`HybridEncoder` on the three coarsest of four levels. Its last output is the masks' prototypes.

    Args:
        use_encoder_idx: The levels that get attention, with 0 the finest of the four.
        num_prototypes: Maps that each mask is a mix of, at the finest level's size.
        mask_feat_channels: Channels while the three levels are summed, and after that.
    """

    __shared__ = ("depth_mult", "act", "num_prototypes")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        hidden_dim: int = 256,
        use_encoder_idx: Sequence[int] = (3,),
        num_encoder_layers: int = 1,
        encoder_layer: TransformerLayer = "TransformerLayer",
        pe_temperature: float = 10000.0,
        expansion: float = 1.0,
        depth_mult: float = 1.0,
        act: Activation = "silu",
        num_prototypes: int = 32,
        mask_feat_channels: tuple[int, int] = (64, 64),
    ) -> None:
        order = coarsest(input_shape, 4, "MaskHybridEncoder")[::-1]
        if not set(use_encoder_idx) <= {1, 2, 3}:
            raise ValueError("use_encoder_idx must be chosen from 1, 2 and 3.")
        finest, *others = (input_shape[level] for level in order)
        attended = [level - 1 for level in use_encoder_idx]
        super().__init__(
            others,
            hidden_dim,
            attended,
            num_encoder_layers,
            encoder_layer,
            pe_temperature,
            expansion,
            depth_mult,
            act,
        )
        self.order, width = order, mask_feat_channels[1]
        self.out_shape.append(ShapeSpec(num_prototypes, finest.stride))
        self.mask_feat_head = _LevelSum(hidden_dim, *mask_feat_channels)
        self.enc_mask_lateral = silu_conv(finest.channels, width, 3)
        self.enc_mask_output = nn.Sequential(silu_conv(width, width, 3), nn.Conv2D(width, num_prototypes, 1))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps = self.encode([features[level] for level in self.order[1:]])
        detail = self.enc_mask_lateral(features[self.order[0]])
        return [
            *maps,
            self.enc_mask_output(detail + resize_like(self.mask_feat_head(maps), detail, "bilinear")),
        ]
