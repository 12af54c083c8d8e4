import numpy as np
import onnx
import pytest

import ppcore
from ppcore.cli.main import main
from ppcore.errors import UserError
from ppcore.exporter.staging import files_in
from ppcore.media.image import read_image
from ppcore.runtime.bundle import Bundle
from tests.support.bundles import CHECKPOINT, FIXTURE, RELEASED, SCENE, assert_same_boxes

SHAPE_ARITHMETIC = {"Shape", "Range", "Expand", "ConstantOfShape", "Gather", "Cast", "Identity", "Constant"}


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_a_cleaned_graph_has_no_idle_node_and_only_standard_operators(exported):
    model = onnx.load(exported / "model.onnx")
    read = {name for node in model.graph.node for name in node.input} | {"boxes", "scores"}
    assert all(read.intersection(node.output) for node in model.graph.node)
    assert all(tensor.name in read for tensor in model.graph.initializer)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", 17)]
    assert "Identity" not in operators(exported / "model.onnx")
    assert len(model.graph.node) < 0.6 * len(operators(FIXTURE / "model.onnx"))


def test_a_static_graph_has_one_size_and_no_arithmetic_on_shapes(tmp_path):
    flags = ["--static", "128", "192", "--format", "onnx", "triton", "--output_dir", str(tmp_path)]
    assert main(["export", "--weights", str(CHECKPOINT), *flags]) == 0
    model = onnx.load(tmp_path / "shapes/model.onnx")
    onnx.checker.check_model(model, full_check=True)
    ends = (*model.graph.input, *model.graph.output)
    shapes = {value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in ends}
    assert shapes == {"image": [1, 3, 128, 192], "boxes": [1, 16 * 24, 4], "scores": [1, 16 * 24, 3]}
    assert not SHAPE_ARITHMETIC.intersection(operators(tmp_path / "shapes/model.onnx"))
    config = (tmp_path / "shapes/triton/shapes/config.pbtxt").read_text()
    assert "max_batch_size: 0" in config and "[1, 3, 128, 192]" in config and "batching" not in config

    # A batch of a tall photo and a wide one. Each fills one side, and the rest is padding.
    scene, static = read_image(SCENE), ppcore.load(tmp_path / "shapes", {"batch_size": 2})
    photos = [scene[:, :120], np.hstack([scene, scene[:, ::-1]])]
    batch = static.processor.preprocess([{"image": photo} for photo in photos])
    assert batch["im_shape"].tolist() == [[128, round(120 * 128 / len(scene))], [96, 192]]
    assert not batch["image"][1, :, 96:].any()
    expected = static.processor.postprocess(ppcore.load(CHECKPOINT).backend(batch), batch)
    for wanted, given in zip(expected, static.predict(photos, 0.2), strict=True):
        assert len(given) > 0
        assert_same_boxes(wanted.above(0.2), given)
    with pytest.raises(UserError, match="one size only"):
        static.predict(scene, image_size=256)


def test_half_halves_the_weights_and_keeps_the_boxes(bundle):
    def weights(folder):
        return sum(each.ByteSize() for each in onnx.load(folder / "model.onnx").graph.initializer)

    ppcore.export(bundle, format="mnn")
    mnn = (bundle / "model.mnn").stat().st_size
    ppcore.export(bundle, half=True)
    assert weights(bundle) < 0.6 * weights(FIXTURE) and (bundle / "model.mnn").stat().st_size < 0.75 * mnn
    assert "float16: relative error" in Bundle.open(bundle).description.checks["model.onnx"]
    for backend in ("onnxruntime", "openvino", "mnn"):
        found = ppcore.load(bundle, backend=backend).predict(SCENE)
        assert_same_boxes(ppcore.load(FIXTURE).predict(SCENE), found, pixels=0.5, score=0.01)
    ppcore.export(bundle, static=128)
    assert weights(bundle) < 0.65 * weights(FIXTURE)


def test_a_recogniser_takes_a_static_width(tmp_path):
    free = Bundle.open(RELEASED / "crnn").description
    _, height, width = free.processor.sample_transforms[-1].image_shape
    static = ppcore.export(RELEASED / "crnn", static=[height, 2 * width], output_dir=tmp_path)
    assert list(Bundle.open(static).description.inputs["image"]["shape"]) == [1, 3, height, 2 * width]
    assert ppcore.load(static).predict(np.zeros((10, 900, 3), np.uint8)).score >= 0


@pytest.mark.parametrize(
    "source, choices, message",
    [
        (FIXTURE, {"static": [100, 200]}, "Try --static 96 192"),
        (FIXTURE, {"static": [0, 64]}, "--static takes a side"),
        (FIXTURE, {"static": [64, 64, 64]}, "--static takes a side"),
        (FIXTURE, {"static": 64, "image_size": 64}, "Leave out --image_size"),
        (FIXTURE, {"static": 64, "with_nms": True}, "once with each"),
        (RELEASED / "housing", {"static": 64}, "for models that take images"),
        (RELEASED / "housing", {"format": "litert"}, "for models that take images"),
        (FIXTURE, {"format": "npu"}, "no training set to calibrate on"),
        (FIXTURE, {"format": "tflite"}, "Use --format litert"),
        (FIXTURE, {"format": "RKNN"}, "--static H W --format npu"),
        (FIXTURE, {"format": "engine"}, "trtexec"),
        (FIXTURE, {"format": "ncn"}, "Did you mean ncnn"),
        (FIXTURE, {"format": "qualcomm"}, "the ONNX file of --static"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_nearest_way(source, choices, message, tmp_path):
    with pytest.raises(UserError, match=message):
        ppcore.export(source, output_dir=tmp_path, **choices)
    assert not files_in(tmp_path)


def test_a_static_bundle_cannot_take_another_size(bundle):
    ppcore.export(bundle, static=128, no_verify=True)
    with pytest.raises(UserError, match="takes 128 x 128 pixels, not 64 x 64"):
        ppcore.export(bundle, static=64)
    assert list(Bundle.open(bundle).description.static_size) == [128, 128]
