import json
import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import paddle
import pytest
import tritonclient
from google.protobuf import text_format
from paddle import nn

import ppcore
from ppcore.cli.main import main
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.exporter import converters, formats
from ppcore.exporter import model as exporter
from ppcore.exporter.folding import folded_copy
from ppcore.exporter.staging import files_in, staged
from ppcore.exporter.with_nms import run_with_nms
from ppcore.media.image import read_image
from ppcore.modeling.layers import ConvNorm, RepVggBlock
from ppcore.runtime.backends import Runtime, onnx_session
from ppcore.runtime.bundle import Bundle
from tests.support import run, tool
from tests.support.bundles import CHECKPOINT, SCENE, assert_same_boxes
from tests.support.lifelike_weights import write_lifelike_checkpoint

pytestmark = pytest.mark.long

BACKENDS = ["onnxruntime", "openvino", "paddle", "mnn"]


def export(*arguments):
    return main(["export", *map(str, arguments)])


def scores_of(weights, data, folder, *flags):
    arguments = ["--weights", weights, "--data", data, "--output_eval", folder, *flags]
    assert main(["eval", *map(str, arguments)]) == 0
    return json.loads((folder / "metrics.json").read_text())


def test_the_graph_has_named_tensors_free_axes_and_no_norms(exported):
    model = onnx.load(exported / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    shapes = {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    }
    assert shapes == {
        "image": ["batch", 3, "height", "width"],
        "boxes": ["batch", "boxes_1", 4],
        "scores": ["batch", "scores_1", 3],
    }
    assert not {"BatchNormalization", "Constant"} & {node.op_type for node in model.graph.node}


def test_every_format_was_checked_with_none_one_and_many_boxes(exported):
    description = Bundle.open(exported).description
    assert description.checks.keys() == {"model.onnx", "model.json", "model.mnn", "model_with_nms.onnx"}
    assert all("none, one, many" in result for result in description.checks.values())
    assert sorted([*description.files, "infer_cfg.yml"]) == files_in(exported)
    assert list(exported.parent.iterdir()) == [exported]


def test_each_back_end_scores_as_the_checkpoint_does(exported, shapes, tmp_path):
    expected = scores_of(CHECKPOINT, shapes, tmp_path)
    assert expected["mAP"] > 0.2
    for backend in BACKENDS:
        scores = scores_of(exported, shapes, tmp_path, "--backend", backend)
        assert (scores["mAP"], scores["AP"]) == pytest.approx((expected["mAP"], expected["AP"]), abs=1e-3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_model_exported_at_128_runs_at_640_on_a_batch_of_mixed_sizes(exported, backend):
    scene = read_image(SCENE)
    images = [np.tile(scene, (4, 4, 1)), np.tile(scene, (2, 4, 1)), np.tile(scene, (3, 4, 1))]
    live = ppcore.load(CHECKPOINT, {"EvalReader.sample_transforms.Resize.target_size": 640})
    model = ppcore.load(exported, {"processor.sample_transforms.Resize.target_size": 640}, backend=backend)
    # Before NMS, since the tiles and the padding make exact ties, which each engine may break its own way.
    expected, actual = (
        each.backend(each.processor.preprocess([{"image": image} for image in images]))
        for each in (live, model)
    )
    assert expected["scores"].shape == (3, 80 * 80, 3) and expected["scores"].max() > 0.5
    np.testing.assert_allclose(actual["scores"], expected["scores"], atol=1e-3)
    np.testing.assert_allclose(actual["boxes"], expected["boxes"], atol=0.05)


def test_the_mobile_engine_gives_the_same_boxes_on_twenty_photos(exported, photos):
    expected, actual = (ppcore.load(exported, backend=b).predict(photos, 0.1) for b in ("onnxruntime", "mnn"))
    assert sum(map(len, expected)) > 20
    for pair in zip(expected, actual, strict=True):
        assert_same_boxes(*pair, pixels=1)


def test_both_inference_scripts_give_one_answer(exported, tmp_path):
    common = ["--save_results", "--output_dir"]
    live = ["infer", "--weights", CHECKPOINT, "--infer_img", SCENE, *common, tmp_path / "live"]
    assert main(list(map(str, live))) == 0
    deployed = [f"--model_dir={exported}", "--image_file", SCENE, *common, tmp_path / "deployed"]
    done = run(tool("../deploy/python/infer", *deployed))
    assert done.returncode == 0, done.output
    first, second = (json.loads((tmp_path / name / "bbox.json").read_text()) for name in ("live", "deployed"))
    assert first and [row["category_id"] for row in first] == [row["category_id"] for row in second]
    np.testing.assert_allclose([row["bbox"] for row in first], [row["bbox"] for row in second], atol=0.02)


def test_a_regression_bundle_predicts_and_scores_as_its_checkpoint(regression, tmp_path):
    checkpoint, bundle, table = regression
    rows = [{"name": "südlich", "a": 0.3, "b": 480, "c": None}, {"name": "new", "a": 1, "b": 520, "c": 2}]
    for backend in ("onnxruntime", "openvino", "paddle"):
        found = ppcore.load(bundle, backend=backend).predict(rows)
        assert found == [pytest.approx(row, rel=1e-5) for row in ppcore.load(checkpoint).predict(rows)]
    assert scores_of(bundle, table, tmp_path) == pytest.approx(
        scores_of(checkpoint, table, tmp_path), abs=1e-5
    )


def test_tritons_protobuf_parses_the_repository(exported):
    # By its path, as importing the package around it would need gRPC.
    protobuf = runpy.run_path(f"{tritonclient.__path__[0]}/grpc/model_config_pb2.py")

    def read(name):
        assert onnx_session(exported / f"triton/{name}/1/model.onnx", Runtime())
        text = (exported / f"triton/{name}/config.pbtxt").read_text()
        config = text_format.Parse(text, protobuf["ModelConfig"]())
        assert (config.name, config.backend, config.max_batch_size) == (name, "onnxruntime", 8)
        assert config.HasField("dynamic_batching")
        kind = protobuf["DataType"].Name
        tensors = (*config.input, *config.output)
        return {each.name: (kind(each.data_type), each.dims, each.HasField("reshape")) for each in tensors}

    assert read("shapes") == {
        "image": ("TYPE_FP32", [3, -1, -1], False),
        "boxes": ("TYPE_FP32", [-1, 4], False),
        "scores": ("TYPE_FP32", [-1, 3], False),
    }
    whole = read("shapes_with_nms")
    assert (whole["images"], whole["counts"]) == (
        ("TYPE_UINT8", [-1, -1, 3], False),
        ("TYPE_INT64", [1], True),
    )


def test_formats_are_added_to_a_bundle_in_place(bundle):
    (bundle / "notes.txt").write_text("mine")
    done = run(tool("export_serving_model", "--weights", bundle))
    assert done.returncode == 0, done.output
    assert export("--weights", bundle, "--with_nms") == 0
    assert {"notes.txt", "model.json", "triton/shapes_with_nms/config.pbtxt"} <= set(files_in(bundle))
    assert "notes.txt" not in Bundle.open(bundle).description.files


@pytest.mark.parametrize(
    "config, overrides",
    [
        ("ppyoloe_plus_s_coco", {"width_mult": 0.125, "depth_mult": 0.1}),
        ("ppyolo_r18vd_coco", {}),
        (
            "rtdetr_r18vd_coco",
            {
                "RTDETRTransformer.num_queries": 20,
                "DETR.backbone": {"name": "PPHGNetV2", "arch": "S", "return_idx": [1, 2, 3]},
            },
        ),
    ],
)
def test_a_family_exports_and_counts_each_images_boxes(config, overrides, shapes, tmp_path):
    opened = compose_config(config, data=shapes, overrides=overrides)
    readers = [key for key in ("EvalReader", "TestReader") if key in opened]
    opened = opened.override({f"{key}.sample_transforms.Resize.target_size": 96 for key in readers})
    checkpoint = write_lifelike_checkpoint(CheckedConfig.of(opened), tmp_path / "model.pdparams")
    assert export("--weights", checkpoint, "--output_dir", tmp_path, "--with_nms") == 0

    images = np.stack([read_image(SCENE)[:96, :96], read_image(SCENE)[-96:, -96:]])
    found = run_with_nms(onnx_session(tmp_path / config / "model_with_nms.onnx", Runtime()), images)
    for expected, actual in zip(ppcore.load(checkpoint).predict(list(images), 0), found, strict=True):
        assert len(actual) == len(expected) > 1
        assert_same_boxes(expected.above(expected.scores[5] + 1e-4), actual.above(expected.scores[5] + 1e-4))


def scaled_weight(model):
    weight = max(model.graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * 1.02, weight.name))


def fixed_axis(axis, length):
    return lambda model: setattr(model.graph.input[0].type.tensor_type.shape.dim[axis], "dim_value", length)


@pytest.mark.parametrize(
    "plant, message",
    [
        (scaled_weight, "model.onnx does not match the model on a batch of 1: "),
        (fixed_axis(0, 1), "on a batch of 3: it fails to run"),
        (fixed_axis(3, 128), "on a batch of 1 at another size"),
    ],
)
def test_a_planted_fault_fails_the_export_and_leaves_the_old_bundle(
    plant, message, exported, shapes, bundle, monkeypatch, capsys
):
    def write_faulty_onnx(folder, *_):
        model = onnx.load(exported / "model.onnx")
        plant(model)
        onnx.save(model, folder / "model.onnx")

    monkeypatch.setattr(exporter, "write_onnx", write_faulty_onnx)
    before = {name: (bundle / name).read_bytes() for name in files_in(bundle)}
    assert export("--weights", CHECKPOINT, "--data", shapes, "--output_dir", bundle.parent) == 1
    assert message in capsys.readouterr().err
    assert list(bundle.parent.iterdir()) == [bundle]
    assert {name: (bundle / name).read_bytes() for name in files_in(bundle)} == before


def test_preprocessing_that_differs_in_the_bundle_fails_the_export(bundle, monkeypatch, capsys):
    def complete_wrongly(folder, description, *rest):
        steps = [
            replace(step, mean=[0.5] * 3) if hasattr(step, "mean") else step
            for step in description.processor.sample_transforms
        ]
        processor = replace(description.processor, sample_transforms=steps)
        complete(folder, replace(description, processor=processor), *rest)

    complete = formats.complete
    monkeypatch.setattr(formats, "complete", complete_wrongly)
    assert export("--weights", bundle, "--format", "mnn") == 1
    assert "model.mnn does not match" in capsys.readouterr().err


@pytest.mark.parametrize(
    "converter", ["import sys; open(sys.argv[-1], 'w'); print('Success!')", "import os; os._exit(134)"]
)
def test_a_converter_is_not_believed(converter, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(converters, "_PADDLE_TO_ONNX", converter)
    assert export("--weights", CHECKPOINT, "--output_dir", tmp_path, "--no_verify") == 1
    assert "paddle2onnx could not write model.onnx" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["shapes", "shapes/model_final.pdparams", "shapes/infer_cfg.yml"])
def test_what_is_not_a_bundle_is_never_overwritten(name, tmp_path, capsys):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("arch: YOLO\n")
    assert export("--weights", CHECKPOINT, "--output_dir", tmp_path, "--no_verify") == 2
    assert "is not a bundle" in capsys.readouterr().err
    assert files_in(tmp_path) == [name]


def test_a_new_bundle_drops_the_old_ones_files_and_keeps_the_users(bundle):
    (bundle / "docs").mkdir()
    (bundle / "docs/card.md").write_text("mine")
    (bundle / "slim_report.json").write_text("{}")
    (bundle / "model.onnx").chmod(0o600)
    before = {name: (bundle / name).read_bytes() for name in files_in(bundle)}
    with staged(bundle) as folder:
        (folder / "model.onnx").write_text("new")
    assert files_in(bundle) == ["docs/card.md", "model.onnx"]
    assert (bundle / "model.onnx").stat().st_mode & 0o777 == 0o600
    assert {name: (bundle.parent / "earlier/1/shapes" / name).read_bytes() for name in before} == before


def test_the_folder_of_a_killed_export_is_removed_and_that_of_a_running_one_is_not(tmp_path):
    script = "import os, sys, pathlib; from ppcore.exporter.staging import staged\n"
    script += "with staged(pathlib.Path(sys.argv[1])): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "killed"], check=False).returncode == 9
    assert list(tmp_path.glob(".killed.*"))
    with staged(tmp_path / "slow"), staged(tmp_path / "quick"):
        pass
    assert sorted(path.name for path in tmp_path.iterdir()) == ["quick", "slow"]


def test_requests_that_cannot_be_met_are_refused(regression, bundle, tmp_path, capsys):
    for arguments, message in [
        (["--weights", regression[0], "--with_nms"], "--with_nms is for detectors"),
        (["--weights", bundle], "is a bundle already"),
        (["--weights", bundle, "--with_nms", "--opset", "18"], "opset cannot be changed"),
        (["--weights", CHECKPOINT, "-o", "exclude_nms=true"], "exclude_nms"),
        (["--weights", CHECKPOINT, "--data", regression[2]], "table.csv"),
    ]:
        assert export(*arguments, "--output_dir", tmp_path / "out") == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_folding_keeps_the_answers_and_leaves_the_model_alone():
    class Unrelated(nn.Sequential):
        def forward(self, x):
            return self[0](x) + self[1](x)

    paddle.seed(0)
    twice = nn.Conv2D(4, 4, 3, padding=1, groups=2)
    model = nn.Sequential(
        ConvNorm(3, 4, 3, act="relu"),
        RepVggBlock(4, "relu", use_alpha=True),
        nn.Sequential(twice, nn.BatchNorm2D(4, weight_attr=False, bias_attr=False)),
        nn.Sequential(twice),
        Unrelated(nn.Conv2D(4, 4, 1), nn.BatchNorm2D(4)),
    )
    model.eval()
    for tensor in model.state_dict().values():
        tensor.set_value(paddle.uniform(tensor.shape, min=0.2, max=1))
    images = paddle.randn([2, 3, 8, 8])
    expected, names = model(images).numpy(), list(model.state_dict())

    folded = folded_copy(model)
    np.testing.assert_allclose(folded(images).numpy(), expected, rtol=1e-4)
    assert sum(isinstance(layer, nn.BatchNorm2D) for layer in folded.sublayers()) == 1
    assert list(model.state_dict()) == names and np.array_equal(model(images).numpy(), expected)
