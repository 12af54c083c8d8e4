"""A detector with a frozen transformer beside its backbone, as quick_l has."""

import shutil

import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file

import ppcore
from ppcore.errors import UserError
from ppcore.weights.fetch import DownloadError
from tests.modeling.vit.recorded import RECORDED
from tests.support import assert_same_tensors, tensors

TINY = {"width": 16, "num_layers": 2, "num_heads": 2, "patch_size": 4, "grid": 7}
SHORT = {"pretrain_weights": None, "max_iters": 2, "TrainReader.batch_size": 2, "use_ema": False}
GUIDED = SHORT | {"ViT": TINY, "Guide.taps": [1, 2], "Guide.weights": str(RECORDED / "dinov2")}


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    """Its guide's own file is gone by the time that the tests see it."""
    folder = tmp_path_factory.mktemp("guided")
    copy = shutil.copytree(RECORDED / "dinov2", folder / "dinov2")
    own = {"save_dir": folder, "Guide.weights": str(copy)}
    trained = ppcore.train("quick_l", shapes, GUIDED | own, evaluate=False)
    shutil.rmtree(copy)
    return trained


def test_the_transformer_stays_as_published_and_the_layers_after_it_learn(run):
    published, ours = load_file(RECORDED / "dinov2/model.safetensors"), tensors(run.final)
    expected = published["encoder.layer.1.mlp.fc2.weight"].T
    np.testing.assert_array_equal(ours["guide.network.layers.1.contract.weight"], expected)
    for stage in range(2):
        assert np.ptp(ours[f"guide.from_tokens.{stage}.bn.weight"]) > 0


def test_fine_tuning_takes_the_guide_from_the_checkpoint(run, shapes, tmp_path):
    own = {"pretrain_weights": str(run.final), "save_dir": tmp_path}
    tuned, name = ppcore.train("quick", shapes, SHORT | own, evaluate=False), "guide.network.class_token"
    np.testing.assert_array_equal(tensors(tuned.final)[name], tensors(run.final)[name])


def test_a_bundle_predicts_like_its_checkpoint_on_a_photo_of_another_shape(run, tmp_path):
    photo = np.random.default_rng(0).integers(0, 255, (30, 64, 3), np.uint8)
    ppcore.export(run.final, output_dir=tmp_path)
    ours, exported = (
        ppcore.load(each).predict(photo, threshold=0) for each in (run.final, tmp_path / "quick_l")
    )
    assert len(ours.scores) > 0
    np.testing.assert_allclose(exported.scores, ours.scores, atol=1e-4)


def test_litert_agrees_with_it(run, tmp_path):
    photo = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    ppcore.export(run.final, output_dir=tmp_path, format=["litert"])
    ours, lite = ppcore.load(run.final), ppcore.load(tmp_path / "quick_l", backend="litert")
    scores = [model.predict(photo, threshold=0).scores[:10] for model in (lite, ours)]
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_it_can_be_pruned(run, shapes, tmp_path):
    own = {"pretrain_weights": str(run.final), "save_dir": tmp_path, "Prune": {"ratio": 0.3}}
    before, after = (
        tensors(run.final),
        tensors(ppcore.train("quick_l", shapes, SHORT | own, evaluate=False).final),
    )
    assert sum(each.size for each in after.values()) < 0.9 * sum(each.size for each in before.values())


def test_the_guide_can_be_left_out(shapes, tmp_path):
    plain = ppcore.train("quick_l", shapes, SHORT | {"Detector.guide": None, "save_dir": tmp_path})
    assert {name.partition(".")[0] for name in tensors(plain.final)} == {"backbone", "neck", "head"}


def test_a_failed_download_names_the_guides_own_key(shapes, tmp_path, monkeypatch):
    def unreachable(location):
        raise DownloadError(f"{location} cannot be reached.")

    monkeypatch.setattr("ppcore.experiment.pretrained.fetch", unreachable)
    with pytest.raises(UserError, match=r"quick_l\.yml:\d+.* -o Guide\.weights=FILE"):
        ppcore.train("quick_l", shapes, SHORT | {"save_dir": tmp_path, "ViT": TINY, "Guide.taps": [2]})


def test_check_tries_the_guides_weights(shapes, tmp_path):
    assert ppcore.check(shapes, config="quick_l", overrides=GUIDED).usable
    missing = GUIDED | {"Guide.weights": str(tmp_path / "dinov2.safetensors")}
    checked = ppcore.check(shapes, config="quick_l", overrides=missing)
    assert not checked.usable and "dinov2.safetensors" in str(checked)


def test_the_average_holds_no_copy_of_it_and_the_run_resumes_exactly(shapes, tmp_path):
    averaged = GUIDED | {"use_ema": True, "max_iters": 4, "snapshot_minutes": 1e-6, "keep_checkpoints": 9}
    whole = ppcore.train("quick_l", shapes, averaged | {"save_dir": tmp_path / "whole"}, evaluate=False)
    averages = paddle.load(str(whole.folder / "step_2.pdopt"))["WeightAverage"]["averages"]
    assert {name.split(".")[1] for name in averages if name.startswith("guide.")} == {
        "stage_norms",
        "from_tokens",
    }
    own = averaged | {"save_dir": tmp_path / "resumed"}
    resumed = ppcore.train("quick_l", shapes, own, evaluate=False, resume=whole.folder / "step_2")
    assert_same_tensors(resumed.final, whole.final)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"Guide.taps": [3]}, "layers 1 to 2"),
        ({"Guide.taps": []}, "layers 1 to 2"),
        ({"EfficientNetLite.return_idx": [0, 1]}, "stage at stride 16"),
    ],
)
def test_a_guide_that_does_not_fit_is_refused(shapes, tmp_path, own, message):
    with pytest.raises(UserError, match=message):
        ppcore.train("quick_l", shapes, GUIDED | {"save_dir": tmp_path} | own)
