"""What pre- and post-processing add to the bare ONNX Runtime call, and how the back ends compare.

    python -m benchmarks.deploy_latency --photos FOLDER BUNDLE... [--backends openvino paddle mnn]

Run it on an idle machine. The contenders take turns, so that drift reaches them all alike.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import ppcore
from ppcore.media.folders import images_in
from ppcore.media.image import read_image
from ppcore.runtime.backends import import_onnxruntime
from ppcore.runtime.bundle import ONNX, Bundle
from ppcore.structures import Array

BARE = "bare ONNX Runtime call"


def measure(bundle: Bundle, images: list[Array], backends: list[str], rounds: int) -> dict[str, float]:
    """Each contender's milliseconds for an image: the mean over the images of each one's median."""
    processor, inputs = bundle.description.processor, bundle.description.inputs
    batches = [processor.preprocess([processor.sample(image)]) for image in images]
    feeds = [{name: batch[name] for name in inputs} for batch in batches]
    session = import_onnxruntime().InferenceSession(bundle.file(ONNX), providers=["CPUExecutionProvider"])
    contenders: dict[str, tuple[Callable[[Any], Any], list[Any]]] = {
        BARE: (lambda feed: session.run(None, feed), feeds),
        **{name: (ppcore.load(bundle.folder, backend=name).predict, images) for name in backends},
    }
    times = np.zeros((len(contenders), 1 + rounds, len(images)))
    for turn in range(1 + rounds):
        for row, (call, arguments) in enumerate(contenders.values()):
            time.sleep(0.2)  # until the last engine's threads stop spinning
            for column, argument in enumerate(arguments):
                start = time.perf_counter()
                call(argument)
                times[row, turn, column] = time.perf_counter() - start
    return dict(zip(contenders, 1000 * np.median(times[:, 1:], axis=1).mean(axis=1), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="+")
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--backends", nargs="+", default=[])
    parser.add_argument("--count", type=int, default=10, help="photos")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    paths = images_in(args.photos)
    images = [read_image(path) for path in paths[:: max(1, len(paths) // args.count)][: args.count]]
    for bundle in map(Bundle.open, args.bundles):
        times = measure(bundle, images, ["onnxruntime", *args.backends], args.rounds)
        print(bundle.description.name)
        for name, milliseconds in times.items():
            label = name if name == BARE else f"image to boxes, {name}"
            print(f"  {label:<30}{milliseconds:8.1f} ms{milliseconds / times[BARE]:7.2f}x")


if __name__ == "__main__":
    main()
