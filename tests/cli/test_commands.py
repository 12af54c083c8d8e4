import json
import os
import pty
import re
import subprocess
import sys
import termios

import numpy as np
import paddle
import pytest

import ppcore
from ppcore.cli.main import main
from tests.support import TINY_DETECTOR, metric_lines, run, tool, write_table

PLUGIN = '''
import paddle, ppcore

@ppcore.register
class {name}(paddle.nn.Layer):
    """One wide step.

    Args:
        width: How many channels
            it gives.
    """

    def __init__(self, width: int = 8):
        super().__init__()
        self.conv = paddle.nn.Conv2D(3, width, 8, stride=8)
        self.out_shape = [ppcore.ShapeSpec(width, 8)]

    def forward(self, image):
        return [self.conv(image)]
'''


def command(*arguments):
    return main(list(map(str, arguments)))


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "--help"], ["eval", "--help"], ["infer", "--help"]]
)
def test_help_loads_no_paddle(arguments):
    done = run([sys.executable, "-X", "importtime", "-m", "ppcore", *arguments])
    assert "usage: ppcore" in done.stdout
    assert not [line for line in done.stderr.splitlines() if line.endswith(" paddle")]


@pytest.mark.parametrize("verb", ["train", "eval", "export", "quantize", "prune", "compress", "inspect"])
def test_a_mistyped_config_is_refused_before_paddle_is_loaded(verb):
    done = run([sys.executable, "-X", "importtime", "-m", "ppcore", verb, "-c", "quik"])
    assert "quik: there is no such config. Did you mean quick?" in done.stderr
    assert not [line for line in done.stderr.splitlines() if line.endswith(" paddle")]


def test_faults_exit_with_2_and_no_traceback(tmp_path):
    (tmp_path / "a.yml").write_text("_BASE_: [quick]\nTrainReader:\n  batch_szie: 2\n")
    done = run(tool("train", "-c", "a.yml", "-o", "epoch=many", "-o", "sed=1"), cwd=tmp_path)
    assert done.returncode == 2
    assert sorted(done.stderr.splitlines()) == [
        "-o epoch: epoch must be Union[int, Literal['auto']], not 'many'.",
        "-o sed: sed is not a setting. Did you mean seed?",
        "a.yml:3: TrainReader.batch_szie is not a setting. Did you mean batch_size?",
    ]
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize("key", ["num_classes", "PointHead.num_classes"])
def test_a_class_count_that_clashes_with_the_data_is_refused(shapes, tmp_path, capsys, key):
    assert (
        command("train", "-c", TINY_DETECTOR, "--data", shapes, "-o", f"{key}=5", f"save_dir={tmp_path}") == 2
    )
    assert f"-o {key}: num_classes is 5, but the data has 3" in capsys.readouterr().err


def test_a_terminal_gets_a_bar_with_an_eta(tmp_path):
    table = write_table(tmp_path / "t.csv")
    ours, theirs = pty.openpty()
    script = tool("train", "-c", "housing", "--data", table, "-o", "max_iters=20", "snapshot_epoch=50")
    termios.tcsetwinsize(theirs, (24, 120))
    assert subprocess.run(script, stderr=theirs, cwd=tmp_path).returncode == 0
    shown = os.read(ours, 1 << 16).decode()
    assert re.search(r"20/20 \[\d\d:\d\d<00:00", shown)
    assert "step 20/20" not in shown


def test_a_python_program_is_spared_paddles_stock_warnings():
    program = "import ppcore; ppcore.inspect('demo', overrides={'class_names': ['a']})"
    program += "; import paddle; paddle.split(paddle.ones([2]), 2)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert "Warning" not in done.stderr


