import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.browsing import TIMEOUT_MILLISECONDS, ConsoleClient, open_pages
from tests.harness import skip_or_fail

_OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


# Module scope, because Playwright occupies the thread's event loop while it runs.
@pytest.fixture(scope="module")
def browser():
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable_path:
        skip_or_fail("chromium on PATH")
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=_OFFLINE_FLAGS)


@pytest.fixture
def open_page(browser, server):
    """A function that returns a signed-in page in a new context. A browser error fails the test."""
    with open_pages(browser, server.url) as open_page:
        yield lambda key=server.admin_key, **options: open_page(key, **options)


@pytest.fixture
def admin(app):
    """A console session on `app` with the admin key."""
    return ConsoleClient(app, app.admin_key)
