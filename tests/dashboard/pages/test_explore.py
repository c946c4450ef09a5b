import csv
import math
import re
import statistics
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from capture.files.reader import read_attempts
from keyatlas.core.errors import NotFoundError
from keyatlas.features.enrolment.service.importing import import_attempts
from keyatlas.features.privacy.service.erasure import erase_user
from tests.support.deployment import wait_until
from tests.support.typists import ENROLLED, IMPOSTORS, build_typical_body, write_attempts

VICTIM, INSIDER = ENROLLED[:2]
MARKUP_NAME = "=1+1 **b** <img src=/y onerror=alert(1)>"
MARKER_PIXELS_SCRIPT = """(chart) => {
  const { left, top } = chart.getBoundingClientRect();
  const pixels = [];
  for (const trace of chart.querySelectorAll(".scatterlayer .trace")) {
    if (trace.__data__[0].trace.name !== "markers") continue;
    for (const marker of trace.querySelectorAll(".point")) {
      const { e, f } = marker.getCTM();
      pixels[marker.__data__.data] = [left + e, top + f];
    }
  }
  return pixels;
}"""


@pytest.fixture(scope="module")
def api(server):
    return server.api("analyst")


@pytest.fixture(scope="module")
def attacks(api):
    """The seqs of three sessions by one enrolled impostor."""
    seqs = []
    for number in range(3):
        body = build_typical_body(INSIDER, number, user=VICTIM.name, session=f"session {number}")
        assert api.post("/api/v1/attempts", json=body).json()["verdict"] == "flagged"
        seqs.append(api.get(f"/api/v1/attempts/{body['id']}").json()["seq"])
    return seqs


@contextmanager
def visit(server, browser, path, role):
    errors = []
    with server.page(browser, path, role) as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def get_panels(page):
    return page.locator(".panel .scatter .chart")


def get_table_rows(page):
    return page.get_by_role("table", name="Attempts").locator("tbody tr")


def get_pixels(page, chart=None):
    """Return the page coordinates of each marker's centre in `chart`, or in the left panel."""
    chart = chart or get_panels(page).first
    chart.scroll_into_view_if_needed()
    return chart.evaluate(MARKER_PIXELS_SCRIPT)


def open_linear_panels(page):
    """Choose the preset whose projections need no subprocess, and wait until both are drawn."""
    click_button(page, "Separate users")
    expect(page.locator(".panel h3")).to_contain_text(["by ratio"] * 2)
    expect(page.get_by_role("img", name=re.compile(r"attempts, \d+ selected"))).to_have_count(2)
    wait_for_draw(page)


