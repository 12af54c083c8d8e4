"""One answer for each track."""

import csv

import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore import Detections
from ppcore.media.frames import Frame
from ppcore.processors.ocr import RecognisedText
from ppcore.tracking.voting import Ballots, vote
from tests.support.pipelines import photo_of


def found(*boxes, **fields):
    return Detections(np.float32(boxes), np.ones(len(boxes)), np.zeros(len(boxes), int), ("a",), **fields)


def test_the_most_looks_win_then_the_scores_and_blanks_abstain():
    a, surer_a, b, blank = (
        RecognisedText(*each) for each in (("A", 0.5), ("A", 0.6), ("B", 0.99), ("", 0.1))
    )
    assert vote([surer_a, a, b, blank, blank, blank]) is surer_a
    assert vote([b, a]) is b and vote([blank]) is blank


def test_parts_go_along_with_their_object_and_their_answers_are_voted_on():
    ballots, looks = Ballots(memory=1.0), iter("AAB")
    for index in range(6):
        car = found([30 * index, 0, 30 * index + 100, 50], track_ids=[1])
        answers = np.full(1, None, object)
        if ballots.due(car, Frame(index, index / 30, None))[0]:
            answers[0] = found(
                [30 * index + 40, 30, 30 * index + 60, 40], data={"text": [RecognisedText(next(looks), 0.9)]}
            )
        (plate,) = ballots.count(car, answers, (100, 400))
        assert plate.boxes[0] == pytest.approx([30 * index + 40, 30, 30 * index + 60, 40])
        assert plate.data["text"][0].text == "A"
    assert next(looks, None) is None


def test_track_writes_each_tracks_answer(toys, tmp_path):
    (tmp_path / "frames").mkdir()
    for n in range(6):
        signs = ("RGG" if n == 3 else "RGB", 20 + n, 20), ("BB", 160, 40)
        Image.fromarray(photo_of(*signs, size=(96, 256))).save(tmp_path / f"frames/{n}.png")
    ppcore.track(toys / "signs", tmp_path / "frames", output_dir=tmp_path / "out", visualize=False)
    rows = csv.DictReader((tmp_path / "out/answers.csv").read_text().splitlines())
    said = sorted((row["answer"], row["stage"], row["first_frame"], row["last_frame"]) for row in rows)
    assert said == [("BB", "text", "1", "6"), ("RGB", "text", "1", "6")]
