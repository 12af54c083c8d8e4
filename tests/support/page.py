"""`ppcore ui` in a thread, and a person at its page."""

import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from ppcore.ui.project import Options, Project
from ppcore.ui.serving import listen, server_for

expect.set_options(timeout=120_000)


@contextmanager
def serving(folder, **options):
    """Gives the link."""
    with listen(0) as listener, Project(folder, Options(**options)) as project:
        server, link = server_for(project, listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield link
        finally:
            server.should_exit = True
            thread.join()
            for run in project.runs.all():
                run.process.stop()


class Person:
    """Points at the photo in its own pixels, going only by the picture that the page shows."""

    def __init__(self, page):
        self.page = page

    def button(self, name):
        return self.page.get_by_role("button", name=name).first

    def go(self, screen):
        self.page.get_by_role("link", name=screen).click()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def sees_photo(self, name):
        expect(self.page.get_by_role("img", name=name).first).to_be_visible()

    def sees_shapes(self, count):
        expect(self.page.locator(".stage").first.locator(".shape:not(.ghost)")).to_have_count(count)

    def sees_all_saved(self):
        expect(self.page.get_by_role("status")).to_have_text("All saved")

    def at(self, x, y):
        measure = """async (image, [x, y]) => {
            await image.decode();
            const { left, top, width, height } = image.getBoundingClientRect();
            return [left + (x * width) / image.naturalWidth, top + (y * height) / image.naturalHeight];
        }"""
        return self.page.locator(".stage img").first.evaluate(measure, [x, y])

    def click(self, x, y, holding=None):
        if holding:
            self.page.keyboard.down(holding)
        self.page.mouse.click(*self.at(x, y))
        if holding:
            self.page.keyboard.up(holding)

    def drag(self, start, end):
        start, end = self.at(*start), self.at(*end)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end)
        self.page.mouse.up()
