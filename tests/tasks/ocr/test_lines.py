import json

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppcore
from dataset.text_lines.generate import generate
from ppcore.cli.main import main
from ppcore.data.augment import Context
from ppcore.data.augment.ocr import RecAug, RecConAug
from ppcore.data.ocr.dictionary import read_dictionary
from ppcore.data.ocr.source import SimpleDataSet
from ppcore.errors import UserError
from ppcore.media.image import read_image, write_image
from ppcore.metrics.ocr import error_share, score_lines
from ppcore.modeling.ocr.sar import SARHead
from ppcore.processors.ocr import RecResizeImg, read_ctc, read_sar
from ppcore.structures import ShapeSpec
from ppcore.tasks.ocr.task import LineRecognitionTask
from tests.support import assert_same_tensors

TINY = {
    "CRNNBackbone.channels": [8, 12, 16, 32],
    "LineRecognizer.neck.hidden_size": 16,
    "line_shape": [3, 32, 64],
    "TrainReader.batch_size": 16,
    "TrainReader.sample_transforms.RecAug": {"reverse_prob": 0.5, "tia_prob": 0.1},
    "LearningRate.base_lr": 0.01,
    "epoch": 12,
}


def command(*arguments):
    assert not main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def run(digits, tmp_path_factory):
    return ppcore.train("crnn", digits, TINY | {"save_dir": tmp_path_factory.mktemp("runs")})


def test_the_crnn_learns_to_read(run):
    assert run.metrics["accuracy"] >= 0.8
    assert "Mistakes" in (run.folder / "report.html").read_text("utf-8")


def test_the_bundle_scores_as_the_checkpoint_and_takes_any_width(run, digits, tmp_path):
    command("export", "--weights", run.final, "--output_dir", tmp_path)
    command("eval", "--weights", tmp_path / "crnn", "--data", digits, "--output_eval", tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text()) == run.final_metrics
    wide = np.hstack([read_image(digits / f"val/{index}.jpg") for index in range(8)])
    model = ppcore.load(tmp_path / "crnn")
    live, exported = ppcore.load(run.final).predict(wide), model.predict(wide)
    width = model.processor.preprocess([model.processor.sample(wide)])["image"].shape[3]
    assert 2 * 64 < width == pytest.approx(32 * wide.shape[1] / wide.shape[0], abs=8)
    assert len(live.text) > 3  # the longest that it was trained on
    assert (exported.text, exported.score) == (live.text, pytest.approx(live.score, abs=1e-4))


def test_infer_writes_a_list_that_can_be_trained_on(run, digits, tmp_path):
    command("infer", "--weights", run.final, "--infer_dir", digits / "val", "--output_dir", tmp_path)
    found, truth = (
        {line.image.name: line.text for line in SimpleDataSet(str(path)).load().lines}
        for path in (tmp_path / "predictions.txt", digits / "val_list.txt")
    )
    assert np.mean([found[name] == text for name, text in truth.items()]) >= 0.8


def test_resuming_changes_nothing(run, digits, tmp_path):
    checkpoint = run.folder / "8.pdparams"
    resumed = ppcore.train("crnn", digits, TINY | {"save_dir": tmp_path}, resume=checkpoint)
    assert_same_tensors(resumed.final, run.final)


def test_a_checkpoint_still_reads_after_its_dictionary_is_reordered(run, digits, tmp_path):
    (tmp_path / "dict.txt").write_text("7\nA\n1\n0\n")
    changes = {"dictionary": tmp_path / "dict.txt", "pretrain_weights": str(run.final), "max_iters": 1}
    again = ppcore.train("crnn", digits, TINY | changes | {"save_dir": tmp_path, "LearningRate.base_lr": 0})
    assert again.metrics["accuracy"] >= 0.8


@pytest.fixture
def listed(tmp_path):
    write_image(tmp_path / "my crops/a.png", np.zeros((20, 40, 3), np.uint8))

    def load(*rows, encoding="utf-8"):
        (tmp_path / "list.txt").write_bytes("\r\n".join(rows).encode(encoding))
        return SimpleDataSet(str(tmp_path / "list.txt")).load()

    return load


