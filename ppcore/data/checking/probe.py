"""Opening every image once, and again only when it changes."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ppcore.console import show_progress
from ppcore.data.files.disk import ABSENT, Disk
from ppcore.errors import UserError
from ppcore.files import read_bytes
from ppcore.media.image import ImageFacts, probe_image

_CHUNK = 64


class ImageProbe(NamedTuple):
    stamp: int
    digest: int  # of the file's bytes
    facts: ImageFacts


def probe_images(
    paths: Iterable[Path], disk: Disk, earlier: dict[str, ImageProbe]
) -> dict[str, ImageProbe | str]:
    """A probe for each image that exists, or why it cannot be decoded."""
    results: dict[str, ImageProbe | str] = {}
    pending = []
    for path in dict.fromkeys(paths):
        stamp, known = disk.stamp(path), earlier.get(str(path))
        if known and known.stamp == stamp:
            results[str(path)] = known
        elif stamp != ABSENT:
            pending.append((path, stamp))

    def probe_chunk(start: int) -> dict[str, ImageProbe | str]:
        return {str(path): _probe(path, stamp) for path, stamp in pending[start : start + _CHUNK]}

    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        with show_progress(None, "checking images", len(pending)) as bar:
            for chunk in pool.map(probe_chunk, range(0, len(pending), _CHUNK)):
                results |= chunk
                bar.update(len(chunk))
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def _probe(path: Path, stamp: int) -> ImageProbe | str:
    try:
        raw = read_bytes(path)
        digest = int.from_bytes(hashlib.sha256(raw).digest()[:8], "little", signed=True)
        return ImageProbe(stamp, digest, probe_image(raw, str(path)))
    except UserError as error:
        return str(error)
