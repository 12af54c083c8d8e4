"""The photos that a person has deleted from a labelled set, which no later run brings back."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from ppcore.data.detection.model_labels import recorded_images
from ppcore.data.detection.written_set import WrittenSet
from ppcore.files import read_text
from ppcore.workflows.label.photos import Photo

DELETED = "deleted.log"  # a digest and a name on each line
_WRITTEN = ".photos"  # the digest of each image that was written, by its name in the set


def missing_images(earlier: WrittenSet, photos: Sequence[Photo] = ()) -> dict[Path, str | None]:
    """Those that were written and have gone, with their digests. With no image left, none was singled out."""
    folder = earlier.folder
    by_name = {folder / "images" / photo.name: photo.digest for photo in photos}
    written = {path: by_name.get(path) for path in recorded_images(folder)}
    if (folder / _WRITTEN).is_file():
        written |= {
            folder / name: digest for name, digest in json.loads(read_text(folder / _WRITTEN)).items()
        }
    return {path: digest for path, digest in written.items() if earlier.images and not path.is_file()}


def deleted_photos(earlier: WrittenSet | None, photos: Sequence[Photo]) -> dict[str, str]:
    """Their names by their digests. One that was only renamed, or that has a copy left, is not among them."""
    if earlier is None:
        return {}
    listed = earlier.folder / DELETED
    lines = read_text(listed).splitlines() if listed.is_file() else []
    deleted = {digest: name for digest, _, name in (line.partition(" ") for line in lines) if digest}
    deleted |= {digest: path.name for path, digest in missing_images(earlier, photos).items() if digest}
    present = {Photo.of(path, path).digest for path in earlier.images} if deleted else ()
    return {digest: name for digest, name in deleted.items() if digest not in present}


def note_photos(folder: Path, deleted: Mapping[str, str]) -> None:
    """Record what a new set holds, and what it must stay without."""
    images = WrittenSet(folder).images
    written = {path.relative_to(folder).as_posix(): Photo.of(path, path).digest for path in images}
    (folder / _WRITTEN).write_text(json.dumps(written))
    if deleted:
        lines = "".join(f"{digest} {name}\n" for digest, name in deleted.items())
        (folder / DELETED).write_text(lines, encoding="utf-8", errors="replace")
