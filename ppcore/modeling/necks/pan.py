"""The steps that the path-aggregation necks share."""

from collections.abc import Sequence
from typing import TypeAlias

import paddle
from paddle import Tensor, nn

from ppcore.modeling.layers import resize_like

Layers: TypeAlias = nn.LayerList | Sequence[nn.Layer]


def join(first: Tensor, second: Tensor) -> Tensor:
    """Stack two maps' channels, resizing the first to the second."""
    return paddle.concat([resize_like(first, second), second], axis=1)


def bottom_up(fine_to_coarse: Sequence[Tensor], halvers: Layers, mixers: Layers) -> list[Tensor]:
    """Mix each level with the halved result of the finer one below it."""
    outputs = [fine_to_coarse[0]]
    for step in range(len(fine_to_coarse) - 1):
        from_below = halvers[step](outputs[-1])
        outputs.append(mixers[step](paddle.concat([from_below, fine_to_coarse[step + 1]], axis=1)))
    return outputs


def down_and_up(
    coarse_to_fine: Sequence[Tensor], narrowers: Layers, down: Layers, halvers: Layers, up: Layers
) -> list[Tensor]:
    """A top-down pass through the mixers `down`, then one back `up`. Every list runs from coarse to fine."""
    mixed = [down[0](coarse_to_fine[0])]
    for step in range(1, len(coarse_to_fine)):
        mixed.append(down[step](join(narrowers[step - 1](mixed[-1]), coarse_to_fine[step])))
    return bottom_up(mixed[::-1], list(halvers)[::-1], list(up)[::-1])[::-1]


class CrossStage(nn.Layer):
    """Mixes a deep path with a bypass.

    It takes four layers, under a checkpoint's names for them: the deep path's entry and its body, the
    bypass, and the mixer.
    """

    def __init__(self, **layers: nn.Layer) -> None:
        super().__init__()
        for name, layer in layers.items():
            self.add_sublayer(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        entry, body, bypass, mixer = list(self.children())
        return mixer(paddle.concat([body(entry(x)), bypass(x)], axis=1))
