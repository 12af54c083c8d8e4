import hashlib
import io
import runpy
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from ppcore.data.detection.labelled import LabelledFolder
from ppcore.data.files import archive
from ppcore.errors import UserError
from tests.support import ROOT
from tests.support.datasets import BOX, voc, write_files, write_set

DOWNLOAD = ROOT / "dataset/roadsign_voc/download.py"


@pytest.fixture
def served(tmp_path):
    files = {
        "train.txt": "./images/a.png ./annotations/a.xml",
        "images/a.png": None,
        "annotations/a.xml": voc(BOX),
    }
    with tarfile.open(tmp_path / "signs.tar", "w") as tar:
        tar.add(write_files(tmp_path / "source", files), "roadsign_voc")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    (tmp_path / "target").mkdir()
    fetch = partial(runpy.run_path(str(DOWNLOAD))["fetch"], tmp_path / "target")
    yield partial(fetch, f"http://127.0.0.1:{server.server_port}/signs.tar")
    server.shutdown()
    server.server_close()


def test_download_leaves_a_usable_set(served, tmp_path):
    served(hashlib.md5((tmp_path / "signs.tar").read_bytes()).hexdigest())
    assert sorted(path.name for path in (tmp_path / "target").iterdir()) == [
        "annotations",
        "images",
        "train.txt",
    ]
    assert LabelledFolder(str(tmp_path / "target")).load()[0]["gt_bbox"].tolist() == [list(BOX[1:])]


def test_download_with_a_wrong_checksum_leaves_nothing(served, tmp_path):
    with pytest.raises(UserError, match="MD5"):
        served("0" * 32)
    assert not list((tmp_path / "target").iterdir())


def zip_of(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)
    return path


def test_a_zip_is_read_like_its_folder(tmp_path):
    folder = write_set(tmp_path / "set", "voc", {"标志.jpg": [BOX]})
    members = {f"my set\\{file.name}": file.read_bytes() for file in folder.iterdir()}
    zipped = zip_of(tmp_path / "set.zip", members | {"__MACOSX/my set/._标志.xml": b"\0\5"})
    assert [image.path.name for image in LabelledFolder(str(zipped)).load().images] == ["标志.jpg"]


@pytest.mark.parametrize("name", ["../up.txt", "a/../../up.txt", "..\\up.txt", "C:/up.txt", "{tmp}/up.txt"])
def test_paths_out_of_the_folder_are_refused_before_anything_is_written(tmp_path, name):
    zipped = zip_of(tmp_path / "set.zip", {"fine.txt": "x", name.format(tmp=tmp_path): "x"})
    with pytest.raises(UserError, match="leads outside"):
        archive.unpack(zipped, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [zipped]


def test_links_are_refused(tmp_path):
    link = tarfile.TarInfo("images")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "set.tar", "w") as tar:
        tar.addfile(link, io.BytesIO())
    with pytest.raises(UserError, match="'images' is a link"):
        archive.unpack(tmp_path / "set.tar", tmp_path / "out")


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_MEMBERS", "over 2 members"), ("_GIGABYTE", "times its size")]
)
def test_limits(tmp_path, monkeypatch, limit, words):
    monkeypatch.setattr(archive, limit, 2)
    with pytest.raises(UserError, match=words):
        archive.unpack(zip_of(tmp_path / "set.zip", dict.fromkeys("abc", bytes(10**6))), tmp_path / "out")


@pytest.mark.parametrize("name", ["set.zip", "set.tar.gz"])
def test_a_damaged_archive_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"<html>Not found</html>")
    with pytest.raises(UserError, match=f"{name}: cannot be unpacked"):
        archive.unpack(tmp_path / name, tmp_path / "out")
