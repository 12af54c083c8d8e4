"""How the settings of a detector that was trained on COCO follow from a training set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ppcore.config import register
from ppcore.data.detection.statistics import SetStatistics
from ppcore.tasks.detection.choices import MOST_ENLARGEMENT, MOST_SIZE, SMALL_OBJECT, DetectionRecipe, on_grid
from ppcore.tasks.recipe import Choice

_TRAINING_SIZES = "TrainReader.batch_transforms.BatchRandomResize.target_size"
_SCALES = (0.7, 0.8, 0.9, 1.0, 1.1, 1.2)  # of the size at which the model predicts


@register
@dataclass(frozen=True)
class FineTuneRecipe(DetectionRecipe):
    """Enlarges the input for small objects. It never shrinks it, as the weights know objects at that scale.

    Args:
        image_size: The config's own input size. One that is not a square's side is left as it is.
    """

    __shared__ = ("image_size",)

    image_size: int | Sequence[int] | None = None

    def choose_for_objects(self, stats: SetStatistics, own: Mapping[str, Any]) -> Iterator[Choice]:
        if not isinstance(usual := self.image_size, int):
            return
        size = usual
        if "image_size" not in own:
            size = on_grid(min(SMALL_OBJECT / stats.small, MOST_ENLARGEMENT * stats.long_side, MOST_SIZE))
            if size <= usual:
                return
            reason = f"the small objects would measure {stats.small * usual:.0f} px at the input"
            yield Choice({"image_size": size}, f"{reason} of {usual} px")
        sizes = sorted({on_grid(size * scale) for scale in _SCALES})
        yield Choice({_TRAINING_SIZES: sizes}, f"the model will predict at {size} px")
