"""Lines of text with their outlines: PaddleOCR's lists, such as `Label.txt`, and ICDAR's files."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.attributes import TEXT
from ppcore.data.detection.geometry import as_points
from ppcore.data.detection.read.annotations import Box, Entry, parse_flag, parse_number
from ppcore.data.detection.read.object_flags import attributes_of
from ppcore.data.detection.read.set_file import SetFile
from ppcore.data.detection.shape import Shape
from ppcore.data.files.delimited import compose_accents
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import fold, icdar_stem
from ppcore.media.folders import is_image

_ILLEGIBLE = ("###", "*")
_UNREAD = ("", "TEMPORARY", "待识别")  # PPOCRLabel's placeholders
_LISTED = re.compile(r"(.*?)(?:\s+|\s*\\t|\s*[,;])(\[\s*(?:\{.*)?\]?)\s*")
_QUOTED = re.compile(r'(.*?)\t"(\[.*\])"\s*')  # by a spreadsheet
_FIELD = r"\s*([^,;\s]+)\s*[,;\s]"
_QUADRILATERAL = re.compile(_FIELD * 7 + r"\s*([^,;\s]+)\s*(?:[,;\s](.*))?")
_RECTANGLE = re.compile(_FIELD * 4 + r'\s*(".*")\s*')  # ICDAR 2013's
_SCRIPT = re.compile(r"(Arabic|Bangla|Chinese|Hindi|Japanese|Korean|Latin|Mixed|None|Symbols),(.*)")  # MLT's


def read_paddleocr(path: Path, disk: Disk) -> list[SetFile]:
    """A line has an image's path, a tab, and a JSON list of its `points` and `transcription`s."""
    entries = []
    for number, line in enumerate(disk.text(path).split("\n"), 1):
        if not line.strip("\t ,;"):
            continue
        try:
            name, records = _listed(line)
            entries.append(Entry(path, [_from_record(each, f":{number}") for each in records], name))
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}:{number}: {error}")
    return [SetFile(path, entries, {TEXT: 1})]


def _listed(line: str) -> tuple[str, list[Any]]:
    if quoted := _QUOTED.fullmatch(line):
        line = quoted[1] + "\t" + quoted[2].replace('""', '"')
    if not (listed := _LISTED.fullmatch(line)):
        raise ValueError("the line is not an image's path, a tab and a list of boxes")
    try:
        return listed[1].strip(), json.loads(listed[2].rstrip("\t ,;"), strict=False)
    except (ValueError, RecursionError):
        raise ValueError("its list of boxes is not valid JSON") from None


def _from_record(record: Any, where: str) -> Box:
    if not isinstance(record, dict) or not record.get("points"):
        raise ValueError("a box has no 'points'")
    text = record.get("transcription")
    box = _line(as_points(record["points"]), "" if text is None else str(text), where)
    others = attributes_of({key: value for key, value in record.items() if key != "transcription"})
    return box._replace(
        difficult=bool(parse_flag(record.get("difficult"))), attributes=others | dict(box.attributes or {})
    )


def read_icdar(files: Sequence[Path], disk: Disk) -> list[SetFile]:
    """One for each folder. `gt_NAME.txt` has a row for each word of an image: its corners, and its text."""
    folders = defaultdict(list)
    for file in files:
        stem = icdar_stem(file.stem)
        images = [each for each in disk.by_stem.get(fold(stem), ()) if is_image(each)]
        own = [each for each in images if disk.split_of(each.parent) == disk.split_of(file.parent)]
        name = next((each.name for each in own or images), f"{stem}.jpg")
        folders[file.parent].append(Entry(file, _rows(file, disk), name))
    return [
        SetFile(own[0].origin, own, {TEXT: 1}, split=disk.split_of(folder)) for folder, own in folders.items()
    ]


def _rows(path: Path, disk: Disk) -> list[Box]:
    rows = []
    for number, line in enumerate(disk.text(path).split("\n"), 1):
        try:
            rows += [(*_row(line), f":{number}")] if line.strip("\t ,;") else []
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}:{number}: {error}")
    if len(rows) > 1 and all(text.endswith(",") for _, text, _ in rows):  # a spreadsheet's empty column
        rows = [(points, text[:-1], where) for points, text, where in rows]
    scripted = [found for _, text, _ in rows if (found := _SCRIPT.fullmatch(text))]
    texts = [each[2] for each in scripted] if len(scripted) == len(rows) else [text for _, text, _ in rows]
    return [_line(points, text, where) for (points, _, where), text in zip(rows, texts, strict=True)]


def _row(line: str) -> tuple[Any, str]:
    if upright := _RECTANGLE.fullmatch(line):
        x1, y1, x2, y2 = map(parse_number, upright.groups()[:4])
        return as_points([x1, y1, x2, y1, x2, y2, x1, y2]), upright[5][1:-1].replace('\\"', '"')
    if not (row := _QUADRILATERAL.fullmatch(line)):
        raise ValueError("the row is not four corners and a text, with commas between them")
    *numbers, text = row.groups("")
    return as_points(list(map(parse_number, numbers))), text


def _line(points: Any, text: str, where: str) -> Box:
    """Text that cannot be read is a region to ignore, as a crowd is."""
    text = " ".join(compose_accents(text).split())
    box = Box.around(TEXT, Shape((points,), is_rotated_box=len(points) == 4), where)
    is_known = text not in (*_ILLEGIBLE, *_UNREAD)
    return box._replace(crowd=text in _ILLEGIBLE, attributes={TEXT: text} if is_known else None)
