import json
import pickle
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from ppcore import Detections, UserError
from ppcore.structures import Affine
from tests.support.objects import EXTRAS, SIZE, every_field


@pytest.mark.parametrize(
    "rows, expected",
    [
        (1, [1]),
        (np.int64(-1), [2]),
        (slice(None, None, -2), [2, 0]),
        ([2, 2, 0], [2, 2, 0]),
        ([], []),
        (np.array([True, False, True]), [0, 2]),
    ],
)
def test_rows_carry_every_field(rows, expected):
    found = every_field()
    assert found[rows].to_dicts() == [found.to_dicts()[row] for row in expected]
    assert np.array_equal(found[rows].masks, found.masks[expected])


def test_iterating_and_joining_undo_each_other():
    found = every_field()
    assert [(len(one), one.labels) for one in found] == [(1, [label]) for label in found.labels]
    nothing = Detections(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, int))
    assert Detections.concatenate([nothing, *found]).to_dicts() == found.to_dicts()
    assert pickle.loads(pickle.dumps(found)).above(0.5).to_dicts() == found.to_dicts()[:2]
    with pytest.raises(IndexError):
        found[3]
    with pytest.raises(UserError, match="Only some of the objects to be joined have masks"):
        Detections.concatenate([found, replace(found, masks=None)])
    with pytest.raises(UserError, match="different class_names"):
        Detections.concatenate([found, replace(found, class_names=("x", "y"))])


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"track_ids": [1]}, "3 boxes and 1 track_ids"),
        ({"keypoints": np.zeros((3, 5, 2))}, r"\[N, K, 3\]"),
        ({"corners": np.zeros((3, 8))}, r"\[N, 4, 2\]"),
        ({"masks": np.zeros((3, 8))}, r"\[N, height, width\]"),
    ],
)
def test_a_field_of_the_wrong_shape_is_refused(fields, message):
    with pytest.raises(UserError, match=message):
        replace(every_field(), **fields)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
@pytest.mark.parametrize("seed", range(10))
def test_masks_come_back_whole_and_pycocotools_reads_them(seed):
    rng = np.random.default_rng(seed)
    dense = rng.random((3, *rng.integers(1, 30, 2))) < rng.choice([0, 0.02, 0.5, 1], (3, 1, 1))
    found = replace(every_field(), masks=dense)
    assert found.masks.dtype == bool and np.array_equal(found.masks, dense)
    rows = json.loads(json.dumps(found.to_dicts()))
    assert np.array_equal([coco_mask.decode(row["mask"]) for row in rows], dense)

    height, width = dense.shape[1:]
    assert np.array_equal(found.transformed(Affine.flip(width)).masks, dense[:, :, ::-1])
    quarter_turn = Affine(0, 1, 0, -1, 0, width)
    assert np.array_equal(found.transformed(quarter_turn).masks, np.rot90(dense, axes=(1, 2)))
    moved = found.transformed(Affine.shift(-2, 3), (height, 40)).masks
    assert np.array_equal(moved, np.pad(dense, [(0, 0), (3, 0), (0, 50)])[:, :height, 2:42])


def test_masks_take_no_room_for_their_image():
    far = every_field().transformed(Affine.shift(50_000, 50_000))
    assert far.compact_masks.size == (50_060, 50_080) and len(pickle.dumps(far)) < 3000


def test_a_mirror_swaps_paired_keypoints_and_a_half_turn_does_not():
    found = replace(every_field(), flip_order=(1, 0))[0]
    assert found.keypoints[0, :, 0].tolist() == [8, 20]
    assert found.transformed(Affine.flip(80)).keypoints[0, :, 0].tolist() == [60, 72]
    assert found.transformed(Affine(-1, 0, 80, 0, -1, 60)).keypoints[0, :, 0].tolist() == [72, 60]


def test_numpy_holds_each_images_detections_as_one_object():
    found = every_field()
    for many in (np.array([found, found]), np.array([found, found[0]], object)):
        assert many.shape == (2,) and many[0] is found


def test_rows_are_plain():
    found = Detections(np.array([[1, 2, np.inf, 4]]), np.array([0.5]), np.array([1]), ("a", "b"))
    assert found.to_dicts() == [{"label": "b", "class_id": 1, "score": 0.5, "box": [1, 2, None, 4]}]
    assert (found.masks, found.corners, found.keypoints, found.track_ids) == (None,) * 4
    further = ["mask", "polygons", "corners", "keypoints", "track_id", "area"]
    assert list(every_field().to_dicts()[0])[4:] == further


@pytest.mark.parametrize("name", EXTRAS)
def test_every_field_is_drawn(name):
    found, image = every_field(), np.zeros((*SIZE, 3), np.uint8)
    bare = replace(found, **dict.fromkeys(EXTRAS))
    assert replace(bare, **{name: found.extras[name]}).draw(image) != bare.draw(image)
    assert not image.any()