def test_lists_as_people_write_them(listed):
    rows = ["my crops\\a.png\t中文 a", "", "my crops/a.png b c", '["my crops/a.png", "my crops/a.png"]\td']
    assert [line.text for line in listed(*rows, encoding="gbk").lines] == ["中文 a", "b c", "d", "d"]
    with pytest.raises(UserError, match=r"list.txt:1: has boxes"):
        listed('my crops/a.png\t[{"transcription": "a", "points": []}]')


@pytest.mark.parametrize(
    "rows",
    [
        ["Crops of March", "image\tlabel", 'my crops/a.png\tsay "hi", é'],
        ['MY CROPS\\A.PNG\tsay "hi", e\u0301'],
        ['D:\\work\\my crops\\a.png\tsay "hi", é'],
        ['/home/me/set/my crops/a.png\tsay "hi", é'],
        ['"my crops/a.png"\t"say ""hi"", é"'],
        ["sep=;", 'my crops/a.png;"say ""hi"", é"', ";"],
        ['"my crops/a.png","say ""hi"", é"'],
        ['my crops/a.png \\t say\xa0"hi", é'],
        ['say "hi", é\tmy crops/a.png'],
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(listed, tmp_path, rows):
    assert [(line.image, line.text) for line in listed(*rows).lines] == [
        (tmp_path / "my crops/a.png", 'say "hi", é')
    ]


def test_a_texts_own_quotes_stay_and_an_open_one_is_refused(listed):
    texts = ['"Stop"', "go", '"a,b"']
    assert [line.text for line in listed(*(f"my crops/a.png\t{text}" for text in texts)).lines] == texts
    with pytest.raises(UserError, match=r"list.txt:2: a quote is never closed"):
        listed('"my crops/a.png","a"', '"my crops/a.png","b')


@pytest.mark.parametrize("inside", ["\t", "\n"])
def test_a_cell_of_two_lines_is_refused_and_a_quotation_over_two_crops_is_not(listed, inside):
    with pytest.raises(UserError, match=r"list.txt:2: a quoted text has a tab or a line break"):
        listed("my crops/a.png\ta", f'my crops/a.png\t"b{inside}c"')
    assert [line.text for line in listed('my crops/a.png\t"b', 'my crops/a.png\tc"').lines] == ['"b', 'c"']


def test_a_missing_image_is_not_replaced_by_a_namesake(listed, tmp_path):
    write_image(tmp_path / "b.png", np.zeros((20, 40, 3), np.uint8))
    rows = ["my crops/a.png\ta"] * 3 + ["my crops/b.png\tb", "[" * 100_000 + ".png\tc"]
    assert [line.text for line in listed(*rows).lines] == ["a"] * 3


def test_a_dictionary_of_separate_accents_still_fits(listed):
    facts = {"class_names": ["e", "\u0301"]}
    assert LineRecognitionTask().for_training(listed("my crops/a.png\té"), facts)[0]["label"].tolist() == [
        1,
        2,
    ]


def test_bad_lines_are_counted_before_training(listed, tmp_path, caplog):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    good = ["my crops/a.png\t" + "ab" * 3] * 6  # exactly max_text_length
    bad = [
        "gone.png\ta",
        "cut.png\ta",
        "my crops/a.png\t",
        *(f"my crops/a.png\t{t}" for t in ("abababa", "?", "aaaaaa")),
    ]
    task, facts = LineRecognitionTask(max_text_length=6), {"class_names": ["a", "b"], "ctc_steps": 8}
    examples = task.for_training(listed(*good, *bad), facts)
    assert [examples[index]["label"].tolist() for index in range(len(examples))] == [[1, 2] * 3] * 6
    causes = [
        "is missing",
        "cannot be decoded",
        "no text",
        "max_text_length, 6",
        "dictionary",
        "greater width",
    ]
    for number, cause in enumerate(causes, 7):
        assert any(f"list.txt:{number}:" in message and cause in message for message in caplog.messages)
    with pytest.raises(UserError, match=r"(?s)is missing. Check data_dir \(2 of 3 lines\).*nothing was run"):
        listed("gone.png\ta", "lost.png\ta", good[0])


def test_a_label_of_the_greatest_length_has_room_for_sars_marks():
    head = SARHead([ShapeSpec(8)], num_classes=3, max_text_length=4, enc_dim=8, d_k=8)
    labels = paddle.to_tensor([[1, 2, 2, 1], [2, 0, 0, 0]])
    assert head.tokens(labels).tolist() == [[3, 0, 1, 1, 0, 3], [3, 1, 3, 4, 4, 4]]
    assert np.isfinite(head.loss(head(paddle.ones([2, 8, 1, 9]), paddle.ones([2]), labels), labels).item())


def test_the_wrong_dictionary_is_refused(digits, tmp_path):
    (tmp_path / "letters.txt").write_text("a\nb\n0\n")
    with pytest.raises(UserError, match="most labels have characters that it lacks"):
        ppcore.train("crnn", digits, {"dictionary": tmp_path / "letters.txt", "save_dir": tmp_path})


def test_every_line_of_a_dictionary_is_a_class(tmp_path, caplog):
    (tmp_path / "dict.txt").write_bytes("\ufeffa\r\n \r\n\r\n\u3000\r\nb \r\n".encode())
    assert read_dictionary(tmp_path / "dict.txt") == ["a", " ", "", "\u3000", "b"]
    assert "dict.txt:3:" in caplog.text


def test_decoding():
    def steps(*classes):
        return np.eye(4)[list(classes)] * 0.6 + 0.1

    assert vars(read_ctc(steps(1, 1, 0, 1, 3, 3, 0), "ab ")) == {"text": "aa ", "score": pytest.approx(0.7)}
    assert vars(read_ctc(steps(0, 0), "ab ")) == {"text": "", "score": 0}
    assert read_sar(steps(0, 0, 2, 1, 3, 0), "ab").text == "aab"


def test_resizing_gives_paddleocrs_layout():
    red = np.full((10, 25, 3), (255, 0, 0), np.uint8)
    sample = RecResizeImg([3, 16, 64], bgr=True)({"image": red})
    assert sample["image"][:, 0, 39].tolist() == [-1, -1, 1]
    assert (sample["valid_ratio"], sample["image"].shape, sample["image"][:, :, 40:].any()) == (
        0.625,
        (3, 16, 64),
        False,
    )
    for limit, width in ((None, 32), (36, 36), (99, 40)):
        assert RecResizeImg([3, 16, 32], max_width=limit)({"image": red})["image"].shape[2] == width


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 200), st.integers(0, 99))
def test_augmentation_takes_any_crop_and_keeps_within_its_limits(height, width, seed):
    def line():
        return {"image": np.full((height, width, 3), 90, np.uint8), "label": np.array([1, 2])}

    context = Context(np.random.default_rng(seed), 0, 1, line)
    joined = RecConAug(1, 3, (32, 200, 3), max_text_length=6)(line(), context)
    each = max(1, round(width * 32 / height))
    assert len(joined["label"]) == 2 * max(1, min(3, 200 // each))
    image = RecAug(*[1] * 7)(joined, context)["image"]
    assert image.dtype == np.uint8
    assert image.mean() > 128


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text("abc", min_size=1, max_size=8), st.text("abc", min_size=1, max_size=8))
def test_edit_distance_agrees_with_paddles(first, second):
    ids = [paddle.to_tensor([[ord(character) for character in text]]) for text in (first, second)]
    lengths = {
        "input_length": paddle.to_tensor([len(first)]),
        "label_length": paddle.to_tensor([len(second)]),
    }
    returned = paddle.nn.functional.loss.edit_distance(*ids, normalized=False, **lengths)
    edits = next(t.item() for t in returned if t.is_floating_point())
    assert error_share(first, second) == pytest.approx(edits / max(len(first), len(second)))


def test_scores_by_hand():
    scores = score_lines([("Exit", "Exit"), ("Exit", "exit!"), ("12", ""), ("-", "+")])
    assert scores == pytest.approx({"accuracy": 0.25, "norm_edit_dis": (1 + 0.6) / 4, "loose_accuracy": 0.5})


def test_the_generator_repeats_itself_and_draws_no_missing_glyph(font, tmp_path):
    first, second = (
        generate(tmp_path / name, "abAB ", [font], words=["ab", "xy"], train=20, val=0) for name in "pq"
    )
    assert (first / "train/7.jpg").read_bytes() == (second / "train/7.jpg").read_bytes()
    assert {"ab", "AB", "Ab"} <= {
        line.text for line in SimpleDataSet(str(first / "train_list.txt")).load().lines
    }
    with pytest.raises(UserError, match="No font has 中"):
        generate(tmp_path / "r", "a中", [font])
    with pytest.raises(UserError, match="is not empty"):
        generate(first, "a", [font])
