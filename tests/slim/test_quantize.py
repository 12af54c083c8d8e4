import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ppcore
from ppcore.experiment.compose import compose_config
from ppcore.report.slim import Measured, SlimReport
from ppcore.runtime.backends import Runtime, onnx_session
from ppcore.slim.int8 import Quantizer
from ppcore.slim.scales import rounded_by_kernel
from ppcore.workflows.slim.benchmark import BundleEvaluator, export_float
from tests.support import TINY_DETECTOR, assert_same_tensors, metric_lines, tensors
from tests.support.slim import SMALL_MLP, command, fit, report_in

pytestmark = pytest.mark.long

RUNTIME = Runtime(threads=1)
FEEDS = [{"x": x} for x in np.random.default_rng(0).normal(size=(8, 1, 8, 12, 12)).astype("float32")]


def constants(graph):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}


def chain(path, spoilt=None):
    """Four convolutions. The `spoilt` one writes a huge channel, which the next ignores."""
    rng, nodes, weights = np.random.default_rng(1), [], []
    for index in range(4):
        weight, bias = rng.normal(0, 0.17, (8, 8, 3, 3)), rng.normal(0, 0.1, 8)
        if index == spoilt:
            bias[0] = 2000
        if index - 1 == spoilt:
            weight[:, 0] = 0
        names = [f"r{index - 1}" if index else "x", f"w{index}", f"b{index}"]
        weights += map(numpy_helper.from_array, (np.float32(weight), np.float32(bias)), names[1:])
        nodes.append(helper.make_node("Conv", names, [f"y{index}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"y{index}"], [f"r{index}"]))
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 8, 12, 12]) for name in ("x", "r3"))
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def error(path, quantized):
    exact, found = (onnx_session(model, RUNTIME).run(None, FEEDS[0])[0] for model in (path, quantized))
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def test_the_graph_is_standard_qdq_with_a_scale_for_each_channel(tmp_path):
    quantizer = Quantizer(path := chain(tmp_path / "chain.onnx"), FEEDS, RUNTIME)
    model = onnx.load_from_string(quantized := quantizer.quantized(quantizer.layers))
    onnx.checker.check_model(model, full_check=True)
    assert {node.op_type for node in model.graph.node} == {
        "Conv",
        "Relu",
        "QuantizeLinear",
        "DequantizeLinear",
    }
    filters = [array for array in constants(model.graph).values() if array.ndim == 4]
    assert [array.dtype for array in filters] == [np.int8] * 4
    assert all((abs(array).max(axis=(1, 2, 3)) == 64).all() for array in filters)
    assert error(path, quantized) < 0.04


