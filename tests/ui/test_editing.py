"""What is drawn in a real browser is what training reads."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import ppcore
from ppcore.data.classification.source import ClassFolder
from ppcore.data.detection.labelled import LabelledFolder
from ppcore.media.image import read_image
from tests.support import ROOT
from tests.support.datasets import BOX, picture, read_back, voc, write_files, write_set
from tests.support.page import serving
from tests.support.sam import TINY_SAM

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def turned(tmp_path):
    """A photo that is stored on its side, and is 200 wide and 150 high."""
    stored = picture("turned", (150, 200))
    stored.getexif()[0x0112] = 6
    return write_files(tmp_path / "photos", {"turned.jpg": stored})


def start(person, kind, classes="cat, dog", keypoints=None):
    person.button(kind).click()
    person.page.get_by_label("Classes, with commas").fill(classes)
    if keypoints:
        person.page.get_by_label("Keypoints, in the order").fill(keypoints)
    person.button("Start labelling").click()
    expect(person.page.locator(".stage img")).to_be_visible()


def trained(person, folder, shape="box"):
    person.sees_all_saved()
    dataset = LabelledFolder(str(folder), "all", shape).load()
    (image,) = dataset.images
    assert (image.width, image.height) == (200, 150)
    return image.objects, [dataset.class_names[each] for each in image.class_ids]


def assert_within_a_pixel(found, wanted):
    np.testing.assert_allclose(found, wanted, atol=1)


def test_boxes_are_drawn_moved_resized_deleted_and_undone(visit, turned):
    with serving(turned) as link:
        start(person := visit(link), "Boxes")
        shot = person.page.locator(".stage img").screenshot(style=".stage svg { display: none }")
        seen, learnt = Image.open(io.BytesIO(shot)), Image.fromarray(read_image(turned / "turned.jpg"))
        small = [np.asarray(each.convert("RGB").resize((20, 15)), int) for each in (seen, learnt)]
        assert np.abs(small[0] - small[1]).mean() < 4

        person.drag((20, 30), (80, 90))
        person.drag((50, 60), (60, 50))  # moves it
        person.drag((90, 80), (100, 100))  # by its corner
        person.press("2", "ArrowRight", "Shift+Alt+ArrowDown")
        person.drag((190, 10), (150, 40))
        person.press("Delete")
        person.page.mouse.move(*person.at(160, 120))
        photo = person.page.locator(".stage img")
        fitted = photo.get_attribute("style")
        person.page.mouse.wheel(0, -300)
        expect(photo).not_to_have_attribute("style", fitted)
        person.drag((150, 110), (170, 130))
        person.press("1", "Delete", "Control+z", "Control+z", "Control+y")
        objects, names = trained(person, turned)
        assert_within_a_pixel(objects.boxes, [[31, 20, 101, 110], [150, 110, 170, 130]])
        assert names == ["dog", "cat"]

        person.button("History").click()
        person.page.get_by_role("dialog").locator(".card").last.click()
        assert_within_a_pixel(trained(person, turned)[0].boxes, [[20, 30, 80, 90]])


def test_outlines_are_drawn_and_their_points_edited(visit, turned):
    with serving(turned, mask_weights=TINY_SAM) as link:
        start(person := visit(link), "Outlines")
        person.press("p")
        for point in [(20, 20), (100, 20), (150, 70), (100, 100), (20, 100), (5, 5)]:
            person.click(*point)
        person.press("Backspace", "Enter")
        person.drag((100, 20), (110, 10))
        person.drag((60, 100), (60, 130))  # between two points
        person.click(150, 70, holding="Alt")
        person.drag((50, 50), (60, 55))
        ring = [(30, 25), (120, 15), (110, 105), (70, 135), (30, 105)]
        objects, _ = trained(person, turned, "mask")
        assert_within_a_pixel(objects.polygons.outlines[0][0], ring)
        assert_within_a_pixel(objects.boxes, [[30, 15, 120, 135]])


def test_a_click_and_a_box_give_sams_outline(visit, turned):
    def outline(**prompt):
        found = ppcore.outliner(TINY_SAM).outline(turned / "turned.jpg", **prompt, tidy=True)
        return ppcore.edit(turned).as_objects(found)[0]["polygons"]

    def asked(act):
        with person.page.expect_request("**/outline") as request:
            act()
        person.sees_shapes(1)
        person.sees_all_saved()
        return request.value.post_data_json, ppcore.edit(turned).read("turned.jpg").objects[0]["polygons"]

    with serving(turned, mask_weights=TINY_SAM) as link:
        start(person := visit(link), "Outlines")
        prompt, saved = asked(lambda: person.click(120, 40))
        assert_within_a_pixel(prompt["clicks"], [[120, 40, 1]])
        assert saved == outline(points=[prompt["clicks"][0][:2]])
        person.press("Delete")
        prompt, saved = asked(lambda: person.drag((10, 10), (190, 140)))
        assert_within_a_pixel(prompt["boxes"], [[10, 10, 190, 140]])
        assert saved == outline(boxes=prompt["boxes"])


def test_rotated_boxes_are_drawn_stretched_and_turned(visit, turned):
    with serving(turned) as link:
        start(person := visit(link), "Rotated boxes")
        person.drag((60, 30), (120, 75))
        person.click(96, 107)
        corners = [(60, 30), (120, 75), (96, 107), (36, 62)]
        assert_within_a_pixel(trained(person, turned, "rotated")[0].corners, [corners])
        person.drag((108, 91), (128, 106))  # the far end
        corners = np.array([(60, 30), (140, 90), (116, 122), (36, 62)])
        assert_within_a_pixel(trained(person, turned, "rotated")[0].corners, [corners])

        handle = person.page.locator(".handle.turn").bounding_box()
        person.page.mouse.move(handle["x"] + handle["width"] / 2, handle["y"] + handle["height"] / 2)
        person.page.mouse.down()
        person.page.mouse.move(*person.at(168, 76))
        person.page.mouse.up()
        upright = [(108, 26), (108, 126), (68, 126), (68, 26)]
        assert_within_a_pixel(trained(person, turned, "rotated")[0].corners, [upright])


def test_keypoints_are_placed_in_turn_skipped_and_moved(visit, turned):
    with serving(turned) as link:
        start(person := visit(link), "Keypoints", keypoints="nose, ear, tail")
        person.drag((20, 20), (150, 120))
        person.click(40, 50)
        person.press("x")
        person.click(130, 100, holding="Alt")
        person.drag((40, 50), (45, 60))
        person.drag((90, 40), (100, 45))
        objects, _ = trained(person, turned, "keypoints")
        assert_within_a_pixel(objects.keypoints[0, :, :2], [(55, 65), (0, 0), (140, 105)])
        assert objects.keypoints[0, :, 2].tolist() == [2, 0, 1]


def test_a_key_gives_a_photo_its_class_and_names_stay_text(visit, tmp_path):
    folder = write_files(tmp_path / "photos", dict.fromkeys(["1.png", "2.png", f"{HOSTILE}.png"]))
    with serving(folder) as link:
        start(person := visit(link), "Image classes", "cat")
        person.press("1")
        person.sees_photo("2.png")
        person.press("c")
        person.page.keyboard.type(f"{HOSTILE}\n")
        person.sees_photo(f"{HOSTILE}.png")
        person.press("2")
        person.button("Back to the grid").click()
        expect(person.page.locator(".chip")).to_have_text(["cat", HOSTILE, HOSTILE])
        person.sees_all_saved()
    assert ClassFolder(str(folder), "all").check().split("all").counts() == {"cat": 1, HOSTILE: 2}


def test_drafts_from_names_are_labels_only_once_they_are_accepted(visit, tmp_path):
    folder = write_files(tmp_path / "photos", dict.fromkeys(["a.png", "b.png", "c.png"]))
    config = tmp_path / "tiny.yml"
    config.write_text(f"_BASE_: [{ROOT}/tests/tiny_owlvit.yml]\nweights: {ROOT}/tests/modeling/vit/owlvit\n")
    with serving(folder, prompt_config=config) as link:
        start(person := visit(link), "Boxes", "a=b")
        person.page.get_by_role("combobox", name="Drafts").select_option(label="From the class names")
        person.page.get_by_role("dialog").get_by_role("textbox").fill("cat")
        person.press("Enter")
        expect(person.page.locator(".draft").first).to_be_visible()
        count = person.page.locator(".draft").count() - 1
        person.press(",", ",", ".")
        person.sees_shapes(count)
        person.press("Enter")
        person.sees_photo("b.png")
        expect(person.page.locator(".draft").first).to_be_visible()
        person.press("d")
        person.sees_photo("c.png")
        person.sees_all_saved()
    assert {name: [row[0] for row in rows] for name, rows in read_back(folder)[0].items()} == {
        "a.png": ["a=b"] * count
    }


def test_a_second_tab_and_a_changed_file_are_conflicts_to_settle(visit, tmp_path):
    folder = write_set(tmp_path / "set", "voc", {"a.png": [BOX], "b.png": [BOX]})
    with serving(folder) as link:
        one, other = visit(f"{link}#label"), visit("about:blank")
        other.page.route("**/api/refresh", lambda route: route.abort())  # or the focus would update it
        other.page.goto(f"{link}#label")
        for person in (one, other):
            person.sees_shapes(1)
        one.drag((60, 10), (90, 30))
        one.sees_all_saved()
        other.drag((60, 40), (90, 60))
        expect(other.page.get_by_role("dialog")).to_contain_text("another tab")
        expect(other.page.locator(".saving")).to_have_text("1 photo is not saved")
        assert_within_a_pixel(read_back(folder)[0]["a.png"][1][1:], (60, 10, 90, 30))
        other.button("Keep mine").click()
        other.sees_all_saved()
        assert_within_a_pixel(read_back(folder)[0]["a.png"][1][1:], (60, 40, 90, 60))

        write_files(folder, {"a.xml": voc(("dog", 1, 1, 20, 20))})
        one.go("Photos")
        one.button("Show them").click()
        expect(one.page.locator(".card")).to_have_count(1)
        one.button("a.png").click()
        one.button("Take these").click()
        expect(one.page.locator(".stage text")).to_have_text(["dog"])
    assert read_back(folder)[0]["a.png"] == [("dog", 1, 1, 20, 20)] and ppcore.check(folder).usable


def test_the_grid_shows_a_few_of_many_and_filters_merges_and_writes(visit, tmp_path):
    dog, wide = ("dog", 5, 5, 30, 30), ("cat", 5, 5, 300, 30)
    labels = {f"{n}.png": [wide if n == 7 else dog if n % 100 == 0 else BOX] for n in range(300)}
    with serving(write_set(tmp_path / "set", "coco", labels)) as link:
        cards = (person := visit(link)).page.locator("button.card")
        expect(cards.first).to_have_text("0.png")
        assert cards.count() < 40
        person.page.locator(".scroller").evaluate("grid => grid.scrollTo(0, 1e6)")
        expect(cards.last).to_have_text("299.png")
        person.button("Problems").click()
        expect(cards).to_have_text(["7.png"])
        person.button("All photos").click()
        person.button("dog 3").click()
        expect(cards).to_have_text(["0.png", "100.png", "200.png"])
        person.button("Rename or merge “dog”").click()
        person.page.get_by_label("A new name").fill("cat")
        person.button("Merge into").click()
        expect(person.button("cat 300")).to_be_visible()
        person.button("Write out the set").click()
        person.button("YOLO").click()
        person.page.get_by_role("button", name="Write", exact=True).click()
        expect(person.page.get_by_role("dialog")).to_contain_text("Wrote")
        person.press("Escape")
        person.button("中文").click()
        expect(person.button("全部图片")).to_be_visible()
    assert ppcore.check(tmp_path / "set_edited").classes == ["cat"]
