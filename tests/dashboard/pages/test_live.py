from itertools import count

import numpy as np
import pytest
from playwright.sync_api import expect

from capture.files.reader import read_attempts
from keyatlas.features.auth.service.tokens import list_tokens, revoke_token
from keyatlas.features.configuration.service.settings import change_settings
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.privacy.service.erasure import erase_user
from tests.conftest import QUICK_TRAINING
from tests.support.deployment import wait_until
from tests.support.typists import (
    ENROLLED,
    IMPOSTORS,
    build_login_body,
    build_typical_body,
    write_attempts,
)

USER, OTHER_USER, THIRD_USER = ENROLLED[:3]
MARKUP_NAME = "=1+1 <b>&lt;</b>%{x} ![i](/x) <img src=/y onerror=alert(1)>'); DROP TABLE users;--"
GET_PIXEL_JS = "(host, position) => host.map.toPixel(position)"
HAS_MARKER_JS = """(host, { x, y, verdict }) => {
  const { left, top } = host.getBoundingClientRect();
  const pixel = host.map.toPixel([x, y]);
  const traces = [...host.shadowRoot.querySelectorAll(".attempts .trace")];
  const trace = traces.find((each) => each.__data__[0].trace.name === verdict);
  return [...(trace?.querySelectorAll(".point") ?? [])].some((marker) => {
    const box = marker.getBoundingClientRect();
    const centre = [box.x + box.width / 2 - left, box.y + box.height / 2 - top];
    return Math.hypot(centre[0] - pixel[0], centre[1] - pixel[1]) < 1;
  });
}"""
repetitions = count()
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def api(server):
    return server.api("analyst")


@pytest.fixture(scope="module")
def shared_page(server, browser):
    with server.page(browser) as page:
        expect(page.get_by_text(f"{len(ENROLLED)} people", exact=True)).to_be_visible()
        yield page


@pytest.fixture
def page(shared_page):
    errors = []
    shared_page.on("pageerror", lambda error: errors.append(error))
    yield shared_page
    shared_page.get_by_role("img", name="Map of").press("0")
    shared_page.keyboard.press("Escape")
    assert errors == []


def post_attempt(api, body):
    api.post("/api/v1/attempts", json=body).raise_for_status()
    return api.get(f"/api/v1/attempts/{body['id']}").json()


def log_in(api, typist, **fields):
    return post_attempt(api, build_typical_body(typist, next(repetitions), **fields))


def get_feed_row(page, login):
    return page.locator(f".feed [data-seq='{login['seq']}']")


def get_pixel(page, login):
    return page.locator(".typing-map").evaluate(GET_PIXEL_JS, [login["x"], login["y"]])


def is_drawn(page, login):
    """Return whether a marker of the login's verdict is drawn at its position."""
    return page.locator(".typing-map").evaluate(HAS_MARKER_JS, login)


def test_live_page_draws_and_explains_genuine_and_impostor_logins(page, api):
    genuine = log_in(api, USER)
    impostor = log_in(api, OTHER_USER, user=USER.name)

    assert (genuine["verdict"], impostor["verdict"]) == ("accepted", "flagged")
    expect(get_feed_row(page, genuine)).to_contain_text(f"Accepted{USER.name}")
    expect(get_feed_row(page, impostor)).to_contain_text(f"Flagged{USER.name}")
    wait_until(lambda: is_drawn(page, genuine) and is_drawn(page, impostor), 30)
    expect(page.locator(".flagged-count .value")).not_to_have_text("0")

    x, y = get_pixel(page, impostor)
    page.get_by_role("img", name="Map of").click(position={"x": x, "y": y})
    detail = page.get_by_label("The chosen attempt")
    expect(detail).to_contain_text(f"Risk score {impostor['score']:.1f}")
    expect(detail).to_contain_text(f"most resembles {OTHER_USER.name}")
    expect(detail.locator(".timing-chart .barlayer .point")).to_have_count(21)
    expect(detail.locator(".heatmaplayer image")).to_have_count(2)
    review = detail.get_by_role("link", name="Review")
    expect(review).to_have_attribute("href", f"/review?attempt={impostor['seq']}")


