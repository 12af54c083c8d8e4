"""Which photo a problem's place is about."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Set
from pathlib import Path

from ppcore.data.checking.problems import Cause, Problem, Problems
from ppcore.data.files.naming import closeness
from ppcore.media.image import IMAGE_SUFFIXES

_SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}|\.xml|\.json|\.txt)\b", re.IGNORECASE)
_BEFORE_A_NAME = re.compile(r"^| in ")


class PhotoFinder:
    """A place names its photo by its path, by its name, or by its own label file."""

    def __init__(self, photos: Iterable[Path]) -> None:
        self._by_stem = defaultdict(list)
        for photo in photos:
            self._by_stem[photo.stem].append(photo)

    def photo_at(self, place: str) -> Path | None:
        for suffix in _SUFFIX.finditer(place):
            folder, _, tail = place[: suffix.start()].rpartition(os.sep)
            for start in _BEFORE_A_NAME.finditer(tail):
                if photos := self._by_stem.get(tail[start.end() :]):
                    return max(photos, key=lambda p: (str(p) in place, closeness(Path(folder), p.parent)))
        return None


def without_places(
    problems: Problems, causes: Set[Cause], photos: Set[Path], finder: PhotoFinder
) -> Problems:
    """Less the occurrences of these causes in these photos."""
    remaining = Problems()
    for problem in problems:
        places = [
            at for at in problem.places if problem.cause not in causes or finder.photo_at(at) not in photos
        ]
        if count := problem.count - len(problem.places) + len(places):
            remaining.merge(Problem(problem.cause, count, places))
    return remaining
