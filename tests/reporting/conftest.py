import shutil

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. The scope is the module, since Playwright occupies the thread's event loop while it runs."""
    executable_path = shutil.which("chromium")
    if executable_path is None:
        pytest.skip("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A tab with empty storage. A script error or a Content-Security-Policy violation fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    errors = []
    context.on("weberror", lambda web_error: errors.append(str(web_error.error)))
    context.on("console", lambda message: message.type == "error" and errors.append(message.text))
    yield context.new_page()
    context.close()
    assert errors == []
