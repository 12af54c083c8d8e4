import json
import os
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

import ppcore
from ppcore.processors.shapes import KeypointPostProcess, RotatedPostProcess
from ppcore.processors.slicing import Slicing
from ppcore.processors.transforms import Decode, NormalizeImage, Permute, Resize
from ppcore.runtime.bundle import Bundle
from ppcore.structures import Detections
from tests.support import ROOT, lacking, run
from tests.support.bundles import (
    FIXTURE,
    POST_PROCESSES,
    SCENE,
    assert_same_boxes,
    with_letterbox,
    with_masks,
    with_processor,
)

pytestmark = pytest.mark.long

NMS = POST_PROCESSES["clipped"].nms


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not (os.environ.get("ONNXRUNTIME_ROOT") and shutil.which("cmake")):
        lacking("CMake and ONNXRUNTIME_ROOT: see deploy/cpp/README.md")
    build = tmp_path_factory.mktemp("cpp")
    flags = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror -D_GLIBCXX_ASSERTIONS"]
    for command in (["cmake", "-S", ROOT / "deploy/cpp", "-B", build, *flags], ["cmake", "--build", build]):
        done = run(command)
        assert done.returncode == 0, done.output
    return build / "ppcore_detect"


def assert_agrees_with_python(program, bundle, paths, threshold=None):
    done = run([program, bundle, *paths, *(["--threshold", str(threshold)] if threshold else [])])
    assert done.returncode == 0, done.output
    lines = [line.split("\t") for line in done.stdout.splitlines()]
    assert lines
    for path, expected in zip(paths, ppcore.load(bundle).predict(paths, threshold), strict=True):
        own = [line for line in lines if line[0] == str(path)]
        numbers = np.array([[line[1], *line[3:8]] for line in own], float).reshape(-1, 6)
        assert_same_boxes(expected, Detections(numbers[:, 2:], numbers[:, 1], numbers[:, 0]), pixels=1)
        assert sorted(line[2] for line in own) == sorted(expected.labels)
        if expected.masks is not None:
            assert_same_masks(expected, numbers, [json.loads(line[8]) for line in own])


def assert_same_masks(expected, numbers, masks):
    """OpenCV's versions resize a little differently, which tips a few pixels along an edge."""
    rows = np.column_stack([expected.class_ids, expected.scores, expected.boxes])
    partners = np.abs(rows[:, None] - numbers).sum(axis=2).argmin(axis=0)
    assert all(sum(mask["counts"]) == np.prod(mask["size"]) for mask in masks)
    actual = np.array([rle.decode(rle.frPyObjects(mask, *mask["size"])) for mask in masks], bool)
    wanted = expected[partners].masks
    assert 0.1 < wanted.sum() / np.prod(expected.boxes[:, 2:] - expected.boxes[:, :2], axis=1).sum() < 0.9
    assert (actual ^ wanted).sum() <= 0.002 * wanted.sum()


@pytest.mark.parametrize("name", POST_PROCESSES)
def test_it_prints_pythons_boxes_for_twenty_photos(name, program, photos, tmp_path):
    bundle = with_processor(tmp_path / "bundle", find_boxes=POST_PROCESSES[name])
    assert_agrees_with_python(program, bundle, photos, threshold=0.1)


