"""How long `ppcore ui` takes to outline a click and to show the next photo, in a real browser.

    python -m benchmarks.ui photos/ [--side 4000]

A time runs from the input event to the frame that shows its result. CPU time is that of the server and the
browser together until both are idle again, so it includes saving, and making the following photos ready.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
from PIL import Image
from playwright.sync_api import Page, sync_playwright

import ppcore
from ppcore.media.folders import images_in

PHOTOS = 5
WATCH = """([event, selector]) => {
  const before = new Set(document.querySelectorAll(selector));
  const frame = () => new Promise(requestAnimationFrame);
  const fresh = () => [...document.querySelectorAll(selector)].find((each) => !before.has(each));
  window.seconds = new Promise((resolve) => addEventListener(event, async ({ timeStamp }) => {
    while (!fresh()) await frame();
    await fresh().decode?.();
    await frame();
    resolve((performance.now() - timeStamp) / 1000);
  }, { once: true, capture: true }));
}"""


def cpu_when_idle() -> float:
    """The CPU time of all the child processes, once none of them has worked for a while."""
    before, now = -1.0, 0.0
    while now - before > 0.015:
        time.sleep(0.5)
        before, now = now, 0.0
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                now += sum(child.cpu_times()[:2])
    return now


def measure(page: Page, event: str, selector: str, act: Callable[[], None]) -> tuple[float, float]:
    page.evaluate(WATCH, [event, selector])
    start = cpu_when_idle()
    act()
    return page.evaluate("window.seconds"), cpu_when_idle() - start


def make_set(source: Path, folder: Path, side: int | None) -> None:
    outliner = ppcore.outliner()
    for number, path in enumerate(images_in(source)[:PHOTOS]):
        photo = Image.open(path).convert("RGB")
        scale = side / max(photo.size) if side else 1
        photo.resize((round(photo.width * scale), round(photo.height * scale))).save(folder / f"{number}.jpg")
        outliner.prepare(folder / f"{number}.jpg")
    ppcore.edit(folder, "mask").add_class("thing")


def work_through(page: Page) -> None:
    def click() -> None:
        page.locator(".stage").click()

    measure(page, "pointerup", ".stage .shape", click)  # SAM loads
    turns, clicks = [], []
    for _ in range(PHOTOS - 1):
        turns.append(measure(page, "keydown", ".stage img", lambda: page.keyboard.press("Enter")))
        clicks.append(measure(page, "pointerup", ".stage .shape", click))
    for name, times in (("click to outline", clicks), ("next photo", turns)):
        wall, cpu = zip(*times, strict=True)
        median, cpu_median = statistics.median(wall), statistics.median(cpu)
        print(f"{name}: median {median:.2f} s, longest {max(wall):.2f} s; median CPU time {cpu_median:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--side", type=int, help="resize the photos to this longer side")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        make_set(options.photos, Path(folder), options.side)
        command = [sys.executable, "-m", "ppcore", "ui", folder, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                page.goto(re.findall(r"http\S+", server.stdout.readline())[0] + "#label")
                work_through(page)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
