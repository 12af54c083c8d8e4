"""ncnn and LiteRT, each run by its own engine and held to ONNX Runtime."""

import shutil
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

import ppcore
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.exporter import ExportError
from ppcore.exporter.edge import litert, ncnn
from ppcore.exporter.graph_builder import GraphBuilder
from ppcore.exporter.rewriting import made_static, value_info
from ppcore.runtime.backends import Runtime, onnx_session
from ppcore.runtime.bundle import Bundle
from tests.support import run
from tests.support.bundles import FIXTURE, SCENE, assert_same_boxes
from tests.support.lifelike_weights import write_lifelike_checkpoint

FILES = {"ncnn": "model.ncnn.bin", "litert": "model.tflite"}


@pytest.fixture(scope="module")
def mobile(tmp_path_factory):
    return ppcore.export(FIXTURE, format=list(FILES), output_dir=tmp_path_factory.mktemp("mobile"))


@pytest.mark.parametrize("backend", FILES)
def test_a_format_finds_the_same_boxes_and_the_onnx_file_stays_free(backend, mobile):
    expected = ppcore.load(FIXTURE).predict(SCENE, 0.1)
    assert len(expected) > 2
    for found in ppcore.load(mobile, {"batch_size": 2}, backend=backend).predict([SCENE] * 2, 0.1):
        assert_same_boxes(expected, found)
    assert list(Bundle.open(mobile).description.static_size) == [128, 128]
    assert (mobile / "model.onnx").read_bytes() == (FIXTURE / "model.onnx").read_bytes()
    with pytest.raises(UserError, match="one size only"):
        ppcore.load(mobile, backend=backend).predict(SCENE, image_size=256)
    with pytest.raises(UserError, match=f"--format {backend}"):
        ppcore.load(FIXTURE, backend=backend)


def test_litert_has_a_signature_with_the_bundles_names(mobile):
    runner = Interpreter(str(mobile / "model.tflite")).get_signature_runner()
    outputs = runner(image=np.zeros((1, 128, 128, 3), np.float32))
    assert {name: each.shape for name, each in outputs.items()} == {
        "boxes": (1, 256, 4),
        "scores": (1, 256, 3),
    }


@pytest.mark.parametrize("backend, name", [("ncnn", "model.ncnn.param"), ("litert", "model.tflite")])
def test_a_damaged_file_is_named(backend, name, mobile, tmp_path):
    copy = shutil.copytree(mobile, tmp_path / "copy")
    (copy / name).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match=f"{name}: cannot be loaded"):
        ppcore.load(copy, backend=backend)


def test_mnn_starts_no_thread_when_it_is_given_one(bundle):
    ppcore.export(bundle, format="mnn", no_verify=True)
    program = f"""
import MNN, numpy, psutil
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import Bundle
before = psutil.Process().num_threads()
network = Runtime("mnn", threads=1).open(Bundle.open({str(bundle)!r}))
network({{"image": numpy.zeros((1, 3, 128, 128), "float32")}})
assert psutil.Process().num_threads() == before
"""
    done = run([sys.executable, "-c", program])
    assert done.returncode == 0, done.output


def test_half_writes_a_bundles_formats_anew(mobile, tmp_path):
    half = ppcore.export(mobile, half=True, output_dir=tmp_path)
    for backend, name in FILES.items():
        assert (half / name).stat().st_size < 0.7 * (mobile / name).stat().st_size
        found = ppcore.load(half, backend=backend).predict(SCENE)
        assert_same_boxes(ppcore.load(FIXTURE).predict(SCENE), found, pixels=0.5, score=0.01)


def test_an_int8_bundle_gives_int8_files(mobile, shapes, tmp_path):
    int8 = ppcore.quantize(
        mobile, shapes, output_dir=tmp_path, max_drop=0.9, calibration_samples=8, threads=1
    )
    assert not set(FILES.values()) & set(Bundle.open(int8).description.files)
    ppcore.export(int8, shapes, format=list(FILES))
    assert " 8=2" in (int8 / "model.ncnn.param").read_text()
    tensors = Interpreter(str(int8 / "model.tflite")).get_tensor_details()
    assert sum(each["dtype"] == np.int8 for each in tensors) > 10
    with pytest.raises(UserError, match="smaller than --half"):
        ppcore.export(int8, half=True)
    expected = ppcore.evaluate(int8, shapes, output_eval=tmp_path).metrics["mAP"]
    assert expected > 0.2
    for backend, name in FILES.items():
        assert (int8 / name).stat().st_size < 0.8 * (mobile / name).stat().st_size
        scores = ppcore.evaluate(int8, shapes, backend=backend, output_eval=tmp_path).metrics
        assert scores["mAP"] == pytest.approx(expected, abs=0.08)


