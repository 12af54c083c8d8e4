"""The verbs as functions."""

import json
import shutil
import signal
import sys
from pathlib import Path

import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.config.node import OriginKind
from ppcore.experiment.compose import compose_config
from ppcore.media.video import VideoReader, VideoWriter
from tests.support import run, write_table
from tests.support.bundles import CHECKPOINT, FIXTURE, SCENE


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_importing_ppcore_loads_no_extra():
    heavy = "av", "paddle", "onnx", "numba", "scipy", "fastapi", "tokenizers", "huggingface_hub", "mlflow"
    done = run([sys.executable, "-c", f"import sys, ppcore; print([m for m in {heavy} if m in sys.modules])"])
    assert done.stdout.strip() == "[]", done.output


@pytest.mark.parametrize(
    ("call", "absent", "extra"),
    [
        (lambda: ppcore.serve(FIXTURE, port=0), "fastapi", "serve"),
        (lambda: ppcore.export(FIXTURE, format="mnn"), "onnx", "mobile"),
        (lambda: ppcore.export(CHECKPOINT), "onnx", "train"),
        (lambda: VideoReader(Path("clip.mp4")), "av", "video"),
        (lambda: VideoWriter(Path("clip.mp4"), 30), "av", "video"),
    ],
)
def test_a_missing_extra_is_one_line_of_advice(monkeypatch, call, absent, extra):
    monkeypatch.setitem(sys.modules, absent, None)
    with pytest.raises(ppcore.UserError) as raised:
        call()
    assert (
        str(raised.value) == f'{absent} is not installed. In the ppcore folder, run: pip install ".[{extra}]"'
    )


@pytest.mark.parametrize(
    ("verb", "keywords", "message"),
    [
        ("export", {"format": "tflite"}, "Use --format litert"),
        ("export", {"opset": 9}, "Choose from 11, "),
        ("infer", {"draw_threshold": 40}, "from 0 to 1, not 40"),
        ("infer", {"threshold": 40}, "threshold takes a number from 0 to 1, not 40"),
        ("infer", {"save_threshold": float("nan")}, "from 0 to 1, not nan"),
        ("infer", {"save_labels": "csv"}, "Pass --save_labels voc or"),
        ("infer", {"infer_img": "a.jpg", "infer_video": "a.mp4"}, "both name the input"),
        ("infer", {"infer_img": SCENE, "classes": "cirle"}, "Did you mean circle"),
        ("infer", {"infer_img": SCENE, "infer_file": None, "output_dir": SCENE}, "cannot be used"),
        ("infer", {"infer_text": "hello"}, "--infer_text is not for a model of DetectionTask"),
        ("evaluate", {"data": []}, "empty list"),
        ("evaluate", {"data": [SCENE.parent, "nowhere"]}, "nowhere: there is no such"),
        ("evaluate", {"json_eval": "a.json", "iou": 0.0}, "Leave out --iou"),
        ("quantize", {"max_drop": 1}, "from 0 to below 1"),
        ("compress", {"max_drop": -0.1}, "from 0 to below 1"),
        ("prune", {}, "cannot be trained"),
        ("convert", {"rename": "features"}, "REGEX=TEXT"),
        ("convert", {"rename": {"(": ""}}, "not a valid rule"),
    ],
)
def test_a_bad_value_is_a_user_error(verb, keywords, message):
    with pytest.raises(ppcore.UserError, match=message):
        getattr(ppcore, verb)(FIXTURE, **keywords)


