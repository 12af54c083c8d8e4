"""`ppcore compare`, on a run that release 0.1.0 wrote and on one of today's."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import ppcore
from ppcore.cli.main import main
from ppcore.config.leaves import differences, leaves
from tests.support.stored import STORED

ODD = "<b>box & co"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(STORED / "data", folder / "data")
    shutil.copytree(STORED / "runs", folder / "output")
    settings = {"epoch": 2, "log_iter": 1, "save_dir": "output", "rename_classes": {"square": ODD}}
    settings |= {"pretrain_weights": STORED / "shapes/shapes.pdparams", "output_eval": "elsewhere"}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        ppcore.train("output/shapes/config.yml", overrides=settings, name="v2")
    return folder


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project)


def read_json(path):
    return json.loads(Path(path).read_text())


def test_scores_settings_size_and_time():
    result = ppcore.compare("output/shapes/model_final.pdparams", "v2")
    old, new = read_json("output/shapes/metrics.json"), read_json("elsewhere/metrics.json")
    assert result.scores["AP"] == [old["AP"], new["AP"]]
    assert result.scores["mAP/square"] == [old["mAP/square"], None]
    assert result.settings["epoch"] == [4, 2] and result.settings["rename_classes.square"] == [None, ODD]
    assert "architecture" not in result.settings
    assert result.notes == ["The runs differ in rename_classes, so their scores count different things."]
    model = ppcore.build_model(ppcore.load_config("output/shapes/config.yml"))
    learnt = [p for name, p in model.named_parameters() if not name.endswith(("_mean", "_variance"))]
    assert result.runs[0].parameters == sum(int(p.numel()) for p in learnt)
    assert result.runs[0].seconds == 4.514 and not Path("compare.html").exists()


def test_runs_are_scored_anew_on_the_same_data():
    before, whole = Path("elsewhere/metrics.json").read_bytes(), ["EvalDataset.split=all"]
    result = ppcore.compare(["shapes", "v2"], data="data/photos", overrides=whole)
    alone = ppcore.evaluate("output/shapes/model_final", "data/photos", whole).metrics
    assert result.runs[0].metrics == alone != read_json("output/shapes/metrics.json")
    assert Path("elsewhere/metrics.json").read_bytes() == before


def test_runs_of_other_tasks_and_unfinished_ones(tmp_path):
    unfinished = shutil.copytree("output/housing", tmp_path / "housing")
    (unfinished / "model_final.pdparams").unlink()
    with (unfinished / "metrics.jsonl").open("a") as file:
        file.write('{"step": 4')
    result = ppcore.compare("housing", unfinished, "housing_qat", "crnn", output_dir=tmp_path)
    assert [run.name for run in result.runs][:3] == [
        "output/housing",
        f"{tmp_path.name}/housing",
        "housing_qat",
    ]
    assert result.scores["rmse"] == [read_json("output/housing/metrics.json")["rmse"]] * 2 + [None] * 2
    for words in ("housing has not finished", "no scores for housing_qat", "scored on different data"):
        assert words in str(result) and words in (tmp_path / "compare.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["v2", "output/shapse"], "Did you mean output/shapes?"),
        (["v2", "data"], "data: is not a run"),
        (["v2", "output/v2"], "two or more runs"),
        (["v2", "shapes", "-o", "epoch=1"], "needs --data"),
    ],
)
def test_refusals(arguments, words, capsys):
    assert main(["compare", *arguments]) == 2
    assert words in capsys.readouterr().err


def test_the_page(chromium, tmp_path, capsys):
    assert main(["compare", "shapes", "v2", "--output_dir", str(tmp_path)]) == 0
    assert ["epoch", "4", "2"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    with sync_playwright() as driver:
        page = driver.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        ).new_page()
        page.goto((tmp_path / "compare.html").as_uri())
        assert page.locator("#classes tbody th").all_inner_texts() == ["circle", "square", "triangle", ODD]
        assert page.locator("#scores thead th").all_inner_texts() == ["", "shapes", "v2"]
        assert page.locator("#curves polyline").count() == 6
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("#settings tbody td").last.bounding_box()["x"] < 390


def test_a_transform_is_compared_by_its_name_wherever_it_stands():
    first = {"steps": [{"Decode": {}}, {"Resize": {"size": 3}}, {"name": "Flip", "prob": 0.5}]}
    second = {"steps": ["Blur", {"Decode": None}, {"Resize": {"size": 3}}, {"name": "Flip", "prob": 0}]}
    assert differences(first, second) == {
        "steps": [["Decode", "Resize", "Flip"], ["Blur", "Decode", "Resize", "Flip"]],
        "steps.Flip.prob": [0.5, 0],
    }
    assert leaves({"a": [{"X": {"n": 1}}, {"X": {"n": 2}}]}) == {"a": ["X", "X"], "a.0.n": 1, "a.1.n": 2}


@pytest.mark.parametrize(("name", "file"), [("shapes", "*.jpg"), ("crnn", "*.png"), ("housing", "*.csv")])
def test_runs_are_told_apart_by_the_contents_of_what_they_were_scored_on(name, file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED / "data", "data")
    for run in ("first", "same", "edited"):
        shutil.copytree(STORED / "runs" / name, run)
        for path in Path("data").rglob(file) if run == "edited" else ():
            old = path.read_bytes()
            path.write_bytes(old.replace(b"7", b"8") if file == "*.csv" else old + bytes(1))
        ppcore.evaluate(f"{run}/model_final", output_eval=run)
    assert ppcore.compare("first", "same").notes == []
    assert "scored on different data" in str(ppcore.compare("first", "edited"))
