"""SAM against what transformers computes (see sam/record.py), and the outliner around it."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest
from PIL import Image

import ppcore
from ppcore.kernels import fast_kernels
from ppcore.kernels.transformer import attention
from ppcore.modeling.sam.model import Sam
from ppcore.processors.outlines import Prompt, network_input, prompts_of, tidied
from ppcore.structures.masks import Patch
from tests.support import ROOT
from tests.support.sam import TINY_SAM

EXPECTED = dict(np.load(TINY_SAM.parent / "expected.npz"))
PROMPTS = json.loads((TINY_SAM.parent / "prompts.json").read_text())
PHOTO, BOX = EXPECTED["photo"], PROMPTS["box"]["boxes"]


@pytest.fixture(scope="module")
def outliner():
    return ppcore.outliner(TINY_SAM)


@pytest.fixture
def looks(monkeypatch, tmp_path):
    """Counts the images that go through the encoder, from an empty cache."""
    monkeypatch.setenv("PPCORE_CACHE", str(tmp_path / "cache"))
    seen, look = [], Sam.look
    monkeypatch.setattr(Sam, "look", lambda self, image: seen.append(1) or look(self, image))
    return seen


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("fast", [True, False])
def test_maps_and_logits_match(outliner, fast):
    network, image = outliner._network, paddle.to_tensor(network_input(PHOTO, 128))
    with fast_kernels(network, fast):
        for stage, found in enumerate(network.backbone(image)):
            np.testing.assert_allclose(found, EXPECTED[f"stage{stage}"], atol=5e-4)
        features = network.look(image)
        for name, given in PROMPTS.items():
            (prompt,) = prompts_of(*map(given.get, ("boxes", "points", "point_labels")))
            logits, _ = network.answer(
                features, *map(paddle.to_tensor, prompt.as_points(PHOTO.shape[:2], 128))
            )
            np.testing.assert_allclose(logits[1:], EXPECTED[f"{name}_logits"], atol=5e-4)


@pytest.mark.parametrize("name", PROMPTS)
def test_masks_and_scores_match(outliner, name):
    found = outliner.outline(PHOTO, **PROMPTS[name])
    assert len(found) == 1 and iou(found.masks[0], EXPECTED[f"{name}_mask"]) > 0.99
    assert found.scores[0] == pytest.approx(EXPECTED[f"{name}_score"], abs=2e-3)


def test_the_first_mask_is_taken_only_if_it_is_steady_and_the_prompt_is_clear():
    none, click = np.zeros((0, 2)), np.zeros((1, 2))
    steady, unsteady, qualities = (
        np.ones((4, 2, 2)),
        np.eye(2)[None].repeat(4, 0),
        np.array([0.9, 0.1, 0.5, 0.2]),
    )
    assert Prompt(np.zeros(4), none, none).choose(steady, qualities) == 0
    assert Prompt(np.zeros(4), none, none).choose(unsteady, qualities) == 2
    assert Prompt(None, click, np.ones(1)).choose(steady, qualities) == 2


@pytest.mark.parametrize(("queries", "keys", "width"), [(1, 70, 6), (130, 9, 34)])
def test_the_attention_kernel_gives_what_paddle_does(outliner, queries, keys, width):
    rng = np.random.default_rng(0)
    parts = [paddle.to_tensor(rng.normal(0, 3, (2, n, width)), "float32") for n in (queries, keys, keys)]

    def result(fast):
        with fast_kernels(outliner._network, fast):
            return attention(*parts, 2)

    np.testing.assert_allclose(result(True), result(False), atol=1e-4)


def test_each_box_has_its_row_in_order(outliner):
    other = [[0, 0, 30, 30]]
    found, alone = outliner.outline(PHOTO, other + BOX), outliner.outline(PHOTO, other)
    assert np.array_equal(found.masks[0], alone.masks[0]) and iou(found.masks[1], EXPECTED["box_mask"]) > 0.99
    assert outliner.outline(PHOTO, []).masks.shape == (0, 90, 150)


def test_every_kind_of_image_is_taken_upright(outliner, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PHOTO)).save(path := tmp_path / "turned.png", exif=exif)
    expected = outliner.outline(PHOTO, BOX).masks
    with Image.open(path) as opened:
        for source in (path, str(path), path.read_bytes(), opened):
            assert np.array_equal(outliner.outline(source, BOX).masks, expected)
    assert np.array_equal(outliner.outline(PHOTO[..., ::-1], BOX, bgr=True).masks, expected)


def test_a_photo_is_looked_at_once_and_a_damaged_entry_is_made_again(looks, tmp_path):
    first = ppcore.outliner(TINY_SAM)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(first.prepare, [PHOTO] * 3))
    expected = first.outline(PHOTO, BOX).masks
    assert np.array_equal(ppcore.outliner(TINY_SAM).outline(PHOTO, BOX).masks, expected) and len(looks) == 1
    (entry,) = tmp_path.rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:300])
    assert np.array_equal(ppcore.outliner(TINY_SAM).outline(PHOTO, BOX).masks, expected) and len(looks) == 2


def test_the_cache_is_bounded_and_outlines_do_without_it(looks, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("ppcore.workflows.label.outliner._ON_DISK", 2)
    outliner = ppcore.outliner(TINY_SAM)
    for shift in range(3):
        outliner.prepare(np.roll(PHOTO, shift + 1))
    assert len(list(tmp_path.rglob("*.npz"))) == 2
    outliner._cache.folder = next(tmp_path.rglob("*.npz")) / "under a file"
    assert iou(outliner.outline(PHOTO, BOX).masks[0], EXPECTED["box_mask"]) > 0.99
    assert "features are not kept" in capsys.readouterr().err


def test_a_click_does_not_wait_for_another_photo(looks):
    outliner, started, answered = ppcore.outliner(TINY_SAM), threading.Event(), threading.Event()
    outliner.prepare(PHOTO)
    waits = []
    outliner._network.backbone.blocks[2].register_forward_pre_hook(
        lambda *_: started.set() or waits.append(answered.wait(60))
    )
    with ThreadPoolExecutor(1) as pool:
        preparing = pool.submit(outliner.prepare, PHOTO[::-1])
        assert started.wait(60)
        found = outliner.outline(PHOTO, **PROMPTS["click"])
        answered.set()
        preparing.result()
    assert waits == [True] and iou(found.masks[0], EXPECTED["click_mask"]) > 0.99


def test_tidying_keeps_large_parts_and_holes_within_the_box():
    wanted = np.zeros((40, 60), bool)
    wanted[5:30, 5:30] = wanted[5:15, 35:45] = True
    wanted[10:20, 10:20] = False
    noisy = wanted.copy()
    noisy[25, 25], noisy[33, 40], noisy[5:15, 45:58] = False, True, True
    found = tidied(Patch.of(noisy), np.array([2, 2, 44.5, 38]))
    assert np.array_equal(found.within(0, 0, 60, 40), wanted)
    assert (
        tidied(Patch.of(noisy), np.array([0, 36, 3, 39]))
        == tidied(Patch(), np.array([1, 1, 5, 5]))
        == Patch()
    )


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ({}, "Say what to outline"),
        ({"boxes": [[1, 2, 3]]}, "boxes takes rows of 4"),
        ({"boxes": [[50, 50, 10, 10]]}, "not with a width and height"),
        ({"points": [[1, float("nan")]]}, "points takes rows of 2"),
        ({"points": "here"}, "points takes rows of 2"),
        ({"points": [[1, 2]], "point_labels": [1, 0]}, "one number for each point"),
        ({"points": [[1, 2]], "point_labels": [2]}, "one number for each point"),
        ({"points": [[1, 2]], "boxes": BOX * 2}, "refine one box"),
    ],
)
def test_a_faulty_prompt_is_explained(outliner, prompt, message):
    with pytest.raises(ppcore.UserError, match=re.escape(message)):
        outliner.outline(PHOTO, **prompt)


def test_other_weights_and_other_uses_are_refused():
    with pytest.raises(ppcore.UserError, match="Name a SAM 2 checkpoint"):
        ppcore.outliner(ROOT / "tests/modeling/vit/dinov2")
    with pytest.raises(ppcore.UserError, match="SAM finds no objects by itself"):
        ppcore.load("sam2_tiny", {"weights": str(TINY_SAM)})
