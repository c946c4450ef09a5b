"""The report's charts, as Plotly figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from scipy.special import ndtri

from keyatlas.core.formatting import format_count, format_estimate, format_number
from keyatlas.features.training.report.chart_text import escape_plotly_text
from model.evaluation.results import DetCurve, Evaluation, MethodResult, TrendPoint

Chart = dict[str, Any]

# Okabe and Ito's colours, each with a dash of its own so that colour is not the only signal.
LINE_STYLES = (
    {"color": "#0072b2", "dash": "solid", "width": 3},
    {"color": "#d55e00", "dash": "dash"},
    {"color": "#009e73", "dash": "dot"},
    {"color": "#cc79a7", "dash": "dashdot"},
    {"color": "#555555", "dash": "14px,4px"},
)
DET_TICKS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 0.8)
IMPOSTOR_LABELS = {
    "practised": "Practised strangers",
    "novice": "Novice strangers",
    "insider": "Other enrolled users",
}
ENROLMENT_SERIES_LABELS = {"first": "Their first repetitions", "latest": "Their latest repetitions"}
PROFILE_LABELS = {"adaptive": "Learning profiles", "frozen": "Frozen profiles"}


def build_evaluation_charts(result: Evaluation, names: Mapping[str, str]) -> dict[str, Chart]:
    """Return the Plotly figures by element id, without those that have no data."""
    charts = {
        "det": _build_det_chart(_label_series(result.det, IMPOSTOR_LABELS)),
        "baselines": _build_method_chart(result.baselines),
        "encodings": _build_method_chart(result.encodings),
        "users": _build_user_chart(result, names),
        "size": _build_trend_chart(
            _label_series(result.by_enrolment_size, ENROLMENT_SERIES_LABELS), "Repetitions", "log"
        ),
        "sitting": _build_trend_chart(
            _label_series(result.by_sitting, PROFILE_LABELS), "Sitting", "linear"
        ),
    }
    return {name: chart for name, chart in charts.items() if chart["data"]}


def _label_series(series: Mapping[str, Any], labels: Mapping[str, str]) -> dict[str, Any]:
    return {label: series[name] for name, label in labels.items() if name in series}


def _build_chart(traces: list[Chart], x_axis: Chart, y_axis: Chart) -> Chart:
    axis = {"gridcolor": "#e6e9ee", "zeroline": False, "automargin": True, "fixedrange": True}
    layout = {
        "xaxis": axis | x_axis,
        "yaxis": axis | y_axis,
        "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1c2430"},
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "margin": {"l": 60, "r": 20, "t": 20, "b": 50},
    }
    return {"data": traces, "layout": layout}


def _build_axis_title(text: str) -> Chart:
    return {"title": {"text": text, "standoff": 12}}


def _build_method_chart(methods: Sequence[MethodResult]) -> Chart:
    return _build_det_chart({method.name: method.det for method in methods})


def _build_det_chart(curves: Mapping[str, DetCurve]) -> Chart:
    """Return DET curves on probit axes. Rates of 0 and 1 are infinite there, and are omitted."""
    traces = []
    for (name, curve), line in zip(curves.items(), LINE_STYLES, strict=False):
        points = [point for point in zip(curve.fmr, curve.fnmr, strict=True) if 0 < point[1] < 1]
        if points:
            x, y = ndtri(points).T.tolist()
            hover = [
                f"FMR {format_number(fmr)}, FNMR {format_number(fnmr)}" for fmr, fnmr in points
            ]
            style = {"name": name, "mode": "lines", "line": line, "showlegend": True}
            traces.append(style | {"x": x, "y": y, "hovertext": hover, "hoverinfo": "text"})
    ticks = {
        "tickvals": ndtri(DET_TICKS).tolist(),
        "ticktext": [f"{100 * tick:g}%" for tick in DET_TICKS],
    }
    x_title, y_title = (
        _build_axis_title("Impostors accepted (FMR)"),
        _build_axis_title("Owners not accepted (FNMR)"),
    )
    return _build_chart(traces, ticks | x_title, ticks | y_title)


def _build_trend_chart(
    series: Mapping[str, Sequence[TrendPoint]], x_title: str, scale: str
) -> Chart:
    traces = [
        {
            "name": name,
            "mode": "lines+markers",
            "line": line,
            "x": [point.at for point in points],
            "y": [point.eer.value for point in points],
            "error_y": _build_error_bars(points),
            "hovertext": [
                f"{format_estimate(point.eer)}, {format_count(point.people, 'person', 'people')}"
                for point in points
            ],
            "hoverinfo": "text",
        }
        for (name, points), line in zip(series.items(), LINE_STYLES, strict=False)
    ]
    tick_values = sorted({point.at for points in series.values() for point in points})
    y = {"tickformat": ".1~%", "rangemode": "tozero"} | _build_axis_title("Equal error rate")
    return _build_chart(
        traces, {"type": scale, "tickvals": tick_values} | _build_axis_title(x_title), y
    )


def _build_error_bars(points: Sequence[TrendPoint]) -> Chart:
    rates = [point.eer for point in points]
    return {
        "array": [None if rate.high is None else rate.high - rate.value for rate in rates],
        "arrayminus": [None if rate.low is None else rate.value - rate.low for rate in rates],
        "thickness": 1,
    }


def _build_user_chart(result: Evaluation, names: Mapping[str, str]) -> Chart:
    """Return a bar per user, by descending EER, with the name as hover text."""
    rates = [user.figures["eer_practised"] for user in result.users]
    bars = {
        "type": "bar",
        "x": list(range(1, len(rates) + 1)),
        "y": rates,
        "marker": {"color": LINE_STYLES[0]["color"]},
        "hovertext": [
            escape_plotly_text(f"{names.get(user.person, user.person)}: {format_number(rate)}")
            for user, rate in zip(result.users, rates, strict=True)
        ],
        "hoverinfo": "text",
    }
    x = {"showticklabels": False, "showgrid": False} | _build_axis_title("Users, worst first")
    y = {"tickformat": ".1~%", "rangemode": "tozero"} | _build_axis_title("Equal error rate")
    return _build_chart([bars], x, y)
