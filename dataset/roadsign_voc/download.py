"""Fetch the road-sign set (877 photos, CC0) into this folder."""

import sys
import tempfile
from pathlib import Path

from ppcore.data.files.archive import unpack
from ppcore.errors import UserError
from ppcore.weights.fetch import download

URL = "https://paddlemodels.bj.bcebos.com/object_detection/roadsign_voc.tar"
MD5 = "8d629c0f880dd8b48de9aeff44bf1f3e"


def fetch(folder: Path, url: str = URL, md5: str = MD5) -> None:
    """Leave train.txt, valid.txt, label_list.txt, images/ and annotations/ in `folder`."""
    if (folder / "train.txt").exists():
        print(f"{folder} already holds the road signs.")
        return
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        unpacked = Path(scratch, "unpacked")
        unpack(download(url, Path(scratch, "roadsign_voc.tar"), md5), unpacked)
        top = next(unpacked.rglob("train.txt")).parent
        for entry in sorted(top.iterdir(), key=lambda entry: entry.name == "train.txt"):  # the mark goes last
            if not (folder / entry.name).exists():
                entry.rename(folder / entry.name)
    print(f"The road signs are in {folder}.")


if __name__ == "__main__":
    try:
        fetch(Path(__file__).parent)
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
