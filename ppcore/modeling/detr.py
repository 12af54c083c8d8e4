"""The set-prediction architecture: DETR and RT-DETR."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.feature_maps import check_stated
from ppcore.modeling.geometry import corners
from ppcore.modeling.layers import reset_norms
from ppcore.modeling.losses.detr import QueryOutputs, SetTruth
from ppcore.modeling.losses.query_masks import MaskDINOLoss
from ppcore.modeling.model import Model
from ppcore.processors.postprocess import DETRPostProcess
from ppcore.processors.shapes import QueryMasks
from ppcore.structures import Batch


@register
class DETR(Model):
    """A detector whose transformer gives one box for each object, and so needs no NMS.

    Args:
        backbone: Extracts features from the image.
        neck: Mixes the backbone's levels; null for none.
        transformer: Decodes queries against the features.
        detr_head: Reads predictions from the queries, and holds the loss.
        post_process: Picks the best-scoring queries.
        reset_norm_param_attr: Have every norm learn at the optimizer's rate and decay, even a frozen one.
    """

    task = "DetectionTask"
    __inject__ = ("backbone", "neck", "transformer", "detr_head", "post_process")
    __shared__ = ("reset_norm_param_attr",)

    def __init__(
        self,
        backbone: nn.Layer = "ResNet",
        neck: nn.Layer | None = None,
        transformer: nn.Layer = "DETRTransformer",
        detr_head: nn.Layer = "DETRHead",
        post_process: DETRPostProcess = "DETRPostProcess",
        reset_norm_param_attr: bool = False,
    ) -> None:
        super().__init__()
        check_stated(
            "post_process's use_focal_loss", post_process.use_focal_loss, detr_head.criterion.use_focal_loss
        )
        if hasattr(transformer, "class_rows") == hasattr(detr_head, "class_rows"):
            raise ValueError(
                "one of transformer and detr_head must predict the classes. "
                "Pair DETRTransformer with DETRHead, or RTDETRTransformer with DINOHead."
            )
        has_masks = getattr(transformer, "predicts", None) == "mask"
        if has_masks != isinstance(detr_head.criterion, MaskDINOLoss):
            raise ValueError("the transformer MaskRTDETR and the loss MaskDINOLoss go together.")
        self.backbone = backbone
        self.neck = nn.Identity() if neck is None else neck
        self.transformer = transformer
        self.detr_head = detr_head
        self.postprocess = QueryMasks(post_process) if has_masks else post_process
        if reset_norm_param_attr:
            reset_norms(self)

    def forward(self, batch: Batch) -> QueryOutputs:
        return self.detr_head(self.transformer(self.neck(self.backbone(batch["image"])), batch))

    def loss(self, outputs: QueryOutputs, batch: Batch) -> dict[str, Tensor]:
        return self.detr_head.criterion(outputs, SetTruth.of(batch, self.transformer.frame(batch)))

    def decode(self, outputs: QueryOutputs, batch: Batch) -> dict[str, Tensor]:
        """`boxes` [B, Q, 4], xyxy in the input's pixels, and `scores` [B, Q, C].

        For masks, `codes` [B, Q, K] mix the `maps` [B, K, H, W].
        """
        boxes, logits = outputs.found.boxes[-1], outputs.found.logits[-1]
        is_sigmoid = self.detr_head.criterion.use_focal_loss
        decoded = {
            "boxes": corners(boxes) * self.transformer.frame(batch).tile([1, 2]).unsqueeze(1),
            "scores": F.sigmoid(logits) if is_sigmoid else F.softmax(logits)[:, :, :-1],
        }
        if outputs.found.codes is not None and outputs.prototypes is not None:
            decoded |= {"codes": outputs.found.codes[-1], "maps": outputs.prototypes}
        return decoded
