"""A class for a whole image: a backbone, and one linear layer on what it gives."""

from collections.abc import Sequence
from typing import ClassVar

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.backbones.vit import ViT
from ppcore.modeling.model import Model
from ppcore.structures import Batch
from ppcore.weights.class_rows import ClassRows


@register
class ImageClassifier(Model):
    """Gives an image one class.

    Args:
        backbone: Any backbone. Its last feature map is averaged, and a ViT adds its class token.
        num_classes: How many classes there are, which the data sets.
        dropout: The share of the features that is dropped in training.
        label_smoothing: The share of each label that is spread over all classes.
        backbone_lr: The backbone's share of the learning rate, when it is not frozen.
    """

    task = "ImageClassificationTask"
    feature_layer = "backbone"
    __inject__: ClassVar = ("backbone",)

    def __init__(
        self,
        backbone: nn.Layer,
        num_classes: int = 2,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        backbone_lr: float = 1.0,
    ) -> None:
        super().__init__()
        if not (0 <= dropout < 1 and 0 <= label_smoothing < 1):
            raise ValueError("dropout and label_smoothing must be from 0 to below 1.")
        if backbone_lr <= 0:
            raise ValueError("backbone_lr must be above 0. To hold the backbone still, set freeze: backbone.")
        self.backbone, self.label_smoothing = backbone, label_smoothing
        for parameter in backbone.parameters():
            parameter.optimize_attr["learning_rate"] *= backbone_lr
        width = backbone.out_shape[-1].channels * (2 if isinstance(backbone, ViT) else 1)
        self.dropout = nn.Dropout(dropout)
        # From zeros, the first steps pass no noise back into pretrained weights.
        self.classifier = nn.Linear(width, num_classes, nn.initializer.Constant(0.0))

    def features(self, image: Tensor) -> Tensor:
        """[B, D]: all that the classifier sees of each image."""
        if isinstance(self.backbone, ViT):
            tokens = self.backbone.encode(image)[0]
            return paddle.concat([tokens[:, 0], tokens[:, 1:].mean(axis=1)], axis=1)
        return F.adaptive_avg_pool2d(self.backbone(image)[-1], 1).flatten(1)

    def forward(self, batch: Batch) -> Tensor:
        """[B, C] logits, from the batch's `image`, or from its `features` if a run has cached them."""
        features = batch["features"] if "features" in batch else self.features(batch["image"])
        return self.classifier(self.dropout(features))

    def loss(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        count, share = outputs.shape[1], self.label_smoothing
        wanted = F.one_hot(batch["label"], count) * (1 - share) + share / count
        losses = F.cross_entropy(outputs, wanted, soft_label=True, reduction="none").flatten()
        return {"loss": (losses * batch["weight"] if "weight" in batch else losses).mean()}

    def decode(self, outputs: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {"logits": outputs}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return {"classifier.weight": ClassRows(1, class_names), "classifier.bias": ClassRows(0, class_names)}