def test_quicks_decoding_and_masks_pass_both_checks(shapes, tmp_path):
    network = {"Detector.backbone": {"name": "LCNet", "scale": 0.25, "feature_maps": [2, 3, 4, 5]}}
    config = compose_config("quick_n", data=shapes, overrides={"PointHead.branch": "MaskBranch", **network})
    config = config.override({"LightFPN.out_channels": 16, "Detector.frozen_stride": 0, "image_size": 128})
    checkpoint = write_lifelike_checkpoint(CheckedConfig.of(config), tmp_path / "model.pdparams")
    bundle = ppcore.export(checkpoint, static=[128, 192], format=list(FILES), output_dir=tmp_path)
    description = Bundle.open(bundle).description
    assert list(description.outputs) == ["boxes", "scores", "codes", "maps"]
    assert all("boxes the same" in description.checks[name] for name in ("model.ncnn.param", "model.tflite"))


def graph_of(build):
    """A static graph of one output, from an image of 9 x 12."""
    graph, image = GraphBuilder(17), {"dtype": "float32", "shape": [1, 3, 9, 12]}
    graph.name_as(build(graph, "image"), "result")
    result = onnx.helper.make_tensor_value_info("result", onnx.TensorProto.FLOAT, None)
    proto = onnx.helper.make_graph(graph.nodes, "g", [value_info("image", image)], [result], graph.constants)
    model = onnx.helper.make_model(proto, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    return made_static(model, {"image": image})


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def gelu(g, x):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5)


def cells(g, x):
    """As a head gives them: with the channels last."""
    return g.Transpose(g.Conv(x, random(4, 3, 1, 1)), perm=[0, 2, 3, 1])


OPERATORS = {
    "uneven padding": lambda g, x: g.Conv(x, random(4, 3, 3, 3), strides=[2, 2], pads=[1, 1, 1, 1]),
    "no padding": lambda g, x: g.Clip(g.Conv(x, random(4, 3, 3, 2), random(4), strides=[2, 3]), 0.0, 6.0),
    "dilated depthwise": lambda g, x: g.Conv(x, random(6, 1, 3, 3), group=3, dilations=[2, 2], pads=[2] * 4),
    "groups": lambda g, x: g.Conv(g.Concat(x, g.Neg(x), axis=1), random(4, 3, 1, 1), group=2),
    "max pool": lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]),
    "mean pool": lambda g, x: g.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    "gate": lambda g, x: g.Mul(x, g.HardSigmoid(g.GlobalAveragePool(x), alpha=0.7, beta=0.5)),
    "per channel": lambda g, x: g.LeakyRelu(g.Sub(x, random(1, 3, 1, 1)), alpha=0.1),
    "bilinear": lambda g, x: g.Resize(g.Conv(x, random(3, 3, 1, 1)), "", "", [1, 3, 18, 20], mode="linear"),
    "slice": lambda g, x: g.Slice(x, [1, -5], [3, 11], [1, 3]),
    "softmax": lambda g, x: g.Softmax(cells(g, x), axis=-1),
    "sum": lambda g, x: g.ReduceSum(cells(g, x), [-1], keepdims=0),
    "threshold": lambda g, x: g.Mul(g.Conv(x, random(3, 3, 1, 1)), g.as_float(g.GreaterOrEqual(x, 0.3))),
    "transformer": lambda g, x: gelu(
        g, g.MatMul(g.LayerNormalization(g.Reshape(x, [1, 27, 12]), random(12), random(12)), random(12, 5))
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator_gives_onnx_runtimes_result_in_litert(name, tmp_path):
    assert_same_result(OPERATORS[name], "litert", litert.write_litert, tmp_path)


@pytest.mark.parametrize("name", ["bilinear", "softmax", "sum", "threshold"])
def test_what_pnnx_needs_help_with_gives_onnx_runtimes_result_in_ncnn(name, tmp_path):
    assert_same_result(OPERATORS[name], "ncnn", ncnn.write_ncnn, tmp_path)


def assert_same_result(build, backend, write, folder):
    model, image = graph_of(build), random(1, 3, 9, 12).astype(np.float32)
    (expected,) = onnx_session(model.SerializeToString(), Runtime(threads=1)).run(None, {"image": image})
    write(folder, model, half=False)
    description = replace(
        Bundle.open(FIXTURE).description,
        outputs={"result": {"shape": expected.shape}},
        files=[path.name for path in folder.iterdir()],
    )
    actual = Runtime(backend, threads=1).open(Bundle(folder, description))({"image": image})["result"]
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("write", [litert.write_litert, ncnn.write_ncnn])
def test_an_operator_that_a_format_lacks_is_named(write, tmp_path):
    with pytest.raises(UserError, match=r"(?i)where.*Try --format mnn"):
        write(tmp_path, graph_of(lambda g, x: g.Where(g.GreaterOrEqual(x, 0.0), g.Exp(x), x)), half=False)


def test_a_conversion_that_crashes_ncnn_does_not_crash_the_export(bundle, monkeypatch):
    monkeypatch.setattr(ncnn, "_TRIAL", "import os; os._exit(139)")
    with pytest.raises(ExportError, match="ncnn cannot run"):
        ppcore.export(bundle, format="ncnn")
    assert not (bundle / "model.ncnn.param").exists()
