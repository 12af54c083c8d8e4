"""Top-down keypoint models: a heat map for each point of the one object in a crop."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import paddle
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.feature_maps import check_stated
from ppcore.modeling.model import Model
from ppcore.processors.top_down import STRIDE, HRNetPostProcess, flip_order_of
from ppcore.structures import Batch


@register
@dataclass(frozen=True)
class KeyPointMSELoss:
    """The mean squared error of the heat maps.

    Args:
        use_target_weight: Leave out the points that have no label, or lie outside the crop.
        loss_scale: A factor on the loss.
    """

    use_target_weight: bool = True
    loss_scale: float = 0.5

    def __call__(self, heat_maps: Tensor, batch: Batch) -> Tensor:
        errors = (heat_maps - batch["gt_heat_maps"]).square().mean(axis=[2, 3])
        return (errors * batch["gt_is_taught"] if self.use_target_weight else errors).mean() * self.loss_scale


@register
class TopDownHRNet(Model):
    """HRNet, Lite-HRNet and TinyPose.

    Args:
        backbone: Gives features at stride 4 first.
        loss: The loss on the heat maps.
        num_joints: Keypoints of an object. It follows from the data.
        flip_perm: The pairs of points that a mirror swaps. Unset, the data says.
        flip: Predict on the mirrored crop too, and take the mean. It needs `flip_perm`, and twice the time.
        shift_heatmap: Move that second map by a cell, as the two grids do not coincide.
        use_dark: Place each point by the curvature of its peak (DARK), and not a quarter of a cell uphill.
        width: Channels of those features. It is checked against the backbone's.
        post_process: What reads the heat maps.
    """

    __inject__ = ("backbone", "loss")
    __shared__ = ("num_joints", "flip_perm")
    task = "TopDownTask"
    predicts = "keypoints"

    def __init__(
        self,
        backbone: nn.Layer = "HRNet",
        loss: KeyPointMSELoss = "KeyPointMSELoss",
        num_joints: int = 17,
        flip_perm: Sequence[Sequence[int]] | None = None,
        flip: bool = True,
        shift_heatmap: bool = True,
        use_dark: bool = True,
        width: int | None = None,
        post_process: Literal["HRNetPostProcess"] = "HRNetPostProcess",
    ) -> None:
        super().__init__()
        finest = backbone.out_shape[0]
        if finest.stride != STRIDE:
            raise ValueError(f"the backbone's first map has stride {finest.stride}. Return one of {STRIDE}.")
        check_stated("width", width, finest.channels)
        self.backbone, self.criterion, self.postprocess = backbone, loss, HRNetPostProcess(use_dark)
        self.final_conv = nn.Conv2D(
            finest.channels, num_joints, 1, weight_attr=nn.initializer.Normal(std=0.001)
        )
        self.flip_order = flip_order_of(flip_perm, num_joints) if flip and flip_perm is not None else ()
        self.shift_heatmap = shift_heatmap

    def forward(self, batch: Batch) -> Tensor:
        return self._heat_maps(batch["image"])

    def loss(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"loss": self.criterion(outputs, batch)}

    def decode(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        """`heat_maps` [B, K, H / 4, W / 4]."""
        if not self.flip_order:
            return {"heat_maps": outputs}
        mirrored = self._heat_maps(batch["image"].flip(3)).flip(3)
        mirrored = paddle.gather(mirrored, paddle.to_tensor(list(self.flip_order)), axis=1)
        if self.shift_heatmap:
            mirrored = paddle.concat([mirrored[:, :, :, :1], mirrored[:, :, :, :-1]], axis=3)
        return {"heat_maps": (outputs + mirrored) * 0.5}

    def _heat_maps(self, image: Tensor) -> Tensor:
        return self.final_conv(self.backbone(image)[0]).astype("float32")
