import json
import re

import numpy as np
import paddle
import pytest
import yaml

import ppcore
from ppcore.cli.main import main
from ppcore.engine.schedule import RunLength
from ppcore.errors import UserError
from ppcore.experiment.checked_config import CheckedConfig
from ppcore.media.image import write_image
from tests.support import metric_lines, tensors


def command(*arguments):
    assert not main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def lines(digits, tmp_path_factory):
    """The options that a PaddleOCR user gives to train on lines of their own."""
    folder = tmp_path_factory.mktemp("lists")
    rows = (digits / "train_list.txt").read_text().splitlines(keepends=True)
    (folder / "train.txt").write_text("".join(rows[:3]) + f"train/3.jpg\t{'017' * 8}1\n")
    (folder / "val.txt").write_text("".join(rows[4:8]))
    options = {"Global.character_dict_path": digits / "dict.txt", "Global.epoch_num": 1}
    for split, name in (("Train", "train.txt"), ("Eval", "val.txt")):
        options |= {
            f"{split}.dataset.data_dir": digits,
            f"{split}.dataset.label_file_list": [str(folder / name)],
            f"{split}.loader.batch_size_per_card": 2,
        }
    return options


def narrow(role):
    """Options that make one of the config's models small."""
    model = f"Architecture.Models.{role}"
    return {f"{model}.Backbone.scale": 0.125, f"{model}.Head.head_list.SARHead": {"enc_dim": 16, "d_k": 16}}


def as_options(overrides):
    return ["-o", *(f"{key}={json.dumps(value, default=str)}" for key, value in overrides.items())]


@pytest.fixture(scope="module")
def small(lines):
    return lines | narrow("Teacher") | narrow("Student")


@pytest.fixture(scope="module")
def run(upstream, small, tmp_path_factory):
    return ppcore.train(
        upstream, overrides=small | {"Global.save_model_dir": tmp_path_factory.mktemp("runs")}
    )


@pytest.fixture(scope="module")
def best_accuracy(run, tmp_path_factory):
    """The pair as PaddleOCR saves it: tensors and nothing else. It is named without its suffix."""
    stem = tmp_path_factory.mktemp("upstream") / "best_accuracy"
    paddle.save(
        {name: paddle.to_tensor(array) for name, array in tensors(run.final).items()}, f"{stem}.pdparams"
    )
    return stem


@pytest.fixture
def single(upstream, tmp_path):
    """The config's student alone, as PaddleOCR's plain recipes have it."""
    config = yaml.safe_load(upstream.read_text())
    student = config["Architecture"]["Models"]["Student"]
    config["Architecture"] = {
        key: student[key] for key in ("model_type", "algorithm", "Transform", "Backbone", "Head")
    }
    config["Architecture"]["Backbone"]["scale"] = 0.125
    config["Architecture"]["Head"]["head_list"][1]["SARHead"] |= {"enc_dim": 16, "d_k": 16}
    config["Loss"] = {"name": "MultiLoss", "loss_config_list": [{"CTCLoss": None}, {"SARLoss": None}]}
    config["PostProcess"], config["Metric"] = {"name": "CTCLabelDecode"}, {"name": "RecMetric"}
    (tmp_path / "single.yml").write_text(yaml.safe_dump(config))
    return tmp_path / "single.yml"


def test_the_unmodified_models_train(upstream, lines, tmp_path):
    changes = {
        "Global.save_model_dir": tmp_path,
        "Optimizer.lr.warmup_epoch": 0,
        "log_iter": 1,
        "max_iters": 2,
    }
    first, second = metric_lines(ppcore.train(upstream, overrides=lines | changes, evaluate=False).folder)
    assert {
        "dml_ctc_0",
        "dml_sar_0",
        "loss_sar_Teacher_1",
        "loss_distance_l2_Student_Teacher_0",
    } < first.keys()
    assert second["loss_sar_Student_0"] < first["loss_sar_Student_0"]