def test_other_preprocessing_names_and_turned_photos(program, tmp_path):
    steps = [Decode(), Resize([96, 160], False), NormalizeImage(norm_type="none"), Permute()]
    names = ["停 车", "no", "a: b"]
    bundle = with_processor(
        tmp_path / "bundle", sample_transforms=steps, batch_transforms=[], class_names=names
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(SCENE).crop((0, 0, 160, 120)).save(tmp_path / "turned.jpg", exif=exif)
    assert_agrees_with_python(program, bundle, [SCENE, tmp_path / "turned.jpg"], threshold=0.05)


def test_it_pads_with_a_colour(program, photos, tmp_path):
    assert_agrees_with_python(program, with_letterbox(tmp_path / "bundle"), photos[:4], threshold=0.1)


def test_a_static_bundle_fits_tall_and_wide_photos_into_its_size(program, bundle, tmp_path):
    ppcore.export(bundle, static=[96, 160], half=True, no_verify=True)
    for name, window in (("tall.png", (0, 0, 90, 128)), ("wide.png", (0, 0, 128, 60))):
        Image.open(SCENE).crop(window).save(tmp_path / name)
    assert_agrees_with_python(program, bundle, [tmp_path / "tall.png", tmp_path / "wide.png"], threshold=0.05)


@pytest.mark.parametrize(
    "slicing",
    [Slicing(128), Slicing([96, 128], [0.5, 0.1], match_metric="iou"), Slicing(128, combine_method="concat")],
)
def test_it_slices_as_python_does(slicing, program, tmp_path):
    """Tiles are not resized, so both programs give the network the same pixels."""
    scene = np.asarray(Image.open(SCENE).convert("RGB"))
    large = np.block([[[scene], [scene[::-1]]], [[scene[:, ::-1]], [scene[::-1, ::-1]]]])[:256, :256]
    Image.fromarray(large).save(tmp_path / "large.png")
    bundle = with_processor(tmp_path / "bundle", slicing=slicing)
    tiled, whole = (ppcore.load(each).predict(large, 0.2) for each in (bundle, FIXTURE))
    assert len(tiled) > len(whole)
    assert_agrees_with_python(program, bundle, [tmp_path / "large.png"], threshold=0.2)


@pytest.mark.parametrize("stretch", ["auto", [7000, 9040]])
def test_it_stretches_sixteen_bits_as_python_does(stretch, program, tmp_path):
    colour = cv2.imread(str(SCENE)).astype(np.uint16) * 8 + 7000
    colour[0, 0] = 65535  # a hot pixel
    paths = [tmp_path / "colour.png", tmp_path / "grey.tif"]
    for path, levels in zip(paths, (colour, colour[..., 1]), strict=True):
        cv2.imwrite(str(path), levels)
    steps = Bundle.open(FIXTURE).description.processor.sample_transforms
    bundle = with_processor(tmp_path / "bundle", sample_transforms=[Decode(stretch), *steps[1:]])
    assert len(ppcore.load(bundle).predict(paths[0])) > 0
    assert_agrees_with_python(program, bundle, [*paths, SCENE], threshold=0.1)


@pytest.mark.parametrize("slicing", [None, Slicing(256)])
def test_it_prints_pythons_masks(slicing, program, tmp_path):
    bundle = with_masks(tmp_path / "bundle", slicing=slicing)
    Image.open(SCENE).crop((20, 30, 150, 120)).resize((411, 290)).save(tmp_path / "large.png")
    assert_agrees_with_python(program, bundle, [SCENE, tmp_path / "large.png"], threshold=0.05)


def test_the_threshold_defaults_to_the_models_own(program):
    assert_agrees_with_python(program, FIXTURE, [SCENE])


def test_faults_are_explained(program, bundle, regression, tmp_path):
    description = bundle / "infer_cfg.yml"
    description.write_text(description.read_text().replace("format_version: 1", "format_version: 2"))
    posed = with_processor(tmp_path / "posed", find_boxes=KeypointPostProcess(NMS), keypoint_names=["nose"])
    classifier = with_processor(tmp_path / "classifier") / "infer_cfg.yml"
    classifier.write_text(classifier.read_text().replace("DetectionProcessor", "ImageClassProcessor"))
    for arguments, message in [
        (
            [with_processor(tmp_path / "turned", find_boxes=RotatedPostProcess(NMS)), SCENE],
            "gives rotated boxes",
        ),
        ([posed, SCENE], "gives keypoints"),
        ([classifier.parent, SCENE], "an image classifier's"),
        ([], "usage"),
        ([FIXTURE, SCENE, "--threshold"], "--threshold takes a number"),
        ([tmp_path, SCENE], "infer_cfg.yml: is missing"),
        ([bundle, SCENE], "newer ppcore"),
        ([regression[1], SCENE], "is not a detector's"),
        ([with_processor(tmp_path / "few", classes=["circle"]), SCENE], "the processor's classes"),
        ([FIXTURE, description], "cannot be read as an image"),
    ]:
        done = run([program, *arguments])
        assert done.returncode == 2 and message in done.stderr, done.output
