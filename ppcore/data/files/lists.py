"""List files, whose lines hold an image and its annotation, an image alone, or a bare stem."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ppcore.data.files.disk import Disk
from ppcore.media.folders import is_image
from ppcore.media.image import IMAGE_SUFFIXES

_LABEL_SUFFIXES = (".xml", ".txt", ".json")
_ANY_SUFFIX = "|".join(re.escape(suffix) for suffix in (*IMAGE_SUFFIXES, *_LABEL_SUFFIXES))
_END_OF_PATH = re.compile(rf"({_ANY_SUFFIX})[\"'\u201d]?(?:[\s,;|\uff0c]+|$)", re.IGNORECASE)


def list_lines(path: Path, disk: Disk) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(disk.text(path).split("\n"), 1):
        if line.strip().strip(",;") and not re.match(r"\s*#(\s|$)", line):
            yield number, line.strip()


def listed_paths(line: str, bases: Sequence[Path], disk: Disk) -> tuple[str, str]:
    """The image and the annotation. Names may hold spaces, so the line is cut where a suffix ends."""
    ends = list(_END_OF_PATH.finditer(line))
    readings = []
    for place, first in enumerate(ends):
        for second in ends[:place:-1]:
            one, other = line[: first.end(1)], line[first.end() : second.end(1)]
            if is_image(Path(one)) != is_image(Path(other)):
                readings.append((one, other) if is_image(Path(one)) else (other, one))
    if len(readings) > 1:
        readings.sort(key=lambda pair: -sum(any(disk.resolve(base, p) for base in bases) for p in pair))
    if readings:
        return readings[0]
    alone = line[: ends[-1].end(1)] if ends else ""
    return (alone, "") if is_image(Path(alone)) else ("", alone)