def test_check_returns_what_the_command_prints(shapes, capsys):
    result = ppcore.check(shapes)
    assert result.usable and result.classes == ["circle", "square", "triangle"]
    assert main(["check", str(shapes), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == result.to_dict()

    missing = ppcore.check("nowhere")
    assert not missing.usable and "nowhere" in str(missing.problems[0])


def test_serve_returns_on_a_signal_and_gives_the_handlers_back(monkeypatch):
    import uvicorn

    start = uvicorn.Server.startup

    async def start_and_interrupt(server, sockets):
        await start(server, sockets)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(uvicorn.Server, "startup", start_and_interrupt)
    before = signal.getsignal(signal.SIGINT)
    ppcore.serve(FIXTURE, port=0)
    assert signal.getsignal(signal.SIGINT) is before


def test_evaluate_writes_only_where_it_is_told(shapes, tmp_path):
    from ppcore.weights.files import read_description, read_stored, write_stored

    checkpoint, (tensors, description) = tmp_path / "model.pdparams", read_stored(CHECKPOINT)
    description["facts"].pop("threshold", None)
    write_stored(checkpoint, tensors, description)
    before = checkpoint.read_bytes()

    result = ppcore.evaluate(checkpoint, data=shapes)
    assert list(tmp_path.iterdir()) == [checkpoint]
    ppcore.evaluate(checkpoint, data=shapes, output_eval="told")
    result.write("later")
    assert checkpoint.read_bytes() == before

    command = ["eval", "--weights", str(checkpoint), "--data", str(shapes)]
    assert main(command) == 0
    assert checkpoint.read_bytes() == before
    checkpoint.chmod(0o600)
    assert main([*command, "--store_threshold"]) == 0
    assert checkpoint.stat().st_mode & 0o777 == 0o600
    assert read_description(checkpoint)["facts"]["threshold"] == result.metrics["best_threshold"]
    for folder in ("told", "later", "."):
        assert json.loads((tmp_path / folder / "metrics.json").read_text()) == result.metrics


@pytest.mark.parametrize("overrides", [["architecture=MLP", "epoch=2"], {"architecture": "MLP", "epoch": 2}])
def test_either_form_of_override_picks_the_task_that_reads_the_data(tmp_path, overrides):
    config = compose_config("demo", data=write_table(tmp_path / "table.csv"), overrides=overrides)
    assert config["TrainDataset"]["name"] == "CSVDataSet"
    kinds = [config.origin(key).kind for key in ("epoch", "TrainDataset", "LearningRate")]
    assert kinds == [OriginKind.OVERRIDE, OriginKind.FLAG, OriginKind.FILE]


@pytest.mark.parametrize("overrides", [["print_params=false"], {"print_params": False}])
def test_either_form_of_override_is_told_that_a_retired_key_does_nothing(overrides, capsys):
    ppcore.inspect("housing", overrides=overrides, show_config=True)
    assert "print_params has no effect" in capsys.readouterr().err


def test_a_file_named_like_an_override_is_still_a_file(tmp_path):
    (tmp_path / "overrides.yml").write_text("_BASE_: [demo]\nepoch: 2\n")
    assert not ppcore.load_config("overrides.yml").origin("epoch").is_given


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\\b", "a\nb", "x" * 300])
def test_a_name_that_is_not_one_folder_is_refused(name, tmp_path):
    with pytest.raises(ppcore.UserError, match="cannot name a folder"):
        ppcore.train("housing", name=name)
    assert list(tmp_path.iterdir()) == []


def test_name_names_the_run_or_the_bundle(tmp_path):
    table, short = write_table(tmp_path / "table.csv"), {"max_iters": 4}
    assert main(["train", "-c", "housing", "--data", str(table), "-o", "max_iters=4", "--name", "v1"]) == 0
    first = "output/v1/model_final.pdparams"
    shutil.copytree("output/v1", "output/housing")  # where a config alone looks for its weights

    pruned = ppcore.prune(config="housing", data=table, overrides=short, ratio=0.5, name="thin")
    assert pruned.best == Path("output/thin/best_model.pdparams") and pruned.best.is_file()
    bundles = [
        ppcore.export(first),
        ppcore.quantize("output_inference/v1", data=table, name="int8", max_drop=0.5),
        ppcore.compress(first, minutes=0, name="fast"),
    ]
    assert bundles == [Path("output_inference", name) for name in ("v1", "int8", "fast")]
    assert all("y" in ppcore.load(each).predict({"a": 0, "b": 500, "c": 0}) for each in bundles)
