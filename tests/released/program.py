"""What the recording and the tests both do, through nothing but the documented surface."""

import argparse
import contextlib
import io
import json
import re
import zlib
from pathlib import Path
from unittest import mock

import numpy as np

from ppcore.cli.main import main

HERE = Path(__file__).parent
STORED = HERE / "stored"
DEPLOYED = HERE.parent / "deploy/fixtures"

ROW = {"town": "north", "a": 1, "b": 450, "c": None}
MODELS = {
    # A checkpoint or a bundle: what it is asked, and the data that it is scored on.
    "runs/shapes/model_final.pdparams": (DEPLOYED / "scene.png", "data/photos"),
    "runs/housing/model_final.pdparams": (ROW, "data/table.csv"),
    "runs/housing_pruned/model_final.pdparams": (ROW, "data/table.csv"),
    "runs/housing_qat/model_final.pdparams": (ROW, "data/table.csv"),
    "runs/bert_finetune/model_final.pdparams": ("the film is very", "data/texts.tsv"),
    "runs/bert_mlm/model_final.pdparams": ("the [MASK] is very", "data/texts.tsv"),
    "runs/crnn/model_final.pdparams": ("data/lines/line_0.png", "data/lines"),
    "bundles/shapes": (DEPLOYED / "scene.png", "data/photos"),
    "bundles/housing": (ROW, "data/table.csv"),
    "bundles/int8/housing": (ROW, "data/table.csv"),
    "bundles/bert_finetune": ("the film is very", "data/texts.tsv"),
    "bundles/bert_mlm": ("the [MASK] is very", "data/texts.tsv"),
    "bundles/crnn": ("data/lines/line_0.png", "data/lines"),
}
_FIELDS = ("boxes", "scores", "class_ids", "labels", "label", "score", "class_id", "probabilities")


def ppcore_command(*arguments):
    """Run `ppcore ...`, which must succeed, and return what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(list(map(str, arguments))) == 0, arguments
    return printed.getvalue()


def as_plain(prediction):
    """The documented members of any task's prediction."""
    if isinstance(prediction, dict):
        return prediction
    members = {name: getattr(prediction, name, None) for name in (*_FIELDS, "tokens", "text")}
    return {name: np.asarray(value).tolist() for name, value in members.items() if value is not None}


def parser_of(verb):
    """The parser that `ppcore VERB` is about to use."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        with contextlib.suppress(SystemExit):
            main([verb])
    return parse.call_args.args[0]


def settings_by_class():
    """From `ppcore inspect --modules`: each class's keys in order, with their defaults and marks."""
    classes = {}
    for line in ppcore_command("inspect", "--modules").splitlines():
        if heading := re.match(r"(\w+):", line):
            keys = classes[heading[1]] = {}
        elif key := re.fullmatch(r"  (\w+): .*?( = .*?)?( \(names a module\))?( \(top-level\))?", line):
            keys[key[1]] = "".join(filter(None, key.groups()[1:])).strip()
    return classes


def seeded_tensors(shapes):
    """Weights for a model too large to keep, at scales that let a signal through it."""
    tensors = {}
    for name, shape in shapes.items():
        noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
        if len(shape) > 1:
            values = noise * np.sqrt(3 / np.prod(shape[1:]))
        else:
            values = 0.1 * noise + (not name.endswith(("bias", "_mean")))
        tensors[name] = values.astype(np.float32)
    return tensors


def recorded(name):
    return json.loads((STORED / f"{name}.json").read_text())


def assert_alike(found, expected):
    """Every expected member is there: words exactly, and numbers but for rounding."""
    for name, value in expected.items():
        if np.asarray(value).dtype.kind == "f":
            np.testing.assert_allclose(found[name], value, rtol=1e-3, atol=1e-4, err_msg=name)
        else:
            assert found[name] == value, name