def test_a_plugin_trains_and_is_listed(shapes, tmp_path, capsys):
    (tmp_path / "my_parts.py").write_text(PLUGIN.format(name="OneStep"))
    plugin = ["--plugin", tmp_path / "my_parts.py"]
    settings = ["-o", "Detector.backbone=OneStep", "OneStep.width=12", "epoch=1", f"save_dir={tmp_path}"]
    assert command("train", "-c", TINY_DETECTOR, "--data", shapes, *plugin, *settings) == 0
    assert command("inspect", "--weights", tmp_path / "tiny_detector/model_final", "--params", *plugin) == 0
    assert command("inspect", "--modules", "OneStep", *plugin) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "backbone.conv.weight [12, 3, 8, 8] trainable" in printed
    assert "OneStep: One wide step. width: int = 8 How many channels it gives." in printed


def test_an_installed_plugin_needs_no_flag(tmp_path):
    (tmp_path / "their_parts.py").write_text(PLUGIN.format(name="Installed"))
    info = tmp_path / "their_parts-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: their_parts\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ppcore.plugins]\nparts = their_parts\n")
    done = run([sys.executable, "-m", "ppcore", "inspect", "--modules"], cwd=tmp_path)
    assert "Installed: One wide step." in done.stdout


def test_a_broken_plugin_is_named_with_its_line(tmp_path, capsys):
    (tmp_path / "broken.py").write_text("\nundefined_name\n")
    assert command("inspect", "-c", "demo", "--plugin", tmp_path / "broken.py") == 2
    assert "broken.py:2: the plugin fails to load: NameError" in capsys.readouterr().err


def test_inspect_counts_what_paddle_counts(tmp_path, capsys):
    assert command("inspect", "-c", "housing", "--data", write_table(tmp_path / "t.csv")) == 0
    total = capsys.readouterr().out.splitlines()[1].split()
    layers = ppcore.build_model(ppcore.load_config("housing", {"num_features": 3}))
    plain = paddle.nn.Sequential(layers.hidden, layers.output)
    assert total[2:] == [
        "[1,1]",
        f"{paddle.summary(plain, (1, 3))['total_params']:,}",
        f"{2 * paddle.flops(plain, [1, 3]):,}",
    ]


def test_inspect_says_where_each_value_came_from(capsys):
    assert command("inspect", "-c", "demo", "--config", "-o", "ResNet.depth=34") == 0
    origins = dict(
        map(str.strip, line.split("#")) for line in capsys.readouterr().out.splitlines() if "#" in line
    )
    assert origins["depth: 34"] == "-o ResNet.depth"
    assert "demo.yml:" in origins["num_stages: 2"]
    assert "runtime.yml:" in origins["save_dir: output"]


def test_paddledetections_own_config_trains_evaluates_and_predicts(shared, tmp_path):
    data = shared / "data/roadsign"
    common = ["-c", shared / "parity/configs/yolov3/yolov3_mobilenet_v1_roadsign.yml", "-o"]
    common += [f"{split}Dataset.dataset_dir={data}" for split in ("Train", "Eval")]
    # The rest only makes it short.
    common += ["max_iters=2", "TrainReader.batch_size=2", "EvalDataset.sample_num=2"]
    common += ["TrainReader.batch_transforms.BatchRandomResize.target_size=[96]"]
    for name, more in [
        ("train", ["pretrain_weights="]),
        ("eval", []),
        ("infer", ["--infer_img", data / "images/road0.jpg", "--save_results", "True"]),
    ]:
        done = run(tool(name, *common, *more), cwd=tmp_path)
        assert done.returncode == 0, done.output
    assert np.isfinite(metric_lines(tmp_path / "output/yolov3_mobilenet_v1_roadsign")[-1]["loss"])
    listed = (data / "valid.txt").read_text().splitlines()[:2]
    labels = "".join((data / line.split()[1]).read_text() for line in listed)
    scored = {key for key in json.loads((tmp_path / "metrics.json").read_text()) if key.startswith("mAP/")}
    assert scored == {f"mAP/{name}" for name in re.findall("<name>(.+)</name>", labels)}
    assert {"road0.jpg", "bbox.json"} <= {path.name for path in (tmp_path / "output").iterdir()}
