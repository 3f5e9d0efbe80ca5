"""Real Chromium for the tests of pages: the one on PATH, or else the one that `playwright install` fetched."""

import asyncio
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LOCAL = (None, "127.0.0.1", "localhost", "::1")


@contextmanager
def _running(loop):
    """Playwright leaves its loop marked as running in this thread, where a later `asyncio.run` would then refuse."""
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(None)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with _running(None):
        playwright = sync_playwright().start()
        path = next(filter(None, map(shutil.which, NAMES)), None)
        launched = playwright.chromium.launch(executable_path=path, args=QUIET)
    yield launched
    with _running(launched._loop):
        launched.close()
        playwright.stop()


@pytest.fixture
def page(browser):
    """A new page. A console error, a dialog or a request to another host fails the test.

    A test that expects one takes it out of `page.faults`.
    """

    def refuse(route):
        page.faults.append(f"request: {route.request.url}")
        route.abort()

    def dismiss(dialog):
        page.faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    with _running(browser._loop), browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        page = context.new_page()
        page.faults = []
        context.route(lambda url: urlsplit(url).hostname not in LOCAL, refuse)
        page.on("dialog", dismiss)
        page.on("pageerror", lambda error: page.faults.append(f"exception: {error}"))
        page.on("console", lambda said: said.type == "error" and page.faults.append(f"console: {said.text}"))
        yield page
        # Events are only delivered during a call.
        page.evaluate("0")
    assert not page.faults
