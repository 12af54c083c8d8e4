"""The types of image file that are read, and those that are only named."""

from pathlib import PurePath

_FORMAT_SUFFIXES = {
    "JPEG": ".jpg .jpeg .jpe .jfif",
    "PNG": ".png",
    "BMP": ".bmp",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "GIF": ".gif",
    "PPM": ".ppm .pgm .pbm .pnm",
    "JPEG2000": ".jp2",
    "AVIF": ".avif",
}
_UNREAD_SUFFIXES = {
    "a camera's raw file": ".dng .cr2 .cr3 .nef .arw .orf .rw2 .raf .pef .srw",
    "a DICOM image": ".dcm .dicom",
    "a medical volume": ".nii .nrrd .mha",
    "a microscope's file": ".svs .ndpi .czi .nd2",
    "a FITS image": ".fits",
    "a JPEG XL image": ".jxl",
    "a high-dynamic-range image": ".exr .hdr",
    "a Photoshop file": ".psd",
    "a Targa image": ".tga",
    "an SVG drawing": ".svg",
    "a PDF document": ".pdf",
    "a NumPy array": ".npy",
}
_UNREAD = {suffix: name for name, suffixes in _UNREAD_SUFFIXES.items() for suffix in suffixes.split()}
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")

PILLOW_FORMATS = tuple(_FORMAT_SUFFIXES)
FORMAT_OF = {suffix: name for name, suffixes in _FORMAT_SUFFIXES.items() for suffix in suffixes.split()}
"""Pillow's name for each suffix that can be written as well as read."""

HEIC_SUFFIXES = frozenset({".heic", ".heif", ".hif"})


def is_heic(raw: bytes) -> bool:
    return raw[4:8] == b"ftyp" and raw[8:12] in _HEIF_BRANDS


def unread_type(name: str) -> str | None:
    """What a file of this name is, such as "a DICOM image", if it is a picture of a type that is not read."""
    return _UNREAD.get(PurePath(name).suffix.lower())
