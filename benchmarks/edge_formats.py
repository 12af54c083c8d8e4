"""The score, the time and the size of a model in each format, beside its checkpoint.

    python -m benchmarks.edge_formats CHECKPOINT --data FOLDER --output_dir OUT [--browser PROGRAM]

A time is the median CPU time of the network alone, on one thread, for one image of the static size. The
browser's is the mean CPU time of its whole prediction, for an image that is already of that size.
"""

import argparse
import base64
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import ppcore
from ppcore.errors import UserError
from ppcore.experiment.loaded_model import LoadedModel
from ppcore.experiment.opening import open_model
from ppcore.experiment.request import Request
from ppcore.exporter import ExportError
from ppcore.exporter.static import static_size
from ppcore.media.image import encode_image
from ppcore.processors.transforms import image_of
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import LITERT, MNN, NCNN_WEIGHTS, ONNX, Bundle
from ppcore.structures import Array, Detections, Masks
from ppcore.structures.masks import Patch

FILES = {"onnxruntime": ONNX, "ncnn": NCNN_WEIGHTS, "litert": LITERT, "mnn": MNN}
CALLS = 9

_PREDICT = """async file => {
    const bitmap = await createImageBitmap(new Blob([Uint8Array.fromBase64(file)]));
    const pixels = pixelsOf(bitmap, bitmap.width, bitmap.height), found = await model.predict(pixels, 0);
    for (const { mask } of found) if (mask) mask.pixels = mask.pixels.toBase64();
    return JSON.stringify(found);
}"""
_REPEAT = """async ([height, width, calls]) => {
    for (let call = 0; call < calls; call++) await model.predict(new ImageData(width, height), 1);
}"""


def network_time(bundle: Bundle, backend: str, size: list[int]) -> float:
    network = Runtime(backend, threads=1).open(bundle)
    batch = {"image": np.random.default_rng(0).normal(size=(1, 3, *size)).astype(np.float32)}
    ends = []
    for _ in range(CALLS + 1):
        network(batch)
        ends.append(time.process_time())
    return 1000 * float(np.median(np.diff(ends)))


def browser_time(page: Any, size: list[int]) -> float:
    tools, ends = page.context.new_cdp_session(page), []
    tools.send("Performance.enable")
    for _ in range(2):  # the first round compiles
        page.evaluate(_REPEAT, [*size, CALLS])
        ends += [
            each["value"]
            for each in tools.send("Performance.getMetrics")["metrics"]
            if each["name"] == "ThreadTime"
        ]
    return 1000 * (ends[1] - ends[0]) / CALLS


def in_browser(page: Any, image: Array) -> list[dict[str, Any]]:
    return json.loads(page.evaluate(_PREDICT, base64.b64encode(encode_image(image, ".bmp")).decode()))


def as_detections(found: list[dict[str, Any]], image: Array) -> Detections:
    def patch(mask: dict[str, Any]) -> Patch:
        pixels = np.frombuffer(base64.b64decode(mask["pixels"]), bool).reshape(mask["height"], mask["width"])
        return Patch.of(pixels, mask["left"], mask["top"]) if pixels.size else Patch()

    boxes, scores, ids = (np.array([each[key] for each in found]) for key in ("box", "score", "classId"))
    patches = tuple(patch(each["mask"]) for each in found if "mask" in each)
    masks = Masks(patches, (image.shape[0], image.shape[1])) if patches else None
    return Detections(boxes.reshape(-1, 4), scores, ids.astype(int), masks=masks)


@contextmanager
def opened_page(program: Path, bundle: Path) -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        page = driver.chromium.launch(executable_path=program, args=flags).new_page()
        page.goto((bundle / "web/index.html").resolve().as_uri(), timeout=0)
        page.wait_for_selector("#camera:enabled", timeout=120_000)
        yield page


class Comparison:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.checkpoint = args, open_model(Request(weights=args.checkpoint, data=args.data))
        self.size: list[int] = []

    def evaluator(self) -> Any:
        return self.checkpoint.task.evaluator(self.checkpoint.dataset("EvalDataset"), self.checkpoint.facts)

    def scores(self, model: LoadedModel) -> str:
        return "" if self.args.times_only else as_text(model.score(self.evaluator()).metrics)

    def export(self, source: Any, name: str, **choices: Any) -> Path:
        return ppcore.export(source, self.args.data, output_dir=self.args.output_dir / name, **choices)

    def measure(self, name: str, bundle: Path, backend: str) -> None:
        """Add the back end's format to the bundle, and print its row."""
        if backend != "onnxruntime":
            try:
                bundle = self.export(bundle, f"{name}_{backend}", format=backend)
            except (UserError, ExportError) as error:
                return print(f"{name} {backend}: refused. {error}", flush=True)
        milliseconds = network_time(Bundle.open(bundle), backend, self.size)
        megabytes = (bundle / FILES[backend]).stat().st_size / 1e6
        scores = self.scores(
            open_model(Request(weights=bundle, data=self.args.data), Runtime(backend, threads=1))
        )
        return print(f"{name} {backend}: {milliseconds:.1f} ms  {megabytes:.1f} MB  {scores}", flush=True)

    def measure_web(self, bundle: Path) -> None:
        with opened_page(self.args.browser, self.export(bundle, "web", format="web")) as page:
            milliseconds = browser_time(page, self.size)
            scores = "" if self.args.times_only else self._scores_in(page)
        print(f"float web: {milliseconds:.1f} ms  {scores}", flush=True)

    def _scores_in(self, page: Any) -> str:
        evaluator = self.evaluator()
        for index in range(len(evaluator.dataset)):
            image = image_of(evaluator.dataset[index])
            evaluator.update(index, as_detections(in_browser(page, image), image))
        return as_text(evaluator.result().metrics)


def as_text(metrics: dict[str, float]) -> str:
    return "  ".join(
        f"{key} {value:.4f}" for key, value in metrics.items() if key.endswith(("AP", "accuracy"))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--weights", nargs="*", choices=["float", "half", "int8"], default=["float", "half"])
    parser.add_argument("--backends", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--browser", type=Path, help="Chromium's program, to run the web format in")
    parser.add_argument("--times_only", action="store_true", help="score nothing")
    args = parser.parse_args()

    run = Comparison(args)
    plain = run.export(args.checkpoint, "float")
    run.size = static_size(Bundle.open(plain).description, None)
    print(f"checkpoint: the static size is {run.size}  {run.scores(run.checkpoint)}", flush=True)
    for name in args.weights:
        bundle = run.export(plain, name, half=True) if name == "half" else plain
        if name == "int8":
            bundle = ppcore.quantize(
                plain, args.data, output_dir=args.output_dir / name, max_drop=0.99, threads=1
            )
        for backend in args.backends:
            run.measure(name, bundle, backend)
    if args.browser:
        run.measure_web(plain)


if __name__ == "__main__":
    main()
