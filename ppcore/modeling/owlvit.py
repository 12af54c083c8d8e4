"""OWL-ViT: a detector whose classes are phrases."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.modeling.backbones.vit import ViT
from ppcore.modeling.geometry import corners
from ppcore.modeling.model import Model
from ppcore.modeling.text.clip import ClipTextTower
from ppcore.ops.nms import NMS
from ppcore.processors.postprocess import DensePostProcess
from ppcore.structures import Array, Batch
from ppcore.weights.files import Weights

_TEXT = re.compile(r"^owlvit\.(text_model\.(?!embeddings\.position_ids)|(?=text_projection\.))")
_OF_PRETRAINING = ("owlvit.logit_scale", "owlvit.visual_projection.weight")


class PatchOutputs(NamedTuple):
    """A prediction for each of an image's N patches."""

    tokens: Tensor  # [B, N, D], from which the other two are read
    logits: Tensor  # [B, N, C]
    boxes: Tensor  # [B, N, 4] xyxy in the input's pixels


class PromptHead(nn.Layer):
    """Scores each token by its cosine with each prompt, shifted and scaled as the token itself says."""

    def __init__(self, width: int, prompt_width: int, count: int) -> None:
        super().__init__()
        self.dense0 = nn.Linear(width, prompt_width)
        self.logit_shift, self.logit_scale = nn.Linear(width, 1), nn.Linear(width, 1)
        self.prompts = self.create_parameter([prompt_width, count])

    def forward(self, tokens: Tensor) -> Tensor:
        embedded = self.dense0(tokens)
        cosines = paddle.matmul(embedded, self.prompts) / (
            embedded.square().sum(-1, keepdim=True).sqrt() + 1e-6
        )
        return (cosines + self.logit_shift(tokens)) * (F.elu(self.logit_scale(tokens)) + 1)


@register
class OwlViT(Model):
    """Each patch of a vision transformer gives one box, and a score for each prompt.

    Args:
        backbone: The vision transformer.
        text_tower: Encodes the prompts when the weights are loaded.
        nms: How duplicates are suppressed.
        prompt: The classes, each as `NAME` or `NAME=a description`. Unset, they are the data's.
        token_ids: The prompts as tokens, which the task fills in.
    """

    task = "PromptedDetectionTask"
    __inject__ = ("backbone", "text_tower", "nms")
    __shared__ = ("prompt",)
    free_axes: ClassVar[dict[str, dict[int, str]]] = {}

    def __init__(
        self,
        backbone: ViT = "ViT",
        text_tower: ClipTextTower = "ClipTextTower",
        nms: NMS = "MultiClassNMS",
        prompt: str | Sequence[str | int] = (),
        token_ids: Sequence[Sequence[int]] = (),
    ) -> None:
        super().__init__()
        width = backbone.width
        self.backbone, self.text_tower = backbone, text_tower
        self.prompt, self.token_ids = prompt, token_ids
        self.layer_norm = nn.LayerNorm(width)
        self.class_head = PromptHead(width, text_tower.width, max(len(token_ids), 1))
        self.box_head = nn.Sequential(
            ("dense0", nn.Linear(width, width)),
            ("gelu0", nn.GELU()),
            ("dense1", nn.Linear(width, width)),
            ("gelu1", nn.GELU()),
            ("dense2", nn.Linear(width, 4)),
        )
        self.postprocess = DensePostProcess(nms, clip=True)

    def forward(self, batch: Batch) -> PatchOutputs:
        tokens, rows, columns = self.backbone.encode(batch["image"])
        tokens = self.layer_norm(tokens[:, 1:] * tokens[:, :1])
        boxes = F.sigmoid(self.box_head(tokens) + paddle.to_tensor(_box_priors(rows, columns)))
        frame = np.array([columns, rows] * 2, np.float32) * self.backbone.out_shape[0].stride
        return PatchOutputs(tokens, self.class_head(tokens), corners(boxes) * paddle.to_tensor(frame))

    def decode(self, outputs: PatchOutputs, batch: Batch) -> dict[str, Tensor]:
        """`boxes` [B, N, 4], xyxy in the input's pixels, and `scores` [B, N, C]."""
        return {"boxes": outputs.boxes, "scores": F.sigmoid(outputs.logits)}

    def adapt_weights(self, weights: Weights) -> Weights:
        """The checkpoint, with the encoded prompts in place of its text tower."""
        text = {_TEXT.sub("", name): array for name, array in weights.tensors.items() if _TEXT.match(name)}
        if not text:
            raise UserError(f"{weights.path}: has no text tower. Name an OWL-ViT checkpoint of transformers.")
        kept = {
            name: array
            for name, array in weights.tensors.items()
            if not (_TEXT.match(name) or name in _OF_PRETRAINING)
        }
        prompts = self.text_tower.encode(self.token_ids, replace(weights, tensors=text))
        return replace(weights, tensors={**kept, "class_head.prompts": prompts.T})


def _box_priors(rows: int, columns: int) -> Array:
    """[N, 4] logits of (cx, cy, w, h): a box of one patch's size, around that patch's far corner."""
    y, x = np.mgrid[1 : rows + 1, 1 : columns + 1].reshape(2, -1)
    shares = np.stack([x, y, np.ones_like(x), np.ones_like(y)], axis=1) / ([columns, rows] * 2)
    return (np.log(shares + 1e-4) - np.log1p(1e-4 - shares)).astype(np.float32)
