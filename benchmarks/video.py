"""What a video costs beyond the network, and whether memory grows with its length. Linux only.

python -m benchmarks.video speed BUNDLE clip.mp4
python -m benchmarks.video stages BUNDLE clip.mp4
python -m benchmarks.video memory BUNDLE clip.mp4 --image_size 64 --threshold 0.04
"""

import argparse
import logging
import mmap
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from itertools import chain, islice, repeat
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import cv2

import ppcore
from ppcore.media.video import VideoReader, VideoWriter
from ppcore.report.text import text_table
from ppcore.runtime.wrappers import Tracked
from ppcore.structures.draw import draw_detections
from ppcore.tracking.running import build_tracker


def speed(bundle: Path, video: Path, work: Path, rounds: int) -> str:
    """Frames a second, with the ways taking turns. `track` is timed whole, with the loading of its model."""
    model, images = ppcore.load(bundle), list(VideoReader(video))
    batch = model.processor.preprocess([{"image": images[0]}] * model.batch_size)
    batches = len(images) // model.batch_size
    ways: dict[str, Callable[[], object]] = {
        "the bare network": lambda: all(model.backend(batch) is not None for _ in range(batches)),
        "predict, from memory": lambda: model.predict(images),
        "stream": lambda: all(model.stream(video)),
        "stream, with tracking": lambda: all(model.stream(video, track=True)),
        "track, with the drawn video": lambda: ppcore.track(bundle, video, output_dir=work),
    }
    rates: dict[str, list[float]] = {name: [] for name in ways}
    for name, run in [*ways.items()] * rounds:
        start = time.perf_counter()
        run()
        rates[name].append(len(images) / (time.perf_counter() - start))
    bare = median(rates["the bare network"])
    rows = [[name, f"{median(each):.1f}", f"{median(each) / bare:.0%}"] for name, each in rates.items()]
    return text_table(["", "frames a second", "of the network's"], rows)


def stages(bundle: Path, video: Path, work: Path) -> str:
    """Processor time a frame, with the stages one after another and the network on one thread."""
    model, tracker, seconds = (
        ppcore.load(bundle, threads=1),
        build_tracker(None),
        defaultdict[str, float](float),
    )
    tracker.reset(Tracked(model, tracker).threshold)

    def timed(stage: str, run: Callable[..., Any], *arguments: Any) -> Any:
        start = time.process_time()
        result = run(*arguments)
        seconds[stage] += time.process_time() - start
        return result

    images = timed("decoding", list, VideoReader(video))
    writer = VideoWriter(work / "drawn.mp4", 30)
    for index, image in enumerate(images):
        batch = timed("preprocessing", model.processor.preprocess, [{"image": image}])
        outputs = timed("the network", model.backend, batch)
        [found] = timed("NMS", model.processor.postprocess, outputs, batch)
        followed = timed("tracking", tracker.update, found, index / 30)
        timed("drawing and encoding", lambda *both: writer.write(draw_detections(*both)), image, followed)
    timed("drawing and encoding", writer.close)
    rows = [[stage, f"{1000 * spent / len(images):.1f}"] for stage, spent in seconds.items()]
    return text_table(["", "processor ms a frame"], rows)


def memory(bundle: Path, video: Path, work: Path, frames: int, **options: Any) -> str:
    """Resident memory while `track` counts and draws a small copy of the video, played to and fro."""
    images = [cv2.resize(image, (256, 144)) for image in VideoReader(video)]
    with closing(VideoWriter(work / "long.mp4", 30)) as writer:
        for image in islice(chain.from_iterable(repeat(images + images[::-1])), frames):
            writer.write(image)
    megabytes, finished = [], threading.Event()

    def watch() -> None:
        while not finished.wait(0.5):
            megabytes.append(int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    places: dict[str, Any] = {"line": "128,0,128,144", "zone": "20,20,100,120"}
    print(ppcore.track(bundle, work / "long.mp4", output_dir=work / "out", **options, **places))
    finished.set()
    rows = [[f"{share:.0%}", f"{megabytes[int(share * len(megabytes))]:.0f}"] for share in (0.1, 0.5, 0.95)]
    return text_table(["of the run", "resident MB"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "stages", "memory"])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--image_size", type=int)
    parser.add_argument("--threshold", type=float, help="lower it if nothing is tracked")
    args = parser.parse_args()
    logging.getLogger("ppcore").setLevel(logging.ERROR)
    with TemporaryDirectory() as work:
        if args.measure == "speed":
            print(speed(args.bundle, args.video, Path(work), args.rounds))
        elif args.measure == "stages":
            print(stages(args.bundle, args.video, Path(work)))
        else:
            options = {"image_size": args.image_size, "threshold": args.threshold}
            print(memory(args.bundle, args.video, Path(work), args.frames, **options))


if __name__ == "__main__":
    main()
