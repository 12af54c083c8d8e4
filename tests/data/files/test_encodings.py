import zipfile

import pytest

import ppcore
from ppcore import UserError
from ppcore.data.files.archive import unpack_to_cache
from ppcore.data.tabular.source import CSVDataSet
from ppcore.data.text.source import TextDataSet
from ppcore.encoding import decode_text
from ppcore.files import read_text
from tests.support.datasets import voc, write_files

BOX = (10, 12, 30, 24)
NAMES = {
    "gbk": ["安全帽", "行人", "汽车"],
    "big5": ["安全帽", "機車", "紅綠燈"],
    "cp932": ["ねこ", "ヘルメット", "歩行者"],
    "cp949": ["고양이", "안전모", "자동차"],
    "cp1252": ["Köln", "piéton", "£3"],
}


@pytest.mark.parametrize("encoding", NAMES)
@pytest.mark.parametrize("around", ["{}\r\n", '{{"id": 12, "supercategory": "none", "name": "{}"}},'])
def test_a_few_names_are_told_apart_in_any_markup(encoding, around):
    text = "0,1\n" * 100_000 + "".join(around.format(name) for name in NAMES[encoding] * 20)
    decoded, guess = decode_text(text.encode(encoding), "x")
    assert decoded == text.replace("\r", "")
    assert guess


@pytest.mark.parametrize("text", ["BM\n", "MZ,ID3\n", "a\x1bb\x0c", "+AGE- ~{x~}", "é", "", "猫"])
def test_utf8_is_never_a_guess(text):
    assert decode_text(text.encode(), "x", "big5") == (text, None)


def test_a_guess_shows_what_it_gives_and_names_the_setting(tmp_path, caplog):
    (tmp_path / "a.txt").write_bytes("name\nкошка\n".encode("cp1251"))
    word = read_text(tmp_path / "a.txt").split()[1]
    assert word in caplog.text and "-o encoding=" in caplog.text
    caplog.clear()
    assert (read_text(tmp_path / "a.txt", "cp1251"), caplog.text) == ("name\nкошка\n", "")
    with pytest.raises(UserError, match=r"a.txt: russian is not an encoding"):
        read_text(tmp_path / "a.txt", "russian")


def test_tables_and_texts_take_the_setting(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("text,label\nкошка,1\nпёс,0\n".encode("cp1251"))
    assert [row["text"] for row in CSVDataSet(path, encoding="cp1251").load().rows] == ["кошка", "пёс"]
    assert [row.text for row in TextDataSet(path, encoding="cp1251").load(labelled=True).rows] == [
        "пёс",
        "кошка",
    ]


def test_a_detection_set_takes_the_setting(tmp_path):
    labels = {f"{stem}.txt": f"{n} 0.5 0.5 0.4 0.4" for n, stem in enumerate("ab")}
    names = {"classes.txt": "螺絲\n墊圈\n".encode("big5")}
    write_files(tmp_path, labels | names | {"a.jpg": None, "b.jpg": None})
    assert "encoding=" in str(ppcore.check(tmp_path))
    stated = ppcore.check(tmp_path, overrides={"encoding": "big5", "pretrain_weights": None})
    assert stated.classes == ["螺絲", "墊圈"]
    assert "encoding=" not in str(stated)


def test_the_files_of_one_set_are_guessed_together(tmp_path):
    names = ["斑马", "安全帽", "汽车", "行人", "船", "背包", "垫圈"]
    alone = [decode_text(voc((name, *BOX)).encode("gbk"), "x")[1] for name in names]
    assert len(set(alone)) > 1
    for number, name in enumerate(names):
        write_files(tmp_path, {f"{number}.xml": voc((name, *BOX)).encode("gbk"), f"{number}.jpg": None})
    assert sorted(ppcore.check(tmp_path).classes) == sorted(names)


def test_the_names_in_a_zip_are_guessed_together(tmp_path):
    names = ["斑马", "安全帽", "汽车", "行人"]
    source = write_files(tmp_path / "set", {"a.jpg": None, "a.xml": voc(("sign", *BOX))})
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for number, name in enumerate(names):
            for file in source.iterdir():
                archive.write(file, str(number) * 2 * len(name) + "@" + file.suffix)
    raw = (tmp_path / "set.zip").read_bytes()
    for number, name in enumerate(names):
        raw = raw.replace(str(number).encode() * 2 * len(name) + b"@.", name.encode("gbk") + b"_.")
    (tmp_path / "set.zip").write_bytes(raw)
    assert {file.stem for file in unpack_to_cache(tmp_path / "set.zip").rglob("*.jpg")} == {
        f"{n}_" for n in names
    }
