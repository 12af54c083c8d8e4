"""From a labelled set to crops."""

import json

import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore.cli.main import main
from ppcore.data.classification.source import check_classes
from ppcore.data.detection.attributes import values_of
from ppcore.data.detection.labelled import check_folder
from ppcore.data.ocr.source import SimpleDataSet
from tests.support.datasets import coco, picture, write_files
from tests.support.pipelines import photo_of

CAR, PLATE, STRAY = ("car", 4, 4, 44, 28), ("plate", 10, 12, 30, 20), ("plate", 40, 0, 48, 4)


@pytest.fixture
def cars(tmp_path):
    files = {}
    for split, names in (("train", "abc"), ("val", "d"), ("test", "e")):
        document = coco({f"{name}.png": [CAR, PLATE, STRAY] for name in names}, ["car", "plate"], (48, 32))
        for name, car, plate in zip(names, *(document["annotations"][n::3] for n in (0, 1)), strict=True):
            car["attributes"], plate["attributes"] = (
                {"paint": "a/b" if name == "a" else ".."},
                {"text": f"{name}\t1"},
            )
            files[f"{split}/{name}.png"] = picture(name, (48, 32))
        files[f"{split}/labels.json"] = document
    return write_files(tmp_path / "cars", files)


def test_an_attribute_gives_a_classifiers_set_with_the_same_splits(cars, tmp_path):
    crops = ppcore.crop(cars, attribute="paint", classes="car", output_dir=tmp_path / "out")
    checked = check_classes([crops.folder])
    assert crops.counts == {"train": 3, "val": 1, "test": 1} == {k: len(v) for k, v in checked.splits.items()}
    assert sorted(checked.class_names) == ["..", "a/b"]
    (file,) = crops.folder.glob("val/*/*.png")
    assert np.array_equal(Image.open(file), np.array(Image.open(cars / "val/d.png"))[4:28, 4:44])


def test_transcriptions_give_a_recognisers_lists(cars, tmp_path, capsys):
    assert (
        main(
            ["crop", str(cars), "--classes", "plate", "--margin", "0.25", "--output_dir", str(tmp_path / "o")]
        )
        == 0
    )
    assert "5 object(s) have no text" in "".join(capsys.readouterr())
    lines = SimpleDataSet([str(tmp_path / "o/train_list.txt")]).load().lines
    assert [line.text for line in lines] == ["a 1", "b 1", "c 1"] and Image.open(lines[0].image).size == (
        30,
        12,
    )


def test_a_second_detector_gets_the_boxes_in_each_crop(cars, tmp_path):
    checked = check_folder(ppcore.crop(cars, objects="plate", output_dir=tmp_path / "out").folder)
    (image,) = checked.splits["val"].images
    assert (image.width, image.height, checked.class_names) == (40, 24, ("plate",))
    assert image.boxes == pytest.approx(np.array([[6, 8, 26, 16]])) and values_of(image, "text") == ["d\t1"]


def test_a_quadrilateral_is_straightened_as_the_pipeline_will(toys, tmp_path):
    turned = Image.fromarray(photo_of(("RGB", 20, 52), size=(128, 128))).rotate(-90)
    words = [{"transcription": "RGB", "points": [[76, 20], [76, 108], [52, 108], [52, 20]]}]
    write_files(tmp_path / "set", {"val/a.png": turned, "val/Label.txt": f"a.png\t{json.dumps(words)}"})
    crops = ppcore.crop(tmp_path / "set", output_dir=tmp_path / "out")
    assert ppcore.evaluate(toys / "signs/text", crops.folder / "val_list.txt").metrics["accuracy"] == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"attribute": "pant"}, "no object to crop has the attribute pant. Did you mean paint"),
        ({"classes": "plates"}, "has no class plates. Did you mean plate"),
        ({"output_dir": "cars/train"}, "is not empty"),
        ({"output_dir": "cars/crops"}, "is inside the set"),
        ({"overrides": ["epoch=3"]}, "has no effect on cropping"),
        ({"margin": 10}, "from 0 to 2"),
    ],
)
def test_a_fault_writes_nothing(cars, monkeypatch, keywords, message):
    monkeypatch.chdir(cars.parent)
    before = set(cars.parent.rglob("*"))
    with pytest.raises(ppcore.UserError, match=message):
        ppcore.crop(cars, **keywords)
    assert set(cars.parent.rglob("*")) == before
