"""Keeping what a head knows about a class when it is fine-tuned on another list of classes.

A layer takes part by defining `class_rows(class_names)`. It returns, for each of its tensors that
depends on the classes, the axis that does and a label for each row along it. Rows carry over
wherever the old and the new labels are equal.
"""

import logging
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from paddle import nn

from ppcore.structures import Array

log = logging.getLogger(__name__)

COCO_CATEGORY_IDS = tuple(sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
COCO_CLASSES = tuple(
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,"  # noqa: SIM905
    "parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,"
    "handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,"
    "surfboard,tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,"
    "broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,potted plant,bed,dining table,toilet,tv,laptop,"
    "mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,book,clock,vase,scissors,"
    "teddy bear,hair drier,toothbrush".split(",")
)
VOC_CLASSES = tuple(
    "aeroplane,bicycle,bird,boat,bottle,bus,car,cat,chair,cow,diningtable,dog,horse,motorbike,person,"  # noqa: SIM905
    "pottedplant,sheep,sofa,train,tvmonitor".split(",")
)


class ClassRows(NamedTuple):
    """The meaning of each row of a tensor along one axis."""

    axis: int
    labels: Sequence[Hashable]


def keep_matching_classes(
    tensors: Mapping[str, Array], model: nn.Layer, old_names: Sequence[str] | None, new_names: Sequence[str]
) -> tuple[dict[str, Array], list[str]]:
    """Refit a checkpoint's class-dependent tensors to the model, and name the classes that were kept.

    Names match whatever their case, spaces and punctuation. Rows of new classes keep the model's
    initial values. A checkpoint without `old_names` is taken to have COCO's or VOC's if it has as
    many classes, unless the model has that many of its own; otherwise nothing is changed.
    """
    refitted = dict(tensors)
    for names in [COCO_CLASSES, VOC_CLASSES] if old_names is None else [old_names]:
        old_keys, new_keys = _comparable(names, new_names)
        old, new = dict(_layouts(model, old_keys)), dict(_layouts(model, new_keys))
        present = {name: rows for name, rows in old.items() if name in tensors}
        if present and all(
            tensors[name].shape[axis:][:1] == (len(labels),) for name, (axis, labels) in present.items()
        ):
            break
    else:
        return refitted, []
    if old_names is None and old_keys != new_keys:
        guess = f"The weights name no classes. They have {len(names)}, so they are taken for %s."
        if len(old_keys) == len(new_keys) and set(old_keys) != set(new_keys):
            log.info(guess, "yours")
            return refitted, []
        if set(old_keys) & set(new_keys):
            log.info(guess, "COCO's" if names is COCO_CLASSES else "VOC's")

    state, any_refitted = model.state_dict(), False
    for name, (axis, old_labels) in present.items():
        values = state[name].numpy().copy()
        source, target = np.moveaxis(tensors[name], axis, 0), np.moveaxis(values, axis, 0)
        if source.shape[1:] != target.shape[1:]:
            continue  # another width of head: the loader reports it
        old_row = {label: row for row, label in enumerate(old_labels)}
        for row, label in enumerate(new[name].labels):
            if label in old_row:
                target[row] = source[old_row[label]]
        refitted[name], any_refitted = values, True
    kept = [name for name, key in zip(new_names, new_keys, strict=True) if key in old_keys]
    return refitted, kept if any_refitted else []


def _comparable(old: Sequence[str], new: Sequence[str]) -> tuple[list[str], list[str]]:
    """Both lists in a loose spelling, unless that would merge two classes, as it would "a" and "A"."""
    loose = [["".join(filter(str.isalnum, name.casefold())) for name in names] for names in (old, new)]
    distinct = all(len(set(names)) == len(names) and all(names) for names in loose)
    return (loose[0], loose[1]) if distinct else (list(old), list(new))


def _layouts(model: nn.Layer, class_names: Sequence[str]) -> Iterator[tuple[str, ClassRows]]:
    for path, layer in model.named_sublayers(include_self=True):
        if hasattr(layer, "class_rows"):
            for name, rows in layer.class_rows(class_names).items():
                yield f"{path}.{name}".lstrip("."), rows
