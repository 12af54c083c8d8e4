"""Finding what is unlike good parts: each patch's distance to the nearest of those remembered."""

from typing import ClassVar

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.model import Model
from ppcore.structures import Batch


@register
class PatchMemory(Model):
    """A pretrained backbone, and a memory of the patches of good photos. It is fitted without gradients.

    Args:
        backbone: Any backbone. Its feature maps are joined at the size of the finest.
        memory_size: The patches that are remembered, which sets the cost of a prediction.
        neighbourhood: The odd side of the square of patches that each is averaged over.
    """

    task = "AnomalyTask"
    __inject__: ClassVar = ("backbone",)

    def __init__(self, backbone: nn.Layer, memory_size: int = 8192, neighbourhood: int = 1) -> None:
        super().__init__()
        if memory_size < 1 or neighbourhood < 1 or neighbourhood % 2 == 0:
            raise ValueError("memory_size must be at least 1, and neighbourhood an odd number from 1.")
        self.backbone, self.neighbourhood = backbone, neighbourhood
        width = sum(shape.channels for shape in backbone.out_shape)
        self.register_buffer("memory", paddle.zeros([width, memory_size]))  # a unit vector in each column

    def features(self, image: Tensor) -> Tensor:
        """[B, rows, columns, D]: a unit vector for each patch, in which each feature map weighs the same."""
        maps = self.backbone(image)
        if (side := self.neighbourhood) > 1:
            maps = [F.avg_pool2d(each, side, 1, side // 2) for each in maps]
        finest, *coarser = maps
        size = [finest.shape[2], finest.shape[3]]
        maps = [finest, *(F.interpolate(each, size, mode="bilinear") for each in coarser)]
        return (
            paddle.concat([_unit(each.transpose([0, 2, 3, 1])) for each in maps], axis=3) / len(maps) ** 0.5
        )

    def forward(self, batch: Batch) -> Tensor:
        """[B, rows, columns] cosine distances."""
        return 1 - paddle.matmul(self.features(batch["image"]), self.memory).max(axis=3)

    def decode(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"distances": outputs}


def _unit(vectors: Tensor) -> Tensor:
    return vectors / ((vectors * vectors).sum(axis=3, keepdim=True) + 1e-12).sqrt()
