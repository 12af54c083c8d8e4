"""Objects and readable labels on an image, in any script that an installed font covers."""

import colorsys
import logging
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ppcore.arrays import Array
from ppcore.errors import UserError
from ppcore.structures.masks import Masks, Patch

if TYPE_CHECKING:
    from ppcore.structures.detections import Detections

log = logging.getLogger(__name__)

Colour = tuple[int, int, int]

_FONT_FOLDERS = (
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "~/.fonts",
    "~/.local/share/fonts",
    "/System/Library/Fonts",
    "/Library/Fonts",
    "~/Library/Fonts",
    "C:/Windows/Fonts",
)
_BROAD_FONTS = ("dejavusans.", "notosanscjk-regular", "arial.", "msyh.", "pingfang", "wqy", "regular")
_NO_SUCH_CHARACTER = "\U0010fffe"
_MASK_OPACITY = 100  # of 255
_LEAST_KEYPOINT_SCORE = 0.5


def draw_detections(image: Array, detections: "Detections") -> Array:
    """A copy of RGB [H, W, 3] uint8 with each object's shapes, its class, its score and its answers."""
    names, class_ids = detections.class_names, detections.class_ids.tolist()
    captions = [
        f"{readable_name(names[class_id] if names else '', class_id)} {score:.2f}"
        for class_id, score in zip(class_ids, detections.scores.tolist(), strict=True)
    ]
    for column in detections.data.values():
        said = (getattr(answer, "caption", None) for answer in column)
        captions = [f"{own}: {more}" if more else own for own, more in zip(captions, said, strict=True)]
    for parts in _parts_of(detections):
        image = draw_detections(image, parts)
    marks = _Marks(Image.fromarray(image), captions, list(map(class_colour, class_ids)))
    if detections.corners is None:
        marks.boxes(detections.boxes)
    for _, column, paint in detections.with_rules(_PAINTERS, "drawing"):
        paint(marks, column)
    return marks.captioned(
        detections.boxes[:, :2] if detections.corners is None else _tops(detections.corners)
    )


def _parts_of(detections: "Detections") -> Iterator["Detections"]:
    """What each later stage of a pipeline has found in the objects."""
    kind = type(detections)
    for column in detections.data.values():
        values = (getattr(answer, "regions", answer) for answer in column)
        if found := [each for each in values if isinstance(each, kind) and len(each)]:
            yield kind.concatenate(found)


def draw_boxes(image: Array, boxes: Array, captions: Sequence[str], colours: Sequence[Colour]) -> Array:
    """A copy of the image with xyxy `boxes` [N, 4]. Earlier boxes end up on top."""
    marks = _Marks(Image.fromarray(image), list(captions), colours)
    marks.boxes(boxes)
    return marks.captioned(boxes[:, :2])


