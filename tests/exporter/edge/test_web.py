"""The page, opened from the disk in a browser that reaches no host."""

import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import cv2
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import ppcore
from ppcore.errors import UserError
from ppcore.exporter.edge import web
from ppcore.media.image import read_image
from ppcore.processors.classification import ImageClassProcessor
from ppcore.processors.shapes import RotatedPostProcess
from ppcore.processors.slicing import Slicing
from ppcore.processors.transforms import Decode, NormalizeImage, Permute, Resize
from ppcore.structures import Detections
from tests.support import lacking, run
from tests.support.bundles import (
    POST_PROCESSES,
    SCENE,
    assert_same_boxes,
    with_letterbox,
    with_masks,
    with_processor,
)

pytestmark = pytest.mark.long

PATIENCE = 120_000
# A model that is `loadModel`'s, but on a network that gives back these outputs and keeps its input.
WITH_OUTPUTS = """async ([source, processor, outputs, pixels, width, threshold]) => {
    let seen;
    const run = async feed => (seen = feed.image, outputs);
    const fake = { ...ort, env: { wasm: {} }, InferenceSession: { create: async () => ({ run }) } };
    for (const each of Object.values(outputs)) each.data = Float32Array.from(each.data);
    const bundle = { processor, inputs: { image: {} }, onnx: "" };
    const load = new Function("BUNDLE", "RUNTIME", "ort", `${source}; return loadModel`);
    const model = await load(bundle, { mjs: "", wasm: "" }, fake)();
    const photo = new ImageData(new Uint8ClampedArray(Uint8Array.fromBase64(pixels)), width);
    const found = await model.predict(photo, threshold);
    for (const { mask } of found) if (mask) mask.pixels = [...mask.pixels];
    return JSON.stringify([found, seen.dims, [...seen.data]]);
}"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """A folder laid out as a registry is, with the runtime in it."""
    if not shutil.which("npm"):
        lacking("npm")
    root = tmp_path_factory.mktemp("registry")
    (folder := root / "onnxruntime-web/-").mkdir(parents=True)
    version = web.RUNTIME.removesuffix(".tgz").rpartition("-")[2]
    done = run(["npm", "pack", "--silent", "--prefer-offline", f"onnxruntime-web@{version}"], cwd=folder)
    assert done.returncode == 0, done.output
    return root


@pytest.fixture(scope="module")
def site(package, tmp_path_factory):
    """A bundle with masks, whose export downloads the runtime."""
    bundle = with_masks(
        tmp_path_factory.mktemp("web") / "bundle", class_names=["</script><b>", "方", "three"]
    )
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=package))
    Thread(target=server.serve_forever, daemon=True).start()
    with server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("npm_config_registry", f"http://127.0.0.1:{server.server_port}/missing")
        patch.setenv("PPCORE_CACHE", str(tmp_path_factory.mktemp("cache")))
        with pytest.raises(UserError, match="or save the file as"):
            ppcore.export(bundle, format="web")
        patch.setenv("npm_config_registry", f"http://127.0.0.1:{server.server_port}/")
        ppcore.export(bundle, format="web")
        server.shutdown()
    return bundle


@pytest.fixture(scope="module")
def page(site, chromium, tmp_path_factory):
    """Its camera shows the scene."""
    clip, scene = tmp_path_factory.mktemp("camera") / "scene.y4m", read_image(SCENE)
    header = f"YUV4MPEG2 W{scene.shape[1]} H{len(scene)} F5:1 Ip A1:1 C420jpeg\nFRAME\n"
    clip.write_bytes(header.encode() + cv2.cvtColor(scene, cv2.COLOR_RGB2YUV_I420).tobytes())
    flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--use-fake-ui-for-media-stream"]
    flags += ["--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={clip}"]
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.set_default_timeout(PATIENCE)
        page.goto((site / "web/index.html").as_uri())
        expect(page.locator("#status")).not_to_contain_text("Loading", timeout=PATIENCE)
        expect(page.locator("#status")).to_have_text("Ready")
        yield page


def test_a_turned_photo_gets_pythons_answers(page, site, tmp_path):
    expected, exif = ppcore.load(site).predict(SCENE), Image.Exif()
    exif[0x0112] = 6
    Image.open(SCENE).convert("RGB").rotate(90, expand=True).save(
        tmp_path / "turned.jpg", exif=exif, quality=100, subsampling=0
    )
    page.locator("#file").set_input_files(tmp_path / "turned.jpg")
    expect(page.locator("#status")).to_contain_text(f"{len(expected)} found", timeout=PATIENCE)
    labels, scores = zip(*(text.split() for text in page.locator("li").all_inner_texts()), strict=True)
    assert len(expected) > 1 and sorted(labels) == sorted(expected.labels)
    np.testing.assert_allclose(np.array(scores, float), expected.scores, atol=0.03)
    found = page.evaluate("async () => (await model.predict(photo)).map(({ mask, ...rest }) => rest)")
    assert_same_boxes(expected, detections_of(found), pixels=1, score=0.02)

    page.locator("#threshold").fill("1")
    expect(page.locator("#status")).to_contain_text("0 found", timeout=PATIENCE)
    (tmp_path / "notes.jpg").write_text("no photo")
    page.locator("#file").set_input_files(tmp_path / "notes.jpg")
    expect(page.locator("#status")).to_contain_text("cannot read notes.jpg", timeout=PATIENCE)


def test_the_camera_is_watched_until_it_is_stopped(page, site):
    page.locator("#threshold").fill("0.3")
    page.evaluate("async () => { await turn; $('answers').replaceChildren(); }")
    page.get_by_role("button", name="Use the camera").click()
    surest = ppcore.load(site).predict(SCENE).labels[0]
    expect(page.locator("#answers")).to_contain_text(surest, timeout=PATIENCE)
    track = page.evaluate_handle("camera.getTracks()[0]")
    page.get_by_role("button", name="Stop the camera").click()
    assert track.evaluate("track => track.readyState") == "ended"


def detections_of(found):
    boxes, scores, ids = (np.array([each[key] for each in found]) for key in ("box", "score", "classId"))
    return Detections(boxes.reshape(-1, 4), scores, ids)


def in_page(page, site, processor, outputs, image, threshold=0.1):
    """What the page's script makes of these outputs, and the input that it gave the network."""
    tensors = {name: {"data": each.ravel().tolist(), "dims": each.shape} for name, each in outputs.items()}
    pixels = web._text(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA).tobytes())
    values = [
        (site / "web/model.js").read_text(),
        web.as_plain(processor),
        tensors,
        pixels,
        image.shape[1],
        threshold,
    ]
    found, shape, seen = json.loads(
        page.evaluate(f"text => ({WITH_OUTPUTS})(JSON.parse(text))", json.dumps(values))
    )
    return found, np.reshape(seen, shape)


