"""What happens to a file that is in a writer's way."""

import stat
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from ppcore.errors import UserError
from ppcore.files import write_atomically
from ppcore.media.image import encode_image
from ppcore.outputs import is_drawing, replacing, unused_folder, write_drawing


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write(folder, data, name="a.json"):
    with replacing(folder, [name, "other.json"]), write_atomically(folder / name) as file:
        file.write(data)


def draw(folder, data, name="day/a.jpg", inputs=()):
    with replacing(folder, drawings=[name], inputs=inputs), write_drawing(folder / name) as file:
        file.write(data)


def test_each_earlier_result_is_kept_and_named_unless_it_is_the_same(tmp_path, caplog):
    (tmp_path / "other.json").write_bytes(b"not written again")
    for data in (b"1", b"1", b"2", b"3"):
        write(tmp_path, data)
    kept = {"earlier/1/a.json": b"1", "earlier/2/a.json": b"2"}
    assert contents(tmp_path) == {"a.json": b"3", "other.json": b"not written again", **kept}
    assert len(caplog.messages) == 2 and str(tmp_path / "earlier/2") in caplog.messages[1]


def test_a_failure_puts_the_earlier_result_back(tmp_path):
    write(tmp_path, b"1")
    with pytest.raises(TypeError):
        write(tmp_path, "text")
    assert [path.name for path in tmp_path.iterdir()] == ["a.json"]


def test_a_replaced_file_keeps_its_mode(tmp_path):
    path = tmp_path / "a.json"
    path.touch(0o600)
    with write_atomically(path) as file:
        file.write(b"1")
    write(tmp_path, b"2")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_only_an_unedited_drawing_gives_way_to_another(tmp_path):
    draw(tmp_path, b"1")
    draw(tmp_path, b"2")
    assert (tmp_path / "earlier/1/day/a.jpg").read_bytes().startswith(b"1")
    with pytest.raises(UserError, match="is an input"):
        draw(tmp_path, b"3", inputs=[tmp_path / "day/../day/a.jpg"])
    (tmp_path / "day/a.jpg").write_bytes(b"a photo")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"a\.jpg: is not marked as a drawing"):
        draw(tmp_path, b"3")
    assert contents(tmp_path) == before


def test_a_photo_in_the_default_folder_stays_where_it_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("output"), b"a photo", "a.jpg")
    with pytest.raises(UserError, match="is not marked as a drawing"):
        draw(Path("output"), b"new", "a.jpg")
    assert contents(Path("output")) == {"a.jpg": b"a photo"}


def test_two_runs_share_a_folder_but_never_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("ppcore.outputs._PATIENCE", 0, raising=False)
    with replacing(tmp_path, ["a.json"]), (tmp_path / "a.json").open("wb") as first:
        with pytest.raises(UserError, match=r"a\.json: another run is writing it"):
            write(tmp_path, b"2")
        draw(tmp_path, b"3")
        first.write(b"1")
    assert set(contents(tmp_path)) == {"a.json", "day/a.jpg"} and contents(tmp_path)["a.json"] == b"1"
    assert unused_folder(tmp_path, "labels") != unused_folder(tmp_path, "labels")


def test_runs_that_start_together_take_turns(tmp_path):
    results = [b"1", b"2", b"3", b"4"]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(partial(write, tmp_path), results))
    assert sorted(contents(tmp_path).values()) == results


def test_what_a_killed_writer_left_is_removed(tmp_path):
    for name in (".a.json.123.partial", ".mine.123.partial"):
        (tmp_path / name).touch()
    write(tmp_path, b"1")
    assert set(contents(tmp_path)) == {"a.json", ".mine.123.partial"}


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".webp", ".tif"])
def test_the_mark_changes_no_pixel_for_other_readers(tmp_path, suffix):
    encoded = encode_image(np.random.default_rng(0).integers(0, 255, (9, 7, 3), np.uint8), suffix)
    plain, marked = tmp_path / f"plain{suffix}", tmp_path / f"marked{suffix}"
    plain.write_bytes(encoded)
    draw(tmp_path, encoded, marked.name)
    assert is_drawing(marked) and not is_drawing(plain)
    for read in (cv2.imread, lambda path: np.asarray(Image.open(path))):
        assert np.array_equal(read(str(plain)), read(str(marked)))
