"""Rendering of an evaluation or assessment as a self-contained HTML page."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from keyatlas.core import formatting
from keyatlas.features.training.report.charts import build_evaluation_charts
from keyatlas.features.training.report.findings import compare_with_keyatlas, iter_findings
from keyatlas.features.training.report.metric_labels import METRIC_TABLES
from model.evaluation.assessment import Assessment
from model.evaluation.results import Evaluation

EXAMPLE_LOGINS_PER_WEEK = (100, 1000, 10_000)

_TEMPLATES = Environment(
    loader=PackageLoader("keyatlas.features.training.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    number=formatting.format_number,
    interval=formatting.format_interval,
    with_interval=formatting.format_estimate,
    asked_rate=formatting.format_target_rate,
    counted=formatting.format_count,
    compare_with_keyatlas=compare_with_keyatlas,
)


def render_report(
    result: Evaluation | Assessment,
    *,
    source: str,
    simulated: bool,
    names: Mapping[str, str],
    logins_per_week: float | None,
) -> str:
    """Return the report's HTML. The arguments are as for `write_report`."""
    variables = {"result": result, "source": source, "simulated": simulated, "names": names}
    if isinstance(result, Assessment):
        return _TEMPLATES.get_template("assessment.html").render(
            variables, login_rates=[logins_per_week] if logins_per_week else EXAMPLE_LOGINS_PER_WEEK
        )
    return _TEMPLATES.get_template("evaluation.html").render(
        variables,
        tables=METRIC_TABLES,
        findings=list(iter_findings(result)),
        charts=build_evaluation_charts(result, names),
        plotly_js=get_plotlyjs(),
    )
