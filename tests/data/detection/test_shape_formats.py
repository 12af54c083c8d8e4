"""One set in every format of its shape gives the same shapes. The files are written here, not by ppcore."""

import base64
import io
import json
import logging
import math
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from PIL import ExifTags, Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import ppcore
from ppcore.data.classes import ClassChanges
from ppcore.data.detection.formats.coco_writer import write_checked_coco
from ppcore.data.detection.labelled import LabelledFolder, check_folder
from ppcore.data.detection.pre_labels import PreLabels
from ppcore.data.detection.shapes import coco_segmentations, shape_counts
from ppcore.errors import UserError
from ppcore.structures import Detections
from tests.support.datasets import BOX, NAMES, coco, picture, read_back, voc, write_files

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

W, H = 96, 64
SEEDS = range(6)
POINT_NAMES = ["left_ear", "nose", "right_ear"]
TRIANGLE = [10, 12, 50, 12, 30, 44]


def load(root, shape, files=None):
    return LabelledFolder(str(write_files(root, {"a.jpg": None} | files if files else {})), "all").load(
        NAMES, shape=shape
    )


def rasterised(segmentation):
    is_polygons = isinstance(segmentation, list)
    encoded = coco_mask.merge(coco_mask.frPyObjects(segmentation, H, W)) if is_polygons else segmentation
    return coco_mask.decode(encoded).astype(bool)


def masks_of(dataset):
    return np.array([rasterised(each) for each in coco_segmentations(dataset.images[0])])


def flat(points):
    return np.ravel(points).tolist()


def runs(pixels):
    return [0] * int(pixels[0]) + [len(list(run)) for _, run in groupby(pixels.tolist())]


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def as_coco(rows, **category):
    document = coco({"a.jpg": []})
    document["categories"] = [each | category for each in document["categories"]]
    document["annotations"] = [{"id": n, "image_id": 1, "category_id": n + 1} | r for n, r in enumerate(rows)]
    return {"x.json": document}


def as_yolo(rows, description=""):
    text = "".join(f"{number} {' '.join(map(str, row))}\n" for number, row in enumerate(rows))
    return {"a.txt": text, "data.yaml": f"names: [cat, dog]\n{description}"}


def as_labelme(rows):
    return {"a.json": {"shapes": [{"label": name} | row for name, row in zip(NAMES, rows, strict=True)]}}


def as_cvat(rows):
    objects = "".join(row.replace(" ", f' label="{name}" ', 1) for name, row in zip(NAMES, rows, strict=True))
    return {"annotations.xml": f'<annotations><image name="a.jpg">{objects}</image></annotations>'}


def as_voc(rows):
    objects = "".join(f"<object><name>{n}</name>{row}</object>" for n, row in zip(NAMES, rows, strict=True))
    return {"a.xml": f"<annotation>{objects}</annotation>"}


