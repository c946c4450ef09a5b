import pytest
from playwright.sync_api import expect

from tests.support.deployment import TIMEOUT_S
from tests.support.typists import ENROLLED, IMPOSTORS, build_login_body, build_typical_body

USER = ENROLLED[0]
JOB_TIMEOUT_MS = 3 * TIMEOUT_S * 1000  # jobs run at low priority, while other tests load the cores


def click_on_map(page, position):
    page.locator(".attempts .nsewdrag").wait_for()
    x, y = page.locator(".typing-map").evaluate("(host, at) => host.map.toPixel(at)", position)
    page.get_by_role("img", name="Map of").click(position={"x": x, "y": y})


@pytest.fixture(scope="module")
def impostor_login(server):
    """Submit a genuine and an impostor login as `USER`, and return the second as stored."""
    api = server.api()
    bodies = build_typical_body(USER), build_login_body(IMPOSTORS[0], user=USER.name)
    for body in bodies:
        api.post("/api/v1/attempts", json=body).raise_for_status()
    return api.get(f"/api/v1/attempts/{bodies[-1]['id']}").json()


def test_map_page_opens_close_up_from_link(server, browser, impostor_login):
    with server.page(browser, f"/map?user={USER.name}", "analyst") as page:
        expect(page.get_by_text("Of 400 attempts by others")).to_be_visible(timeout=JOB_TIMEOUT_MS)
        expect(page.get_by_role("img", name="602 attempts")).to_have_count(2)
        expect(page.get_by_role("heading", name="Drift")).to_be_visible()


def test_map_page_shows_background_layer_on_request(server, browser):
    with server.page(browser, "/map", "analyst") as page:
        expect(page.get_by_role("img", name=f"Map of {len(ENROLLED)} people")).to_be_visible()
        expect(page.get_by_text("Backgrounds are estimates")).to_have_count(0)
        page.get_by_text("Where the map is torn").click()
        expect(page.get_by_text("On 240 attempts that it was not")).to_be_visible(
            timeout=JOB_TIMEOUT_MS
        )
        expect(page.locator(".clusters .imagelayer image")).to_have_count(1)


def test_map_page_opens_close_up_from_outline(server, browser, impostor_login):
    with server.page(browser, "/map", "analyst") as page:
        expect(page.get_by_role("img", name=f"Map of {len(ENROLLED)} people")).to_be_visible()
        clusters = server.api().get("/api/v1/live/atlas").json()["clusters"]
        [outline] = [cluster for cluster in clusters if cluster["label"] == USER.name]
        click_on_map(page, outline["centre"])
        expect(page.get_by_text("Of 400 attempts by others")).to_be_visible(timeout=JOB_TIMEOUT_MS)


def test_map_page_plays_back_logins(server, browser, impostor_login):
    with server.page(browser, "/map", "analyst") as page:
        page.get_by_role("tab", name="Playback").click()
        expect(page.get_by_text("2 of 2 logins")).to_be_visible()
        page.get_by_role("slider", name="Moment in the period").fill("0")
        expect(page.get_by_text("1 of 2 logins")).to_be_visible()
        page.get_by_role("button", name="Play").click()
        expect(page.get_by_text("2 of 2 logins")).to_be_visible(timeout=JOB_TIMEOUT_MS)
        click_on_map(page, [impostor_login["x"], impostor_login["y"]])
        expect(page.locator("a[href^='/audit?attempt=']")).to_be_visible()


def test_review_page_frames_attempt_on_map(server, browser, impostor_login):
    with server.page(browser, f"/review?attempt={impostor_login['seq']}", "analyst") as page:
        name = f"Map of {len(ENROLLED)} people and 1 attempts, 1 of them flagged"
        expect(page.get_by_role("img", name=name)).to_be_visible()
        expect(page.locator(".attempts .textpoint", has_text=USER.name)).to_be_visible()
        expect(page.get_by_role("button", name="Show the whole map")).to_be_visible()
