"""A whole line recogniser."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.data.ocr.dictionary import read_dictionary
from ppcore.errors import UserError
from ppcore.modeling.model import Model
from ppcore.modeling.ocr.ctc import CTCHead, ctc_loss
from ppcore.modeling.ocr.necks import as_sequence
from ppcore.modeling.ocr.sar import SARHead
from ppcore.structures import Array, Batch
from ppcore.weights.files import Weights

log = logging.getLogger(__name__)


@register
class MultiHead(nn.Layer):
    """PP-OCRv3's two heads on one backbone.

    Args:
        sar_head: Reads the backbone's map.
        ctc_encoder: The neck of the CTC head.
        ctc_head: Reads that neck's sequence.
    """

    __inject__ = ("sar_head", "ctc_encoder", "ctc_head")

    def __init__(self, sar_head: SARHead, ctc_encoder: nn.Layer, ctc_head: CTCHead) -> None:
        super().__init__()
        self.ctc_encoder, self.ctc_head, self.sar_head = ctc_encoder, ctc_head, sar_head

    def forward(self, features: Tensor, batch: Batch) -> dict[str, Tensor]:
        logits = {"ctc": self.ctc_head(self.ctc_encoder(features))}
        if "label" in batch:
            logits["sar"] = self.sar_head(features, batch["valid_ratio"], batch["label"])
        return logits


@register
class LineRecognizer(Model):
    """Reads the text in an image of one line.

    Args:
        backbone: Reduces the line to a map of height 1.
        neck: Makes a sequence of it, for a `CTCHead`. A `MultiHead` has its own.
        head: `CTCHead` or `MultiHead`.
        loss_weights: The weights of the `ctc` and `sar` losses, each 1 if unset.
        decoder: The head that evaluation and prediction use. Only `ctc` is exported.
        pretrain_dictionary: The dictionary of `pretrain_weights` from PaddleOCR, if it is not this model's.
    """

    task = "LineRecognitionTask"
    __inject__ = ("backbone", "neck", "head")
    __shared__ = ("decoder", "pretrain_dictionary")
    free_axes: ClassVar = {"image": {3: "width"}, "probabilities": {1: "steps"}}

    def __init__(
        self,
        backbone: nn.Layer,
        head: CTCHead | MultiHead,
        neck: nn.Layer | None = None,
        loss_weights: Mapping[Literal["ctc", "sar"], float] | None = None,
        decoder: Literal["ctc", "sar"] = "ctc",
        pretrain_dictionary: Path | None = None,
    ) -> None:
        super().__init__()
        if isinstance(head, MultiHead) and neck is not None:
            raise ValueError("a MultiHead has its own neck, as ctc_encoder. Set neck to null.")
        if isinstance(head, CTCHead) and (decoder == "sar" or "sar" in (loss_weights or {})):
            raise ValueError("decoder and loss_weights can name sar only with a MultiHead.")
        self.backbone, self.neck, self.head = backbone, neck, head
        self.loss_weights = {"ctc": 1.0, "sar": 1.0, **(loss_weights or {})}
        self.decoder, self.pretrain_dictionary = decoder, pretrain_dictionary

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """`features` [B, C, 1, T] and `ctc` logits [B, T, N]; given labels, any `sar` logits too."""
        features = self.backbone(batch["image"])
        if features.shape[2] != 1:
            raise UserError(
                f"Lines {batch['image'].shape[2]} pixels high leave the backbone {features.shape[2]} high, "
                "not 1. Change the height in RecResizeImg.image_shape: most models take 32 or 48."
            )
        if isinstance(self.head, MultiHead):
            return {"features": features, **self.head(features, batch)}
        steps = as_sequence(features) if self.neck is None else self.neck(features)
        return {"features": features, "ctc": self.head(steps)}

    def loss(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        terms = {"loss_ctc": self.loss_weights["ctc"] * ctc_loss(outputs["ctc"], batch["label"])}
        if isinstance(self.head, MultiHead):
            terms["loss_sar"] = self.loss_weights["sar"] * self.head.sar_head.loss(
                outputs["sar"], batch["label"]
            )
        return terms | {"loss": paddle.add_n(list(terms.values()))}

    def decode(self, outputs: dict[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if self.decoder == "ctc":
            return {"probabilities": F.softmax(outputs["ctc"])}
        if not paddle.in_dynamic_mode():
            raise UserError("Only the CTC branch is exported. Pass -o decoder=ctc.")
        return {"sar_probabilities": self.head.sar_head.read(outputs["features"], batch["valid_ratio"])}

    def adapt_weights(self, weights: Weights) -> Weights:
        """Take the student out of a file that holds several models, and name the file's characters."""
        tensors = weights.tensors
        members = dict.fromkeys(
            name.partition(".")[0] for name in tensors if name.split(".")[1:2] == ["backbone"]
        )
        if members:
            prefix = f"{'Student' if 'Student' in members else next(iter(members))}."
            log.info(
                "%s holds %s. The tensors of %s are used.", weights.path, " and ".join(members), prefix[:-1]
            )
            tensors = {
                name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)
            }
        return self.with_characters(replace(weights, tensors=tensors))

    def with_characters(self, weights: Weights) -> Weights:
        """PaddleOCR's files do not say what their rows stand for, so `pretrain_dictionary` must."""
        rows, own_rows = _ctc_classes(weights.tensors), _ctc_classes(self.state_dict())
        if "facts" in weights.description or rows is None:
            return weights
        characters = []
        if self.pretrain_dictionary:
            characters = read_dictionary(self.pretrain_dictionary)
            if rows - len(characters) not in (1, 2):
                raise UserError(
                    f"{self.pretrain_dictionary}: has {len(characters)} characters, but {weights.path} has "
                    f"{rows} classes. Set pretrain_dictionary to the one that it was trained with."
                )
            characters += [" "] * (rows - len(characters) - 1)
        elif rows != own_rows:
            log.warning(
                "%s has %d classes, and this model %d. Check the dictionary and use_space_char. To fine-tune "
                "and keep what it knows of each character, name its own with -o pretrain_dictionary=FILE.",
                *(weights.path, rows, own_rows),
            )
        return replace(weights, description={"facts": {"class_names": characters}})


def _ctc_classes(tensors: Mapping[str, Array | Tensor]) -> int | None:
    biases = (array for name, array in tensors.items() if name.endswith(("head.fc.bias", "head.fc2.bias")))
    return next((bias.shape[0] for bias in biases), None)
