"""The manual's commands run, and write their files where they did."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import httpx
import numpy as np
import paddle
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.kernels import fast_kernels
from tests.released.program import DEPLOYED, HERE, assert_alike, ppcore_command, recorded

ROOT = HERE.parents[1]
SCENE = DEPLOYED / "scene.png"
DETECTOR = ("--weights", "runs/shapes/model_final.pdparams")
TABLE_MODEL = ("--weights", "runs/housing/model_final.pdparams")
PLUGIN = ("--plugin", HERE / "my_parts.py")
OWN_DETECTOR = """
architecture: YOLOv3
YOLOv3: {backbone: ReleasedBackbone, neck: LightFPN, yolo_head: PointHead, post_process: null}
released_width: 8
LightFPN: {out_channels: 8, max_stride: 16}
epoch: 1
TrainReader:
  batch_size: 2
  use_shared_memory: false
  sample_transforms:
    - Decode: {}
    - ReleasedFirstBox: {}
    - RandomFlip: {}
    - ReleasedBlot: {}
    - Resize: {target_size: 64, keep_ratio: true}
    - NormalizeImage: {}
    - Permute: {}
  batch_transforms: [ReleasedWholeBatch: {}]
EvalReader:
  sample_transforms:
    [Decode: {}, Resize: {target_size: 64, keep_ratio: true}, NormalizeImage: {}, Permute: {}]