def elements(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def pairs(points):
    return ";".join(f"{x},{y}" for x, y in points)


def stars(seed):
    """A concave outline in each half of the image."""
    rng, rings = np.random.default_rng(seed), []
    for centre in ((24, 32), (72, 32)):
        count = rng.integers(5, 12)
        angles = (np.arange(count) + rng.uniform(0, 0.8, count)) * math.tau / count
        offsets = rng.uniform(10, 22, (count, 1)) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
        rings.append(((centre + offsets) * 4).round() / 4)
    return rings


def mask_formats(rings, masks):
    boxes = [cv2.boundingRect(mask.astype(np.uint8)) for mask in masks]
    crops = [(x, y, w, h, m[y : y + h, x : x + w]) for m, (x, y, w, h) in zip(masks, boxes, strict=True)]
    packed = [coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode() for mask in masks]
    regions = [
        {
            "shape_attributes": {"name": "polygon", "all_points_x": flat(x), "all_points_y": flat(y)},
            "region_attributes": {"animal": name},
        }
        for name, (x, y) in zip(NAMES, (ring.T for ring in rings), strict=True)
    ]
    numbers = (masks[0] * 3 + masks[1] * 7).astype(np.uint8)
    classes = {"SegmentationClass/a.png": png(numbers // 3), "class_names.txt": "_background_\ncat\ndog"}
    colours = np.stack([masks[0] * 9, masks[1] * 200, masks[1] * 0], axis=-1).astype(np.uint8)[..., ::-1]
    return {
        "coco polygons": as_coco({"segmentation": [flat(ring)]} for ring in rings),
        "coco rle": as_coco({"segmentation": {"size": [H, W], "counts": text}} for text in packed),
        "coco runs": as_coco({"segmentation": {"size": [H, W], "counts": runs(m.T.ravel())}} for m in masks),
        "coco mixed": as_coco(
            [{"segmentation": [flat(rings[0])]}, {"segmentation": {"size": [H, W], "counts": packed[1]}}]
        ),
        "yolo": as_yolo(flat(ring / (W, H)) for ring in rings),
        "labelme": as_labelme({"shape_type": "polygon", "points": ring.tolist()} for ring in rings),
        "labelme masks": as_labelme(
            {
                "shape_type": "mask",
                "points": [[x, y], [x + w - 1, y + h - 1]],
                "mask": base64.b64encode(png(crop)).decode(),
            }
            for x, y, w, h, crop in crops
        ),
        "via 1": {"via.json": {"a.jpg1": {"filename": "a.jpg", "regions": dict(enumerate(regions))}}},
        "via 2": {"via.json": {"_via_img_metadata": {"a.jpg1": {"filename": "a.jpg", "regions": regions}}}},
        "cvat": as_cvat(f'<polygon points="{pairs(ring)}"/>' for ring in rings),
        "cvat masks": as_cvat(
            f'<mask rle="{str(runs(crop.ravel()))[1:-1]}" left="{x}" top="{y}" width="{w}" height="{h}"/>'
            for x, y, w, h, crop in crops
        ),
        "voc polygons": as_voc(
            elements(polygon="".join(elements(pt=elements(x=x, y=y)) for x, y in ring)) for ring in rings
        ),
        "voc and png": {
            "a.xml": voc(*((n, x, y, x + w, y + h) for n, (x, y, w, h) in zip(NAMES, boxes, strict=True))),
            "SegmentationObject/a.png": png(8 * (numbers > 0).astype(np.uint8) - numbers),
        },
        "png": {"SegmentationObject/a.png": png(numbers), **classes},
        "png of 16 bits": {"instances/a.png": png(numbers * np.uint16(1000)), **classes},
        "png of colours": {"a_instances.png": png(colours), **classes},
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_masks(tmp_path, seed):
    rings = stars(seed)
    masks = np.array([rasterised([flat(ring)]) for ring in rings])
    for name, files in mask_formats(rings, masks).items():
        dataset = load(tmp_path / name, "mask", files)
        assert dataset.images[0].class_ids.tolist() == [0, 1], name
        assert np.array_equal(masks_of(dataset), masks), name
        assert np.array_equal(masks_of(load(tmp_path / name, "mask")), masks), f"{name}, from the cache"
        assert shape_counts(dataset) == {"mask": 2}, name
        write_checked_coco(check_folder(tmp_path / name), tmp_path / f"{name}.json")
        written = COCO(tmp_path / f"{name}.json")
        assert np.array_equal(list(map(written.annToMask, written.anns.values())), masks), name


def rotated_boxes(seed):
    """(centre, sides, degrees clockwise), as OpenCV has them."""
    rng = np.random.default_rng(seed)
    return [
        ((x, 32.0), tuple(rng.uniform(6, 30, 2).tolist()), rng.uniform(5, 85) + 90 * (seed % 4))
        for x in (24.0, 72.0)
    ]


def rotated_formats(boxes, corners):
    upright = [(x - w / 2, y - h / 2, x + w / 2, y + h / 2, turn) for (x, y), (w, h), turn in boxes]
    rows = [f"{' '.join(map(str, flat(each)))} {name} 0" for name, each in zip(NAMES, corners, strict=True)]
    return {
        "dota": {"labelTxt/a.txt": "\n".join(["imagesource:GoogleEarth", "gsd:0.1", *rows])},
        "yolo": as_yolo(flat(each / (W, H)) for each in corners),
        "coco": as_coco({"segmentation": [flat(each) + flat(each[0])]} for each in corners),
        "cvat coco": as_coco(
            {"bbox": [x1, y1, x2 - x1, y2 - y1], "attributes": {"rotation": turn}}
            for x1, y1, x2, y2, turn in upright
        ),
        "cvat": as_cvat(
            '<box xtl="{}" ytl="{}" xbr="{}" ybr="{}" rotation="{}"/>'.format(*box) for box in upright
        ),
        "rolabelimg": as_voc(
            elements(type="robndbox", robndbox=elements(cx=x, cy=y, w=w, h=h, angle=math.radians(turn)))
            for (x, y), (w, h), turn in boxes
        ),
        "x-anylabeling": as_labelme(
            {"shape_type": "rotation", "points": each.tolist(), "direction": 1} for each in corners
        ),
    }


def assert_same_corners(found, expected, name):
    distances = np.linalg.norm(found[:, :, None] - expected[:, None], axis=-1)
    assert max(distances.min(axis=1).max(), distances.min(axis=2).max()) < 0.02, name


@pytest.mark.parametrize("seed", SEEDS)
def test_rotated_boxes(tmp_path, seed):
    boxes = rotated_boxes(seed)
    corners = np.array([cv2.boxPoints(box) for box in boxes], np.float64)
    for name, files in rotated_formats(boxes, corners).items():
        dataset = load(tmp_path / name, "rotated", files)
        assert_same_corners(dataset[0]["gt_corners"], corners, name)
        assert shape_counts(dataset) == {"rotated": 2}, name
        hulls = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        assert np.allclose(load(tmp_path / name, "box")[0]["gt_bbox"], hulls, atol=0.01), name


def test_a_mask_gives_its_smallest_rectangle(tmp_path):
    rings = stars(0)
    masks = np.array([rasterised([flat(ring)]) for ring in rings])
    for name, tolerance in (("coco polygons", 1e-3), ("coco rle", 0.1)):
        areas = load(tmp_path / name, "rotated", mask_formats(rings, masks)[name]).images[0].areas
        turns = np.exp(1j * np.linspace(0, math.pi / 2, 9000))[:, None]
        spans = [turns * (ring @ (1, 1j)) for ring in rings]
        assert areas == pytest.approx(
            [(np.ptp(s.real, 1) * np.ptp(s.imag, 1)).min() for s in spans], tolerance
        )


def keypoints(seed):
    rng = np.random.default_rng(seed)
    points = np.concatenate([rng.uniform(4, 44, (2, 3, 2)).round(2), rng.integers(1, 3, (2, 3, 1))], axis=-1)
    points[1, :, 0] += 48
    points[seed % 2, seed % 3] = 0
    return points


def keypoint_formats(points):
    boxes = [(2, 2, 46, 46), (50, 2, 94, 46)]

    def in_labelme(groups):
        shapes = []
        for name, group, box, own in zip(NAMES, groups, boxes, points.tolist(), strict=True):
            shapes.append(
                {"label": name, "shape_type": "rectangle", "points": [box[:2], box[2:]], "group_id": group}
            )
            shapes += [
                {
                    "label": n,
                    "shape_type": "point",
                    "points": [[x, y]],
                    "group_id": group,
                    "difficult": v == 1,
                }
                for n, (x, y, v) in zip(POINT_NAMES[::-1], own[::-1], strict=True)
                if v
            ]
        return {"a.json": {"shapes": shapes}}

    def skeleton(own):
        return "".join(
            f'<points label="{n}" points="{x},{y}" outside="{int(v == 0)}" occluded="{int(v == 1)}"/>'
            for n, (x, y, v) in zip(POINT_NAMES, own, strict=True)
        )

    both = list(zip(boxes, points, strict=True))
    return {
        "coco": as_coco(
            ({"bbox": [*b[:2], 44, 44], "keypoints": flat(p)} for b, p in both), keypoints=POINT_NAMES
        ),
        "yolo": as_yolo(
            ([(b[0] + 22) / W, 24 / H, 44 / W, 44 / H, *flat(p / (W, H, 1))] for b, p in both),
            f"kpt_shape: [3, 3]\nflip_idx: [2, 1, 0]\nkpt_names: {{0: {POINT_NAMES}}}",
        ),
        "labelme groups": in_labelme([0, 1]),
        "labelme": in_labelme([None, None]),
        "cvat": as_cvat(f'<skeleton z_order="0">{skeleton(own)}</skeleton>' for own in points),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_keypoints(tmp_path, seed):
    points = keypoints(seed)
    for name, files in keypoint_formats(points).items():
        load(tmp_path / name, "keypoints", files)
        write_checked_coco(check_folder(tmp_path / name), tmp_path / f"{name} again/x.json")
        write_files(tmp_path / f"{name} again", {"a.jpg": None})
        for dataset in (load(tmp_path / name, "keypoints"), load(tmp_path / f"{name} again", "keypoints")):
            assert dataset.keypoints[:2] == (tuple(POINT_NAMES), (2, 1, 0)), name
            assert np.allclose(dataset[0]["gt_keypoints"], points, atol=1e-3), name
            assert dataset[0]["gt_flip_order"] == (2, 1, 0)


def prelabelled(folder, label_format, **shape):
    boxes = np.array([[2, 2, 46, 62], [50, 2, 94, 62]], np.float32)
    labels = PreLabels(folder, label_format, NAMES, POINT_NAMES if "keypoints" in shape else ())
    found = Detections(boxes, np.ones(2, np.float32), np.arange(2), NAMES, **shape)
    labels.add(Path("a.png"), np.asarray(picture(0)), found)
    labels.close()
    assert "model_labelled" in read_back(labels.folder)[1]
    return labels.folder


@pytest.mark.parametrize("seed", SEEDS)
def test_pre_labels_read_back_as_they_were_found(tmp_path, seed):
    masks = np.array([rasterised([flat(ring)]) for ring in stars(seed)])
    masks[0, 29:35, 21:27], masks[1, 56:62, 60:70] = False, True  # a hole, and a second part
    corners = np.array([cv2.boxPoints(box) for box in rotated_boxes(seed)])
    for name in ("coco", "yolo", "labelme"):
        read = masks_of(load(prelabelled(tmp_path, name, masks=masks), "mask"))
        assert min((read & masks).sum((1, 2)) / (read | masks).sum((1, 2))) >= 0.95, name
        assert not read[0, 30:34, 22:26].any() and read[1, 57:61, 61:69].all(), name
        dataset = load(prelabelled(tmp_path, name, keypoints=keypoints(seed)), "keypoints")
        assert np.allclose(dataset[0]["gt_keypoints"][..., :2], keypoints(seed)[..., :2], atol=1e-3), name
        assert dataset.keypoints[:2] == (tuple(POINT_NAMES), (2, 1, 0)), name
    for name in ("coco", "yolo", "labelme", "voc", "dota"):
        dataset = load(prelabelled(tmp_path, name, corners=corners), "rotated")
        assert_same_corners(dataset[0]["gt_corners"], corners, name)


def test_pre_labels_hold_only_what_their_tools_open(tmp_path):
    corners = np.array([cv2.boxPoints(box) for box in rotated_boxes(0)])
    shapes = json.loads((prelabelled(tmp_path, "labelme", corners=corners) / "a.json").read_text())["shapes"]
    assert [(shape["shape_type"], len(shape["points"])) for shape in shapes] == [("polygon", 4)] * 2

    rows = (prelabelled(tmp_path, "dota", corners=corners) / "a.txt").read_text().splitlines()
    assert [row.split(" ")[8:] for row in rows] == [["cat", "0"], ["dog", "0"]]

    masks = np.array([rasterised([flat(ring)]) for ring in stars(0)])
    written = COCO(prelabelled(tmp_path, "coco", masks=masks) / "annotations.json")
    assert [type(row["segmentation"]) for row in written.anns.values()] == [list, list]

    points = keypoints(0)
    points[1, 1] = W + 9, -9, 2
    folder = prelabelled(tmp_path, "yolo", keypoints=points)
    assert {"train", "val", "names"} <= yaml.safe_load((folder / "data.yaml").read_text()).keys()
    assert np.loadtxt(folder / "a.txt")[1, 8:11].tolist() == [0, 0, 0], "Ultralytics refuses a point outside"
    assert "leak" not in read_back(folder)[1]


@pytest.mark.parametrize("name", ["voc", "dota"])
def test_a_format_that_cannot_hold_a_shape_is_refused_before_anything_is_written(tmp_path, name):
    with pytest.raises(
        UserError, match=f"in {name} would lose this model's keypoints.*coco or yolo or labelme"
    ):
        prelabelled(tmp_path, name, keypoints=keypoints(0))
    assert not list(tmp_path.iterdir())


def outlined(**changes):
    return as_coco(
        [{"bbox": [10, 12, 40, 32], "segmentation": [TRIANGLE]}, {"bbox": [10, 12, 40, 32]} | changes]
    )


def test_a_box_model_gets_boxes_alone_and_is_told(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "ppcore"):
        sample = load(tmp_path, "box", outlined(segmentation=[[1, 2]]))[0]
    assert {key for key in sample if "gt_" in key} == {"gt_bbox", "gt_score", "gt_class"}
    assert len(sample["gt_bbox"]) == 2
    assert "only the boxes are used" in caplog.text and "-c quick_seg" in caplog.text
    assert "broken" not in caplog.text


def test_check_says_which_shapes_a_set_has(tmp_path):
    result = ppcore.check(write_files(tmp_path, {"a.jpg": None} | keypoint_formats(keypoints(0))["coco"]))
    assert result.shapes == ["keypoints"]
    assert "There are keypoints (2), which -c quick_pose learns" in str(result)
    assert "swaps left_ear with right_ear" in str(result)
    data = json.loads(json.dumps(result.to_dict()))
    assert (data["shapes"]["keypoints"]["config"], data["keypoints"]["names"]) == ("quick_pose", POINT_NAMES)


@pytest.mark.parametrize(
    ("files", "shape", "words"),
    [
        (outlined(), "keypoints", "has no keypoints, only masks. Train on it with -c quick_seg"),
        ({"a.xml": voc(BOX)}, "rotated", "has no rotated boxes, only boxes. Train on it with -c quick,"),
        (as_coco([{"segmentation": [[1, 2, 9, 2, 9, 8, 1, 8]]}]), "mask", "has no masks, only boxes"),
        ({"a.txt": "9 1 20 9 15 18 4 10 cat 0"}, "mask", "only rotated boxes. Train on it with -c quick_obb"),
    ],
)
def test_a_shape_that_the_set_lacks_is_refused(tmp_path, files, shape, words):
    with pytest.raises(UserError, match=words):
        load(tmp_path, shape, files)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"segmentation": [[10, 12, 50, 44]]}, "under three points"),
        ({"segmentation": [TRIANGLE[:5]]}, "5 coordinates"),
        ({"segmentation": [[*TRIANGLE[:5], None]]}, "not a number"),
        ({"segmentation": [[0.1, 0.2, 0.5, 0.2, 0.3, 0.7]]}, "not in its box"),
        ({"segmentation": {"size": [10**6, 10**6], "counts": [0, 10**12]}}, "and the image 96x64"),
        ({"segmentation": {"size": [H, W], "counts": [5, 10**12]}}, "do not add up"),
        ({"segmentation": {"size": [H, W], "counts": [2**63 - 1, 2**63 - 1, H * W + 2]}}, "do not add up"),
        ({"segmentation": {"size": [H, W], "counts": [H * W]}}, "is empty"),
        ({"segmentation": {"size": [H, W], "counts": "o"}}, "cut short"),
        ({"keypoints": [20, 20, 2, 500, 20, 2]}, "keypoint '2' is outside"),
    ],
)
def test_a_broken_shape_is_named_and_its_object_ignored(tmp_path, changes, words):
    dataset = load(tmp_path, "mask", outlined(**changes))
    assert dataset.images[0].crowd.tolist() == [False, True] and dataset[0]["gt_score"].tolist() == [1, 0]
    named = read_back(tmp_path)[1]["broken_shape"]
    assert "x.json: annotation 1: 'dog'" in named and words in named


def test_values_as_scripts_respell_them(tmp_path):
    mask = rasterised([TRIANGLE])
    written = {"size": [str(H), float(W)], "counts": list(map(float, runs(mask.T.ravel())))}
    assert np.array_equal(
        masks_of(load(tmp_path / "coco", "mask", as_coco([{"segmentation": written}]))), [mask]
    )
    rows = [
        {"shape_type": kind, "points": np.reshape(TRIANGLE, (3, 2)).tolist()} for kind in (" Polygon", "blob")
    ]
    assert np.array_equal(masks_of(load(tmp_path / "labelme", "mask", as_labelme(rows)))[0], mask)
    assert "shape 2: 'dog': its shape_type is 'blob'" in read_back(tmp_path / "labelme")[1]["broken_shape"]


def test_a_crowds_mask_is_scored_and_never_sampled(tmp_path):
    mask = rasterised([TRIANGLE])
    dataset = load(
        tmp_path, "mask", outlined(iscrowd=1, segmentation={"size": [H, W], "counts": runs(mask.T.ravel())})
    )
    assert np.array_equal(masks_of(dataset), [mask, mask])
    assert "gt_masks" not in dataset[0] and len(dataset[0]["gt_polygons"]) == 1


def test_shapes_follow_their_boxes_when_sets_are_joined_and_classes_dropped(tmp_path):
    for folder, names in (("one", ["head", "tail"]), ("two", ["tail", "fin"])):
        rows = [{"bbox": [1, 1, 50, 50], "keypoints": [n, n, 2, 9, 9, 1]} for n in (3, 5)]
        write_files(
            tmp_path / folder, {"a.jpg": picture(folder)} | as_coco(rows, keypoints=names, sigmas=[0.1, 0.1])
        )
    source = LabelledFolder([str(tmp_path / "one"), str(tmp_path / "two")], "all", "keypoints")
    dataset = source.load(changes=ClassChanges(drop=("cat",)))
    assert (dataset.keypoints.names, dataset.keypoints.sigmas) == (("head", "tail", "fin"), (0.1,) * 3)
    points = [dataset[index]["gt_keypoints"].tolist() for index in range(2)]
    assert points == [[[[5, 5, 2], [9, 9, 1], [0, 0, 0]]], [[[0, 0, 0], [5, 5, 2], [9, 9, 1]]]]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_mask_of_the_stored_picture_turns_with_it(tmp_path, orientation):
    stored = np.tril(np.full((W, H), 255, np.uint8), -70)
    photo = Image.fromarray(stored)
    photo.getexif()[ExifTags.Base.Orientation] = orientation
    write_files(tmp_path, {"images/a.png": photo, "masks/a.png": png(stored)})
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "images/a.png"))) > 0
    assert np.array_equal(masks_of(LabelledFolder(str(tmp_path), "all", "mask").load()), [upright])


