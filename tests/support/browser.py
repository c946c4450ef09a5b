"""The system's Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


def require_program(*names):
    """Return the path of the first program found. If none is, skip the test, or fail it in CI."""
    for name in names:
        if path := shutil.which(name):
            return path
    abort = pytest.fail if os.environ.get("CI") else pytest.skip
    return abort(f"{names[0]} is not on PATH")


@contextmanager
def launch_chromium():
    # The shell is the same engine with no window to build for each page, and is quicker.
    names = "chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"
    path = require_program(*names)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield chromium
        chromium.close()


@contextmanager
def open_static_tab(browser, html):
    """Yield a tab with clipboard access, in which every request is answered with `html`."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.route("**/*", lambda route: route.fulfill(body=html, content_type="text/html"))
        yield context.new_page()
