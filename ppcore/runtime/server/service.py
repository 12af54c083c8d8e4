"""The model behind both of the server's protocols."""

import base64
import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

import cv2
import numpy as np
from pydantic import BaseModel, Field, ValidationError, create_model

from ppcore.errors import UserError
from ppcore.media.image import encode_image
from ppcore.processors.options import Selection, check_options, declared
from ppcore.runtime.bundle import served_name
from ppcore.runtime.inputs import ImageInput, RowInput, input_kind
from ppcore.runtime.predictor import Predictor
from ppcore.runtime.records import as_reply
from ppcore.runtime.server.batching import Batcher
from ppcore.runtime.server.limits import MAX_INPUTS, Limits, Refusal
from ppcore.runtime.server.metrics import Metrics
from ppcore.structures import Array

Schema = TypeVar("Schema", bound=BaseModel)

_PREVIEW_SIDE = 1600
_FIELDS: dict[str, Any] = {
    name: (option.annotation, Field(None, description=option.help, union_mode="left_to_right"))
    if name == "threshold"  # a query's number is text, and so is NAME=SCORE
    else (option.annotation, Field(None, description=option.help))
    for name, option in declared(Selection).items()
}
RequestOptions: Any = create_model("RequestOptions", **_FIELDS)
"""The options that a request may set. The others could cost more memory than the limits allow for."""


class Served(Protocol):
    """What the server must know besides the predictor: a bundle's description, or an opened model."""

    @property
    def name(self) -> str: ...

    @property
    def takes(self) -> Mapping[str, Any]: ...


class Service:
    """Turns the items of a request into records."""

    def __init__(self, description: Served, predictor: Predictor, limits: Limits, has_key: bool) -> None:
        self.name, self.kind = served_name(description.name), input_kind(description.takes)
        self.processor, self.max_pixels = predictor.processor, round(limits.max_megapixels * 1e6)
        self.max_text_mb = limits.max_text_mb
        if isinstance(self.kind, ImageInput):
            self.kind = ImageInput(predictor.processor.stretch)
        # It also warms the engine up, and stops a broken bundle before it listens.
        self.example_record = as_reply(predictor.predict(self.kind.made_up(np.random.default_rng(0))))
        if has_key and isinstance(self.kind, RowInput):  # the page and the docs show the example to anyone
            row = self.kind.example
            self.kind = RowInput({name: "text" if isinstance(row[name], str) else 0.0 for name in row})
        self.metrics = Metrics()
        self.batcher = Batcher(predictor, limits.max_batch, self.metrics.batch_size.observe)

    async def predict(
        self, items: Sequence[Any], options: BaseModel, names: Sequence[str] = ()
    ) -> list[dict[str, Array]]:
        if not items:
            raise UserError("The request holds no input. Send at least one.")
        if len(items) > MAX_INPUTS:
            raise Refusal(413, f"The request holds {len(items)} inputs, and {MAX_INPUTS} is the limit.")
        names = names or [f"input {index}" for index in range(len(items))]
        loaders = [partial(self._source, *pair) for pair in zip(items, names, strict=True)]
        # Encoding masks takes a while, so that too stays off the thread that serves every client.
        return await self.batcher.predict(
            loaders, check_options(options.model_dump(include=set(_FIELDS))), as_reply
        )

    def warnings(self, items: Sequence[Any]) -> list[str]:
        """What a client should know of items that were answered. The log alone would not reach it."""
        return [
            f"input {index}: {text}"
            for index, row in enumerate(items)
            for text in self.processor.remarks(row)
        ]

    def _source(self, item: Any, name: str) -> Any:
        if not isinstance(self.kind, ImageInput) and _text_size(item) > self.max_text_mb * 2**20:
            raise Refusal(
                413, f"{name}: is over {self.max_text_mb:g} MB, the limit for a text. Send less of it."
            )
        return self.kind.source(item, name, self.max_pixels)

    def preview(self, file: bytes, name: str) -> dict[str, Any]:
        """An image's upright size, and a copy that any browser shows that way up."""
        image = self._source(file, name)
        height, width = image.shape[:2]
        if (scale := _PREVIEW_SIDE / max(height, width)) < 1:
            size = max(round(width * scale), 1), max(round(height * scale), 1)
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        encoded = base64.b64encode(encode_image(image, quality=90)).decode()
        return {"width": width, "height": height, "image": f"data:image/jpeg;base64,{encoded}"}


def _text_size(item: Any) -> int:
    """In bytes, of a text or of the texts in a pair or a row."""
    parts = item.values() if isinstance(item, Mapping) else [item]
    encoded = (part.encode(errors="replace") if isinstance(part, str) else part for part in parts)
    return sum(len(part) for part in encoded if isinstance(part, bytes))


def parse_json(body: bytes, schema: type[Schema]) -> Schema:
    try:
        data = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError(f"The body is not valid JSON: {error}.") from None
    return validated(data, schema)


def validated(data: Any, schema: type[Schema]) -> Schema:
    """Check a request's values, and name the first fault among them."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UserError(f"{'.'.join(map(str, fault['loc'])) or 'The body'}: {fault['msg']}.") from None
