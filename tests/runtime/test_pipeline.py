"""Models in a chain."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ppcore
from ppcore.cli.main import main
from ppcore.runtime.benchmark import time_stages
from ppcore.structures.draw import draw_detections
from tests.support.bundles import FIXTURE, SCENE
from tests.support.pipelines import photo_of, write_pipeline
from tests.support.serving import metric, serving

SIGNS = ("RGB", 20, 30), ("BBGB", 100, 150), ("G", 300, 30)


def by_place(found):
    return found[np.argsort(found.boxes[:, 0])]


def texts(found):
    return [answer.text for answer in by_place(found).data["text"]]


def watched(model):
    """The size of each batch that the last stage is given."""
    sizes, predictor = [], model.stages[-1].predictor
    backend = predictor.backend
    predictor.backend = lambda batch: sizes.append(len(batch["image"])) or backend(batch)
    return sizes


@pytest.fixture
def shape_colours(toys, tmp_path):
    return write_pipeline(
        tmp_path / "colours.yml",
        {"name": "shape", "weights": FIXTURE},
        {"name": "colour", "weights": toys / "colour", "classes": ["circle", "square"], "margin": 0.1},
    )


def test_a_stage_answers_for_its_classes_as_it_would_for_the_crops(shape_colours, toys):
    found, alone = ppcore.load(shape_colours).predict(SCENE), ppcore.load(FIXTURE).predict(SCENE)
    assert np.array_equal(found.boxes, alone.boxes) and len(set(found.labels)) == 3
    expected = ppcore.load(toys / "colour").predict(alone.crops(SCENE, 0.1))
    for row, answer, wanted in zip(found.to_dicts(), found.data["colour"], expected, strict=True):
        if row["label"] == "triangle":
            assert answer is None and row["colour"] is None
        else:
            assert answer.probabilities == pytest.approx(wanted.probabilities, abs=1e-5)
            assert row["colour"]["label"] == wanted.label


def test_a_lower_threshold_has_answers_too(shape_colours, tmp_path):
    model = ppcore.load(shape_colours, {"colour.classes": None})
    found = model.predict(SCENE, 0.03)
    assert len(found) > len(model.predict(SCENE)) and all(found.data["colour"])

    flags = [
        "--infer_img",
        str(SCENE),
        "--output_dir",
        str(tmp_path),
        "--save_results",
        "--save_threshold",
        "0.03",
    ]
    assert main(["infer", "-c", str(shape_colours), "-o", "colour.classes=null", *flags]) == 0
    rows = json.loads((tmp_path / "bbox.json").read_text())
    assert [row["colour"]["label"] for row in rows] == [answer.label for answer in found.data["colour"]]


def test_crops_are_batched_and_keep_their_order(toys):
    signs = [("RGB"[n % 3] + "RGB"[n // 3 % 3], 10 + 33 * n, 20 + 55 * (n % 4)) for n in range(10)]
    signs.insert(1, ("RGBRGBRGBRGB", 20, 250))  # wider than the others' padding
    model = ppcore.load(toys / "signs")
    sizes = watched(model)
    assert texts(model.predict(photo_of(*signs, size=(300, 420)))) == [text for text, *_ in signs]
    assert sorted(sizes) == [1, 2, 8]


def test_a_photo_with_nothing_in_it_has_an_empty_column(toys):
    nothing, some = ppcore.load(toys / "signs").predict([photo_of(), photo_of(*SIGNS)])
    assert nothing.to_dicts() == [] and list(nothing.data) == ["text"]
    assert texts(some) == ["RGB", "BBGB", "G"]


def test_a_turned_sign_is_straightened(toys):
    turned = Image.fromarray(photo_of(("RGBB", 130, 110))).rotate(25, fillcolor="white")
    assert texts(ppcore.load(toys / "signs").predict(turned)) == ["RGBB"]


def test_a_required_stage_drops_what_it_cannot_read(toys):
    image = photo_of(SIGNS[0])
    image[150:180, 100:200] = 0
    assert texts(ppcore.load(toys / "signs").predict(image)) == ["RGB"]
    assert texts(ppcore.load(toys / "signs", ["text.required=false"]).predict(image)) == ["RGB", ""]


def test_an_alphabet_leaves_a_recogniser_only_its_characters(toys):
    assert texts(ppcore.load(toys / "signs", ["text.alphabet=A-CR-"]).predict(photo_of(*SIGNS))) == [
        "RB",
        "BBB",
    ]
    for alphabet, message in (("0-9", "can write none"), ("R-B", "Put a plain - last")):
        with pytest.raises(ppcore.UserError, match=message):
            ppcore.load(toys / "signs/text", alphabet=alphabet)


def test_tiles_are_joined_before_the_crops_are_cut(toys):
    model = ppcore.load(toys / "signs", slice_size=300)
    sizes = watched(model)
    assert texts(model.predict(photo_of(*SIGNS))) == ["RGB", "BBGB", "G"] and sum(sizes) == 3


@pytest.mark.parametrize("degrees", [0, 20])
def test_a_later_detectors_shapes_are_in_the_photo(toys, tmp_path, degrees):
    config = write_pipeline(
        tmp_path / "nested.yml",
        {"name": "line", "weights": toys / "signs"},
        {"name": "inner", "weights": toys / "signs", "margin": 0.5},
    )
    image = Image.fromarray(photo_of(("RGBB", 130, 110))).rotate(degrees, fillcolor="white")
    found = ppcore.load(config).predict(image)
    (inner,) = found.data["inner"]
    assert np.abs(inner.corners - found.corners).max() < 6
    assert found.to_dicts()[0]["inner"][0]["text"]["text"] == "RGBB"
    assert (np.array(found.draw(image)) != np.array(replace(found, data={}).draw(image))).any()


def test_an_answer_is_drawn(toys):
    image = photo_of(*SIGNS)
    found = ppcore.load(toys / "signs").predict(image)
    other = replace(found, data={"text": [replace(each, text="other") for each in found.data["text"]]})
    assert (draw_detections(image, found) != draw_detections(image, other)).any()


def test_a_track_is_read_now_and_then_and_a_misreading_is_outvoted(toys):
    model = ppcore.load(toys / "signs")
    sizes = watched(model)
    frames = [photo_of(("RGG" if n == 7 else "RGB", 20 + 2 * n, 30), size=(96, 256)) for n in range(20)]
    tracked = [frame.prediction for frame in model.stream(frames, track=True)]
    assert [texts(found) for found in tracked] == [["RGB"]] * 20
    assert {number for found in tracked for number in found.track_ids} == {1}
    assert sum(sizes) == 5  # in the frames 0, 1, 3, 7 and 15
    assert texts(next(model.stream(frames[7:8])).prediction) == ["RGG"]


def test_the_benchmark_counts_every_network(toys):
    model = ppcore.load(toys / "signs")
    sizes = watched(model)
    time_stages(model, [photo_of(SIGNS[0], size=(96, 256))], runs=1)
    assert sizes == [1] * 4


def test_the_server_sends_the_answers_and_keeps_its_batch_limit(toys, tmp_path):
    Image.fromarray(photo_of(*SIGNS)).save(photo := tmp_path / "signs.png")
    expected = [row["text"] for row in ppcore.load(toys / "signs").predict(photo).to_dicts()]
    with serving(toys / "signs", max_batch=2) as client:
        answer = client.post("/predict", files=[("file", photo.read_bytes())] * 2).json()
        assert [each["text"] for each in answer["predictions"]] == [list(map(pytest.approx, expected))] * 2
        assert metric(client, "ppcore_batch_size_sum") == 2 + 6
        assert metric(client, 'ppcore_batch_size_bucket{le="2.0"}') == metric(
            client, "ppcore_batch_size_count"
        )

        pixels = np.array(Image.open(photo))[None]
        tensor = {
            "name": "image",
            "datatype": "UINT8",
            "shape": pixels.shape,
            "data": pixels.ravel().tolist(),
        }
        asked = {"inputs": [tensor], "outputs": [{"name": "text"}]}
        (output,) = client.post("/v2/models/signs/infer", json=asked).json()["outputs"]
        assert [json.loads(each)["text"] for each in output["data"]] == [each["text"] for each in expected]
