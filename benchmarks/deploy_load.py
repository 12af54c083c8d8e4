"""Start `ppcore serve` on the loopback address, and load it with clients of which some requests are bad.

    python -m benchmarks.deploy_load BUNDLE --photos FOLDER

Every answer is compared with the offline one for that photo. The clients share the server's cores.
The exit status is 1 if an answer is wrong, or if the server does not stop in good order.
"""

import argparse
import asyncio
import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import ppcore
from ppcore.media.folders import images_in
from ppcore.media.image import encode_image
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Detections

THRESHOLD = 0.05  # low, so that no two photos have the same answer
REQUEST = f"POST /predict?threshold={THRESHOLD} HTTP/1.1\r\nHost: localhost\r\n"
PHOTOS = 64
BAD_SHARE = 0.1


class Case(NamedTuple):
    body: bytes
    status: int
    expected: Detections | None = None

    def is_answered_by(self, status: int, answer: bytes) -> bool:
        if status != self.status or self.expected is None:
            return status == self.status and "error" in json.loads(answer)
        boxes = np.reshape(json.loads(answer)["predictions"][0]["boxes"], (-1, 4))
        return boxes.shape == self.expected.boxes.shape and np.allclose(boxes, self.expected.boxes, atol=0.05)


def offline_rate(model: Predictor, photos: list[Path]) -> float:
    """Photos a second from file to boxes in a plain loop, at the better of two batch sizes."""
    rates = []
    for model.batch_size in (8, 1):
        model.predict(photos[:8])
        start = time.perf_counter()
        model.predict(photos * 2, THRESHOLD)
        rates.append(2 * len(photos) / (time.perf_counter() - start))
    return max(rates)


async def client(number: int, port: int, good: list[Case], bad: list[Case], end: float) -> Counter[str]:
    """One connection, in bare HTTP so that it takes little from the server's cores."""
    rng, outcomes = random.Random(number), Counter[str]()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while time.perf_counter() < end:
        case = rng.choice(bad if rng.random() < BAD_SHARE else good)
        writer.write(f"{REQUEST}Content-Length: {len(case.body)}\r\n\r\n".encode() + case.body)
        reply = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", reply)[0]))
        is_right = case.is_answered_by(int(reply.split()[1]), answer)
        outcomes["wrong" if not is_right else "answered" if case.status == 200 else "refused"] += 1
    writer.close()
    return outcomes


async def load(
    server: psutil.Process, port: int, good: list[Case], bad: list[Case], args: argparse.Namespace
) -> tuple[Counter[str], list[float]]:
    end, megabytes = time.perf_counter() + args.seconds, []
    clients = asyncio.gather(*(client(number, port, good, bad, end) for number in range(args.clients)))
    for _ in range(8):
        await asyncio.sleep(args.seconds / 8)
        megabytes.append(server.memory_info().rss / 2**20)
    return sum(await clients, Counter()), megabytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=30)
    args, server_flags = parser.parse_known_args()

    paths = images_in(args.photos)
    photos, model = paths[:: max(1, len(paths) // PHOTOS)][:PHOTOS], ppcore.load(args.bundle)
    offline = offline_rate(model, photos)
    good = [Case(photo.read_bytes(), 200, model.predict(photo, THRESHOLD)) for photo in photos]
    bad = [
        *(
            Case(body, 400)
            for body in (b"", b"words", good[0].body[:2000], b'{"inputs": [', b'{"inputs": ["a.jpg"]}')
        ),
        Case(encode_image(np.zeros((8100, 8000), np.uint8), ".png"), 413),
    ]

    command = [sys.executable, "-m", "ppcore", "serve", args.bundle, "--port", "0", *server_flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            port = int(re.findall(r":(\d+)/", server.stdout.readline())[0])
            start = time.perf_counter()
            outcomes, megabytes = asyncio.run(load(psutil.Process(server.pid), port, good, bad, args))
            served = outcomes["answered"] / (time.perf_counter() - start)
        finally:
            server.terminate()

    print(f"answered {outcomes['answered']}, refused as bad {outcomes['refused']}, wrong {outcomes['wrong']}")
    print(f"photos a second: offline {offline:.1f}, served {served:.1f} ({served / offline:.0%})")
    print("server memory in MB, at each eighth of the run:", *(f"{size:.0f}" for size in megabytes))
    print(f"server exit status {server.returncode}")
    return int(bool(outcomes["wrong"] or server.returncode))


if __name__ == "__main__":
    sys.exit(main())
