"""The whole loop in a real browser, and what survives when the server does not."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect

import ppcore
from ppcore.data.edits.store import STORE
from ppcore.ui.runs import Runs
from tests.support import ROOT
from tests.support.bundles import FIXTURE, SCENE
from tests.support.datasets import picture, write_files
from tests.support.page import serving

pytestmark = pytest.mark.long


@contextmanager
def command(*arguments):
    """`ppcore ui` as a user starts it. Gives the process and its link."""
    arguments = [sys.executable, "-m", "ppcore", "ui", *arguments, "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, re.search(r"http\S+", server.stdout.readline())[0]
        finally:
            server.kill()


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    yield write_files(tmp_path / "photos", {f"{n}.png": picture(n, (64, 64)) for n in range(6)})
    for run in Runs(tmp_path / "photos", None, (), tmp_path / "output").all():
        run.process.stop()


def test_from_unlabelled_photos_to_an_exported_model(visit, photos, tmp_path):
    # Its time cannot run out, so it is stopped while it learns, and ends only when its patience does.
    config = tmp_path / "tiny.yml"
    config.write_text(f"_BASE_: [{ROOT}/tests/tiny_detector.yml]\nsnapshot_epoch: 100000\n")
    with command("photos", "-c", "tiny.yml") as (server, link):
        person = visit(link)
        person.page.get_by_label("Classes, with commas").fill("cone")
        person.press("Enter")
        for number in range(6):
            person.sees_photo(f"{number}.png")
            person.drag((10 + number, 10), (40, 45))
            person.press("Enter")
        person.button("Train a model").click()
        person.page.get_by_role("spinbutton").fill("600")
        shown = "ppcore train -c tiny.yml --data photos --eval --minutes 600 --name photos_1"
        expect(person.page.locator(".command")).to_have_text(shown)
        person.button("Start training").click()
        expect(person.page.get_by_text("In progress")).to_be_visible()
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0

    with serving(photos, config="tiny.yml") as link:
        person = visit(f"{link}#train")
        expect(person.page.locator(".chart polyline").first).to_have_attribute("points", re.compile(","))
        person.button("Stop").click()
        expect(person.page.get_by_text("Stopped", exact=True)).to_be_visible()
        config.write_text(config.read_text().replace("100000", "1\nearly_stop_patience: 1"))
        person.button("Resume").click()
        expect(person.page.get_by_text("Finished")).to_be_visible(timeout=600_000)
        expect(person.page.locator(".log")).to_contain_text("Resuming from")
        person.button("Review its mistakes").click()
        expect(person.page.get_by_text("The likeliest mistakes first")).to_be_visible()
        person.button("Export").click()
        person.button("Write the bundle").click()
        expect(person.page.get_by_text("Wrote output_inference/photos_1")).to_be_visible(timeout=600_000)
    assert ppcore.load("output_inference/photos_1").class_names == ("cone",)


def test_a_models_likeliest_mistakes_are_mended_in_place(visit, tmp_path):
    editor = ppcore.edit(write_files(tmp_path / "set", dict.fromkeys(["a.png", "b.png"], SCENE.read_bytes())))
    right = editor.as_objects(ppcore.load(FIXTURE).predict(SCENE))
    editor.save("a.png", right)
    editor.save("b.png", [right[0] | {"label": "wrong"}, *right[1:]])
    with serving(tmp_path / "set", weights=FIXTURE) as link:
        person = visit(f"{link}#review")
        expect(person.page.get_by_text("The likeliest mistakes first")).to_be_visible()
        listed = person.page.get_by_role("complementary", name="Mistakes").get_by_role("button")
        person.button(f"Labelled wrong, but it sees {right[0]['label']} b.png").click()
        person.sees_photo("b.png")
        person.press("m", "Enter")
        expect(listed.and_(person.page.locator(".done"))).to_contain_text(["b.png"])
        person.sees_all_saved()
        assert editor.read("b.png").objects == editor.read("a.png").objects

        person.button("Try a photo").click()
        person.page.get_by_label("Choose a photo").set_input_files(SCENE)
        expect(person.page.locator(".tried .shape")).to_have_count(len(right))


def test_what_the_page_showed_as_saved_survives_a_full_disk_and_sigkill(visit, photos):
    def saved():
        return [round(each["box"][0]) for each in ppcore.edit(photos).read("0.png").objects]

    ppcore.edit(photos, "box").add_class("cone")
    with command("photos") as (server, link):
        person, process = visit(f"{link}#label"), psutil.Process(server.pid)
        person.drag((2, 2), (10, 10))
        person.sees_all_saved()

        process.rlimit(psutil.RLIMIT_FSIZE, ((photos / STORE).stat().st_size // 4, psutil.RLIM_INFINITY))
        person.drag((14, 14), (22, 22))
        expect(person.page.get_by_role("status")).to_have_text("1 photo is not saved")
        expect(person.page.locator("aside").get_by_role("alert")).to_contain_text("Free some space")
        assert saved() == [2]
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        person.sees_all_saved()

        person.drag((26, 26), (34, 34))
        server.kill()
        server.wait()
        person.drag((38, 38), (46, 46))
        expect(person.page.get_by_role("status")).to_have_text("1 photo is not saved")
    assert saved() in ([2, 14], [2, 14, 26])
