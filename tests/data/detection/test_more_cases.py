"""Small inputs as people really saved them, each with its right result in `more_cases/expected.json`."""

import json
from pathlib import Path

import pytest
from pycocotools.coco import COCO

from ppcore.cli.main import main

FOLDER = Path(__file__).parent / "more_cases"
CASES = json.loads((FOLDER / "expected.json").read_text("utf-8"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path, monkeypatch, capsys, caplog):
    expected = CASES[name]
    monkeypatch.chdir(tmp_path)
    status = main([word.format(FOLDER / name) for word in expected["command"].split()])
    said = "".join(capsys.readouterr()) + caplog.text
    assert status == expected.get("exit", 0), said
    assert [word for word in expected.get("names", []) if word not in said] == []
    if "boxes" in expected:
        written = json.loads(Path("out.json").read_text())
        stems = {image["id"]: Path(image["file_name"]).stem for image in written["images"]}
        classes = {category["id"]: category["name"] for category in written["categories"]}
        boxes = [
            [
                stems[row["image_id"]],
                classes[row["category_id"]],
                *(round(n, 2) for n in (x, y, x + w, y + h)),
            ]
            for row in written["annotations"]
            for x, y, w, h in [row["bbox"]]
            if not row["iscrowd"]
        ]
        assert (len(stems), sorted(boxes)) == (expected["images"], sorted(expected["boxes"]))
    if "shapes" in expected:
        coco = COCO("out.json")
        shapes = sorted(
            [
                Path(coco.imgs[row["image_id"]]["file_name"]).stem,
                coco.cats[row["category_id"]]["name"],
                row.get("keypoints") or int(coco.annToMask(row).sum()),
            ]
            for row in coco.anns.values()
        )
        assert shapes == [
            [stem, label, pytest.approx(value, rel=0.1) if kind == "area" else value]
            for stem, label, kind, value in sorted(expected["shapes"])
        ]
