import shutil

import paddle
import pytest
from paddle import nn

import ppcore
from ppcore import ShapeSpec, UserError
from ppcore.cli.main import main
from ppcore.engine.run_folder import Checkpoint
from ppcore.modeling.layers import ConvNorm
from ppcore.weights.freeze import freeze_patterns
from tests.support import TINY_DETECTOR, tensors

EXAMPLE = """
freeze:
  backbone:
    block1:
      layer1
      layer2
    fc:
      weight
"""


@ppcore.register
class NamedBackbone(nn.Layer):
    def __init__(self):
        super().__init__()
        widths = {"layer1": 3, "layer2": 8, "layer10": 8}
        self.block1 = nn.Sequential(*((name, ConvNorm(n, 8, 3, 2, act="relu")) for name, n in widths.items()))
        self.fc = nn.Conv2D(8, 8, 1)
        self.out_shape = [ShapeSpec(8, 8)]

    def forward(self, image):
        return [paddle.tanh(self.fc(self.block1(image)))]


def unchanged(first, second):
    first, second = tensors(first), tensors(second)
    return {name for name in first if first[name].tobytes() == second[name].tobytes()}


@pytest.mark.parametrize(
    ("spec", "patterns"),
    [
        ("a.b c", ["a.b", "c"]),
        (["a", "*.bias"], ["a", "*.bias"]),
        ({"a": {"b": "x\ny", "c": None, 0: ["z", {"d": 1}]}}, ["a.b.x", "a.b.y", "a.c", "a.0.z", "a.0.d.1"]),
    ],
)
def test_each_form_gives_dotted_patterns(spec, patterns):
    assert list(freeze_patterns(spec)) == patterns


def test_the_nested_example_leaves_exactly_those_tensors_unchanged(shapes, tmp_path, capsys):
    (tmp_path / "freeze.yml").write_text(EXAMPLE)
    common = ["-c", str(TINY_DETECTOR), "--data", str(shapes), "-o", "Detector.backbone=NamedBackbone"]
    common += ["OptimizerBuilder.optimizer.weight_decay=0.5"]
    frozen = [*common, "--advanced_config", str(tmp_path / "freeze.yml")]
    start, end = (tmp_path / name / "tiny_detector/model_final.pdparams" for name in ("start", "end"))
    assert main(["train", *common, "epoch=1", f"save_dir={tmp_path}/start"]) == 0
    frozen_run = ["train", *frozen, "-o", f"save_dir={tmp_path}/end", f"pretrain_weights={start}"]
    assert main([*frozen_run, "epoch=1"]) == 0
    assert main([*frozen_run, "epoch=2", "-r", "auto"]) == 0

    prefixes = ("backbone.block1.layer1.", "backbone.block1.layer2.", "backbone.fc.weight")
    expected = {name for name in tensors(start) if name.startswith(prefixes)}
    assert len(expected) == 11
    assert unchanged(start, end) == expected
    with_state = {name.removeprefix("model.") for name in Checkpoint.read(end).state["optimizer"]}
    assert "backbone.fc.bias" in with_state
    assert not expected & with_state
    assert (
        "Frozen: backbone.block1.layer1, backbone.block1.layer2, backbone.fc.weight"
        in capsys.readouterr().err
    )

    assert main(["inspect", *frozen, "--params"]) == 0
    shown = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line.endswith("  frozen")}
    in_tree = {"layer1", "layer2"}
    assert shown == in_tree | {name for name in expected if not name.endswith(("_mean", "_variance"))}


def test_a_resnet_stage_thaws_at_its_epoch(detect):
    run = detect({"freeze": ["backbone.res2", "*.boxes.*"], "unfreeze_epoch": 2, "use_ema": False})
    held = {name for name in tensors(run.final) if name.startswith("backbone.res2.") or ".boxes." in name}
    assert unchanged(run.folder / "0.pdparams", run.folder / "1.pdparams") == held
    assert unchanged(run.folder / "1.pdparams", run.final) == set()


def test_freezing_works_for_regression_under_l2_decay(fit):
    run = fit({"freeze": "hidden.0", "OptimizerBuilder.optimizer.type": "Momentum", "use_ema": True})
    assert unchanged(run.folder / "0.pdparams", run.final) == {"hidden.0.0.weight", "hidden.0.0.bias"}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("hiden.0", "hiden.0 matches no tensor. Nearest: hidden.0"),
        ("out", "out matches no tensor"),
        ("*", "leaves nothing to train"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_a_fault(fit, spec, message):
    with pytest.raises(UserError, match=message):
        fit({"freeze": spec})


@pytest.mark.parametrize("text", [None, "", "# nothing\n", "freeze:\n"])
def test_a_missing_or_empty_file_is_a_fault(tmp_path, capsys, text):
    if text is not None:
        (tmp_path / "freeze.yml").write_text(text)
    assert main(["train", "-c", "housing", "--advanced_config", str(tmp_path / "freeze.yml")]) == 2
    assert "freeze.yml: " in capsys.readouterr().err


def test_frozen_blocks_that_got_no_weights_learn_and_resume(detect, caplog):
    small = {"epoch": 1, "use_ema": False, "ResNet.num_stages": 1, "ResNet.return_idx": [0]}
    start = detect(small, "start", evaluate=False).final
    deeper = small | {"pretrain_weights": start, "ResNet.depth": 34, "ResNet.freeze_at": 0}
    first = shutil.copy(detect(deeper, evaluate=False).final, start.with_name("first.pdparams"))
    assert "such as backbone.res2.res2c" in caplog.text
    run = detect(deeper | {"epoch": 2}, evaluate=False, resume="auto")
    assert unchanged(first, run.final) == {name for name in tensors(start) if name.startswith("backbone.")}


def test_what_is_frozen_at_random_values_is_named(fit, caplog):
    fit({"freeze": "hidden.0", "epoch": 1})
    assert "2 tensors that got no weights, such as hidden.0" in caplog.text
