import pytest
from playwright.sync_api import sync_playwright

from tests.support.page import Person


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as driver:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield driver.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """`visit(link)` opens a tab. No script may fail in any."""
    monkeypatch.chdir(tmp_path)
    faults = []
    with browser.new_context(viewport={"width": 1000, "height": 600}, reduced_motion="reduce") as context:
        context.set_default_timeout(120_000)
        context.on("weberror", lambda error: faults.append(error.error.stack))

        def visit(link):
            page = context.new_page()
            page.goto(link)
            return Person(page)

        yield visit
    assert faults == []
