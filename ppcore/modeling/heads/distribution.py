"""What PP-YOLOE's and PicoDet's heads share: each side of a box is a distribution over distances."""

from collections.abc import Sequence
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.modeling.assigners.dense import Assigner, Assignment
from ppcore.modeling.geometry import AnchorGrid, anchor_grid, boxes_around, gather_rows, side_distances
from ppcore.modeling.layers import flatten_levels
from ppcore.modeling.losses.ignore_regions import without_ignored
from ppcore.ops.nms import NMS
from ppcore.processors.postprocess import DensePostProcess
from ppcore.structures import Batch


class DistributionOutputs(NamedTuple):
    """One prediction for each of the L anchor points."""

    scores: Tensor  # [B, L, C] from 0 to 1
    sides: Tensor  # [B, L, 4, bins] logits of the left, top, right and bottom distances, in strides
    grid: AnchorGrid
    auxiliary: tuple[Tensor, Tensor] | None = None  # a second head's scores and sides, in training


class Positives(NamedTuple):
    """An assignment's slots, with lengths in each anchor's own strides."""

    assignment: Assignment
    sides: Tensor  # [B, P, 4, bins] predicted logits
    boxes: Tensor  # [B, P, 4] predicted
    target_distances: Tensor  # [B, P, 4] counted from the first bin
    target_boxes: Tensor  # [B, P, 4]


class DistributionHead(nn.Layer):
    """A subclass supplies each level's two maps, the bins' values, and the loss terms."""

    first_bin = 0  # the distance that it stands for

    def __init__(
        self,
        levels: Sequence[int],
        strides: Sequence[int],
        cell_offset: float,
        grid_cell_scale: float,
        assigners: tuple[Assigner, Assigner],
        switch_epoch: int,
        nms: NMS,
    ) -> None:
        super().__init__()
        self.levels, self.strides = levels, strides
        self.cell_offset, self.grid_cell_scale = cell_offset, grid_cell_scale
        self.assigners, self.switch_epoch = assigners, switch_epoch
        self.postprocess = DensePostProcess(nms)

    def predict_level(self, index: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        """Class scores [B, C, H, W] from 0 to 1, and side logits [B, 4 * bins, H, W]."""
        raise NotImplementedError

    def bin_distances(self) -> Tensor:
        """[bins] the distance, in strides, that each bin stands for."""
        raise NotImplementedError

    def forward(self, features: Sequence[Tensor]) -> DistributionOutputs:
        chosen = [features[level] for level in self.levels]
        maps = [self.predict_level(index, chosen[index]) for index in range(len(chosen))]
        scores = flatten_levels([pair[0] for pair in maps]).astype("float32")
        sides = flatten_levels([pair[1] for pair in maps]).astype("float32")
        points, strides, counts, _ = anchor_grid(chosen, self.strides, self.cell_offset)
        grid = AnchorGrid(points, strides, counts, self.grid_cell_scale)
        return DistributionOutputs(scores, sides.reshape([0, 0, 4, self.bin_distances().shape[0]]), grid)

    def decode(self, outputs: DistributionOutputs, batch: Batch) -> dict[str, Tensor]:
        return {"boxes": self._boxes(outputs), "scores": outputs.scores}

    def assign(self, outputs: DistributionOutputs, batch: Batch) -> Assignment:
        """Assign objects to anchors, by this epoch's assigner."""
        assigner = self.assigners[0 if batch["epoch"] < self.switch_epoch else 1]
        with paddle.no_grad():
            return assigner(outputs.scores, self._boxes(outputs), outputs.grid, batch)

    def positives(self, outputs: DistributionOutputs, assignment: Assignment, margin: float) -> Positives:
        """The assigned anchors' boxes and targets. Target distances stay `margin` short of the last bin."""
        grid = outputs.grid
        strides = F.embedding(assignment.anchors, grid.strides)
        points = F.embedding(assignment.anchors, grid.points) / strides
        sides, targets = gather_rows(outputs.sides, assignment.anchors), assignment.boxes / strides
        distances = (side_distances(points, targets) - self.first_bin).clip(0, sides.shape[3] - 1 - margin)
        return Positives(assignment, sides, boxes_around(points, self._expected(sides)), distances, targets)

    def taught_scores(self, outputs: DistributionOutputs, assignment: Assignment, batch: Batch) -> Tensor:
        """The scores for the class loss."""
        anchors, positive = assignment.anchors, assignment.positive
        return without_ignored(outputs.scores, lambda: self._boxes(outputs), anchors, positive, batch)

    def _boxes(self, outputs: DistributionOutputs) -> Tensor:
        return boxes_around(outputs.grid.points, self._expected(outputs.sides) * outputs.grid.strides)

    def _expected(self, sides: Tensor) -> Tensor:
        return paddle.matmul(F.softmax(sides), self.bin_distances().unsqueeze(1)).squeeze(3).astype("float32")