def test_live_page_keeps_zoom_and_selection_across_updates(page, api, server, tmp_path):
    selected = log_in(api, THIRD_USER)
    get_feed_row(page, selected).get_by_role("button").click()
    detail = page.get_by_label("The chosen attempt")
    expect(detail).to_contain_text(f"Claimed to be {THIRD_USER.name}")
    page.get_by_role("button", name="Zoom in").click()
    zoomed = get_pixel(page, selected)

    table = read_attempts([write_attempts(tmp_path / "new.csv", IMPOSTORS[:1], count=30)])
    server.deployment.call(import_attempts, table)
    expect(page.locator("#names option")).to_have_count(len(ENROLLED) + 1)
    expect(get_feed_row(page, log_in(api, IMPOSTORS[1], user=USER.name))).to_be_visible()
    expect(get_feed_row(page, log_in(api, OTHER_USER))).to_be_visible()

    assert get_pixel(page, selected) == pytest.approx(zoomed)
    expect(detail).to_contain_text(f"Claimed to be {THIRD_USER.name}")
    expect(get_feed_row(page, selected).get_by_role("button")).to_have_attribute(
        "aria-current", "true"
    )
    page.get_by_role("button", name="Show the whole map").click()
    assert get_pixel(page, selected) != pytest.approx(zoomed)


def test_live_page_frames_selected_attempt_beside_explanation(page, api):
    page.set_viewport_size({"width": 1280, "height": 800})
    impostor = log_in(api, OTHER_USER, user=THIRD_USER.name)
    clusters = api.get("/api/v1/live/atlas").json()["clusters"]
    [claimed] = [cluster for cluster in clusters if cluster["label"] == THIRD_USER.name]

    get_feed_row(page, impostor).get_by_role("button").click()

    detail, stage = page.get_by_label("The chosen attempt"), page.get_by_role("img", name="Map of")
    expect(detail).to_contain_text(f"Claimed to be {THIRD_USER.name}")
    expect(detail).to_be_in_viewport(ratio=0.99)
    expect(stage).to_be_in_viewport(ratio=0.99)
    expect(page.get_by_role("button", name="Show the whole map")).to_be_visible()
    box = stage.bounding_box()
    for position in [(impostor["x"], impostor["y"]), *claimed["polygons"][0]]:
        x, y = page.locator(".typing-map").evaluate(GET_PIXEL_JS, position)
        assert 0 < x < box["width"] and 0 < y < box["height"]


def test_live_page_keeps_dragged_view_across_logins(page, api):
    first = log_in(api, USER)
    wait_until(lambda: is_drawn(page, first), 30)
    x, y = get_pixel(page, first)
    box = page.get_by_role("img", name="Map of").bounding_box()

    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 115, box["y"] + 112, steps=3)
    page.mouse.up()
    second = log_in(api, OTHER_USER)

    wait_until(lambda: is_drawn(page, first) and is_drawn(page, second), 30)
    assert get_pixel(page, first) == pytest.approx([x + 15, y + 12], abs=1)


def test_wall_link_shows_anonymous_logins_until_revoked(page, api, server, browser):
    page.get_by_role("button", name="Wall view").click()
    page.get_by_role("button", name="Make a wall link").click()
    link = page.locator("code", has_text="/wall#").inner_text()
    page.keyboard.press("Escape")

    with server.page(browser, link, role=None, color_scheme="dark") as wall:
        impostor = log_in(api, ENROLLED[3], user=THIRD_USER.name, device="sim-device")
        expect(get_feed_row(wall, impostor)).to_contain_text("Flagged")
        wait_until(lambda: is_drawn(wall, impostor), 30)
        assert "sim-" not in wall.locator(".live").inner_html()

        [token] = [each for each in server.deployment.call(list_tokens) if each.role == "wall"]
        server.deployment.call(revoke_token, token.id)
        expect(wall.get_by_role("alert")).to_contain_text("revoked")


