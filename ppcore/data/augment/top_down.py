"""For top-down keypoint models: random changes to an object's window, and the heat maps to be learnt."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability
from ppcore.errors import UserError
from ppcore.processors.top_down import STRIDE, Window
from ppcore.structures import Array, Sample

_HALF_BODY_CONTEXT = 1.5
_UPPER_BODY_SHARE = 0.7
_REACH = 3  # of a peak, in its deviations


def _window_of(sample: Sample, step: object) -> Window:
    if "window" not in sample:
        raise UserError(f"{type(step).__name__} is for top-down keypoint models, before their TopDownAffine.")
    return sample["window"]


@register
@dataclass(frozen=True)
class TopDownRandomFlip(Augmentation):
    """Mirror the window, unless nothing says which keypoints that would swap.

    Args:
        flip_prob: The chance of that.
    """

    lazy = True

    flip_prob: float = 0.5

    def __post_init__(self) -> None:
        check_probability("flip_prob", self.flip_prob)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        is_mirrored = context.rng.random() < self.flip_prob and not sample.get("is_sided")
        return sample | {"window": _window_of(sample, self)._replace(is_mirrored=is_mirrored)}


@register
@dataclass(frozen=True)
class TopDownRandomShiftBboxCenter(Augmentation):
    """Move the window, as a detector's box would be off.

    Args:
        shift_factor: The most that it moves, as a share of its size.
        shift_prob: The chance that it moves at all.
    """

    lazy = True

    shift_factor: float = 0.16
    shift_prob: float = 0.3

    def __post_init__(self) -> None:
        check_probability("shift_prob", self.shift_prob)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        window, rng = _window_of(sample, self), context.rng
        across, down = rng.uniform(-1, 1, 2) * self.shift_factor * (rng.random() < self.shift_prob)
        moved = window._replace(x=window.x + across * window.width, y=window.y + down * window.height)
        return sample | {"window": moved}


@register
@dataclass(frozen=True)
class TopDownGetRandomScaleRotation(Augmentation):
    """Zoom and turn the window, each by a normal draw.

    Args:
        rot_factor: The turn's deviation in degrees. It is at most twice that.
        scale_factor: The deviation of the window's size, as a share. It is at most that.
        rot_prob: The chance of a turn.
    """

    lazy = True

    rot_factor: float = 40
    scale_factor: float = 0.5
    rot_prob: float = 0.6

    def __post_init__(self) -> None:
        check_probability("rot_prob", self.rot_prob)
        if not 0 <= self.scale_factor < 1:
            raise ValueError(f"the scale's deviation is {self.scale_factor}. Give one from 0 to below 1.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        zoom, turn = context.rng.standard_normal(2).clip([-1, -2], [1, 2]).tolist()
        degrees = turn * self.rot_factor * (context.rng.random() < self.rot_prob)
        window = _window_of(sample, self).scaled(1 + zoom * self.scale_factor)
        return sample | {"window": window._replace(degrees=degrees)}


@register
@dataclass(frozen=True)
class RandomFlipHalfBodyTransform(Augmentation):
    """Perhaps narrow the window to one half of the body, and then zoom, turn and mirror it.

    Args:
        upper_body_ids: The keypoints of the upper half.
        scale: The deviation of the window's size, as a share.
        rot: The turn's deviation in degrees.
        num_joints_half_body: Only an object with more labelled points than this is halved.
        prob_half_body: The chance of that.
        flip: Mirror half of the windows.
        rot_prob: The chance of a turn.
    """

    lazy = True

    upper_body_ids: Sequence[int]
    scale: float = 0.35
    rot: float = 40
    num_joints_half_body: int = 8
    prob_half_body: float = 0.3
    flip: bool = True
    rot_prob: float = 0.6

    def __post_init__(self) -> None:
        check_probability("prob_half_body", self.prob_half_body)
        self._steps()

    def _steps(self) -> tuple[Augmentation, ...]:
        return TopDownGetRandomScaleRotation(self.rot, self.scale, self.rot_prob), TopDownRandomFlip(
            self.flip / 2
        )

    def __call__(self, sample: Sample, context: Context) -> Sample:
        _window_of(sample, self)
        (points,), rng = sample["gt_keypoints"], context.rng
        is_labelled, is_upper = points[:, 2] > 0, np.isin(np.arange(len(points)), self.upper_body_ids)
        if is_labelled.sum() > self.num_joints_half_body and rng.random() < self.prob_half_body:
            half = points[is_labelled & (is_upper == (rng.random() < _UPPER_BODY_SHARE)), :2]
            if len(half) > 2:
                window = Window.around(np.append(half.min(axis=0), half.max(axis=0)), _HALF_BODY_CONTEXT)
                sample = sample | {"window": window}
        for step in self._steps():
            sample = step(sample, context)
        return sample


@register
@dataclass(frozen=True)
class AugmentationbyInformantionDropping(Augmentation):
    """Hide keypoints under black discs, so that the model learns to infer them from the rest.

    Args:
        prob_cutout: The chance of that.
        offset_factor: The deviation of a disc's centre from its point, as a share of the window's width.
        num_patch: Discs in an image.
    """

    prob_cutout: float = 0.0
    offset_factor: float = 0.2
    num_patch: int = 1

    def __post_init__(self) -> None:
        check_probability("prob_cutout", self.prob_cutout)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        width, rng, (points,) = _window_of(sample, self).width, context.rng, sample["gt_keypoints"]
        for _ in range(self.num_patch * (rng.random() < self.prob_cutout)):
            centre = (
                rng.choice(points[points[:, 2] > 0, :2]) + rng.normal(size=2) * self.offset_factor * width
            )
            radius = round(rng.uniform(0.1, 0.2) * width)
            cv2.circle(sample["image"], centre.round().astype(int).tolist(), radius, (0, 0, 0), cv2.FILLED)
        return sample


@register
@dataclass(frozen=True)
class ToHeatmapsTopDown(Augmentation):
    """Give each keypoint a heat map, with a Gaussian peak on its nearest cell.

    Args:
        sigma: The peak's deviation, in cells.
    """

    lazy = True

    sigma: float = 2

    def __post_init__(self) -> None:
        if self.sigma <= 0:
            raise ValueError(f"sigma is {self.sigma}. It must be above 0.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        if "to_photo" not in sample:
            raise UserError(f"{type(self).__name__} needs the crop. List TopDownAffine before it.")
        (points,), extent = sample["gt_keypoints"], sample["im_shape"][::-1] // STRIDE
        centres, reach = self._centres(points[:, :2] / STRIDE), _REACH * self.sigma
        is_near = (np.trunc(centres - reach) < extent) & (np.trunc(centres + reach + 1) >= 0)
        is_taught = (is_near.all(axis=1) & (points[:, 2] > 0)).astype(np.float32)
        across, down = (self._bell(np.arange(extent[axis]) - centres[:, axis, None]) for axis in (0, 1))
        maps = (down * is_taught[:, None])[:, :, None] * across[:, None]
        return sample | {"gt_heat_maps": maps.astype(np.float32), "gt_is_taught": is_taught}

    def _centres(self, places: Array) -> Array:
        return np.trunc(places + 0.5)

    def _bell(self, distances: Array) -> Array:
        return np.exp(-((distances / self.sigma) ** 2) / 2) * (np.abs(distances) <= self._cut_off)

    @property
    def _cut_off(self) -> float:
        return _REACH * self.sigma


@register
@dataclass(frozen=True)
class ToHeatmapsTopDown_DARK(ToHeatmapsTopDown):
    """Give each keypoint a heat map, with a Gaussian peak on its very place."""

    def _centres(self, places: Array) -> Array:
        return places

    @property
    def _cut_off(self) -> float:
        return (
            4 * _REACH * self.sigma
        )  # farther out, float32 would have only subnormal numbers, which are slow
