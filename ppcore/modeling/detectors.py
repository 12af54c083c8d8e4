"""The one-stage architectures: a backbone, a neck and a dense head."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from typing import Any

from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.resnet import ResNet
from ppcore.modeling.backbones.stages import StagedBackbone
from ppcore.modeling.guide import Guide
from ppcore.modeling.layers import freeze_norms
from ppcore.modeling.model import Model
from ppcore.processors.postprocess import BBoxPostProcess
from ppcore.structures import Batch


class OneStageDetector(Model):
    """Leaves the loss and the decoding to a head with `loss`, `decode` and `postprocess`."""

    task = "DetectionTask"

    def __init__(self, backbone: nn.Layer, neck: nn.Layer | None, head_name: str, head: nn.Layer) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = nn.Identity() if neck is None else neck
        self._head_name = head_name  # checkpoints call the head differently in each family
        self.add_sublayer(head_name, head)

    @property
    def _head(self) -> Any:
        return self._sub_layers[self._head_name]

    @property
    def postprocess(self) -> Any:
        """The Paddle-free step from `decode`'s arrays to detections."""
        return self._head.postprocess

    def forward(self, batch: Batch) -> Any:
        return self._head(self.neck(self.backbone(batch["image"])))

    def loss(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        return self._head.loss(outputs, batch)

    def decode(self, outputs: Any, batch: Batch) -> dict[str, Tensor]:
        """`boxes` [B, N, 4], xyxy in the input's pixels, and `scores` [B, N, C]."""
        return self._head.decode(outputs, batch)


@register
class Detector(OneStageDetector):
    """Any backbone and neck, under a head that holds its own loss and NMS. The quick models are these.

    Args:
        backbone: Extracts features from the image.
        neck: Mixes the backbone's levels.
        head: Predicts boxes and scores, and holds the loss and the NMS.
        frozen_stride: The backbone's stages at this stride and finer ones do not learn; 0 freezes none.
        freeze_norm: The backbone's batch norms stay as they were loaded.
        backbone_lr: A factor on the backbone's learning rate.
        guide: A large, frozen network that adds to the backbone's coarse stages.
    """

    __inject__ = ("backbone", "guide", "neck", "head")

    def __init__(
        self,
        backbone: nn.Layer = "EfficientNetLite",
        neck: nn.Layer | None = "LightFPN",
        head: nn.Layer = "PointHead",
        frozen_stride: int = 0,
        freeze_norm: bool = False,
        backbone_lr: float = 1.0,
        guide: Guide | None = None,
    ) -> None:
        super().__init__(backbone, neck, "head", head)
        if backbone_lr < 0:
            raise ValueError(f"backbone_lr cannot be negative, as {backbone_lr} is.")
        if isinstance(backbone, StagedBackbone):
            backbone.freeze_to(frozen_stride)
        elif frozen_stride:
            raise ValueError(f"{type(backbone).__name__} has no stages to freeze. Set frozen_stride: 0.")
        if freeze_norm:
            freeze_norms(backbone)
        for parameter in backbone.parameters():
            parameter.optimize_attr["learning_rate"] *= backbone_lr
        if hasattr(head, "use_post_process"):
            raise ValueError(
                f"the head {type(head).__name__} needs a post_process. Use architecture: YOLOv3."
            )
        self._gives_detail = hasattr(head, "takes_detail") and head.takes_detail(backbone.out_shape[0])
        self.guide = guide
        if guide is not None and guide.weights:
            self.pretrained_parts = {"guide.network": guide.weights}

    def forward(self, batch: Batch) -> Any:
        stages = self.backbone(batch["image"])
        if self.guide is not None:
            stages = self.guide(batch["image"], stages)
        levels = self.neck(stages)
        return self.head(levels, stages[0]) if self._gives_detail else self.head(levels)


@register
class YOLOv3(OneStageDetector):
    """The YOLO family: YOLOv3, PP-YOLO and PP-YOLOE.

    Args:
        backbone: Extracts features from the image.
        neck: Mixes the backbone's levels.
        yolo_head: Predicts boxes and scores, and holds the loss.
        post_process: Decoding and NMS for an anchor-based head; null for a head with its own `nms`.
    """

    __inject__ = ("backbone", "neck", "yolo_head", "post_process")

    def __init__(
        self,
        backbone: nn.Layer = "DarkNet",
        neck: nn.Layer | None = "YOLOv3FPN",
        yolo_head: nn.Layer = "YOLOv3Head",
        post_process: BBoxPostProcess | None = "BBoxPostProcess",
    ) -> None:
        super().__init__(backbone, neck, "yolo_head", yolo_head)
        head_name = type(yolo_head).__name__
        if hasattr(yolo_head, "use_post_process"):
            if post_process is None:
                raise ValueError(f"{head_name} needs a post_process. Set post_process: BBoxPostProcess.")
            yolo_head.use_post_process(post_process)
        elif post_process is not None:
            raise ValueError(f"{head_name} decodes for itself and has its own nms. Set post_process: null.")


@register
class PPYOLOE(YOLOv3):
    """PP-YOLOE: `YOLOv3` under the name that PaddleDetection's distillation configs use."""

    def __init__(
        self,
        backbone: nn.Layer = "CSPResNet",
        neck: nn.Layer | None = "CustomCSPPAN",
        yolo_head: nn.Layer = "PPYOLOEHead",
        post_process: BBoxPostProcess | None = None,
    ) -> None:
        super().__init__(backbone, neck, yolo_head, post_process)


@register
class PicoDet(Detector):
    """PicoDet, a detector for phones and small CPUs."""

    def __init__(
        self, backbone: nn.Layer = "LCNet", neck: nn.Layer | None = "LCPAN", head: nn.Layer = "PicoHeadV2"
    ) -> None:
        super().__init__(backbone, neck, head)


@register
class YOLOX(Detector):
    """YOLOX. Its norms have the epsilon and the momentum that its checkpoints were trained with."""

    def __init__(
        self,
        backbone: nn.Layer = "CSPDarkNet",
        neck: nn.Layer | None = "YOLOCSPPAN",
        head: nn.Layer = "YOLOXHead",
    ) -> None:
        super().__init__(backbone, neck, head)
        for layer in self.sublayers():
            if isinstance(layer, nn.BatchNorm2D):
                layer._epsilon, layer._momentum = 1e-3, 0.97


@register
class RetinaNet(Detector):
    """RetinaNet: anchors on a feature pyramid, and the focal loss."""

    def __init__(
        self, backbone: nn.Layer = "ResNet", neck: nn.Layer | None = "FPN", head: nn.Layer = "RetinaHead"
    ) -> None:
        super().__init__(backbone, neck, head)


@register
class GFL(Detector):
    """GFL and GFLv2: each side of a box is a distribution, and each score an estimate of the IoU."""

    def __init__(
        self, backbone: nn.Layer = "ResNet", neck: nn.Layer | None = "FPN", head: nn.Layer = "GFLHead"
    ) -> None:
        super().__init__(backbone, neck, head)


@register
class FCOS(OneStageDetector):
    """FCOS: every point of a feature pyramid predicts a box, with no anchors.

    Args:
        backbone: Extracts features from the image.
        neck: Mixes the backbone's levels.
        fcos_head: Predicts boxes and scores, and holds the loss and the NMS.
    """

    __inject__ = ("backbone", "neck", "fcos_head")

    def __init__(
        self, backbone: nn.Layer = "ResNet", neck: nn.Layer | None = "FPN", fcos_head: nn.Layer = "FCOSHead"
    ) -> None:
        super().__init__(backbone, neck, "fcos_head", fcos_head)


@register
class SSD(OneStageDetector):
    """SSD and SSDLite: anchors on the backbone's own levels, with no neck.

    Args:
        backbone: Extracts features from the image.
        ssd_head: Predicts boxes and scores, and holds the loss and the NMS.
        r34_backbone: The backbone is a ResNet whose third stage keeps its input's size.
    """

    __inject__ = ("backbone", "ssd_head")

    def __init__(
        self, backbone: nn.Layer = "VGG", ssd_head: nn.Layer = "SSDHead", r34_backbone: bool = False
    ) -> None:
        super().__init__(backbone, None, "ssd_head", ssd_head)
        if r34_backbone:
            if not (isinstance(backbone, ResNet) and hasattr(backbone, "res4")):
                raise ValueError("r34_backbone needs a ResNet of at least three stages.")
            backbone.keep_resolution(2)