def test_the_layout_of_pp_ocr_v2(single, lines, tmp_path):
    config = yaml.safe_load(single.read_text())
    config["Architecture"] |= {
        "Backbone": {"name": "MobileNetV1Enhance", "scale": 0.125},
        "Neck": {"name": "SequenceEncoder", "encoder_type": "rnn", "hidden_size": 8},
        "Head": {"name": "CTCHead", "mid_channels": 12, "fc_decay": 0.00002},
    }
    config["Loss"] = {"name": "CTCLoss"}
    single.write_text(yaml.safe_dump(config))
    changes = lines | {"save_dir": tmp_path, "max_iters": 1}
    with pytest.raises(UserError, match="Change the height in RecResizeImg"):
        ppcore.build_model(ppcore.load_config(single, changes))({"image": paddle.zeros([1, 3, 64, 64])})
    saved = tensors(ppcore.train(single, overrides=changes, evaluate=False).final)
    assert saved["neck.encoder.lstm.weight_ih_l1_reverse"].shape == (32, 16)
    assert (saved["head.fc1.weight"].shape, saved["head.fc2.weight"].shape) == ((16, 12), (12, 5))


def test_the_schedule_is_paddleocrs(upstream):
    schedule = CheckedConfig.of(ppcore.load_config(upstream)).parts["LearningRate"]
    decay = paddle.optimizer.lr.PiecewiseDecay([700 * 2], [0.0005, 0.00005])
    theirs = paddle.optimizer.lr.LinearWarmup(decay, 5 * 2, 0.0, 0.0005)
    for step in range(1600):
        assert schedule.at(step, RunLength(1600, 2)) == pytest.approx(theirs())
        theirs.step()


def test_a_frozen_teacher_starts_from_its_own_weights_and_keeps_them(
    upstream, small, best_accuracy, tmp_path
):
    teacher = {"Architecture.Models.Teacher": {"freeze_params": True, "pretrained": str(best_accuracy)}}
    trained = tensors(
        ppcore.train(upstream, overrides=small | teacher | {"save_dir": tmp_path}, evaluate=False).final
    )
    given = tensors(f"{best_accuracy}.pdparams")
    frozen = [name for name in trained if name.startswith("Teacher.")]
    assert all((trained[name] == given[name.replace("Teacher.", "Student.")]).all() for name in frozen)


def test_inspect_shows_both_models(upstream, small, best_accuracy, capsys):
    command(
        "inspect", "-c", upstream, "--params", *as_options(small | {"Global.pretrained_model": best_accuracy})
    )
    shown = "".join(capsys.readouterr())
    assert re.search(r"Loaded (\d+) of \1 tensors", shown)
    for role in ("Teacher", "Student"):
        assert f"{role} (LineRecognizer)" in shown
        assert re.search(rf"{role}.head.ctc_head.fc.bias +\[5\]", shown)
        assert re.search(rf"{role}.head.sar_head.decoder.embedding.weight +\[7, 16\]", shown)


def test_either_model_is_evaluated_and_exported_alone(
    upstream, small, best_accuracy, single, lines, tmp_path
):
    image = np.random.default_rng(0).integers(0, 256, (20, 300, 3), np.uint8)

    def probabilities(model):
        return model.backend(model.processor.preprocess([{"image": image}]))["probabilities"]

    given = small | {"Global.pretrained_model": str(best_accuracy)}
    student, teacher = (
        ppcore.load(upstream, given | {"Metric.key": role}) for role in ("Student", "Teacher")
    )
    alone = ppcore.load(single, lines | {"Global.pretrained_model": str(best_accuracy)})
    assert (probabilities(alone) == probabilities(student)).all()

    command("export", "-c", upstream, *as_options(given | {"use_model": "Teacher"}), "--output_dir", tmp_path)
    bundle = tmp_path / upstream.stem
    exported = probabilities(ppcore.load(bundle))
    assert exported.shape == (1, 90, 5)
    assert (
        np.abs(exported - probabilities(teacher)).max()
        < 1e-5
        < np.abs(exported - probabilities(student)).max()
    )
    kept = [
        a.nbytes
        for name, a in tensors(f"{best_accuracy}.pdparams").items()
        if re.match("Teacher.(?!head.sar)", name)
    ]
    assert (bundle / "model.pdiparams").stat().st_size < sum(kept) + 20_000


