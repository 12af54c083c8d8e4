"""The heads of DETR and RT-DETR."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence

import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.losses.detr import DETRLoss, Predictions, QueryOutputs
from ppcore.modeling.losses.query_masks import MaskDINOLoss
from ppcore.modeling.transformers.layers import LinearStack, linear
from ppcore.structures import ShapeSpec
from ppcore.weights.class_rows import ClassRows


@register
class DETRHead(nn.Layer):
    """Reads a class and a box from each decoded query.

    Args:
        num_classes: Classes to tell apart.
        num_mlp_layers: Layers of the box predictor.
        loss: The training loss.
    """

    __inject__ = ("loss",)

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        num_mlp_layers: int = 3,
        loss: DETRLoss = "DETRLoss",
    ) -> None:
        super().__init__()
        self.criterion = loss
        self.extra_rows = [] if loss.use_focal_loss else [None]  # a softmax's "no object"
        width = input_shape[-1].channels
        self.score_head = linear(width, num_classes + len(self.extra_rows))
        self.bbox_head = LinearStack([*[width] * num_mlp_layers, 4])

    def forward(self, queries: Tensor) -> QueryOutputs:
        boxes, logits = self.bbox_head(queries).astype("float32"), self.score_head(queries).astype("float32")
        return QueryOutputs(Predictions(F.sigmoid(boxes), logits), None)

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        rows = ClassRows(-1, [*class_names, *self.extra_rows])
        return {"score_head.weight": rows, "score_head.bias": rows}


@register
class DINOHead(nn.Layer):
    """Holds the loss for a transformer that predicts for itself, as RT-DETR's does.

    Args:
        loss: The training loss.
    """

    __inject__ = ("loss",)

    def __init__(self, loss: DETRLoss = "DINOLoss") -> None:
        super().__init__()
        if not loss.use_focal_loss:
            raise ValueError("its scores are sigmoids. Set use_focal_loss: true at the top level.")
        self.criterion = loss

    def forward(self, outputs: QueryOutputs) -> QueryOutputs:
        return outputs


@register
class MaskDINOHead(DINOHead):
    """Holds the loss for `MaskRTDETR`."""

    def __init__(self, loss: MaskDINOLoss = "MaskDINOLoss") -> None:
        super().__init__(loss)
