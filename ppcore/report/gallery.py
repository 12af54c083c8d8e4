"""Pictures with labelled and predicted objects. The captions are text, so the browser finds their fonts."""

import base64
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ppcore.data.dataset import LabelledImage
from ppcore.errors import UserError
from ppcore.media.image import encode_image, read_image
from ppcore.structures import Affine, Array, Detections
from ppcore.structures.draw import keypoint_colours, mask_outlines
from ppcore.templates import Markup, render

_TEXT_SIZE, _LINE = 12, 18  # a caption's letters, and the room that it takes with their halo
_MARGIN, _WIDEST_CAPTION = 3, 150

_Shape = tuple[str, dict[str, object]]  # an SVG element and its attributes


class Marks(NamedTuple):
    """Objects that are drawn alike."""

    objects: Detections  # in the image's pixels
    captions: Sequence[str]
    style: str  # "label", "hit" or "error"


class Card(NamedTuple):
    """A picture with words below it."""

    picture: Markup
    title: str
    lines: Sequence[str]
    hint: str | None = None  # shown on pointing at the title


def data_address(pixels: Array, quality: int) -> str:
    """An image as a page holds it in itself."""
    return "data:image/jpeg;base64," + base64.b64encode(encode_image(pixels, quality=quality)).decode()


def picture(
    image: LabelledImage,
    layers: Sequence[Marks],
    side: int,
    zoom: bool = False,
    paint: Callable[[Array], Array] = np.asarray,
) -> Markup:
    """The image in a square of `side` pixels; with `zoom`, only the surroundings of the marks.

    Earlier layers lie on top, and have the first choice of room for their captions. `paint` may change
    the pixels, once they have their size.
    """
    left, top, right, bottom = _window(image, layers) if zoom else (0, 0, image.width, image.height)
    scale = side / max(right - left, bottom - top)
    width, height = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
    x, y = (side - width) // 2, (side - height) // 2
    try:
        pixels = read_image(image.path, stretch="auto")[top:bottom, left:right]
        pixels = cv2.resize(
            pixels, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        )
        backdrop = {"href": data_address(paint(pixels), 75), "x": x, "y": y, "width": width, "height": height}
    except UserError:  # results can be scored without their images
        backdrop = None
    to_card = Affine.shift(-left, -top).then(Affine.scale(scale, scale)).then(Affine.shift(x, y))
    marks = [
        (layer.style, caption, list(_shapes(one, to_card)))
        for layer in layers
        for one, caption in zip(layer.objects, layer.captions, strict=True)
    ]
    parts = {"backdrop": backdrop, "marks": marks, "captions": _captions(layers, to_card, side)}
    return render("picture.html", side=side, name=image.path.name, **parts)


def _shapes(one: Detections, to_card: Affine) -> Iterator[_Shape]:
    if one.corners is None:
        x1, y1, x2, y2 = to_card.boxes(one.boxes)[0].tolist()
        frame = {"x": x1, "y": y1, "width": max(x2 - x1, 1), "height": max(y2 - y1, 1)}
        yield "rect", {name: f"{value:.1f}" for name, value in frame.items()}
    for _, column, draw in one.with_rules(_SHAPES, "drawing"):
        yield from draw(next(iter(column)), to_card)


def _outline(rings: Iterable[Array], to_card: Affine, kind: str = "area") -> Iterator[_Shape]:
    simplified = (cv2.approxPolyDP(to_card.points(ring).astype(np.float32), 0.3, True) for ring in rings)
    steps = (" ".join(f"{x:.1f},{y:.1f}" for x, y in ring[:, 0]) for ring in simplified if ring is not None)
    yield "path", {"d": "".join(f"M{step}Z" for step in steps), "class": kind}


def _keypoints(keypoints: Array, to_card: Affine) -> Iterator[_Shape]:
    places = to_card.points(keypoints[:, :2])
    for row, colour in keypoint_colours(keypoints).items():
        yield (
            "circle",
            {"cx": f"{places[row, 0]:.1f}", "cy": f"{places[row, 1]:.1f}", "r": 3, "fill": f"rgb{colour}"},
        )


_SHAPES: dict[str, Callable[[Any, Affine], Iterable[_Shape]]] = {
    "masks": lambda patch, to_card: _outline(mask_outlines(patch), to_card),
    "polygons": _outline,
    "corners": lambda corners, to_card: _outline([corners], to_card, "frame"),
    "keypoints": _keypoints,
    "track_ids": lambda *_: (),  # they mean nothing in a single image
}


def _captions(layers: Sequence[Marks], to_card: Affine, side: int) -> Iterator[tuple[object, ...]]:
    """Each above or below its object. One that would hide another caption or a small error is left out."""
    captioned = [(layer, to_card.boxes(layer.objects.boxes)) for layer in layers if layer.style != "hit"]
    marked = np.vstack([np.zeros((0, 4)), *(boxes for _, boxes in captioned)])
    taken = marked[(marked[:, 2:] - marked[:, :2]).max(axis=1) < _LINE]
    for (_, captions, style), boxes in captioned:
        for (x1, y1, _, y2), caption in zip(boxes.tolist(), captions, strict=True):
            text = _shortened(caption)
            width = _text_width(text)
            x = max(min(x1, side - _MARGIN - width), _MARGIN)
            for wanted in (y1 - _LINE, y2) if style == "label" else (y2, y1 - _LINE):
                y = min(max(wanted, 0), side - _LINE)
                room = np.array([x - _MARGIN, y, x + width + _MARGIN, y + _LINE])
                if not ((taken[:, :2] < room[2:] - 0.1) & (taken[:, 2:] > room[:2] + 0.1)).all(axis=1).any():
                    taken = np.vstack([taken, room])
                    yield style, text, x, y + _TEXT_SIZE + 1, width
                    break


def _shortened(text: str) -> str:
    """Cut in the middle, since like names differ at their ends, and a score comes last."""
    kept = min(len(text) // 2, 40)
    shown = text
    while _text_width(shown) > _WIDEST_CAPTION:
        kept -= 1
        shown = f"{text[:kept]}…{text[-kept:]}"
    return shown


def _text_width(text: str) -> float:
    def ems(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "…mwMW":
            return 1
        return 0 if unicodedata.combining(letter) else 0.36 if letter in " .,:'fijlrtI-" else 0.66

    return _TEXT_SIZE * sum(map(ems, text))


def _window(image: LabelledImage, layers: Sequence[Marks]) -> tuple[int, int, int, int]:
    corners = np.concatenate([layer.objects.boxes.reshape(-1, 2) for layer in layers])
    low, high, size = corners.min(axis=0), corners.max(axis=0), np.array([image.width, image.height])
    sides = np.minimum(max(2.2 * (high - low).max(), 64), size)
    start = ((low + high - sides) / 2).clip(0, size - sides)
    left, top, right, bottom = np.concatenate([start, start + sides]).astype(int).tolist()
    return left, top, right, bottom
