"""Navigation to dashboard pages in Chromium."""

from playwright.sync_api import Page

FINISHED_SCRIPT_SELECTOR = '[data-testid="stApp"][data-test-script-state="notRunning"]'


def open_page(page: Page, path: str) -> None:
    """Open `path` and wait for its script to finish. Raise `RuntimeError` if it fails."""
    page.goto(path)
    page.get_by_text("Signed in as").wait_for(state="attached")
    page.locator(FINISHED_SCRIPT_SELECTOR).wait_for()
    if page.locator('[data-testid="stException"]').count():
        raise RuntimeError(f"The page {path} failed.")
