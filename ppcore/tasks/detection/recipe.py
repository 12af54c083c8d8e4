"""How the quick detectors' settings follow from a training set."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.detection.statistics import SetStatistics
from ppcore.tasks.detection.choices import MOST_ENLARGEMENT, MOST_SIZE, SMALL_OBJECT, DetectionRecipe, on_grid
from ppcore.tasks.recipe import Choice

# Lengths are pixels at the network's input.
_TINY_OBJECT = 16  # under two cells at stride 8
_LEAST_SIZE, _TILE = 384, 640
_LEAST_CROP, _MOST_CROP = 192, 416
_CROP_OVER_OBJECT, _SNUG_CROP_OVER_OBJECT = 1.6, 1.05
_WIDE_SPREAD = 0.5

# A step's cost is counted in pixels that pass through the usual network.
_BUDGET = 345e6  # times the fourth root of the number of images
_PIXELS_A_MINUTE = 100e6  # on two cores; the clock, not this, decides when a timed run ends
_STEP_OVERHEAD = 100**2
_THAWED_STAGE_COST, _FINE_LEVEL_COST = 0.3, 0.6
_EFFORT_TO_THAW = 3
_SIZE_POWER = 0.2  # of the effort; the rest of it goes into steps
_LEAST_ZOOM, _MOST_ZOOM = 0.7, 2.0
_LEAST_EPOCHS, _MOST_EPOCHS = 16, 150


@register
@dataclass(frozen=True)
class QuickRecipe(DetectionRecipe):
    """Chooses the input size, the augmentation, the layers that learn and the run's length from the data.

    Args:
        effort: A factor on the run's length. `minutes` takes its place, and changes the input size too.
        step_cost: How many times as long as `quick`'s a step takes. `minutes` buys that much less effort.
    """

    thawing = ("Detector.frozen_stride", 0)

    effort: float = 1.0
    step_cost: float = 1.0

    def __post_init__(self) -> None:
        for name in ("effort", "step_cost"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be above 0.")

    def choose_for_objects(self, stats: SetStatistics, own: Mapping[str, Any]) -> Iterator[Choice]:
        minutes = own.get("minutes")
        usual_minutes = self.step_cost * _budget(stats.images) / _PIXELS_A_MINUTE
        effort = minutes / usual_minutes if minutes else self.effort
        fit = _Fit(stats, own, effort)
        return chain(fit.sizes(), fit.network(), fit.augmentation(), fit.length())


class _Fit:
    def __init__(self, stats: SetStatistics, own: Mapping[str, Any], effort: float) -> None:
        self.stats, self.own, self.effort = stats, own, effort
        zoom = min(max(effort**_SIZE_POWER, _LEAST_ZOOM), _MOST_ZOOM) if own.get("minutes") else 1
        wanted = max(SMALL_OBJECT * max(zoom, 1) / stats.small, min(zoom * _LEAST_SIZE, stats.long_side))
        self.long_side = on_grid(min(wanted, MOST_ENLARGEMENT * stats.long_side))
        self.tile = own.get("tiles", 0)
        if self.long_side > MOST_SIZE and not own.keys() & {"tiles", "Resize.target_size"}:
            self.tile = round(_TILE * stats.long_side / self.long_side)
        if not self.tile or "image_size" in own:
            self.long_side = int(np.max(own.get("image_size", min(self.long_side, MOST_SIZE))))
        self.small, self.large = stats.small * self.long_side, stats.large * self.long_side
        self.fills_photos = self.large > self.long_side / 2
        is_snug = self.fills_photos and stats.spread > _WIDE_SPREAD
        room = (_SNUG_CROP_OVER_OBJECT if is_snug else _CROP_OVER_OBJECT) * self.large
        crop = min(max(room, _LEAST_CROP), zoom * _MOST_CROP, self.long_side)
        self.crop = own.get("crop_size", on_grid(crop))
        self.is_whole = self.fills_photos and self.crop >= self.long_side
        self.has_fine_level = self.small < _TINY_OBJECT
        self.is_thawed = effort >= _EFFORT_TO_THAW

    def sizes(self) -> Iterator[Choice]:
        native = self.stats.long_side
        scaled = f"the small objects measure {self.stats.small * native:.0f} px in photos of {native} px"
        scaled += f", and {self.small:.0f} px at the input"
        if self.tile:
            settings = {
                "image_size": on_grid(self.tile * self.long_side / native),
                "tiles": self.tile,
                "TrainReader.sample_transforms.Resize.target_size": self.long_side,
            }
            yield Choice(settings, f"{scaled}, so they are seen in tiles")
        else:
            yield Choice({"image_size": self.long_side}, scaled)
        if native >= 2 * self.long_side:
            shrinking = f"photos shrink {native / self.long_side:.1f} times, so each pixel must be an average"
            yield Choice({"interpolation": cv2.INTER_AREA}, shrinking)
        yield Choice({"crop_size": self.crop}, f"the large objects are {self.large:.0f} px long at the input")

    def network(self) -> Iterator[Choice]:
        if self.has_fine_level:
            # With masks, the neck has that level in any case, but no boxes on it.
            key = "PointHead.min_stride" if self.own.get("shape") == "mask" else "LightFPN.min_stride"
            yield Choice({key: 4}, "the small objects need a level at stride 4")
        if self.own.get("pretrain_weights", "") is None:
            settings = {"Detector.frozen_stride": 0, "Detector.freeze_norm": False, "Detector.backbone_lr": 1}
            yield Choice(settings, "with no pretrained weights, every stage must learn")
        elif self.is_thawed:
            yield Choice({"Detector.frozen_stride": 0}, "there is time for every stage to learn")
        if self.stats.crowd > 50:
            most = 100 * math.ceil(self.stats.crowd / 50)
            settings = {"MultiClassNMS.keep_top_k": most, "PointHead.nms.nms_top_k": 10 * most}
            yield Choice(settings, f"the fullest image has {self.stats.crowd} objects")

    def augmentation(self) -> Iterator[Choice]:
        spread = self.stats.spread
        reach = math.exp(min(max(0.7 * spread, 0.15), 0.2 if self.is_whole else 0.5))
        close_up = 0 if self.is_whole else round(min(max(spread - 0.4, 0), 0.25), 2)
        settings = {"Collage.scale": [round(1 / reach, 2), round(reach, 2)], "Collage.close_up": close_up}
        yield Choice(settings, f"within a class, sizes vary by a factor of {math.exp(spread):.1f}")
        if self.own.get("shape") == "mask" and spread > _WIDE_SPREAD and not self.is_whole:
            yield Choice({"CopyPaste.prob": 0.6}, "objects come in all sizes, so small copies are plausible")
        if self.is_whole:
            yield Choice({"Collage.prob": 0}, "objects fill their photos, so each is shown whole")
        elif self.fills_photos:
            yield Choice({"Collage.prob": 0.5}, "large objects must shrink to fit a collage's parts")
        if self.stats.lies_any_way:
            yield Choice({"RandomTurn.prob": 0.75}, "the objects point in every direction")

    def length(self) -> Iterator[Choice]:
        if "max_iters" in self.own or self.own.get("minutes"):
            return
        images = self.stats.images
        depth = 1 + _THAWED_STAGE_COST * self.is_thawed + _FINE_LEVEL_COST * self.has_fine_level
        passes = _budget(images) / (depth * self.crop**2 + _STEP_OVERHEAD) / images
        epochs = max(round(self.effort * min(max(passes, _LEAST_EPOCHS), _MOST_EPOCHS)), 1)
        yield Choice({"epoch": epochs}, f"there are {images} images, and smaller crops allow more passes")


def _budget(images: int) -> float:
    return _BUDGET * images**0.25
