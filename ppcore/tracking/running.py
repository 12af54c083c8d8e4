"""Choosing a tracker, and running it over a stream's frames."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from ppcore.config import Config
from ppcore.config.loader import read_config
from ppcore.config.node import Node, Origin
from ppcore.config.overrides import Overrides, flag_origin
from ppcore.config.planner import Planner
from ppcore.config.registry import register_packages, registered
from ppcore.errors import UserError, did_you_mean, raise_together
from ppcore.media.frames import Frame
from ppcore.media.video import USUAL_FRAME_RATE
from ppcore.structures import Detections
from ppcore.tracking.base import Tracker

TrackerChoice: TypeAlias = str | Path | Config | Mapping[str, Any]
"""A tracker's name, a YAML file that chooses one, or its settings with the class as `name`."""

KEY = "tracker"
_DEFAULT = "QuickTracker"
_OWN_SCORES = "detector's scores"


def tracker_names() -> list[str]:
    register_packages("ppcore.tracking")
    return [name for name, cls in registered.items() if hasattr(cls, "update") and hasattr(cls, "memory")]


def is_tracker_file(choice: object) -> TypeGuard[str | Path]:
    return isinstance(choice, str | Path) and Path(choice).suffix.lower() in (".yml", ".yaml")


def build_tracker(
    choice: TrackerChoice | None = None, overrides: Overrides | None = None, base: Config | None = None
) -> Tracker:
    """Later wins: `base`, the choice, the overrides. Without a `tracker` key, its section chooses it."""
    names = tracker_names()
    config = Config(Node.of({}, Origin("")), "") if base is None else base
    if is_tracker_file(choice):
        choice = read_config(choice)
    if isinstance(choice, Config):
        config = config.overlaid(choice)
    elif choice is not None:
        config = config.override({KEY: choice}, flag_origin(KEY))
    config = config.with_overrides(overrides)

    named = config.get(KEY)
    if isinstance(named := named.get("name") if isinstance(named, dict) else named, str):
        _require_tracker(named, names, config.origin(KEY))

    planner, sections = Planner(config), [name for name in names if name in config]
    plan = planner.plan_key(KEY)
    if plan is None and len(sections) > 1 and not planner.faults:
        raise UserError(f"{config.origin(sections[1])}: {' and '.join(sections)} are set. Choose with {KEY}.")
    raise_together(planner.faults)
    plan = plan or planner.plan_class(registered[sections[0] if sections else _DEFAULT])
    _require_tracker(plan.cls.__name__, names, plan.origin)
    planner.account_for_unused(plan.origin)
    raise_together(planner.faults)
    return plan.build()


def _require_tracker(name: str, names: list[str], origin: Origin) -> None:
    if name not in names:
        hint = did_you_mean(name, names) or f" Choose from {', '.join(names)}."
        raise UserError(f"{origin}: {name} is no tracker.{hint}")


def tracked(
    frames: Iterable[Frame], tracker: Tracker, threshold: float, by_class: Mapping[str, float] | None = None
) -> Iterator[Frame]:
    """The frames, which come with their whole predictions, with their tracked objects in place of those."""
    tracker.reset(threshold)
    for frame in frames:
        found = _rescaled(frame.prediction, by_class, threshold) if by_class else frame.prediction
        if hasattr(tracker, "see"):
            tracker.see(frame.image, found)
        followed = tracker.update(found, time_of(frame))
        if by_class:
            followed = replace(followed, scores=followed.data.pop(_OWN_SCORES, followed.scores))
        yield replace(frame, prediction=followed)


def _rescaled(found: Detections, by_class: Mapping[str, float], threshold: float) -> Detections:
    """With each class's own threshold moved to the one that the tracker knows."""
    scores, labels = found.scores.copy(), np.array(found.labels, str)
    for name, own in by_class.items():
        its_knots, usual_knots = ([0, each, min(2 * each, 1)] for each in (own, threshold))
        scores[labels == name] = np.interp(scores[labels == name], its_knots, usual_knots)
    return replace(found, scores=scores, data={**found.data, _OWN_SCORES: found.scores})


def time_of(frame: Frame) -> float:
    """Still images are taken to come at the usual rate."""
    return frame.index / USUAL_FRAME_RATE if frame.time is None else frame.time
