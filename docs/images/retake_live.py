"""Retakes live.png from a fresh simulated demo: `python -m docs.images.retake_live`."""

import re
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser

from tests.support.browser import launch_chromium
from tests.support.deployment import Deployment, Server, wait_until

SCREENSHOT_FILE = Path(__file__).with_name("live.png")
VIEWPORT = {"width": 1500, "height": 1030}
# Long enough for the chart over time to have a shape.
RUN_S = 240


def take_screenshot(demo: Server, browser: Browser) -> None:
    link = wait_until(lambda: re.search(r"http\S+code=\S+", demo.output))[0]
    with browser.new_page(viewport=VIEWPORT, color_scheme="dark", reduced_motion="reduce") as page:
        page.set_default_timeout(1000 * RUN_S)
        page.goto(link)
        page.get_by_text("24 people", exact=True).wait_for()
        page.locator(".clusters .shapelayer path").first.wait_for(state="attached")
        page.locator(".feed > :nth-child(2).flagged").wait_for()
        page.screenshot(path=SCREENSHOT_FILE)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        Deployment(Path(directory) / "home").serve(command="demo") as demo,
        launch_chromium() as browser,
    ):
        time.sleep(RUN_S)
        take_screenshot(demo, browser)


if __name__ == "__main__":
    main()
