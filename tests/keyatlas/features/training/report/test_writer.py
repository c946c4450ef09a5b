import json

import pytest
from pydantic import TypeAdapter

from keyatlas.features.training.report.writer import write_report
from tests.keyatlas.features.training.report.results import MARKUP, make_assessment, make_evaluation


@pytest.mark.parametrize("result", [make_evaluation(), make_assessment()])
def test_write_report_writes_whole_result_as_json(result, tmp_path):
    path = write_report(result, tmp_path / "new" / "may.v2.html", source="team.csv")
    text = (path.parent / "may.v2.json").read_text("utf-8")
    assert TypeAdapter(type(result)).validate_json(text) == result
    assert "not accuracy figures" not in path.read_text("utf-8")


@pytest.mark.parametrize("simulated", [False, True])
def test_write_report_marks_simulated_data(tmp_path, simulated):
    path = write_report(
        make_assessment(), tmp_path / "r.html", source="not-simulated.csv", simulated=simulated
    )
    assert ("These are not accuracy figures" in path.read_text("utf-8")) == simulated
    assert json.loads((tmp_path / "r.json").read_text("utf-8"))["simulated"] is simulated


def test_write_report_omits_names_of_other_users(tmp_path):
    names = {"id-1": "first", "id-9": "somebody else"}
    write_report(make_assessment(), tmp_path / "r.html", source="home", names=names)
    written = json.loads((tmp_path / "r.json").read_text("utf-8"))["names"]
    assert written == {"id-1": "first", "id-2": "id-2"}


def test_write_report_replaces_earlier_report(tmp_path):
    for source in ("old", "new"):
        write_report(make_assessment(), tmp_path / "r.html", source=source)
    assert json.loads((tmp_path / "r.json").read_text("utf-8"))["source"] == "new"


@pytest.mark.parametrize(
    ("existing_name", "output_name"), [("data.json", "data.html"), ("data.csv", "data.csv")]
)
def test_write_report_does_not_overwrite_other_files(tmp_path, existing_name, output_name):
    (tmp_path / existing_name).write_text("attempts")
    with pytest.raises(ValueError, match=existing_name):
        write_report(make_assessment(), tmp_path / output_name, source="deployment")
    assert (tmp_path / existing_name).read_text() == "attempts"


@pytest.fixture
def open_report(browser):
    """Opens a report, which must raise no error and ask for nothing but itself."""
    page = browser.new_page(offline=True)
    errors = []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or errors.append(request))

    def open_path(path):
        page.goto(path.as_uri())
        return page

    yield open_path
    page.close()
    assert errors == []


def test_evaluation_page_draws_charts_offline_with_escaped_names(open_report, tmp_path):
    page = open_report(write_report(make_evaluation(), tmp_path / "r.html", source=MARKUP))
    page.locator("#chart-sitting .trace").wait_for()
    assert page.locator(".chart").count() == page.locator(".chart:has(.trace)").count() == 6
    assert page.locator("td.name").first.inner_text() == MARKUP
    page.locator("#chart-users .point").first.hover(force=True)
    assert page.locator("#chart-users .hovertext text").text_content() == f"{MARKUP}: 8.0%"
    assert page.locator("img, a:not([href^='#'])").count() == 0


def test_assessment_page_fits_phone_screen(open_report, tmp_path):
    path = write_report(
        make_assessment(),
        tmp_path / "r.html",
        source="home",
        names={"id-2": MARKUP},
        logins_per_week=600,
    )
    page = open_report(path)
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.locator(".findings li").inner_text() == f"{MARKUP}\nStill enrolling."
    assert " ".join(page.locator(".narrow tbody").inner_text().split()) == "600 12 6.0 to 24"
    assert page.get_by_text("There are no impostors.").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