@pytest.mark.parametrize(
    ("kind", "weight", "shape"), [("Conv", (16, 16, 1, 1), (1, 16, 4, 4)), ("MatMul", (16, 16), (4, 16))]
)
def test_the_largest_products_overflow_on_no_cpu(tmp_path, kind, weight, shape):
    nodes = [helper.make_node(kind, [x, "w"], [y]) for x, y in ("xh", "hy")]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    graph = helper.make_graph(nodes, "ones", [x], [y], [numpy_helper.from_array(np.ones(weight, "f"), "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, path := tmp_path / "ones.onnx")
    feed = {"x": np.ones(shape, "f")}
    quantizer = Quantizer(path, [feed], RUNTIME)
    quantized = quantizer.quantized(quantizer.layers)
    assert onnx_session(quantized, RUNTIME).run(None, feed)[0] == pytest.approx(16 * 16, rel=0.01)

    # A CPU with VNNI passes that whatever the weights are.
    stored = constants(onnx.load_from_string(quantized).graph).values()
    largest = max(int(array.max()) for array in stored if array.dtype == np.int8)
    assert 0 < 2 * 255 * largest <= np.iinfo(np.int16).max


@pytest.mark.parametrize("side", [1, 3, 7])
def test_the_rounding_errors_of_a_kernel_cancel(side):
    levels = np.random.default_rng(side).uniform(-64, 64, (16, 8, side, side))
    rounded = rounded_by_kernel(levels)
    assert (rounded % 1 == 0).all() and (abs(rounded - levels) < 1).all()
    assert (abs((rounded - levels).sum(axis=(2, 3))) <= 0.5).all()


def test_a_flat_image_suffers_less_than_from_rounding_to_the_nearest(tmp_path, monkeypatch):
    def miss():
        model = onnx.load_from_string(quantizer.quantized(quantizer.layers[:1]))
        [stored] = (
            array for array in constants(model.graph).values() if array.ndim == 4 and array.dtype == np.int8
        )
        weight = quantizer.constants["w0"]
        restored = stored * abs(weight).max(axis=(1, 2, 3), keepdims=True) / 64
        return np.linalg.norm((restored - weight).sum(axis=(2, 3)))

    quantizer = Quantizer(chain(tmp_path / "chain.onnx"), FEEDS, RUNTIME)
    balanced = miss()
    monkeypatch.setattr("ppcore.slim.int8.rounded_by_kernel", np.rint)
    assert balanced < miss() / 2


def test_the_layers_that_suffer_are_found(tmp_path):
    quantizer = Quantizer(path := chain(tmp_path / "chain.onnx", spoilt=1), FEEDS, RUNTIME)
    ranked = quantizer.by_sensitivity()
    assert set(ranked[:2]) == set(quantizer.layers[1:3])
    assert error(path, quantizer.quantized(ranked)) > 0.3
    assert error(path, quantizer.quantized(ranked[2:])) < 0.04


def test_training_aware_of_rounding_exports_the_scales_that_it_learnt(detector, shapes, tmp_path):
    config = compose_config(None, weights=detector).without("weights")
    settings = {"pretrain_weights": str(detector), "max_iters": 3, "Quantize.calibration_batches": 1}
    run = fit(config, shapes, "out", settings | {"LearningRate.base_lr": 0.001})
    saved = tensors(run.final)
    steps = {
        name: saved[name].ravel() * np.exp(saved[name.replace("first_step", "growth")])
        for name in saved
        if name.endswith("first_step")
    }
    assert np.mean([np.any(array) for name, array in saved.items() if name.endswith("growth")]) > 0.8

    assert (
        command("quantize", "--weights", run.final, "--output_dir", "int8", "--threads", 1, "--max_drop", 0.5)
        == 0
    )
    bundle = tmp_path / "int8" / TINY_DETECTOR.stem
    graph = onnx.load(bundle / "model.onnx").graph
    values, makers = constants(graph), {node.output[0]: node for node in graph.node}
    written = [
        np.concatenate([values[makers[name].input[1]].ravel() for name in node.input[:2]])
        for node in graph.node
        if node.op_type == "Conv"
    ]
    for name in (name for name in steps if "weight_rounding" in name):
        learnt = np.concatenate([steps[name.replace("weight_", "input_")], steps[name]])
        assert any(len(each) == len(learnt) and np.allclose(each, learnt, 1e-6, 0) for each in written), name

    live, deployed = ppcore.load(run.final), ppcore.load(bundle)
    batch = live.processor.preprocess([{"im_file": next(shapes.rglob("*.[jp][pn]g"))}])
    scores = live.backend(batch)["scores"]
    assert abs(deployed.backend(batch)["scores"] - scores).max() < 0.1 * scores.max()
    assert report_in(bundle)["size_ratio"] > 3


def test_a_run_with_rounding_resumes_exactly(mlp, table):
    settings = SMALL_MLP | {"pretrain_weights": str(mlp), "Quantize": {}, "Prune.ratio": 0.3, "Distill": {}}
    whole = fit("housing", table, "whole", settings)
    resumed = fit("housing", table, "resumed", settings, resume=whole.folder / "1.pdparams")
    assert_same_tensors(whole.final, resumed.final)


def test_a_text_model_is_quantized_dynamically(bert, tmp_path):
    assert command("quantize", "--weights", bert, "--output_dir", "int8", "--max_drop", 0.5) == 0
    bundle = tmp_path / "int8/bert_finetune"
    graph = onnx.load(bundle / "model.onnx").graph
    assert {"DynamicQuantizeLinear", "MatMulInteger"} <= {node.op_type for node in graph.node}
    details = report_in(bundle)["result"]["details"]
    assert details["int8"] == "dynamic" and [each["in_float"] for each in details["trials"]] == [0]
    assert details["always_in_float"] and {*details["always_in_float"]} <= {node.name for node in graph.node}
    before, after = (ppcore.load(model).predict("the film is very a") for model in (bert, bundle))
    assert after.score == pytest.approx(before.score, abs=0.02)


def test_a_bundle_can_teach_and_can_be_quantized(mlp, table, tmp_path):
    bundle, _ = export_float(compose_config(None, weights=mlp), tmp_path / "bundle")
    runs = [
        fit("housing", table, name, SMALL_MLP | {"epoch": 1, "Distill.teacher": str(teacher)})
        for name, teacher in (("live", mlp), ("exported", bundle.folder))
    ]
    live, deployed = ([line["loss_MeanSquare"] for line in metric_lines(run.folder)] for run in runs)
    assert deployed == pytest.approx(live, 1e-3)

    assert command("quantize", "--weights", bundle.folder, "--output_dir", "bundle") == 2  # it needs --data
    assert (
        command(
            "quantize",
            "--weights",
            bundle.folder,
            "--output_dir",
            "bundle",
            "--data",
            table,
            "--max_drop",
            0.05,
        )
        == 0
    )
    assert (bundle.folder / "model.pdiparams").exists()
    assert abs(report_in("bundle/housing_int8")["drop"]) < 0.05

    network = (bundle.folder / "model.onnx").read_bytes()
    assert command("quantize", "--weights", mlp, "--output_dir", "bundle", "--max_drop", 0.05) == 0
    assert [path.read_bytes() for path in tmp_path.glob("bundle/earlier/*/housing/model.onnx")] == [network]


def test_a_model_that_is_over_the_budget_is_not_written(mlp, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        BundleEvaluator, "scores", lambda _, bundle, __: [1.044 if bundle.folder.name == "int8" else 1]
    )
    assert command("quantize", "--weights", mlp, "--output_dir", "out") == 2
    assert "loses 0.0440 on the validation set" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(("latency", "is_slow"), [(12.0, True), (5.0, False)])
def test_a_result_that_is_not_faster_says_so(tmp_path, caplog, latency, is_slow):
    rows = Measured("float", 0.8, 10.0, 400), Measured("INT8", 0.8, latency, 100)
    SlimReport("quantize", "mAP", "validation", "a CPU", *rows, drop=0.0).write(tmp_path)
    for text in (caplog.text, (tmp_path / "slim_report.html").read_text(), json.dumps(report_in(tmp_path))):
        assert ("not faster on this machine" in text) == is_slow
