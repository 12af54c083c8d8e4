"""DOTA text: a row an object, with its four corners in pixels, its class and whether it is difficult."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.formats.writing import Labelled
from ppcore.data.detection.formats.yolo import row_fields
from ppcore.data.detection.geometry import as_points, turned_corners
from ppcore.data.detection.read.annotations import Box, Entry, parse_number
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import MODEL_LABELLED
from ppcore.ops.run_lengths import flat_points

_HEADER = re.compile(r"\s*(imagesource|gsd|acquisition ?dates?)\s*:", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.][\d.,eE+-]*")
_VOTERS = 20


def are_dota(files: Sequence[Path], disk: Disk) -> bool:
    """Whether most of the first files that have rows are DOTA's, and not YOLO's."""
    starts = ((_first_line(file, disk), file) for file in files)
    votes = list(islice((_is_dota(line, file) for line, file in starts if line), _VOTERS))
    return 2 * sum(votes) > len(votes)


def _first_line(file: Path, disk: Disk) -> str:
    lines = disk.read(file).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe").decode("latin-1").splitlines()
    return next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")


def _is_dota(line: str, file: Path) -> bool:
    """A name follows eight numbers. In `labelTxt` it may be a number too, if the others are pixels."""
    fields = row_fields(line)
    is_number = [bool(_NUMBER.fullmatch(field)) for field in fields]
    if len(fields) < 9 or not all(is_number[:8]):
        return bool(_HEADER.match(line))
    is_in_pixels = any(re.match(r"[1-9]\d", field) for field in fields[1:8])
    return not is_number[8] or (is_in_pixels and len(fields) <= 10 and "labeltxt" in str(file.parent).lower())


def read_dota(path: Path, disk: Disk) -> Entry:
    entry = Entry(path)
    for number, line in enumerate(disk.text(path).split("\n"), 1):
        if _HEADER.match(line):
            if MODEL_LABELLED in line:
                disk.problems.add(Cause.MODEL_LABELLED, str(path))
        elif fields := row_fields(line):
            try:
                entry.boxes.append(_box(fields, f":{number}"))
            except ValueError as error:
                disk.problems.add(Cause.BAD_ANNOTATION, f"{path}:{number}: {error}")
    return entry


def _box(fields: list[str], where: str) -> Box:
    if len(fields) < 9:
        raise ValueError(f"the row has {len(fields)} values, where DOTA has four corners and a class")
    corners = as_points([parse_number(value) for value in fields[:8]])
    # 2 marks an object that was cut when the image was split into tiles.
    flag = fields.pop() if len(fields) > 9 and fields[-1] in ("0", "1", "2") else "0"
    shape = Shape((corners,), is_rotated_box=True)
    return Box.around(clean_name(" ".join(fields[8:])), shape, where)._replace(difficult=flag != "0")


def write_dota(image: Labelled) -> str:
    """With no header, which X-AnyLabeling and MMRotate would take for an object."""
    lines = []
    for one in image.objects:
        corners = turned_corners(one.boxes[0], 0) if one.corners is None else one.corners[0]
        name = "-".join(one.labels[0].split())  # a space would end it for other tools
        lines.append(f"{' '.join(f'{value:.2f}' for value in flat_points(corners))} {name} 0\n")
    return "".join(lines)
