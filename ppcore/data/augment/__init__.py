"""Random changes to training samples."""

from ppcore.data.augment.base import Augmentation, Context
from ppcore.ops.labels import labels_of, move_labels, store_labels
from ppcore.structures import Affine

__all__ = ["Affine", "Augmentation", "Context", "labels_of", "move_labels", "store_labels"]
