"""Keypoints: a guess from the object's centre, and a heat map for each point that makes it exact."""

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assignment
from ppcore.modeling.geometry import centre_size, gather_rows
from ppcore.modeling.heads.quick_branch import (
    ShapeBranch,
    ShapeOutputs,
    bilinear_weights,
    conv_relu,
    predictor,
    weighted_mean,
)
from ppcore.ops.nms import MultiClassNMS
from ppcore.processors.shapes import KeypointPostProcess
from ppcore.structures import Batch, ShapeSpec

_PLACE_WEIGHT, _SEEN_WEIGHT, _HEAT_WEIGHT = 1.5, 0.5, 0.4
_WINDOW = 0.6  # the deviation, as a share of a box's side, of the area in which a point must stand out


@register
class KeypointBranch(ShapeBranch):
    """Predicts each object's keypoints, and whether each is there.

    Args:
        num_keypoints: How many points an object has.
    """

    __shared__ = ("num_keypoints",)
    predicts = "keypoints"

    def __init__(self, input_shape: Sequence[ShapeSpec], num_keypoints: int = 17) -> None:
        if num_keypoints < 1:
            raise ValueError("num_keypoints must be at least 1.")
        width = input_shape[0].channels
        maps = nn.Sequential(
            conv_relu(width, width), conv_relu(width, width), predictor(width, num_keypoints)
        )
        super().__init__(width, 3 * num_keypoints, maps)
        self.stride = input_shape[0].stride

    def loss(
        self, outputs: ShapeOutputs, boxes: Tensor, found: Assignment, batch: Batch
    ) -> dict[str, Tensor]:
        assert outputs.maps is not None
        points, marks = batch["gt_keypoints"].split([2, 1], axis=3)
        is_marked = (marks.squeeze(3) > 0).astype("float32")  # [B, M, K], hidden points too
        centre, size = centre_size(batch["gt_bbox"]).unsqueeze(2).split(2, axis=3)
        size = size.clip(min=1)

        codes = gather_rows(outputs.codes, found.anchors).reshape([0, 0, -1, 3])
        offsets, logits = codes.split([2, 1], axis=3)
        misfit = (offsets - gather_rows((points - centre) / size, found.objects)).abs().sum(axis=3)
        wanted, positive = gather_rows(is_marked, found.objects), found.positive.unsqueeze(2)
        entropy = F.binary_cross_entropy_with_logits(logits.squeeze(3), wanted, reduction="none")
        surprise = _surprise(outputs.maps, points / self.stride, centre / self.stride, size / self.stride)
        return {
            "loss_keypoint": _PLACE_WEIGHT * weighted_mean(misfit, wanted * positive),
            # An object with no point at all was left unlabelled, and says nothing of which are missing.
            "loss_seen": _SEEN_WEIGHT
            * weighted_mean(entropy.mean(axis=2), found.positive * wanted.max(axis=2)),
            "loss_heat": _HEAT_WEIGHT * weighted_mean(surprise, is_marked),
        }

    def postprocess(self, nms: MultiClassNMS) -> KeypointPostProcess:
        return KeypointPostProcess(nms, self.stride)


def _surprise(maps: Tensor, points: Tensor, centre: Tensor, size: Tensor) -> Tensor:
    """The [B, M, K] cross-entropy of each point's place, among the cells around its object. All in cells."""
    maps = maps - maps.max(axis=[2, 3], keepdim=True).detach()
    at_point, around = [], []
    for axis, count in enumerate((maps.shape[3], maps.shape[2])):
        at_point.append(bilinear_weights(points[..., axis].transpose([0, 2, 1]), count))  # [B, K, M, count]
        away = (paddle.arange(count, dtype="float32") + 0.5 - centre[..., axis]) / (
            _WINDOW * size[..., axis] + 1
        )
        around.append((-0.5 * away.square()).exp().unsqueeze(1))  # [B, 1, M, count]
    heat = ((at_point[1] @ maps) * at_point[0]).sum(axis=3)
    total = ((around[1] @ maps.exp()) * around[0]).sum(axis=3)
    return ((total + 1e-20).log() - heat).transpose([0, 2, 1])