def mask_outlines(patch: Patch) -> list[Array]:
    """Rings of [P, 2] through the middles of a mask's edge pixels, around its parts and its holes."""
    if not patch.runs:
        return []
    rings, _ = cv2.findContours(patch.pixels().view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [np.add(ring[:, 0], (patch.left + 0.5, patch.top + 0.5)) for ring in rings]


def keypoint_colours(keypoints: Array) -> dict[int, Colour]:
    """By row of [K, 3], for the points that are seen. Each has its own, so that a swap shows."""
    return {
        row: class_colour(row) for row in np.flatnonzero(keypoints[:, 2] >= _LEAST_KEYPOINT_SCORE).tolist()
    }


def _tops(corners: Array) -> Array:
    """The highest corner of each rotated box; of two, the left one."""
    return corners[np.arange(len(corners)), (corners @ (1e-3, 1)).argmin(axis=1)]


class _Marks:
    """An image that is being drawn on, with a caption and a colour for each object."""

    def __init__(self, canvas: Image.Image, captions: list[str], colours: Sequence[Colour]) -> None:
        self.canvas, self.captions, self.colours = canvas, captions, colours
        self.pen = ImageDraw.Draw(canvas)
        self.text_size = max(11, round(max(canvas.size) / 50))
        self.line_width = max(2, self.text_size // 7)

    def boxes(self, boxes: Array) -> None:
        inside = np.nan_to_num(boxes).clip(0, [self.canvas.width - 1, self.canvas.height - 1] * 2)
        for (x1, y1, x2, y2), colour in zip(inside.tolist()[::-1], self.colours[::-1], strict=True):
            self.pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=self.line_width)

    def masks(self, masks: Masks) -> None:
        if masks.size != self.canvas.size[::-1]:
            raise UserError(
                f"The masks are of an image of {list(masks.size)}, and this one is "
                f"{list(self.canvas.size[::-1])}. Draw them on the image that they were found in."
            )
        for patch, colour in zip(masks, self.colours, strict=True):
            if patch.runs:
                self.canvas.paste(
                    colour, patch.box, Image.fromarray(patch.pixels() * np.uint8(_MASK_OPACITY))
                )
        self.polygons(map(mask_outlines, masks), width=self.line_width // 2)

    def polygons(self, outlines: Iterable[Iterable[Array]], width: int = 0) -> None:
        for outline, colour in zip(outlines, self.colours, strict=True):
            for ring in outline:
                closed = np.nan_to_num(np.concatenate([ring, ring[:2]])).ravel().tolist()
                self.pen.line(closed, colour, width or self.line_width, joint="curve")

    def corners(self, corners: Array) -> None:
        self.polygons(corners[:, None])

    def keypoints(self, keypoints: Array) -> None:
        for points in np.nan_to_num(keypoints):
            for row, colour in keypoint_colours(points).items():
                self.pen.circle(points[row, :2].tolist(), 2 * self.line_width, colour, "white")

    def track_ids(self, track_ids: Array) -> None:
        self.captions = [f"#{number} {text}" for number, text in zip(track_ids, self.captions, strict=True)]

    def captioned(self, places: Array) -> Array:
        """Finish with each caption standing on its place, of [N, 2]."""
        canvas, pen = self.canvas, self.pen
        inside = np.nan_to_num(places).clip(0, [canvas.width - 1, canvas.height - 1]).tolist()
        for (x1, y1), caption, colour in list(zip(inside, self.captions, self.colours, strict=True))[::-1]:
            if not caption:
                continue
            font = _font(_font_file_for(frozenset(caption) - set("0123456789.# ")), self.text_size)
            left, top, right, bottom = pen.textbbox((0, 0), caption, font)
            width, height = right - left + 4, bottom - top + 4
            x, y = max(0, min(x1, canvas.width - width)), y1 - height if y1 >= height else y1
            pen.rectangle((x, y, x + width, y + height), fill=colour)
            is_light = np.dot(colour, (0.299, 0.587, 0.114)) > 140
            pen.text((x + 2 - left, y + 2 - top), caption, "black" if is_light else "white", font)
        return np.array(canvas)


_PAINTERS: dict[str, Callable[[_Marks, Any], None]] = {
    "masks": _Marks.masks,
    "polygons": _Marks.polygons,
    "corners": _Marks.corners,
    "keypoints": _Marks.keypoints,
    "track_ids": _Marks.track_ids,
}


def class_colour(class_id: int) -> Colour:
    """A steady colour for each class; golden-ratio steps keep neighbours apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.33 + class_id * 0.618034) % 1, 0.8, 0.95)
    return round(red * 255), round(green * 255), round(blue * 255)


@cache
def readable_name(name: str, class_id: int) -> str:
    """The name if some font can draw it, else the class's number."""
    name = " ".join(name.split())
    if name and (name.isascii() or _font_file_for(frozenset(name) - set("0123456789. "))):
        return name
    if name:
        log.warning(
            "No installed font can draw '%s', so it is shown as 'class %d'. Install one that can, such as "
            "Noto Sans (fonts-noto-cjk on Debian), or set PPCORE_FONT to a font file.",
            *(name, class_id),
        )
    return f"class {class_id}"


@lru_cache(maxsize=4096)  # texts that are read have no end of spellings
def _font_file_for(characters: frozenset[str]) -> Path | None:
    """The first font with all of these characters. None stands for Pillow's built-in one."""
    if all(character.isascii() for character in characters):
        return None
    return next((file for file in _font_files() if _covers(file, characters | {"0"})), None)


def _covers(file: Path, characters: frozenset[str]) -> bool:
    try:
        font = ImageFont.truetype(file, 16, layout_engine=ImageFont.Layout.BASIC)
        placeholder = bytes(font.getmask(_NO_SUCH_CHARACTER))
        return all(
            bytes(font.getmask(c)) != placeholder for c in characters if unicodedata.category(c) != "Cf"
        )
    except OSError:
        return False


@cache
def _font_files() -> list[Path]:
    def rank(file: Path) -> tuple[int, Path]:
        hits = [place for place, hint in enumerate(_BROAD_FONTS) if hint in file.name.lower()]
        return min(hits, default=len(_BROAD_FONTS)), file

    chosen = [Path(font).expanduser()] if (font := os.environ.get("PPCORE_FONT")) else []
    files = (file for folder in _FONT_FOLDERS for file in Path(folder).expanduser().rglob("*"))
    return chosen + sorted(
        (file for file in files if file.suffix.lower() in (".ttf", ".ttc", ".otf")), key=rank
    )


@lru_cache(maxsize=32)
def _font(file: Path | None, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
