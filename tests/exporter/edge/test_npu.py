import numpy as np
import onnx
import yaml

import ppcore
from ppcore.exporter.edge.npu import open_npu
from ppcore.exporter.staging import files_in
from ppcore.media.image import read_image
from ppcore.runtime.bundle import Bundle
from tests.support.bundles import FIXTURE


def test_the_folder_has_a_bare_network_its_decoding_and_training_photos(bundle, shapes):
    ppcore.export(bundle, shapes, static=[128, 160], format="npu")
    kit = bundle / "npu"
    network = onnx.load(kit / "network.onnx")
    onnx.checker.check_model(network, full_check=True)
    ends = {output.name for output in network.graph.output}
    assert {node.op_type for node in network.graph.node if node.output[0] in ends} == {"Conv"}
    assert "Conv" not in {node.op_type for node in onnx.load(kit / "decode.onnx").graph.node}

    settings = yaml.safe_load((kit / "rknn.yml").read_text())["models"]
    images = np.array([read_image(kit / name) for name in (kit / settings["dataset"]).read_text().split()])
    assert images.shape == (16, 128, 160, 3)  # the set has 16 to train on, and 21 to score on
    np.testing.assert_array_equal(images, np.load(kit / "calibration.npy"))

    # As a board would do it, from bytes.
    mean, deviation = (settings["configs"][key] for key in ("mean_values", "std_values"))
    assert f"normalization({mean}, {deviation})" in (kit / "hailo.alls").read_text()
    actual = open_npu(bundle)({"image": np.float32((images[:2] - mean) / deviation).transpose(0, 3, 1, 2)})
    model = ppcore.load(FIXTURE, image_size=160)
    expected = model.backend(model.processor.preprocess([{"image": image} for image in images[:2]]))
    assert expected["scores"].max() > 0.1
    np.testing.assert_allclose(actual["scores"], expected["scores"], atol=1e-3)
    np.testing.assert_allclose(actual["boxes"], expected["boxes"], atol=0.05)


def test_the_folder_and_what_was_compiled_in_it_outlast_a_later_format(bundle, shapes):
    ppcore.export(bundle, shapes, format="npu", no_verify=True)
    (bundle / "npu/network.rknn").write_text("mine")
    before = files_in(bundle / "npu")
    ppcore.export(bundle, format="triton")
    assert files_in(bundle / "npu") == before
    assert "npu/network.rknn" not in Bundle.open(bundle).description.files
