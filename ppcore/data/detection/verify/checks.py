"""The checks that need more than one source, or the size at which a model sees the images."""

from collections.abc import Mapping

import numpy as np

from ppcore.config.plan import Plan
from ppcore.data.checking.checked import CheckedSet, with_classes
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.classes import ClassChanges
from ppcore.data.dataset import LabelledImages
from ppcore.data.detection.combining import with_changes
from ppcore.data.detection.labelled import DetectionSource, LabelledFolder
from ppcore.data.splits.images import compare_splits
from ppcore.processors.transforms import Resize
from ppcore.structures import Array

SMALLEST_SIDE = 4  # pixels at the input size: half a cell of the finest usual feature map


def check_sources(sources: Mapping[str, DetectionSource], changes: ClassChanges) -> CheckedSet:
    """A config's sources, by split, as one set with one class list."""
    first, *others = sources.values()
    if isinstance(first, LabelledFolder) and all(getattr(s, "path", None) == first.path for s in others):
        return with_changes(first.check(), changes)
    parts = {name: source.check() for name, source in sources.items()}
    problems = Problems(*(problem for part in parts.values() for problem in part.problems))
    splits = {}
    for name, part in parts.items():
        if not part.problems.has_errors:
            splits[name] = part.split(sources[name].split)
    names = list(dict.fromkeys(name for split in splits.values() for name in split.class_names))
    main = next(iter(parts.values()))
    splits = {name: with_classes(split, names, main.root) for name, split in splits.items()}
    probes = {path: probe for part in parts.values() for path, probe in part.probes().items()}
    compare_splits(splits, probes, problems)
    return with_changes(CheckedSet(main.root, main.format, splits, problems, lambda: probes), changes)


def input_resize(reader: Plan) -> Resize | None:
    """How a reader sizes its images; of several random sizes, the middle one."""
    plan = next((plan for plan in [*reader.walk()][::-1] if "target_size" in plan.arguments), None)
    if plan is None:
        return None
    size = plan.arguments["target_size"]
    if plan.cls is not Resize and not isinstance(size, int) and plan.arguments.get("random_size", True):
        size = sorted(size, key=np.prod)[len(size) // 2]
    return Resize(size, plan.arguments.get("keep_ratio", False))


def input_sizes(dataset: LabelledImages, resize: Resize | None) -> Array:
    """The (width, height) of every box, image after image, as the model sees it: [N, 2]."""
    frames = [(image.height, image.width) for image in dataset.images]
    scale_of = {
        frame: np.divide(resize.size_for(*frame) if resize else frame, frame) for frame in set(frames)
    }
    scales = np.array([scale_of[frame] for frame in frames])[:, ::-1]
    boxes = np.concatenate([image.boxes for image in dataset.images])
    return (boxes[:, 2:] - boxes[:, :2]) * scales.repeat(
        [len(image.boxes) for image in dataset.images], axis=0
    )


def check_levels(checked: CheckedSet) -> None:
    """For a reader that does not stretch deep images."""
    for path, probe in checked.probes().items():
        if probe.facts.is_flat:
            checked.problems.add(Cause.FLAT_IMAGE, path)


def check_box_sizes(dataset: LabelledImages, resize: Resize | None, problems: Problems) -> None:
    sizes = input_sizes(dataset, resize)
    owners = np.arange(len(dataset)).repeat([len(image.boxes) for image in dataset.images])
    at = f" at input size {resize.target_size}" if resize else ""
    for index in np.flatnonzero(sizes.min(axis=1) < SMALLEST_SIDE):
        width, height = sizes[index]
        problems.add(
            Cause.SMALL_BOXES, f"{dataset.images[owners[index]].path}: {width:.1f}x{height:.1f} pixels{at}"
        )
