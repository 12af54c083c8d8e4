"""Labels in layouts that are not read: what they are, and the way out."""

import re
from collections import Counter
from pathlib import Path

from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import mask_role, split_of, words
from ppcore.media.folders import is_image

_EXPORT = "export it as COCO or YOLO"
_CONVERT = "convert it to COCO, YOLO or Pascal VOC"
_NUMBER = rb"-?[\d.]+"
_IMAGE = rb"(?i:\.(?:jpe?g|png|bmp|tiff?|webp))"
_NOT_ONE_HOT = rb'(?!"?(?:[,;\t][01](?:\.0*)?)+(?:[,;\t][A-Za-z]+)?\r?(?:\n|\Z))'
_TABLES = (".csv", ".tsv")
_JSON = (".json", ".jsonl", ".ndjson")
_HEAD = 100_000  # bytes of a file that are searched
_FILES_A_SUFFIX = 50

_LAYOUTS: list[tuple[tuple[str, ...], bytes, str, str]] = [
    (
        (*_JSON, *_TABLES),
        rb'"(rectangle|polygon|keypoint|brush)labels"',
        "Label Studio's own format",
        _EXPORT,
    ),
    (_JSON, rb'"(classTitle|geometryType)"', "Supervisely's format", _EXPORT),
    (_JSON, rb'"slot_names"|darwin\.v7labs', "V7 Darwin's format", _EXPORT),
    (
        _JSON,
        rb'"flags"\s*:\s*\{[^}]*(?<!labelled)"\s*:\s*true[^}]*\}\s*,\s*"shapes"\s*:\s*\[\s*\]',
        "LabelMe's format for classes of whole images, as flags",
        "put the images in a folder for each class",
    ),
    (_JSON, rb'"(data_row|Labeled Data)"', "Labelbox's format", _CONVERT),
    (_JSON, rb'"(boundingBox|asset)"', "the format of VoTT or of a cloud service", _CONVERT),
    (_JSON, rb'"box2d"', "BDD100K's format", _CONVERT),
    (_JSON, rb'"imgHeight"', "Cityscapes' format", _CONVERT),
    (_JSON, rb'"label_id"', "Datumaro's format", _EXPORT),
    (_JSON, rb'"vid"\s*:', "the format of VIA 3", _CONVERT),
    (_JSON, rb'"coordinates"', "Create ML's format, or GeoJSON", _EXPORT),
    (_JSON, rb'"objects"\s*:\s*\{', "the format of Hugging Face's image folders", _CONVERT),
    ((".odgt",), rb"", "CrowdHuman's format", _CONVERT),
    (_TABLES, rb"region_shape_attributes", "VIA's CSV format", "export it from VIA as JSON"),
    (_TABLES, rb"(?i)\A[^\n]*(x_?min|bbox|\bx1\b|\bwidth\b)", "a table of boxes", _CONVERT),
    (
        _TABLES,
        _IMAGE + _NOT_ONE_HOT + rb'"?([,;\t][^,;\t\n]*)?([,;\t]' + _NUMBER + rb"){4}",
        "a table of boxes",
        _CONVERT,
    ),
    ((".txt",), rb"\A[A-Za-z_]+( " + _NUMBER + rb"){14}", "KITTI's format", _CONVERT),
    ((".txt",), rb"\A(\d+,){4}[01],\d+,[012],[012],?\s*(\n|\Z)", "VisDrone's format", _CONVERT),
    (
        (".txt",),
        rb"\A[1-9]\d*,-?[1-9]\d*(," + _NUMBER + rb"){7,8}\s*(\n|\Z)",
        "MOTChallenge's format",
        _CONVERT,
    ),
    ((".txt",), _IMAGE + rb"\r?\n\d+\r?\n\d+ \d+", "WIDER FACE's format", _CONVERT),
    ((".txt",), _IMAGE + rb" (\d+,){4}\d+", "the list format of Keras YOLO", _CONVERT),
    ((".xml",), rb"<box top=", "dlib's format", _CONVERT),
    ((".xml",), rb"<HRSC_Image>", "HRSC2016's format", "convert it to DOTA text"),
    ((".tfrecord", ".record", ".tfrec"), b"", "TensorFlow's record format", _EXPORT),
    ((".parquet", ".arrow"), b"", "a table format", _CONVERT),
    ((".mat",), b"", "MATLAB's format", _CONVERT),
    ((".zip", ".tar", ".tgz"), b"", "an archive", "give it as the path, or unpack it"),
    ((".rar", ".7z"), b"", "an archive", "unpack it"),
]


def name_foreign_labels(disk: Disk, by_content_only: bool = False) -> str:
    """A sentence about the first file that is in a known layout, or nothing."""
    seen: Counter[str] = Counter()
    files = []
    for file in disk.files:
        seen[suffix := file.suffix.lower()] += 1
        if seen[suffix] <= _FILES_A_SUFFIX:
            files.append(file)
    for suffixes, pattern, name, way_out in _LAYOUTS:
        for file in files:
            if file.suffix.lower() in suffixes and (
                re.search(pattern, _head(file, disk)) if pattern else not by_content_only
            ):
                return f"{file} is in {name}, which is not read; {way_out}."
    if by_content_only:
        return ""
    roles = (
        (file, mask_role(file.parent.name)) for file in files if is_image(file) and file.parent != disk.root
    )
    if mask := next((file for file, role in roles if role in ("objects", "classes", "either")), None):
        return (
            f"{mask} may be a mask. Masks are read if each has its photo's name, as masks/a.png has for "
            "images/a.jpg, and is a PNG or else black and white. Rename them, or export the set as COCO."
        )
    return ""


def unread_splits(disk: Disk) -> list[Path]:
    """Files that seem to say which images are for validation, in a form that is not read."""
    named = (
        file
        for file in disk.files
        if file.suffix.lower() in (*_TABLES, ".json", ".lst", ".list")
        and (split_of(file.stem) == "val" or {"split", "splits", "folds"} & set(words(file.stem)))
    )
    return [file for file in named if not any(map(is_image, disk.by_stem.get(file.stem.casefold(), [])))]


def _head(file: Path, disk: Disk) -> bytes:
    disk.stamp(file)
    try:
        with file.open("rb") as opened:
            return opened.read(_HEAD).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
    except OSError:
        return b""
