import io
import json

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import ppcore
from tests.support import ROOT
from tests.support.bundles import FIXTURE, RELEASED, SCENE, FindsEveryField, with_processor
from tests.support.objects import SIZE, every_field
from tests.support.pipelines import photo_of, write_pipeline
from tests.support.serving import serving

DROP = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "photo.png"));
    document.querySelector("#drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as driver:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield driver.chromium.launch(executable_path=chromium, args=flags)


def test_a_dropped_photo_gets_its_boxes_in_the_right_places(browser, tmp_path):
    bundle = with_processor(tmp_path / "bundle", class_names=["<b>round</b>", "方", "three"])
    expected = ppcore.load(bundle).predict(SCENE)
    with serving(bundle) as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        turned, exif = io.BytesIO(), Image.Exif()
        exif[0x0112] = 6
        Image.open(SCENE).rotate(90, expand=True).save(turned, "WEBP", lossless=True, exif=exif)
        page.evaluate(DROP, list(turned.getvalue()))
        expect(page.get_by_role("status").last).to_contain_text(f"{len(expected)} found")
        photo, boxes = page.locator("#photo").bounding_box(), page.locator(".box").all()
        drawn = [[box.bounding_box()[key] for key in ("x", "y", "width", "height")] for box in boxes]
        corners = np.array([[x, y, x + w, y + h] for x, y, w, h in drawn]) - [photo["x"], photo["y"]] * 2
        np.testing.assert_allclose(corners, expected.boxes, atol=1)
        assert [box.inner_text().split()[0] for box in boxes] == expected.labels
        seen = Image.open(io.BytesIO(page.locator("#photo").screenshot(style="#boxes { display: none }")))
        upright = np.asarray(Image.open(SCENE).convert("RGB").resize((20, 20)), int)
        assert np.abs(np.asarray(seen.convert("RGB").resize((20, 20))) - upright).mean() < 4

        page.locator("#threshold").fill("1")
        expect(page.locator("#status")).to_contain_text("0 found")
        page.evaluate(DROP, list(b"words"))
        expect(page.locator("#status")).to_contain_text("photo.png: is not an image")


def test_a_pipelines_answers_are_on_the_boxes_and_in_a_table(browser, toys, tmp_path):
    config = write_pipeline(
        tmp_path / "signs.yml",
        {"name": "line", "weights": toys / "signs"},
        {"name": "colour", "weights": toys / "colour"},
        {"name": "inner", "weights": toys / "signs", "margin": 0.5},
    )
    Image.fromarray(photo_of(("RGG", 40, 40), size=(128, 192))).save(tmp_path / "sign.png")
    with serving(config) as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        page.locator("#file").set_input_files(tmp_path / "sign.png")
        expect(page.locator("#status")).to_contain_text("1 found")
        assert [text.split(": ")[1] for text in page.locator(".box").all_inner_texts()] == ["green", "RGG"]
        assert page.locator("#table th").all_inner_texts()[2:] == ["colour", "inner"]
        assert page.locator("#table td").all_inner_texts()[2:] == ["green", "text: RGG"]


def test_the_page_asks_for_the_key_and_takes_the_same_file_again(browser, tmp_path):
    (tmp_path / "large.jpg").write_bytes(bytes(2**20 + 1))
    with serving(FIXTURE, api_key="芝麻", max_body_mb=1) as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        page.locator("#file").set_input_files(SCENE)
        expect(page.locator("#status")).to_have_text("The API key is missing. Enter it above.")
        assert not page.locator("#file").input_value(), "a browser reports only a file that it does not hold"
        page.get_by_label("API key").fill("芝麻")
        page.keyboard.press("Enter")
        expect(page.locator(".box").first).to_be_visible()
        page.locator("#file").set_input_files(tmp_path / "large.jpg")
        expect(page.locator("#status")).to_contain_text("large.jpg is over 1 MB")


def test_the_docs_need_no_network_and_their_examples_work(browser):
    with serving(FIXTURE, api_key="芝麻") as client, browser.new_page() as page:
        page.goto(f"{client.base_url}/docs")
        page.locator(".auth-wrapper .authorize").click()
        page.locator(".auth-container input").fill("芝麻")
        page.keyboard.press("Enter")
        page.locator(".close-modal").click()
        for operation in page.locator(".opblock-post").all():
            operation.locator(".opblock-summary-control").click()
            with page.expect_response(lambda response: response.request.method == "POST") as asked:
                operation.locator(".execute").click()
            assert asked.value.status == 200
        assert asked.value.url.endswith("/v2/models/shapes/infer")


def test_masks_rotated_boxes_and_keypoints_are_drawn(browser, tmp_path):
    found = every_field().above(0.5)
    Image.new("RGB", SIZE[::-1]).save(tmp_path / "black.png")
    bundle = with_processor(tmp_path / "bundle", find_boxes=FindsEveryField())
    with serving(bundle) as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        page.locator("#file").set_input_files(tmp_path / "black.png")
        expect(page.locator("#status")).to_contain_text("2 found")
        filled = """(paths, [height, width]) => paths.map(path => Array.from({ length: height * width },
            (_, n) => path.isPointInFill({ x: n % width + 0.5, y: Math.floor(n / width) + 0.5 })))"""
        masks = page.locator("#shapes .area").evaluate_all(filled, list(SIZE))
        assert np.array_equal(np.reshape(masks, found.masks.shape), found.masks)
        extents = "all => all.map(e => e.getBBox()).map(b => [b.x, b.y, b.x + b.width, b.y + b.height])"
        edges, outlines, dots = (
            np.array(page.locator(f"#shapes .{kind}").evaluate_all(extents))
            for kind in ("edge", "outline", "dot")
        )
        assert edges.tolist() == [list(patch.box) for patch in found.compact_masks]
        assert np.array_equal(outlines, found.boxes) and not page.locator(".upright").count()
        assert np.array_equal(dots[:, :2], found.keypoints[..., :2].reshape(-1, 2))


def test_a_classifier_shows_its_likeliest_classes(browser):
    model = ppcore.load(RELEASED / "bert_finetune")
    with serving(RELEASED / "bert_finetune") as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        expected = model.predict(page.locator("#input").input_value())
        page.get_by_role("button", name="Predict").click()
        expect(page.locator("meter")).to_have_count(len(model.class_names))
        name, probability, *_ = page.locator("td").all_inner_texts()
        assert (name, float(probability)) == (expected.label, pytest.approx(expected.score, 1e-3))


def test_a_table_model_gets_a_form(browser, regression):
    with serving(regression[1]) as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        row = json.loads(page.locator("#input").input_value())
        page.get_by_role("button", name="Predict").click()
        expect(page.locator("#status")).to_contain_text("Answered")
        assert json.loads(page.locator("#answer").inner_text()) == pytest.approx(
            ppcore.load(regression[1]).predict(row)
        )

        rows = [row, row | {"a": 3}, row | {"a": -3}]
        expected = [value for each in ppcore.load(regression[1]).predict(rows) for value in each.values()]
        for text in (json.dumps(rows), json.dumps(rows)[1:-1], "\n".join(map(json.dumps, rows))):
            page.locator("#input").fill(text)
            page.get_by_role("button", name="Predict").click()
            expect(page.locator("td + td")).to_have_count(3)
            assert list(map(float, page.locator("td + td").all_inner_texts())) == pytest.approx(
                expected, 1e-3
            )
        page.locator("#input").fill(json.dumps([row, row | {"name": "east"}]))
        page.get_by_role("button", name="Predict").click()
        expect(page.locator("#warnings")).to_contain_text("Row 2: name is 'east'")
        page.locator("#input").fill("1, 2")
        page.get_by_role("button", name="Predict").click()
        expect(page.locator("#status")).to_contain_text("Write each row like this one")


def test_the_slider_starts_at_the_models_threshold_and_keypoints_have_names(browser, tmp_path):
    names = [f"<b>point {n}" for n in range(every_field().keypoints.shape[1])]
    bundle = with_processor(
        tmp_path / "b", find_boxes=FindsEveryField(), threshold=0.23, keypoint_names=names
    )
    with serving(bundle) as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        page.locator("#file").set_input_files(SCENE)
        expect(page.locator("#legend span")).to_have_text(names)
        assert page.locator("#threshold").input_value() == page.inner_text("#threshold-text") == "0.23"


def test_the_class_of_a_portrait_photo_is_on_the_screen(browser, tmp_path):
    Image.new("RGB", (900, 1600), "red").save(tmp_path / "tall.png")
    with (
        serving(ROOT / "tests/stored_formats/123bae8/bundles/quick_cls_n") as client,
        browser.new_page() as page,
    ):
        page.goto(str(client.base_url))
        page.locator("#file").set_input_files(tmp_path / "tall.png")
        expect(page.locator("#status")).to_contain_text("Answered")
        assert page.locator("meter").last.bounding_box()["y"] < page.viewport_size["height"] - 20


def test_an_anomaly_model_shows_its_verdict_and_its_heat(browser, inspector, parts):
    with serving(inspector / "bundle/quick_anomaly_n") as client, browser.new_page() as page:
        page.goto(str(client.base_url))
        page.locator("#file").set_input_files(parts / "test/spot/000.png")
        expect(page.locator("#verdict b")).to_have_text("Fail")
        expect(page.locator(".box").first).to_be_visible()
        alphas = (
            "heat => heat.getContext('2d').getImageData(0, 0, 96, 48).data.filter((_, at) => at % 4 == 3)"
        )
        heat = np.reshape(page.locator("#heat").evaluate(f"heat => [...({alphas})(heat)]"), (48, 96))
        assert heat[16:32, 56:72].max() == 102 > heat[:, :32].mean()
        page.locator("#threshold").fill("1")
        expect(page.locator("#verdict b")).to_have_text("Pass")
        expect(page.locator(".box")).to_have_count(0)