def wait_for_draw(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def draw_lasso(page, centre, radius):
    angles = [step * math.tau / 24 for step in range(24)]
    first, *rest = (
        (centre[0] + radius * math.cos(a), centre[1] + radius * math.sin(a)) for a in angles
    )
    page.mouse.move(*first)
    page.mouse.down()
    for vertex in rest:
        page.mouse.move(*vertex)
    page.mouse.up()


def list_path_styles(chart):
    return chart.evaluate("chart => [...chart.querySelectorAll('path')].map(p => p.style.cssText)")


def test_explore_page_links_lasso_selection_across_views(server, browser, api, attacks):
    seq = attacks[0]
    attempts = api.get(f"/api/v1/explore/sample?attempt={seq}").json()["attempts"]
    seqs = [each["seq"] for each in attempts]
    with visit(server, browser, f"/review?attempt={seq}", "auditor") as page:
        page.locator(f"a[href='/explore?attempt={seq}']").first.click()
        summary = page.get_by_label("The chosen attempt")
        expect(summary).to_contain_text(f"Flagged attempt {seq}, claiming to be {VICTIM.name}")
        expect(summary).to_contain_text(f"are by {INSIDER.name}")
        open_linear_panels(page)
        unselected_label = f"{len(seqs)} attempts, 0 selected"
        expect(page.get_by_role("img", name=unselected_label)).to_have_count(2)
        parallel = page.locator(".parallel-coordinates .chart")
        others = [get_panels(page).last, parallel]
        before = [list_path_styles(chart) for chart in others]

        positions = get_pixels(page)
        centre = positions[seqs.index(seq)]
        radius = sorted(math.dist(centre, position) for position in positions)[30]
        draw_lasso(page, centre, radius)

        expect(page.get_by_role("heading", name="attempts selected")).to_be_visible()
        selected_seqs = {int(row.get_attribute("data-seq")) for row in get_table_rows(page).all()}
        distances = {
            each: math.dist(centre, position)
            for each, position in zip(seqs, positions, strict=True)
        }
        assert {each for each in seqs if distances[each] < radius - 2} <= selected_seqs
        assert all(distances[each] < radius + 2 for each in selected_seqs)
        assert seq in selected_seqs and 20 < len(selected_seqs) < len(seqs) / 2
        selected_label = f"{len(seqs)} attempts, {len(selected_seqs)} selected"
        expect(page.get_by_role("img", name=selected_label)).to_have_count(2)
        expect(parallel).to_have_accessible_name(
            f"Parallel coordinates of {len(selected_seqs)} attempts"
        )
        wait_until(
            lambda: all(list_path_styles(a) != b for a, b in zip(others, before, strict=True)), 30
        )

        best = page.locator(".ranking button").first
        expect(best.locator("b")).to_have_text(f"{compute_best_auc(attempts, selected_seqs):.0%}")
        best.click()
        expect(page.locator(".panel .colour-key").first).to_contain_text(" ms")

        with page.expect_download() as download:
            click_button(page, "Export CSV")
        with download.value.path().open(encoding="utf-8-sig") as file:
            assert {int(row["attempt"]) for row in csv.DictReader(file)} == selected_seqs
        expect(page.get_by_role("button", name="Exclude")).to_have_count(0)

        click_button(page, "Overview")
        click_button(page, "Project them alone")
        expect(get_panels(page).first).to_have_accessible_name(
            f"{len(selected_seqs)} attempts, 0 selected"
        )
        click_button(page, "← Back")
        expect(get_panels(page).first).to_have_accessible_name(selected_label)
        summary.get_by_role("link", name="Review it").click()
        expect(page.get_by_role("heading", name="Review", exact=True)).to_be_visible()


def compute_best_auc(attempts, selected):
    """Return the highest ROC AUC of any one timing, for `selected` against the other attempts."""

    def compute_auc(timing):
        inside, outside = (
            [each["timings_ms"][timing] for each in attempts if (each["seq"] in selected) == side]
            for side in (True, False)
        )
        wins = sum((a > b) + (a == b) / 2 for a in inside for b in outside)
        return 0.5 + abs(wins / (len(inside) * len(outside)) - 0.5)

    return max(map(compute_auc, range(len(attempts[0]["timings_ms"]))))


def test_explore_page_lists_nearest_neighbours_of_clicked_attempt(server, browser, api, attacks):
    sample = api.get(f"/api/v1/explore/sample?attempt={attacks[0]}").json()
    seqs, points = [each["seq"] for each in sample["attempts"]], sample["spaces"]["embeddings"]
    with visit(server, browser, f"/explore?attempt={attacks[0]}", "auditor") as page:
        open_linear_panels(page)
        page.get_by_label("Colour by").select_option("True distance from the ringed one")
        expect(page.locator(".panel .colour-key").first).to_contain_text("near")
        positions = get_pixels(page)
        leftmost = positions.index(min(positions))
        page.mouse.click(*positions[leftmost])
        focused_row = seqs.index(int(page.locator("tr[aria-current]").get_attribute("data-seq")))
        assert math.dist(positions[focused_row], positions[leftmost]) < 4
        nearest = sorted(
            range(len(seqs)), key=lambda row: math.dist(points[row], points[focused_row])
        )
        listed = [int(row.get_attribute("data-seq")) for row in get_table_rows(page).all()]
        assert listed == [seqs[row] for row in nearest[:21]]


def test_explore_page_selects_by_brushing_an_axis(server, browser, api, attacks):
    sample = api.get(f"/api/v1/explore/sample?attempt={attacks[0]}").json()
    with visit(server, browser, f"/explore?attempt={attacks[0]}", "auditor") as page:
        open_linear_panels(page)
        axes = page.locator(".parallel-coordinates .chart")
        axes.scroll_into_view_if_needed()
        axes.drag_to(
            axes,
            source_position={"x": 14, "y": 5},
            target_position={"x": 14, "y": 60},
            steps=5,
            force=True,
        )
        expect(page.get_by_role("heading", name="selected")).to_be_visible()
        holds = {each["seq"]: each["timings_ms"][0] for each in sample["attempts"]}
        brushed = [holds[int(row.get_attribute("data-seq"))] for row in get_table_rows(page).all()]
        assert min(brushed) > statistics.median(holds.values())


def test_explore_page_rotates_three_dimensional_projection(server, browser, attacks):
    with visit(server, browser, f"/explore?attempt={attacks[0]}", "auditor") as page:
        open_linear_panels(page)
        left = page.locator(".panel").first
        left.get_by_text("Method and quality").click()
        left.get_by_label("Dimensions").select_option("3")
        expect(left.get_by_role("img", name="Shepard diagram")).to_be_visible()
        expect(left.locator("dd")).to_have_text([re.compile(r"\d\.\d\d")] * 6)
        wait_for_draw(page)
        before = get_pixels(page)
        left.get_by_role("slider", name="Turn").fill("60")
        wait_for_draw(page)
        shifts = {round(new[0] - old[0]) for new, old in zip(get_pixels(page), before, strict=True)}
        assert len(shifts) > 10


def test_explore_page_keeps_zoom_and_selection_when_perplexity_changes(server, browser, attacks):
    def measure_extent():
        wait_for_draw(page)
        xs = chart.evaluate("chart => chart.querySelector('.js-plotly-plot').layout.xaxis.range")
        return xs, chart.evaluate("c => c.querySelector('.js-plotly-plot').data.at(-4).x")

    with visit(server, browser, f"/explore?attempt={attacks[0]}", "auditor") as page:
        slider, chart = page.get_by_role("slider", name="Perplexity"), get_panels(page).last
        expect(slider).to_have_attribute("aria-valuetext", "30")
        click_button(page, "Move")
        initial_range, _ = measure_extent()
        page.get_by_role("button", name="Zoom in").last.click()
        zoomed_range, _ = measure_extent()
        start, end = {"x": 90, "y": 90}, {"x": 190, "y": 90}
        chart.drag_to(chart, source_position=start, target_position=end, steps=5, force=True)
        click_button(page, "Flagged")
        panned_range, positions = measure_extent()
        assert math.dist(*zip(zoomed_range)) < math.dist(*zip(initial_range))
        assert panned_range[0] < zoomed_range[0]

        requests = []
        page.on("request", lambda request: requests.append(request.url))
        slider.press("Home")

        new_range, new_positions = measure_extent()
        assert new_range == pytest.approx(panned_range) and new_positions != positions
        expect(chart).to_have_accessible_name(re.compile(f"{len(attacks)} selected"))
        assert not [url for url in requests if "projections" in url]


def test_review_case_links_to_risk_map(server, browser, attacks):
    with visit(server, browser, f"/review?attempt={attacks[0]}", "auditor") as page:
        page.get_by_role("link", name="Risk map").click()
        chart = page.get_by_role("img", name="Risk map with a path of 1 attempt")
        expect(chart).to_be_visible()
        expect(chart.locator(".contourlevel")).to_have_count(2)


def test_explore_page_shows_drift_by_period(server, browser):
    with visit(server, browser, f"/explore?user={VICTIM.name}&view=drift", "auditor") as page:
        page.get_by_role("slider", name="Drift").press("Home")
        expect(page.get_by_role("img", name="Drift: period 1 of 8")).to_be_visible()


def test_explore_page_confirms_and_undoes_suggestions(server, browser, api, attacks):
    def get_states():
        return [api.get(f"/api/v1/sessions/{seq}").json()["case"]["state"] for seq in attacks]

    review = {"attempts": attacks[:1], "outcome": "impostor"}
    api.post("/api/v1/reviews", json=review).raise_for_status()
    with visit(server, browser, f"/explore?attempt={attacks[0]}", "analyst") as page:
        click_button(page, "Flagged")
        suggested = page.get_by_role("table", name="Suggestions").locator("tbody tr")
        expect(suggested).to_contain_text(["impostor50%"] * 2)
        expect(page.get_by_role("button", name="Confirm the ticked")).to_be_disabled()
        click_button(page, "Tick every “impostor”")
        click_button(page, "Confirm the ticked")
        expect(get_table_rows(page)).to_contain_text(["impostor"] * 3)
        assert get_states() == ["impostor"] * 3
        click_button(page, "Undo")
        expect(suggested).to_have_count(2)
        assert get_states() == ["impostor", "open", "open"]


@pytest.fixture
def markup_user(server, tmp_path):
    """Enrol `MARKUP_NAME` with 40 attempts, of which row 25 is an outlier."""
    path = write_attempts(tmp_path / "user.csv", IMPOSTORS[:1], count=40, names=[MARKUP_NAME])
    table = read_attempts([path])
    table.keys_ms[25] *= 4
    server.deployment.call(import_attempts, table)
    yield
    with suppress(NotFoundError):
        server.deployment.call(erase_user, MARKUP_NAME)


def test_explore_page_excludes_enrolment_outlier(server, browser, api, markup_user):
    sample = api.get("/api/v1/explore/sample", params={"user": MARKUP_NAME}).json()
    outlier_seq = [each["seq"] for each in sample["attempts"] if each["user"] == MARKUP_NAME][25]

    with visit(server, browser, "/explore", "admin") as page:
        page.get_by_role("combobox", name="Explore a person").click()
        page.get_by_role("option", name="=1+1").click()
        expect(page.locator(".footnote")).to_contain_text(
            f"all 40 enrolment attempts by {MARKUP_NAME}"
        )
        click_button(page, "Find outliers")
        expect(get_table_rows(page).first).to_have_attribute("data-seq", str(outlier_seq))
        click_button(page, str(outlier_seq))
        click_button(page, "Exclude the chosen attempt from enrolment")
        click_button(page, "Exclude")
        expect(page.locator(".footnote")).to_contain_text("all 39 enrolment attempts")
        expect(page.locator(".explore img")).to_have_count(0)


def test_explore_page_removes_erased_user(server, browser, markup_user):
    with visit(server, browser, f"/explore?{urlencode({'user': MARKUP_NAME})}", "admin") as page:
        click_button(page, "Everyone")
        expect(page.locator(".footnote")).to_contain_text("by everyone")
        expect(page.locator(".legend")).to_contain_text(MARKUP_NAME)
        server.deployment.call(erase_user, MARKUP_NAME)
        expect(page.locator(".legend bdi")).to_have_count(len(ENROLLED))
        assert "onerror" not in page.locator(".explore").inner_html()


def test_model_page_shows_layer_trails(server, browser):
    with visit(server, browser, "/model", "admin") as page:
        page.get_by_role("slider", name="Layer by layer").press("Home")
        expect(page.get_by_role("img", name="Layer by layer: timings, silhouette")).to_be_visible()
