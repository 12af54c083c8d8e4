"""What ONNX Runtime is told for NVIDIA's cards. A double takes the providers' place, and runs on the CPU."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import ppcore
from ppcore.runtime.backends import Runtime, import_onnxruntime
from ppcore.runtime.bundle import Bundle
from ppcore.runtime.providers import CUDA, TENSORRT, TensorRTSessions
from tests.support.stored import STORED_QUICK

BUNDLE = STORED_QUICK / "bundles/quick"


@pytest.fixture
def calls(monkeypatch):
    """Each call of `preload_dlls`, and each session's options by provider."""
    onnxruntime, calls = import_onnxruntime(), []

    class OnACard(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, settings):
            super().__init__(model, options, ["CPUExecutionProvider"])
            self.settings = dict(zip(providers, settings, strict=True))
            calls.append(self.settings)

        def get_providers(self):
            return list(self.settings)

        def run(self, outputs, feed):
            if TENSORRT in self.settings:
                least, tuned, most = (
                    np.int64(
                        self.settings[TENSORRT][f"trt_profile_{bound}_shapes"]
                        .removeprefix("image:")
                        .split("x")
                    )
                    for bound in ("min", "opt", "max")
                )
                assert all(
                    (least <= shape).all() and (shape <= most).all() for shape in (tuned, feed["image"].shape)
                )
            return super().run(outputs, feed)

    monkeypatch.setattr(onnxruntime, "InferenceSession", OnACard)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: calls.append("preload"))
    monkeypatch.setattr(
        onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, "CPUExecutionProvider"]
    )
    return calls


def engines(calls):
    options = (call[TENSORRT] for call in calls if call != "preload")
    return [each for each in options if "trt_profile_max_shapes" in each]


def feed(folder, *shapes):
    network = Runtime(providers=["tensorrt", "cuda"]).open(Bundle.open(folder))
    for batch, height, width in shapes:
        assert len(network({"image": np.zeros((batch, 3, height, width), np.float32)})["boxes"]) == batch


def test_cudas_libraries_are_loaded_first_and_only_for_a_card(calls):
    ppcore.load(BUNDLE)
    ppcore.load(BUNDLE, providers=["cuda"])
    assert calls == [{"CPUExecutionProvider": {}}, "preload", {CUDA: {"cudnn_conv_algo_search": "HEURISTIC"}}]


def test_one_engine_takes_most_shapes_and_another_is_built_for_the_rest(calls):
    feed(BUNDLE, (1, 64, 96), (8, 96, 32), (1, 128, 128), (9, 64, 96), (1, 160, 96), (2, 64, 64))
    assert [each["trt_profile_max_shapes"] for each in engines(calls)] == [
        "image:8x3x128x128",
        "image:16x3x128x128",
        "image:8x3x256x256",
    ]


def test_an_engine_is_kept_for_the_next_run_but_not_for_other_weights(calls, tmp_path):
    other = shutil.copytree(BUNDLE, tmp_path / "quick")
    shutil.copy(STORED_QUICK / "bundles/quick_n/model.onnx", other)
    for folder, shape in [(BUNDLE, (1, 64, 96)), (BUNDLE, (2, 96, 64)), (other, (1, 64, 96))]:
        feed(folder, shape)
    first, again, retrained = (Path(each["trt_engine_cache_path"]) for each in engines(calls))
    assert first.is_dir() and first == again != retrained
    assert all(each["trt_engine_cache_enable"] for each in engines(calls))


def test_a_graph_of_one_shape_builds_one_engine_and_keeps_it():
    open_session, shape = Mock(), [1, 3, 64, 96]
    sessions = TensorRTSessions(BUNDLE / "model.onnx", {"image": {"shape": shape}}, open_session)
    assert sessions.run([], {"image": np.zeros(shape)}) is open_session.return_value.run.return_value
    open_session.assert_called_once()
    assert open_session.call_args.args[0].keys() == {"trt_engine_cache_enable", "trt_engine_cache_path"}
