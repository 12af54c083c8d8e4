"""The recipe in a run: what it sets, what it leaves, and what the checkpoint keeps."""

import paddle
import pytest
import yaml

import ppcore
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.experiment.compose import compose_config
from ppcore.experiment.resolving import resolve_for_training
from ppcore.weights.files import read_description
from tests.support import assert_same_tensors, tensors

SHORT = {"pretrain_weights": None, "max_iters": 2, "TrainReader.batch_size": 2}


def resolved(data, overrides=None, config="quick"):
    checked = CheckedConfig.of(compose_config(config, data=data, overrides=overrides))
    return resolve_for_training(checked, {})[0]


def steps(experiment, reader="TrainReader"):
    return {type(step).__name__: step for step in experiment.parts[reader].sample_transforms}


@pytest.fixture(scope="module")
def run(shapes, tmp_path_factory):
    return ppcore.train("quick", shapes, SHORT | {"save_dir": tmp_path_factory.mktemp("fitted")})


def test_check_and_training_choose_alike(shapes):
    result, experiment = ppcore.check(shapes), resolved(shapes)
    assert [choice._asdict() for choice in result.recipe] == experiment.facts["recipe"]
    assert "image_size=64, as the small objects" in str(result)
    assert steps(experiment, "EvalReader")["Resize"].target_size == steps(experiment)["Collage"].size == 64


@pytest.mark.parametrize("as_file", [False, True])
def test_a_users_own_values_win(shapes, tmp_path, as_file):
    own = {"image_size": 416, "Collage": {"scale": [1, 1]}, "Detector": {"frozen_stride": 16}, "epoch": 7}
    (tmp_path / "mine.yml").write_text(yaml.safe_dump({"_BASE_": ["quick"], **own}))
    experiment = resolved(shapes, config=tmp_path / "mine.yml") if as_file else resolved(shapes, own)
    assert steps(experiment)["Resize"].target_size == 416
    assert (list(steps(experiment)["Collage"].scale), experiment.settings.epoch) == ([1, 1], 7)
    assert experiment.config["Detector"]["frozen_stride"] == 16
    taken = {key for choice in experiment.facts["recipe"] for key in choice["settings"]}
    assert "crop_size" in taken
    assert not taken & {"image_size", "Collage.scale", "Detector.frozen_stride", "epoch"}


def test_nothing_is_chosen_for_parts_that_were_swapped_out_or_without_a_recipe(shapes):
    plain = [{"Decode": {}}, {"Resize": {"target_size": 96, "keep_ratio": False}}, {"Permute": {}}]
    swapped = resolved(shapes, {"Detector.backbone": "MobileNet", "TrainReader.sample_transforms": plain})
    assert not swapped.config.keys() & {"EfficientNetLite", "Collage"}
    assert steps(resolved(shapes, {"recipe": None}))["Resize"].target_size == 416


def test_the_config_takes_its_checkpoints_choices_and_still_takes_options(run):
    def size(overrides):
        model = ppcore.load("quick", {"weights": str(run.final), **overrides})
        return model.processor.sample_transforms[1].target_size

    assert (size({}), size({"image_size": 96})) == (64, 96)
    assert "recipe" not in read_description(run.final)["config"]


def test_a_resumed_run_keeps_its_choices(shapes, tmp_path):
    def train(folder, steps, **options):
        overrides = SHORT | {"save_dir": tmp_path / folder, "max_iters": steps, "LearningRate.schedulers": []}
        return ppcore.train("quick", shapes, overrides | options.pop("own", {}), evaluate=False, **options)

    fine = {"EfficientNetLite.return_idx": [1]}
    train("broken", 1, own=fine)
    assert_same_tensors(train("broken", 2, resume="auto").final, train("unbroken", 2, own=fine).final)


def test_fine_tuning_keeps_the_network_and_scores_its_start(run, shapes, tmp_path, capsys):
    own = {"pretrain_weights": str(run.final), "save_dir": tmp_path}
    tuned = ppcore.train("quick", shapes, SHORT | own)
    assert (
        read_description(tuned.final)["config"]["Detector"]
        == read_description(run.final)["config"]["Detector"]
    )
    assert f"The starting weights score AP {run.final_metrics['AP']:.4f}" in capsys.readouterr().err


def test_a_model_that_was_trained_for_tiles_predicts_on_them(shapes, tmp_path):
    run = ppcore.train(
        "demo", shapes, SHORT | {"tiles": 48, "image_size": 64, "save_dir": tmp_path}, evaluate=False
    )
    assert tuple(ppcore.load(run.final).slicing.slice_size) == (48, 48)
    assert ppcore.load(run.final, {"tiles": 0}).slicing is None


@pytest.mark.parametrize("backbone", ["EfficientNetLite", "MobileNetV4", "MobileNet", "CSPResNet", "LCNet"])
def test_the_choices_reach_any_staged_backbone(shapes, backbone):
    """At 32 px these objects are tiny, so they need a finer level."""
    model = resolved(shapes, {"Detector.backbone": backbone, "image_size": 32}).build_model()
    image = paddle.ones([1, 3, 64, 64])
    features = {64 // level.shape[2]: level for level in model.backbone(image)}
    assert [level.shape[2] for level in model.neck(list(features.values()))] == [16, 8, 4, 2, 1]
    assert model.backbone.parameters()[0].stop_gradient and not features[8].stop_gradient


def test_a_pruned_start_is_cut_once(shapes, tmp_path):
    def train(folder, start):
        cut = {"Prune": {"layers": {"backbone": 0.5}, "again": False}, "max_iters": 1}
        overrides = SHORT | cut | {"pretrain_weights": start, "save_dir": tmp_path / folder}
        return ppcore.train("quick_n", shapes, overrides, evaluate=False).final

    second = train("second", str(train("first", None)))
    assert len(tensors(second)["backbone.stem.conv.weight"]) == 16
    assert ppcore.load("quick_n", {"weights": str(second)}).class_names == ("circle", "square", "triangle")


def test_the_same_minutes_buy_quick_l_fewer_stages_than_quick(shapes):
    usual, large = (resolved(shapes, {"minutes": 30}, config) for config in ("quick", "quick_l"))
    assert (usual.config["Detector"]["frozen_stride"], large.config["Detector"]["frozen_stride"]) == (0, 4)