def test_sar_decoding_is_evaluated_but_not_exported(run, tmp_path, capsys):
    assert set(
        ppcore.load(run.final, {"decoder": "sar"}).predict(np.zeros((32, 90, 3), np.uint8)).text
    ) <= set("017 ")
    assert main(["export", "--weights", str(run.final), "-o", "decoder=sar", "--output_dir", str(tmp_path)])
    assert "Only the CTC branch" in capsys.readouterr().err


def test_a_smaller_dictionary_keeps_each_characters_rows(
    single, lines, digits, best_accuracy, tmp_path, capsys
):
    (tmp_path / "new.txt").write_text("x\n7\n0\n")
    write_image(tmp_path / "a.png", np.zeros((32, 60, 3), np.uint8))
    (tmp_path / "train.txt").write_text("a.png\t70x\n" * 2)
    changes = {
        "Global": {
            "character_dict_path": tmp_path / "new.txt",
            "use_space_char": False,
            "pretrained_model": best_accuracy,
        },
        "Train.dataset": {"data_dir": tmp_path, "label_file_list": [tmp_path / "train.txt"]},
        "LearningRate.base_lr": 0,
        "pretrain_dictionary": digits / "dict.txt",
        "save_dir": tmp_path,
    }
    command("train", "-c", single, *as_options(lines), *as_options(changes))
    assert re.search(r"classes 7, 0\.\n.*start from random values: x", capsys.readouterr().err)
    old, new = tensors(f"{best_accuracy}.pdparams"), tensors(tmp_path / "single/model_final.pdparams")
    for name, axis, new_rows, old_rows in [
        ("head.ctc_head.fc.weight", 1, [0, 2, 3], [0, 3, 1]),
        ("head.sar_head.decoder.prediction.weight", 1, [1, 2, 3, 4], [2, 0, 4, 5]),
        ("head.sar_head.decoder.embedding.weight", 0, [1, 2, 3, 4], [2, 0, 4, 5]),
    ]:
        assert (new[name].take(new_rows, axis) == old[f"Student.{name}"].take(old_rows, axis)).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "epoch_num: 800",
            "epoch_nun: 800",
            r":4: Global.epoch_nun is not a setting.*Did you mean epoch_num",
        ),
        ("epoch_num: 800", "epoch_num: many", r":4: epoch must be"),
        ("beta1: 0.9", "betta1: 0.9", r":27: Adam.betta1 is not a setting. Did you mean beta1"),
        ('&model_type "rec"', '&model_type "det"', r":40: Architecture.model_type is det, but .* only rec"),
        ("name: MobileNetV1Enhance", "name: PPLCNetV3", r":52: .*Backbone.name is PPLCNetV3"),
        ("hidden_dims: 120", "hiden_dims: 120", r":65: SVTRNeck.hiden_dims is not a setting"),
        ("- DistillationSARLoss:", "- DistillationNRTRLoss:", r"ppcore has no DistillationNRTRLoss"),
        ("- RecAug:", "- SVTRRecAug:", r"Train.dataset.transforms: ppcore has no SVTRRecAug"),
        ("values : [0.0005, 0.00005]", "values : 3", r":32: Optimizer.lr.values cannot be 3"),
    ],
)
def test_faults_name_their_line_in_the_users_file(upstream, tmp_path, old, new, message):
    (tmp_path / "rec.yml").write_text(upstream.read_text().replace(old, new, 1))
    with pytest.raises(UserError, match=message):
        CheckedConfig.of(ppcore.load_config(tmp_path / "rec.yml"))


def test_a_missing_dictionary_names_the_option(upstream, capsys):
    assert main(["inspect", "-c", str(upstream)]) == 2
    assert re.search(
        r":16: there is no dictionary at ppocr.*Global.character_dict_path", capsys.readouterr().err
    )
