"""The `quick` recipe may change. Its old checkpoints, and the keys that people set on it, may not break."""

import json
import pickle
import struct
import zlib
from pathlib import Path

import pytest
import yaml

import ppcore
from tests.released.program import (
    DEPLOYED,
    as_plain,
    assert_alike,
    ppcore_command,
    recorded,
    seeded_tensors,
)

QUICK = recorded("quick")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """At its real size, and laid out as the manual describes format 1."""
    text = json.dumps(QUICK["description"]).encode()
    body = pickle.dumps(seeded_tensors(QUICK["shapes"]), protocol=4) + text
    path = tmp_path_factory.mktemp("quick") / "model_final.pdparams"
    path.write_bytes(body + struct.pack("<QI", len(text), zlib.crc32(body)) + b"ppcore\r\n")
    return path


@pytest.mark.parametrize("config", [None, "quick"])
def test_a_checkpoint_predicts_as_it_did_from_python(checkpoint, config):
    model = ppcore.load(config, {"weights": str(checkpoint)}) if config else ppcore.load(checkpoint)
    found = as_plain(model.predict(DEPLOYED / "scene.png", threshold=0))
    assert_alike({name: values[:5] for name, values in found.items()}, QUICK["prediction"])


@pytest.mark.parametrize("config", [[], ["-c", "quick"]])
def test_a_checkpoint_predicts_as_it_did_from_the_command_line(checkpoint, config):
    saving = ["--save_results", "--save_threshold", "0", "--visualize", "False"]
    ppcore_command("infer", *config, "--weights", checkpoint, "--infer_img", DEPLOYED / "scene.png", *saving)
    rows = json.loads(Path("output/bbox.json").read_text())[:5]
    assert [row["label"] for row in rows] == QUICK["prediction"]["labels"]
    assert [row["score"] for row in rows] == pytest.approx(QUICK["prediction"]["scores"], abs=1e-3)


def leaves(value, path=()):
    """Each setting under the key that `-o` takes, with a list's items by their class."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        named = [{item["name"]: {**item, "name": {}}} if "name" in item else item for item in value]
        value = {name: settings for item in named for name, settings in item.items()}
    if not isinstance(value, dict):
        return {".".join(path): value}
    return {key: leaf for name in value for key, leaf in leaves(value[name], (*path, name)).items()}


def resolved(*options):
    return leaves(yaml.safe_load(ppcore_command("inspect", "-c", "quick", "--config", "-o", *options)))


def test_every_key_of_its_file_can_still_be_set():
    for section, value in recorded("configs")["quick"].items():
        if settings := leaves({section: value}):
            now = resolved(*(f"{key}={json.dumps(leaf)}" for key, leaf in settings.items()))
            assert {key: now.get(key) for key in settings} == settings


@pytest.mark.parametrize(
    ("key", "value", "reaches"),
    [
        ("image_size", 672, "EvalReader."),
        ("image_size", 672, "TrainReader."),
        ("crop_size", 352, "TrainReader."),
        ("ResNet.freeze_at", -1, "ResNet."),
        ("LightFPN.out_channels", 48, "LightFPN."),
        ("epoch", 41, "epoch"),
        ("pretrain_weights", "model.safetensors", "pretrain_weights"),
        ("TrainReader.sample_transforms.RandomFlip.prob", 0.125, "TrainReader.sample_transforms.RandomFlip."),
    ],
)
def test_its_documented_keys_take_effect(key, value, reaches):
    assert value in [leaf for name, leaf in resolved(f"{key}={value}").items() if name.startswith(reaches)]
