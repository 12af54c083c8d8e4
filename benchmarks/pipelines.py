"""A pipeline's time against its networks' and, for text, its H-mean and time against RapidOCR's.

    python -m benchmarks.pipelines PIPELINE DATA [--photos 100] [--rapidocr]

Times are the CPU's, on one thread, from a photo's file to its answers. The two programs take turns.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import ppcore
from ppcore.data.dataset import LabelledImage
from ppcore.data.detection.attributes import objects_to_cut, values_of
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.media.image import read_image
from ppcore.metrics.ocr import loose_text
from ppcore.metrics.spotting import hmean_scores, match_objects
from ppcore.ops.rotated import hulls
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Detections

seconds: dict[str, float] = {}


def timed(name: str, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def run(argument: Any) -> Any:
        start = time.process_time()
        result = function(argument)
        seconds[name] = seconds.get(name, 0) + time.process_time() - start
        return result

    return run


def rapidocr() -> Callable[[Path], Detections]:
    from rapidocr import RapidOCR

    settings = {"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"}
    engine = RapidOCR(params=settings | {"Global.use_cls": False})  # so that it runs the same two networks

    def predict(path: Path) -> Detections:
        result: Any = engine(str(path))
        quads = [] if result.boxes is None else result.boxes
        corners = np.reshape(
            [cv2.boxPoints(cv2.minAreaRect(np.array(each, np.float32))) for each in quads], (-1, 4, 2)
        )
        ids, words = np.zeros(len(corners), int), {"words": list(result.txts or ())}
        return Detections(hulls(corners), np.ones(len(ids)), ids, ("text",), corners=corners, data=words)

    return predict


def tally(image: LabelledImage, found: Detections) -> Counter[str]:
    words = found.data["words"] if "words" in found.data else [each.text for each in found.data["text"]]
    is_ignored = image.crowd | image.difficult
    partners, false_alarms = match_objects(found, objects_to_cut(image, ("text",), rotated=True), is_ignored)
    pairs = [
        (words[row], text) for row, text in zip(partners, values_of(image, "text"), strict=True) if row >= 0
    ]
    read = sum(loose_text(said) == loose_text(text or "") for said, text in pairs)
    return Counter(
        found=len(pairs), read=read, predicted=len(pairs) + false_alarms, true=int((~is_ignored).sum())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipeline")
    parser.add_argument("data")
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--rapidocr", action="store_true", help="compare with its own copies of the networks")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    images = LabelledFolder(arguments.data, "all").load().images[: arguments.photos]

    def watched(each: Predictor) -> Predictor:
        return Predictor(each.processor, timed("networks", each.backend), each.batch_size)

    model = ppcore.load(arguments.pipeline, threads=1).with_networks(watched)
    from_pixels = timed("ppcore, once the photo is decoded", model.predict)
    programs: dict[str, Any] = {"ppcore": lambda path: from_pixels(read_image(path))}
    if arguments.rapidocr:
        programs["RapidOCR"] = rapidocr()
    for predict in programs.values():
        predict(images[0].path)
    seconds.clear()
    counts: dict[str, Counter[str]] = {name: Counter() for name in programs}
    for image in images:
        for name, predict in programs.items():
            found = timed(name, predict)(image.path)
            if arguments.rapidocr:
                counts[name] += tally(image, found)
    for name, total in seconds.items():
        print(f"{name}: {1000 * total / len(images):.1f} ms a photo, {total / seconds['networks']:.3f} times")
    for name, own in counts.items() if arguments.rapidocr else ():
        for key in ("found", "read"):
            scores = hmean_scores(own[key], own["predicted"], own["true"])
            print(f"{name}: H-mean {scores['hmean']:.4f}, with {own[key]} of {own['true']} words {key}")


if __name__ == "__main__":
    main()
