"""A prediction as named arrays and scalars: the form that is sent to clients and compared at export."""

import base64
from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from ppcore.media.image import encode_image
from ppcore.processors.anomaly import Anomaly
from ppcore.structures import Array, Detections


@singledispatch
def as_record(prediction: Any) -> dict[str, Array]:
    """A mapping's items or a dataclass's fields. Anything else, such as one number, is the `prediction`.

    Any array's first axis counts the things found.
    """
    values = vars(prediction) if is_dataclass(prediction) else prediction
    values = values if isinstance(values, Mapping) else {"prediction": prediction}
    return {name: np.asarray(value) for name, value in values.items()}


@as_record.register
def _(prediction: Detections) -> dict[str, Array]:
    columns = {name: _as_array(column) for name, column in prediction.columns.items()}
    if (areas := prediction.areas) is not None:
        columns["areas"] = areas
    data = {name: np.fromiter(values, object) for name, values in prediction.plain_data().items()}
    return columns | {"labels": np.array(prediction.labels, str)} | data


@as_record.register
def _(prediction: Anomaly) -> dict[str, Array]:
    verdict = {name: getattr(prediction, name) for name in ("is_anomalous", "score", "threshold")}
    return as_record(verdict) | as_record(prediction.regions)


@singledispatch
def as_reply(prediction: Any) -> dict[str, Array]:
    """What the server sends: the record, and anything that is too long for a table."""
    return as_record(prediction)


@as_reply.register
def _(prediction: Anomaly) -> dict[str, Array]:
    levels = np.round(255 * prediction.patch_scores).astype(np.uint8)
    picture = base64.b64encode(encode_image(levels, ".png")).decode()
    return as_record(prediction) | {"heat_map": np.array(f"data:image/png;base64,{picture}")}


def _as_array(column: Any) -> Array:
    """Masks and polygons have no one shape, so each object's is a plain JSON value."""
    return column if isinstance(column, np.ndarray) else np.fromiter(column.tolist(), object)
