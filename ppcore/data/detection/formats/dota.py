"""DOTA text: a row an object, with its four corners in pixels, its class and whether it is difficult."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ppcore.data.detection.annotations import MODEL_LABELLED, Box, Entry, clean_name, parse_number
from ppcore.data.detection.disk import Disk
from ppcore.data.detection.formats.yolo import row_fields
from ppcore.data.detection.geometry import as_points
from ppcore.data.detection.problems import Cause
from ppcore.data.detection.shape import Shape

_HEADER = re.compile(r"\s*(imagesource|gsd|acquisition ?dates?)\s*:", re.IGNORECASE)
_ROW = re.compile(r"\W*?([-+]?[\d.][\d.,eE+-]*[\s,;]+){8}(?P<name>\S+)")
_VOTERS = 20


def are_dota(files: Sequence[Path], disk: Disk) -> bool:
    """Whether most rows have a name after eight numbers. In `labelTxt`, the name may be a number."""

    def votes() -> Iterator[bool]:
        for file in files:
            lines = disk.read(file).replace(b"\0", b"").decode("utf-8-sig", "replace").splitlines()
            if line := next((line for line in lines if line.strip() and line.lstrip()[0] != "#"), ""):
                row = _ROW.match(line)
                is_named = bool(row and not re.fullmatch(r"[-+\d.,;eE]*\d[,;]?|#.*", row["name"]))
                is_at_home = bool(
                    row and "labeltxt" in str(file.parent).lower() and re.search(r"\d\d[ .]", line)
                )
                yield is_named or bool(_HEADER.search(line)) or (is_at_home and " 0." not in line)

    cast = list(islice(votes(), _VOTERS))
    return 2 * sum(cast) > len(cast)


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
