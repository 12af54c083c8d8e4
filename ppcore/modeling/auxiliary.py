"""PP-YOLOE+ tiny, which a larger second head guides in training."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

import copy
from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.detectors import YOLOv3
from ppcore.modeling.feature_maps import at_strides, check_stated
from ppcore.modeling.heads.distribution import DistributionOutputs
from ppcore.modeling.heads.ppyoloe import PPYOLOEHead
from ppcore.modeling.layers import activation, flatten_levels, prior_bias
from ppcore.processors.postprocess import BBoxPostProcess
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

_NORM_GROUPS = 32


@register
class SimpleConvHead(nn.Layer):
    """The auxiliary head: two towers that all levels share, on the joined outputs of both necks.

    Args:
        num_classes: Classes to tell apart.
        feat_in: Channels of both necks together. It is checked against theirs.
        feat_out: Channels of the towers, a multiple of 32.
        num_convs: Convolutions in each tower.
        fpn_strides: The levels to predict from; null takes all that the neck gives.
        prior_prob: The class probability at the start of training.
        reg_max: The farthest that a side can be from its point, in strides, as in the main head.
    """

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        feat_in: int | None = None,
        feat_out: int = 288,
        num_convs: int = 1,
        fpn_strides: Sequence[int] | None = None,
        prior_prob: float = 0.01,
        reg_max: int = 16,
    ) -> None:
        super().__init__()
        self.levels, self.bins = at_strides(input_shape, fpn_strides, "fpn_strides"), reg_max + 1
        joined, *others = {2 * input_shape[level].channels for level in self.levels}
        if others:
            raise ValueError("the levels share its towers. Give the neck the same out_channels on each.")
        if feat_out % _NORM_GROUPS or num_convs < 1:
            raise ValueError(f"feat_out must be a multiple of {_NORM_GROUPS}, and num_convs at least 1.")
        check_stated("feat_in", feat_in, joined)

        def step(inputs: int) -> nn.Sequential:
            start = nn.initializer.KaimingNormal()
            conv = nn.Conv2D(inputs, feat_out, 3, padding=1, weight_attr=start, bias_attr=False)
            norm = nn.GroupNorm(_NORM_GROUPS, feat_out)
            return nn.Sequential(("conv", conv), ("norm", norm), ("act", activation("leaky")))

        self.cls_convs, self.reg_convs = (
            nn.Sequential(*(step(feat_out if index else joined) for index in range(num_convs)))
            for _ in range(2)
        )
        small, one = nn.initializer.Normal(std=0.01), nn.initializer.Constant(1.0)
        bias = prior_bias(prior_prob)
        self.gfl_cls = nn.Conv2D(feat_out, num_classes, 3, padding=1, weight_attr=small, bias_attr=bias)
        self.gfl_reg = nn.Conv2D(feat_out, 4 * self.bins, 3, padding=1, weight_attr=small)
        self.scales = nn.LayerList(
            [nn.ParameterDict({"scale": self.create_parameter([1], one)}) for _ in self.levels]
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Scores [B, L, C] and side logits [B, L, 4, bins]."""
        chosen = [features[level] for level in self.levels]
        logits = flatten_levels([self.gfl_cls(self.cls_convs(x)) for x in chosen]).astype("float32")
        sides = [self.gfl_reg(self.reg_convs(x)) * self.scales[i].scale for i, x in enumerate(chosen)]
        return F.sigmoid(logits), flatten_levels(sides).astype("float32").reshape([0, 0, 4, self.bins])

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return dict.fromkeys(["gfl_cls.weight", "gfl_cls.bias"], ClassRows(0, class_names))


@register
class PPYOLOEWithAuxHead(YOLOv3):
    """PP-YOLOE with a second neck and head, which run only in training and choose its positives.

    Args:
        aux_head: The second head. The second neck is a copy of the first.
        detach_epoch: From this epoch on, the second head's loss no longer trains the detector itself.
    """

    __inject__ = ("backbone", "neck", "yolo_head", "aux_head", "post_process")

    def __init__(
        self,
        backbone: nn.Layer = "CSPResNet",
        neck: nn.Layer = "CustomCSPPAN",
        yolo_head: PPYOLOEHead = "PPYOLOEHead",
        aux_head: SimpleConvHead = "SimpleConvHead",
        post_process: BBoxPostProcess | None = None,
        detach_epoch: int = 5,
    ) -> None:
        super().__init__(backbone, neck, yolo_head, post_process)
        if (aux_head.levels, aux_head.bins) != (yolo_head.levels, yolo_head.bins):
            raise ValueError("aux_head must have the fpn_strides and the reg_max of yolo_head.")
        self.aux_neck, self.aux_head, self.detach_epoch = copy.deepcopy(neck), aux_head, detach_epoch

    def forward(self, batch: Batch) -> DistributionOutputs:
        features = self.backbone(batch["image"])
        mixed = self.neck(features)
        outputs = self.yolo_head(mixed)
        if not (self.training and self.aux_head is not None and "gt_bbox" in batch):
            return outputs
        if batch["epoch"] >= self.detach_epoch:
            features, mixed = ([x.detach() for x in maps] for maps in (features, mixed))
        joined = [paddle.concat(pair, axis=1) for pair in zip(mixed, self.aux_neck(features), strict=True)]
        return outputs._replace(auxiliary=self.aux_head(joined))

    def drop_training_parts(self) -> None:
        self.aux_neck = self.aux_head = None