def test_live_page_escapes_name_and_removes_it_on_erasure(page, api, server, tmp_path):
    typist = IMPOSTORS[2]
    file = write_attempts(tmp_path / "odd.csv", [typist], count=30, names=[MARKUP_NAME])
    server.deployment.call(import_attempts, read_attempts([file]))
    login = log_in(api, typist, user=MARKUP_NAME, device=MARKUP_NAME, application=MARKUP_NAME)
    get_feed_row(page, login).get_by_role("button").click()

    expect(get_feed_row(page, login).locator(".who")).to_have_text(MARKUP_NAME)
    expect(page.locator(".attempt bdi")).to_have_text([MARKUP_NAME, MARKUP_NAME])
    expect(page.locator(".live img")).to_have_count(0)
    expect(page.locator(".attempts .textpoint", has_text=MARKUP_NAME[:21])).to_have_count(1)

    server.deployment.call(erase_user, MARKUP_NAME)
    expect(page.locator(".attempt")).to_contain_text("may have expired or been erased")
    expect(get_feed_row(page, login)).to_have_count(0)
    assert "DROP TABLE" not in page.locator(".live").inner_html()


def test_live_page_links_to_set_up_when_empty(empty_deployment, browser):
    with empty_deployment.serve() as server, server.page(browser) as page:
        expect(page.get_by_role("link", name="Set up")).to_have_attribute("href", "/people")


def test_live_page_draws_risk_map_without_model(empty_deployment, browser, tmp_path):
    empty_deployment.call(change_settings, QUICK_TRAINING)
    file = write_attempts(tmp_path / "few.csv", [USER], count=10)
    empty_deployment.call(import_attempts, read_attempts([file]))
    with empty_deployment.serve() as server, server.page(browser) as page:
        api = server.api()
        log_in(api, USER)
        impostor = log_in(api, IMPOSTORS[0], user=USER.name)

        get_feed_row(page, impostor).get_by_role("button").click()

        expect(page.locator(".attempt-map .textpoint", has_text="Accepted up to")).to_be_visible()
        [[x], [y]] = page.locator(".attempt-map .attempts .js-plotly-plot").evaluate(
            "({ data }) => [data.at(-1).x, data.at(-1).y]"
        )
        assert np.hypot(x, y) == pytest.approx(impostor["judged_score"], abs=0.01)


def test_wall_reconnects_after_server_restart(empty_deployment, browser):
    with empty_deployment.serve() as first:
        path = f"/wall#{empty_deployment.create_token('wall')}"
        with first.page(browser, path, role=None) as wall:
            expect(wall.get_by_text("Nobody is enrolled yet")).to_be_visible()
            first.kill()
            expect(wall.get_by_role("alert")).to_contain_text("not live")
            with empty_deployment.serve(port=first.port) as second:
                expect(
                    get_feed_row(wall, post_attempt(second.api(), build_login_body(USER)))
                ).to_be_visible()
                expect(wall.get_by_role("alert")).to_be_hidden()


def test_live_page_draws_both_verdicts_in_cmu_demo(cmu_file, empty_deployment, browser):
    table = read_attempts([cmu_file])

    def build_body(typist, claimed):
        """Return the median of the typist's last enrolled sitting, which is not a replay."""
        keys_ms = np.median(table.keys_ms[table.user == typist][150:200], axis=0)
        return {"id": f"{typist} as {claimed}", "user": claimed, "keys": keys_ms.tolist()}

    empty_deployment.call(change_settings, QUICK_TRAINING)
    with (
        empty_deployment.serve("--data", cmu_file, "--rate", 0.01, command="demo") as demo,
        demo.page(browser) as page,
    ):
        expect(page.get_by_text("45 people", exact=True)).to_be_visible()
        genuine, impostor = (
            post_attempt(demo.api(), build_body(each, "s002")) for each in ("s002", "s036")
        )

        expect(get_feed_row(page, genuine)).to_contain_text("Accepteds002")
        expect(get_feed_row(page, impostor)).to_contain_text("Flaggeds002")
        wait_until(lambda: is_drawn(page, genuine) and is_drawn(page, impostor), 30)
