from dataclasses import replace

import pytest

from keyatlas.features.training.report.writer import write_report
from model.evaluation import paper
from model.evaluation.errors import InsufficientDataError
from model.evaluation.options import EvaluationOptions
from tests.keyatlas.features.training.report.results import MARKUP, make_evaluation
from tests.model.evaluation.data import TINY_EFFORT, simulate_enrolment

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reproduction():
    """The result on three simulated users, and the reported progress fractions."""
    split = paper.make_closed_set_split(simulate_enrolment([50, 50, 50, 3]))
    options, fractions = EvaluationOptions(effort=TINY_EFFORT), []
    with pytest.MonkeyPatch.context() as monkeypatch:
        # UMAP takes a minute to compile.
        monkeypatch.setattr(paper, "REPORTED_METHODS", ("PCA", "LLE", "t-SNE"))
        result = paper.reproduce_paper(split, options, lambda _, done: fractions.append(done))
    return result, fractions


def test_reproduce_paper_samples_test_rows_of_enrolled_users(reproduction):
    result, _ = reproduction
    assert (result.people, result.sample, len(result.one_user)) == (3, 75, 3)
    assert [len(group.split()) for group in result.one_user[0].dots] == [50, 25]


def test_reproduce_paper_reports_increasing_progress(reproduction):
    _, fractions = reproduction
    assert fractions == sorted(fractions)


def test_reproduce_paper_separates_embeddings_better_than_timings(reproduction):
    rows = {row.label: row for row in reproduction[0].comparisons}
    assert rows[paper.EMBEDDINGS].held_out > rows[paper.RAW].held_out


def render_paper_section(result, directory):
    evaluation = replace(make_evaluation(), paper=result)
    path = write_report(evaluation, directory / "report.html", source="typists", simulated=True)
    return path.read_text("utf-8")


def test_write_report_shows_measured_and_published_silhouettes(reproduction, tmp_path):
    result, _ = reproduction
    [map_row] = [row for row in result.comparisons if row.label == paper.MAP]
    page = render_paper_section(result, tmp_path)
    for text in ("0.064", "0.690", "Embeddings, LLE", f"{map_row.held_out:.3f}"):
        assert text in page


def test_write_report_escapes_panel_titles(reproduction, tmp_path):
    result, _ = reproduction
    result = replace(result, one_user=(replace(result.one_user[0], title=MARKUP),))
    assert MARKUP not in render_paper_section(result, tmp_path)


def test_make_closed_set_split_rejects_single_user():
    with pytest.raises(InsufficientDataError, match="two people"):
        paper.make_closed_set_split(simulate_enrolment([50, 3]))
