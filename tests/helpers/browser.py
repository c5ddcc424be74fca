"""Helpers that open pages in headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
LAPTOP = {"viewport": {"width": 1200, "height": 800}}


@contextmanager
def launch_chromium():
    """Yield a browser, or skip the test if Chromium is not installed."""
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@contextmanager
def open_checked_page(chromium, url, screen=LAPTOP, is_paused=False):
    """Yield a page, and fail if it raises an error, opens a dialog or requests an external URL.

    is_paused (bool): Whether to stop the page's timers until the test advances `page.clock`.
    """
    violations = []
    base_url = url.rpartition("/")[0]
    with chromium.new_context(**screen) as context:
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", violations.append)
        page.on("dialog", violations.append)
        page.on(
            "request",
            lambda request: request.url.startswith(base_url) or violations.append(request.url),
        )
        if is_paused:
            page.clock.install(time=0)
            page.clock.pause_at(3600)
        page.goto(url)
        yield page
    assert not violations


def has_no_horizontal_overflow(page):
    """Return whether the page needs no horizontal scrolling."""
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