"""


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_holds(folder, *names):
    assert [name for name in names if not (Path(folder) / name).exists()] == []


def test_check():
    flags = ["--json", "--to-coco", "all.json", "--preview", "previews"]
    result = json.loads(ppcore_command("check", "data/photos", *flags))
    assert (result["usable"], result["format"], result["images"]) == (True, "Pascal VOC", 12)
    assert result["classes"] == ["circle", "square", "triangle"]
    assert result["problems"][0].keys() >= {"cause", "severity", "summary", "count", "fix", "places"}
    images = read_json("all.json")["images"]
    assert images[0]["file_name"].startswith("images/")
    assert sum(image["split"] == "val" for image in images) == result["splits"]["val"]["images"]
    assert list(Path("previews").iterdir())
    assert "Usable." in ppcore_command("check", "--data", "data/photos", *DETECTOR)
    assert main(["check", "no_such_folder"]) == 2


def test_train_a_detector_with_a_plugin():
    Path("own.yml").write_text(OWN_DETECTOR)
    Path("frozen.yml").write_text("freeze: backbone\n")
    flags = ["--data", "data/photos", "--eval", "--advanced_config", "frozen.yml", *PLUGIN]
    ppcore_command("train", "-c", "own.yml", *flags)
    results = [
        "metrics.json",
        "metrics.jsonl",
        "report.html",
        "bbox.json",
        "label_mistakes.csv",
        "config.yml",
    ]
    assert_holds("output/own", "model_final.pdparams", "model_final.pdopt", "best_model.pdparams", *results)
    assert set(Path("calls.txt").read_text().split()) == {"plain", "augmentation", "batch_of_2"}
    first = json.loads(Path("output/own/metrics.jsonl").read_text().splitlines()[0])
    assert first.keys() >= {"step", "epoch", "time", "loss", "lr"}
    assert paddle.load("output/own/model_final.pdparams")["backbone.conv.weight"].shape == [8, 3, 8, 8]
    assert "backbone.conv.weight" in ppcore_command("inspect", "-c", "own.yml", "--params", *PLUGIN)


def test_train_from_python():
    run = ppcore.train(
        "housing", "data/table.csv", {"max_iters": 4, "target": "c"}, evaluate=True, resume="auto"
    )
    assert run.folder == Path("output/housing")
    assert (run.final.name, run.best.name) == ("model_final.pdparams", "best_model.pdparams")
    assert run.metrics.keys() == {"rmse", "mae", "r2"}
    assert list(ppcore.load(run.best).predict({"town": "south", "a": 0, "b": 500, "y": 1})) == ["c"]


def test_score_saved_detections():
    ppcore_command("eval", *DETECTOR, "--save_prediction_only", "--output_eval", "saved")
    ppcore_command("eval", "--data", "data/photos", "--json_eval", "saved/bbox.json")
    assert read_json("metrics.json")["AP"] == pytest.approx(
        read_json("runs/shapes/metrics.json")["AP"], abs=1e-3
    )


def test_infer_on_images_and_video():
    ppcore_command("infer", *DETECTOR, "--infer_img", SCENE, "--slice_infer", "--slice_size", "128")
    Path("list.txt").write_text("data/photos/images/train_000.jpg\n")
    ppcore_command("infer", *DETECTOR, "--infer_list", "list.txt", "--save_results", "True")
    assert read_json("output/bbox.json")[0].keys() >= {"image_id", "bbox", "score", "file_name", "label"}
    ppcore_command(
        "infer", "--weights", "bundles/shapes", "--infer_dir", "data/photos", "--save_labels", "voc"
    )
    assert json.loads(ppcore_command("check", "output/voc_labels", "--json"))["images"] == 12
    clip = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 5, (64, 64))
    for _ in range(2):
        clip.write(np.zeros((64, 64, 3), np.uint8))
    clip.release()
    ppcore_command("infer", "--weights", "bundles/shapes", "--infer_video", "clip.avi")
    assert_holds("output", "scene.png", "images/train_000.jpg", "clip.mp4")


def test_infer_on_rows_texts_and_lines():
    ppcore_command("infer", *TABLE_MODEL, "--infer_file", "data/table.csv")
    assert Path("output/table_predictions.csv").read_text().startswith("town,a,b,c,y,predicted_y")
    ppcore_command("infer", "--weights", "bundles/bert_finetune", "--infer_file", "data/texts.tsv")
    assert Path("output/texts_predictions.csv").read_text().startswith("text,label,prediction,score")
    said = ppcore_command("infer", "--weights", "bundles/bert_finetune", "--infer_text", "the film is very")
    assert said.split()[0] == recorded("answers")["bundles/bert_finetune"]["prediction"]["label"]
    ppcore_command("infer", "--weights", "bundles/crnn", "--infer_dir", "data/lines")
    assert len(Path("output/predictions.txt").read_text().splitlines()) == 20


def test_export():
    ppcore_command("export", *TABLE_MODEL)
    assert_holds("output_inference/housing", "infer_cfg.yml", "model.onnx", "model.json", "model.pdiparams")
    ppcore_command("export", "--weights", "bundles/shapes", "--with_nms", "--format", "triton", "--no_verify")
    assert_holds("bundles/shapes", "model_with_nms.onnx", "triton")


def test_slim():
    short = ["-o", "max_iters=2"]
    Path("slim.yml").write_text("Distill: {terms: [ReleasedGap: {weight: 2}]}\n")
    student = ["-c", "housing", "--data", "data/table.csv", "--slim_config", "slim.yml", *PLUGIN]
    ppcore_command("distill", *student, "--teacher", TABLE_MODEL[1], *short)
    assert "term" in Path("calls.txt").read_text()
    ppcore_command("prune", *TABLE_MODEL, "--ratio", "0.5", "--criterion", "fpgm", *short)
    ppcore_command("quantize", "--weights", "bundles/housing", "--data", "data/table.csv", "--threads", "1")
    ppcore_command("compress", *TABLE_MODEL, "--minutes", "0", "--output_dir", "small", "--threads", "1")
    for folder in ("output/slim", "runs/housing_pruned", "output_inference/housing", "small/housing"):
        assert_holds(folder, "slim_report.html")
        report = read_json(f"{folder}/slim_report.json")
        assert report.keys() >= {"baseline", "metric", "split", "speedup", "size_ratio", "drop", "notes"}
        assert report["result"].keys() >= {"name", "score", "latency_ms", "size_bytes", "details"}


def test_convert():
    source = ROOT / "tests/modeling/text/references/BertForSequenceClassification"
    flags = ["-c", "bert_finetune", "-o", f"pretrain_weights={source}", "num_classes=3"]
    ppcore_command("convert", source / "model.safetensors", *flags, "--output", "bert.pdparams")
    assert paddle.load("bert.pdparams")


def test_fast_kernels_wraps_any_model():
    model, image = paddle.nn.Conv2D(3, 4, 3), paddle.rand([1, 3, 8, 8])
    with fast_kernels(model):
        fast = model(image).numpy()
    np.testing.assert_allclose(fast, model(image).numpy(), atol=1e-5)


def test_scripts():
    scripts = [f"tools/{name}.py" for name in ("train", "train_multi_machine", "eval", "infer")]
    scripts += ["tools/export_model.py", "tools/export_serving_model.py"]
    assert_holds(
        ROOT, *scripts, *(f"slim/{name}.py" for name in ("compress", "distill", "prune", "quantize"))
    )
    flags = [
        "--model_dir",
        "bundles/shapes",
        "--image_file",
        SCENE,
        "--threshold",
        "0.3",
        "--cpu_threads",
        "1",
    ]
    subprocess.run([sys.executable, ROOT / "deploy/python/infer.py", *flags], check=True)
    assert_holds("output", "scene.png")


def test_serve():
    command = [sys.executable, "-m", "ppcore", "serve", "bundles/shapes", "--port", "0", "--api_key", "k"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[2]
            with httpx.Client(
                base_url=url, headers={"X-API-Key": "k"}, trust_env=False, timeout=60
            ) as client:
                answer = client.post("/predict", files={"file": SCENE.read_bytes()}).json()
                assert_alike(answer["predictions"][0], recorded("answers")["bundles/shapes"]["prediction"])
                assert client.post("/predict", content=b"no image").json().keys() == {"error"}
                for route in ("/", "/health", "/docs", "/openapi.json", "/v2", "/v2/health/ready"):
                    assert client.get(route).status_code == 200, route
                assert client.get("/v2/models/shapes").json()["inputs"][0]["name"] == "image"
                assert "ppcore_requests_total" in client.get("/metrics").text
        finally:
            server.terminate()
    assert server.returncode == 0
