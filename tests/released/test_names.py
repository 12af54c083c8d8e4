"""Every flag, config key and Python name of the release is still taken."""

import inspect

import numpy as np
import pytest

import ppcore
from tests.released.program import DEPLOYED, parser_of, recorded, settings_by_class

FLAGS = recorded("flags")


@pytest.mark.parametrize("verb", FLAGS)
def test_flags(verb):
    parser = parser_of(verb)
    for line in FLAGS[verb]:
        parser.parse_args(line.split())  # exits if it is refused


def test_config_keys_keep_their_defaults_and_their_order():
    """The order counts, since `!Class [a, b]` gives arguments by position."""
    today = settings_by_class()
    for name, keys in recorded("settings").items():
        assert {key: today[name].get(key) for key in keys} == keys, name
        assert name == "Settings" or list(today[name])[: len(keys)] == list(keys), name


@pytest.mark.parametrize(
    ("name", "positional", "keywords"),
    [
        ("train", ["config", "data", "overrides"], ["evaluate", "resume"]),
        ("load", ["source", "overrides"], ["backend", "providers", "threads"]),
        ("load_config", ["config", "overrides"], []),
        ("build_model", ["config"], []),
        ("register", ["cls"], []),
        ("Detections", ["boxes", "scores", "class_ids", "class_names"], []),
        ("ShapeSpec", ["channels", "stride"], []),
    ],
)
def test_arguments(name, positional, keywords):
    assert name in ppcore.__all__
    bound = inspect.signature(getattr(ppcore, name)).bind(*positional, **{key: key for key in keywords})
    assert bound.arguments == {key: key for key in positional + keywords}


def test_detections():
    boxes = np.float32([[0, 0, 4, 4], [1, 1, 9, 9]])
    found = ppcore.Detections(boxes, np.float32([0.9, 0.2]), np.int64([1, 0]), ("cat", "dog"))
    assert (len(found), found.labels, found.class_names) == (2, ["dog", "cat"], ("cat", "dog"))
    assert found.above(0.5).boxes.tolist() == [[0, 0, 4, 4]]


def test_a_bundle_takes_its_options_and_one_input_or_many():
    settings = {"processor.threshold": 0.3, "batch_size": 8}
    model = ppcore.load("bundles/shapes", settings, backend="onnxruntime", providers=["cpu"], threads=1)
    found = model.predict(source=DEPLOYED / "scene.png")
    assert isinstance(found, ppcore.Detections)
    assert (found.boxes.dtype, found.scores.dtype, found.class_ids.dtype) == ("float32", "float32", "int64")
    assert found.scores.min() >= 0.3 > model.predict(DEPLOYED / "scene.png", 0.02).scores.min()
    assert [len(each) for each in model.predict([str(DEPLOYED / "scene.png")] * 2)] == [len(found)] * 2
    assert len(model.predict(np.zeros((3, 64, 64, 3), np.uint8))) == 3


def test_a_config_is_a_mapping_that_builds_a_model():
    config = ppcore.load_config(DEPLOYED / "shapes.yml", {"num_classes": 3, "PPYOLOEHead.reg_max": 4})
    assert config["PPYOLOEHead"]["reg_max"] == 4
    assert ppcore.build_model(config).parameters()
    with pytest.raises(ppcore.UserError, match="epoch"):
        ppcore.build_model(ppcore.load_config("demo", {"epcoh": 1}))