def test_a_black_and_white_mask_has_an_object_for_each_area(tmp_path):
    mask = np.zeros((H, W), np.uint8)
    mask[2:9, 3:20] = mask[30:40, 50:60] = 255
    files = {"PNGImages/a.png": None, "PedMasks/a_mask.png": png(mask), "Annotation/a.txt": "Compatible with"}
    boxes, problems = read_back(write_files(tmp_path, files))
    assert boxes == {"PNGImages/a.png": [("object", 3, 2, 20, 9), ("object", 50, 30, 60, 40)]}
    assert "binary_mask" in problems
    write_files(tmp_path, {"PedMasks/a_mask.png": png(mask[:50])})
    assert "other_size" in read_back(tmp_path)[1]


def test_cvats_subsets_are_splits_and_its_points_no_classes(tmp_path):
    labels = elements(label=elements(name="dog")) + elements(label=elements(name="nose", parent="dog"))
    box = '<box label="dog" xtl="1" ytl="2" xbr="9" ybr="8"/>'
    images = "".join(f'<image name="a.jpg" subset="{name}">{box}</image>' for name in ("Train", "Validation"))
    text = elements(annotations=elements(meta=elements(project=elements(labels=labels))) + images)
    files = {"annotations.xml": text, "images/Train/a.jpg": None, "images/Validation/a.jpg": None}
    checked = check_folder(write_files(tmp_path, files))
    homes = {name: split.images[0].path.parent.name for name, split in checked.splits.items()}
    assert (checked.class_names, homes) == (("dog",), {"train": "Train", "val": "Validation"})