def test_a_rotated_box_is_drawn_without_its_upright_one_and_keypoints_can_be_told_apart():
    found = replace(every_field()[1], masks=None, polygons=None, track_ids=None)
    drawn = np.asarray(found.draw(np.zeros((*SIZE, 3), np.uint8)))
    assert drawn[54, 40].any() and not drawn[54, 30].any()
    assert drawn[40, 34].any() and drawn[40, 46].any() and (drawn[40, 34] != drawn[40, 46]).any()
    unsure = replace(found, corners=None, keypoints=found.keypoints * (1, 1, 0.6))
    assert not np.asarray(unsure.draw(np.zeros((*SIZE, 3), np.uint8)))[40, 46].any()


def test_drawing_takes_what_predict_takes(tmp_path):
    found, rgb = every_field(), np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    expected = found.draw(rgb)
    assert isinstance(expected, Image.Image)
    for source in (rgb[..., ::-1], tmp_path / "a.png", Image.fromarray(rgb)):
        assert found.draw(source, bgr=True) == expected
    with pytest.raises(UserError, match="the image that they were found in"):
        found.draw(rgb[1:])


def test_a_notebook_shows_a_table_in_which_names_stay_text():
    found = every_field()
    table = ElementTree.fromstring(found._repr_html_())
    assert [row[0].text for row in table.iter("tr")] == ["label", *found.labels]
    assert "the first 50 rows" in found[[0] * 60]._repr_html_()
    assert repr(found[:0]).startswith("<Detections: nothing")


def test_a_field_with_no_rule_is_never_passed_over():
    @dataclass(frozen=True)
    class WithDepth(Detections):
        depths: np.ndarray = None

    found = WithDepth(np.ones((2, 4)), np.ones(2), np.zeros(2, int), depths=np.array([3, 4]))
    assert found[1].to_dicts()[0]["depths"] == 4
    with pytest.raises(NotImplementedError, match="no rule for moving depths"):
        found.transformed(Affine())
    with pytest.raises(NotImplementedError, match="no rule for drawing depths"):
        found.draw(np.zeros((9, 9, 3), np.uint8))


@dataclass
class Answer:
    text: str
    score: float


def with_data(**data):
    boxes = np.float32([[0, 0, 4, 4], [1, 1, 5, 5], [2, 2, 6, 6]])
    return Detections(boxes, np.float32([0.9, 0.5, 0.7]), np.zeros(3, np.int64), ("plate",), data=data)


def test_data_follows_its_rows_through_selecting_moving_and_joining():
    found = with_data(text=["a", None, "c"], sides=[[1, 2], [3, 4], [5, 6]], depth=np.arange(6).reshape(3, 2))
    joined = Detections.concatenate([found[[2, 1]], with_data()[:0], found.above(0.8)])
    moved = pickle.loads(pickle.dumps(replace(joined.transformed(Affine.shift(1, 1)), track_ids=[7, 8, 9])))
    assert {name: column.tolist() for name, column in moved.data.items()} == {
        "text": ["c", None, "a"],
        "sides": [[5, 6], [3, 4], [1, 2]],
        "depth": [[4, 5], [2, 3], [0, 1]],
    }
    assert [one.data["text"][0] for one in found] == ["a", None, "c"]
    assert repr(found) == "<Detections: 3 plate; with text, sides, depth>"


def test_data_is_written_as_plain_json():
    inner = with_data()[:1]
    answers = [Answer("AB 12", np.float32(0.5)), None, inner]
    found = with_data(answer=answers, depth=np.float32([1, np.nan, 3]), ratio=[0.25, float("inf"), 1])
    rows = json.loads(json.dumps(found.to_dicts(), allow_nan=False))
    assert [row["answer"] for row in rows] == [{"text": "AB 12", "score": 0.5}, None, inner.to_dicts()]
    assert [(row["depth"], row["ratio"]) for row in rows] == [(1, 0.25), (None, None), (3, 1)]
    assert "<td>AB 12, 0.50</td>" in found._repr_html_()


def test_a_column_that_is_assigned_later_is_carried_and_stays_out_of_copies():
    found = with_data()
    moved = found.transformed(Affine())
    found.data["text"] = ["a", "b", "c"]
    assert found[1:].data["text"].tolist() == ["b", "c"]
    assert moved.data == with_data().data == {}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"text": ["a"]}, "3 boxes and 1 text"),
        ({"text": "abc"}, "not a list"),
        ({"depth": 2.0}, "not a list"),
        ({"score": [1, 2, 3]}, "cannot have a column 'score'"),
    ],
)
def test_data_that_does_not_fit_is_refused(data, message):
    with pytest.raises(UserError, match=message):
        with_data(**data)


def test_joining_loses_no_column_of_data():
    for parts in ([with_data(), with_data(text=[1, 2, 3])], [with_data(text=[1, 2, 3]), with_data()]):
        with pytest.raises(UserError, match="Only some of the objects to be joined have text"):
            Detections.concatenate(parts)
