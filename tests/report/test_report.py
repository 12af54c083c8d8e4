"""`report.html`, opened in Chromium."""

import csv
import json
from dataclasses import replace
from datetime import date
from itertools import combinations

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import ppcore
from ppcore.data.dataset import LabelledImage
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.metrics.detection import score_detections
from ppcore.report.detection import DetectionReport
from ppcore.report.slim import Measured, SlimReport
from ppcore.tasks.detection.task import DetectionTask
from tests.support.bundles import FIXTURE
from tests.support.datasets import detections, labelled_set, noisy_detections, write_set
from tests.support.objects import SIZE, every_field

NAMES = ("<img src=x onerror=\"document.title='run'\">", "=1+1", "限速")
ODD_FILE = "<b>&amp; it's.jpg"


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    boxes = [(name, 5 + 30 * place, 10, 30 + 30 * place, 50) for place, name in enumerate(NAMES)]
    images = dict.fromkeys([ODD_FILE, *(f"{number}.jpg" for number in range(7))], boxes)
    return LabelledFolder(str(write_set(tmp_path_factory.mktemp("set"), "coco", images, NAMES)), "all").load()


def opened(browser, dataset, found, folder, history=None, scores=None):
    evaluation = DetectionTask(metric="VOC").evaluator(dataset, {}).score(found)
    evaluation.metrics.update(scores or {})
    evaluation.write(folder, history)
    return shown(browser, folder / "report.html")


def shown(browser, file):
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(file.as_uri())
    assert [event for event in events if not event.startswith("data:")] == [page.url], (
        "it must load nothing else"
    )
    return page


def test_the_report_shows_everything_and_keeps_text_as_text(browser, dataset, tmp_path):
    lines = [{"step": step, "loss": 9 / step, "loss_box": 1 / step} for step in range(1, 900)]
    history = tmp_path / "metrics.jsonl"
    history.write_text("\n".join(map(json.dumps, [*lines, {"step": 900, "mAP": 0.5}])) + '\n{"step": 9')
    page = opened(browser, dataset, noisy_detections(dataset, seed=0), tmp_path, history)
    metrics = json.loads((tmp_path / "metrics.json").read_text("utf-8"))

    assert f"{metrics['mAP']:.3f}" in page.inner_text(".tiles")
    assert sorted(page.locator("#classes tbody th").all_inner_texts()) == sorted(NAMES)
    assert page.locator("#errors tbody th").all_inner_texts() == [
        "wrong class",
        "poor box",
        "duplicate",
        "background",
        "missed",
    ]
    assert page.locator("#confusion tbody td").count() == 16
    assert (page.locator("#learning polyline").count(), page.locator("#curves polyline").count()) == (3, 6)
    assert page.locator("#learning polyline").first.bounding_box()["width"] > 300
    assert ODD_FILE in page.inner_text("body")
    for gallery in ("#worst", "#mistakes"):
        decode = (
            "async e => { const i = new Image(); i.src = e.href.baseVal; await i.decode(); return i.width }"
        )
        assert page.locator(f"{gallery} image").first.evaluate(decode) > 100
    assert page.title() == "Detection report" and not page.locator("img, script, .alert").count()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    with (tmp_path / "label_mistakes.csv").open(encoding="utf-8-sig") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'=1+1" in cells and "=1+1" not in cells


def test_a_zero_comes_with_its_cause(browser, dataset, tmp_path):
    page = opened(browser, dataset, [detections(names=NAMES)] * len(dataset), tmp_path)
    assert "finds no boxes" in page.inner_text(".alert")
    assert "too weak" in page.inner_text("#mistakes") and not page.locator("#mistakes figure").count()
    assert len((tmp_path / "label_mistakes.csv").read_text().splitlines()) == 1


def cells(page, part):
    return page.locator(f"{part} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.children].map(cell => cell.textContent))"
    )


def test_the_report_names_what_was_scored_and_each_image_by_its_path(browser, shapes, tmp_path, monkeypatch):
    monkeypatch.chdir(shapes.parent)
    days = {str(date.today())}
    ppcore.evaluate(FIXTURE, shapes, output_eval=tmp_path)
    page = shown(browser, tmp_path / "report.html")
    model, weights, data, written = page.locator("header dd").all_inner_texts()
    assert (model, weights, data) == ("shapes", f".../{FIXTURE.name}", f"{shapes.name} (val split)")
    assert written[:10] in days | {str(date.today())}

    twins = labelled_set([[([0, 0, 9, 9], 0)]] * 2)
    images = [replace(image, path=tmp_path / f"day{image.image_id}/a.jpg") for image in twins.images]
    page = opened(browser, replace(twins, images=images), [detections()] * 2, tmp_path)
    assert page.locator("#worst b").all_inner_texts() == [f"{tmp_path.name}/day{n}/a.jpg" for n in (0, 1)]


