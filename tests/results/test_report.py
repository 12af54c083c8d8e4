"""`report.html`, opened in Chromium."""

import csv
import json

import pytest
from playwright.sync_api import sync_playwright

from ppcore.data.detection import LabelledFolder
from ppcore.tasks.detection import DetectionTask
from tests.data.builders import detections, noisy_detections, write_set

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


def opened(browser, dataset, found, folder, history=None):
    DetectionTask(metric="VOC").evaluate(dataset, found, {}).write(folder, history)
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto((folder / "report.html").as_uri())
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
