"""The keywords that change how a detector predicts, which `evaluate` and `infer` share."""

from typing import Any

import numpy as np

from ppcore.api.request import require_choice
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import LoadedModel
from ppcore.runtime.predictor import Predictor
from ppcore.runtime.sliced import SlicedPredictor, Slicing


def chosen_slicing(slice_infer: bool, **keywords: Any) -> Slicing | None:
    """`keywords` are the fields of `Slicing`, or None. One number stands for both sides of a tile."""
    given = {key: value for key, value in keywords.items() if value is not None}
    if not slice_infer:
        if given:
            raise UserError(f"--{next(iter(given))} has no effect without --slice_infer. Add that flag.")
        return None
    require_choice("combine_method", given.get("combine_method"), ("nms", "concat"))
    require_choice("match_metric", given.get("match_metric"), ("ios", "iou"))
    for key in given.keys() & {"slice_size", "overlap_ratio"}:
        sides = np.ravel(given[key]).tolist()
        given[key] = tuple(sides * 2 if len(sides) == 1 else sides)
    return Slicing(**given)


def configured(model: LoadedModel, reader_key: str, slicing: Slicing | None) -> Predictor:
    predictor = model.predictor(reader_key)
    if slicing is None:
        return predictor
    if not model.task.finds_objects:
        raise UserError("--slice_infer is for detectors. Leave it out.")
    return SlicedPredictor(predictor, slicing)