def test_a_crowded_image_shows_its_errors_and_the_counts_add_up(browser, tmp_path):
    grid = [[x, y, x + 4, y + 4] for x in range(0, 100, 6) for y in range(0, 100, 6)]
    hits = [(box, 0, 0.9) for box in grid[2:-1]]
    wrong = [(box, 1, 0.8) for box in grid[:5]]  # the last three are on objects that are found
    found = detections(*hits, *wrong, (grid[-1], 0, 0.7))
    page = opened(
        browser, labelled_set([[(box, 0) for box in grid]]), [found], tmp_path, None, {"best_threshold": 0.5}
    )
    assert [page.locator(f"#worst g.{style}").count() for style in ("error", "label")] == [5, 2]
    assert page.locator("#worst g").last.get_attribute("class") == "error", "errors lie on top"

    _, _, _, count, meaning = cells(page, "#errors")[0]
    assert count == "5" and "2 are the confusions in the matrix, and 3 are second guesses" in meaning
    assert [row[2] for row in cells(page, "#confusion")] == ["2", "", "3"]
    assert cells(page, "#classes")[0] == ["dog", "0", "5", "-", "-", "0.000", "-", "-"]


def test_long_names_leave_room_for_the_matrix_and_captions_stay_whole_and_apart(browser, tmp_path):
    names = tuple(f"高速公路入口前方限制速度每小时八十公里的圆形交通标志牌{n}" for n in range(3))
    objects = [([x, y, x + 12, y + 12], x % 3) for x in range(0, 90, 14) for y in (0, 20, 30, 88)]
    dataset = labelled_set([objects] * 2, names)
    page = opened(browser, dataset, noisy_detections(dataset, seed=0), tmp_path)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    edges = "all => all.map(e => e.getBoundingClientRect()).map(r => [r.left, r.top, r.right, r.bottom])"
    matrix = np.array(page.locator("#confusion th, #confusion td").evaluate_all(edges))
    assert matrix[:, 2].max() <= 390 and np.ptp(matrix[:, [1, 3]]) < 600
    for card in page.locator("#worst svg").all() + page.locator("#mistakes svg").all()[:5]:
        frame, *captions = np.array(card.locator(":scope, text:not(.absent)").evaluate_all(edges))
        assert captions and all(
            (c[:2] >= frame[:2] - 1).all() and (c[2:] <= frame[2:] + 1).all() for c in captions
        )
        for first, second in combinations(captions, 2):
            assert (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).min() < 1


def test_shapes_are_drawn_in_their_places_and_their_scores_are_listed(browser, tmp_path):
    found = every_field()
    image = LabelledImage.from_prediction(tmp_path / "a.jpg", 0, SIZE, found[:1])
    dataset = replace(labelled_set([], found.class_names), images=[image])
    scores = {"best_threshold": 0.5, "mask_AP": 0.111, "obb_AP50": 0.222, "keypoint_AP": 0.333}
    boxes = replace(found, **dict.fromkeys(found.extras))
    report = DetectionReport(
        dataset, [found], score_detections(dataset, [boxes]) | scores | {"mask_AP/<b>cone": 0.444}, "11point"
    )
    report.write(tmp_path)
    page = shown(browser, tmp_path / "report.html")
    tiles = page.inner_text(".tiles").replace("\n", " ")
    assert all(tile in tiles for tile in ("0.111 mask AP", "0.222 rotated box AP50", "0.333 keypoint AP"))
    assert "0.444" in cells(page, "#classes")[1]
    extents = page.locator("#worst g.error > *:not(title)").evaluate_all(
        "all => all.map(e => e.getBBox()).map(b => [b.x, b.y, b.x + b.width, b.y + b.height])"
    )
    mask, _, corners, keypoints, *_ = (np.array(extents) - (0, 45, 0, 45)) / 4.5  # the image, in its card
    np.testing.assert_allclose(
        [mask, corners, keypoints], [[30, 28, 50, 55], [30, 25, 50, 55], [34, 40, 46, 40]], atol=0.7
    )


def test_the_slim_report_says_what_was_tried_and_what_stayed_in_float(browser, tmp_path):
    trials = [{"in_float": count, "drop": drop} for count, drop in enumerate((0.08, 0.03, 0.004))]
    details = {
        "int8": "post-training",
        "layers": 40,
        "left_in_float": ["Conv_7", "Conv_90"],
        "trials": trials,
    }
    int8 = Measured("INT8", 0.8, 5, 100, details | {"always_in_float": ["MatMul_99"]}, True)
    tried = [
        Measured("float", 0.8, 9, 400, passes=True),
        int8,
        Measured("INT8, 320 px", 0.5, 3, 100, passes=False),
    ]
    SlimReport("compress", "mAP", "validation", "a CPU", *tried[:2], 0, 0.01, tried).write(tmp_path)
    page = shown(browser, tmp_path / "slim_report.html")
    assert "in 38 of 41 layers" in page.inner_text("#result")
    assert [row[-1] for row in cells(page, "#tried")] == ["within the budget", "chosen", "over the budget"]
    assert page.locator("#float dd").all_inner_texts() == ["Conv_7, Conv_90", "MatMul_99"]
    assert cells(page, "#float") == [["0", "0.0800", ""], ["1", "0.0300", ""], ["2", "0.0040", "chosen"]]
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