@pytest.mark.parametrize("name", ["masks", "static", "padded", "few", "unlimited", "yolo", "detr", "rtdetr"])
def test_the_script_processes_as_python_does(name, page, site):
    model, image = ppcore.load(site), cv2.resize(read_image(SCENE)[:120], (211, 150))
    processor = model.processor.with_static_size((160, 96)) if name == "static" else model.processor
    if name == "padded":
        processor = ppcore.load(with_letterbox(site.parent / name)).processor
    if name in POST_PROCESSES:
        processor = ppcore.load(with_processor(site.parent / name, find_boxes=POST_PROCESSES[name])).processor
    batch = processor.preprocess([{"image": image}])
    outputs = model.backend(batch)
    expected = processor.postprocess(outputs, batch)[0].above(0.05)
    found, seen = in_page(page, site, processor, outputs, image, 0.05)
    np.testing.assert_allclose(seen, batch["image"], atol=0.02)  # one level of 255
    assert len(expected) > 1
    assert_same_boxes(expected, detections_of(found), pixels=1.5 if name == "yolo" else 0.05)
    if name == "masks":
        drawn = np.zeros((len(found), *image.shape[:2]), bool)
        for canvas, mask in zip(drawn, (each["mask"] for each in found), strict=True):
            window = canvas[mask["top"] :, mask["left"] :][: mask["height"], : mask["width"]]
            window[:] = np.reshape(mask["pixels"], window.shape)
        assert drawn.sum() > 500 and (drawn ^ expected.masks).sum() <= 0.002 * drawn.sum()


@pytest.mark.parametrize("interp", [0, 1, 2, 3])
@pytest.mark.parametrize("size", [[20, 28], [64, 28]])
def test_a_classifier_resizes_as_opencv_does(interp, size, page, site):
    processor = ImageClassProcessor(
        [Decode(), Resize(size, False, interp), NormalizeImage(), Permute()], [], "abc"
    )
    image = np.random.default_rng(0).integers(0, 256, (47, 61, 3), np.uint8)
    found, seen = in_page(page, site, processor, {"logits": np.log([[0.2, 0.5, 0.3]])}, image)
    np.testing.assert_allclose(seen, processor.preprocess([{"image": image}])["image"], atol=0.02)
    assert [(each["label"], round(each["score"], 4)) for each in found] == [
        ("b", 0.5),
        ("c", 0.3),
        ("a", 0.2),
    ]


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"slicing": Slicing()}, "slicing"),
        ({"find_boxes": POST_PROCESSES["matrix"]}, "MatrixNMS"),
        ({"find_boxes": RotatedPostProcess(POST_PROCESSES["few"].nms)}, "RotatedPostProcess"),
    ],
)
def test_what_the_page_lacks_is_refused(changes, cause, tmp_path):
    with pytest.raises(UserError, match=f"has no {cause}"):
        ppcore.export(with_processor(tmp_path / "bundle", **changes), format="web")
