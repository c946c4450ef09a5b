"""The map as a Plotly figure."""

from collections.abc import Mapping
from html import escape
from itertools import cycle

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import qualitative

from model.mapping.outline import Outline

MAX_LABEL_COUNT = 100
# The colour and symbol of each verdict, in drawing order.
_MARKERS = {
    "unscored": ("#6b7487", "square-open"),
    "accepted": ("#12805c", "circle"),
    "uncertain": ("#a86400", "triangle-up"),
    "flagged": ("#d3212d", "x"),
}


def build_map_figure(outlines: Mapping[str, Outline], probes: pd.DataFrame | None) -> go.Figure:
    """Return the map of `outlines`, which is keyed by user name.

    `probes` has the columns `user`, `verdict`, `risk`, `x` and `y`. It gives one trace for each
    verdict, named after it.
    """
    traces = [
        trace
        for (name, outline), colour in zip(outlines.items(), cycle(qualitative.Safe))
        for trace in _build_user_traces(name, outline, colour)
    ]
    if probes is not None:
        traces += [
            _build_probe_trace(verdict, rows)
            for verdict in _MARKERS
            if len(rows := probes[probes["verdict"] == verdict])
        ]
    labels = [
        {
            "text": _escape_markup(name),
            "x": float(outline.centre[0]),
            "y": float(outline.polygons[0][:, 1].max()),
            "yanchor": "bottom",
            "showarrow": False,
            "font": {"size": 10},
        }
        for name, outline in outlines.items()
    ]
    layout = {
        "template": "plotly_white",
        "annotations": labels if len(labels) <= MAX_LABEL_COUNT else [],
        "xaxis": {"visible": False},
        "yaxis": {"visible": False, "scaleanchor": "x"},
        "legend": {"title": {"text": "Verdict"}},
        "margin": dict.fromkeys("lrtb", 20),
    }
    return go.Figure(traces, layout)


def _build_user_traces(name: str, outline: Outline, colour: str) -> list[go.Scatter]:
    # A NaN row separates the closed rings.
    rings = np.vstack([[*ring, ring[0], (np.nan, np.nan)] for ring in outline.polygons])
    shared = {"name": _escape_markup(name), "showlegend": False}
    return [
        go.Scatter(
            x=rings[:, 0],
            y=rings[:, 1],
            mode="lines",
            line={"color": colour, "width": 1},
            hoverinfo="skip",
            **shared,
        ),
        go.Scatter(
            x=outline.cloud[:, 0],
            y=outline.cloud[:, 1],
            mode="markers",
            marker={"color": colour, "size": 3, "opacity": 0.5},
            hoverinfo="name",
            **shared,
        ),
    ]


def _build_probe_trace(verdict: str, rows: pd.DataFrame) -> go.Scatter:
    colour, symbol = _MARKERS[verdict]
    descriptions = [
        f"Claims {_escape_markup(user)}: {verdict}"
        + ("" if np.isnan(risk) else f", risk {risk:.0f}")
        for user, risk in zip(rows["user"], rows["risk"], strict=True)
    ]
    return go.Scatter(
        x=rows["x"],
        y=rows["y"],
        name=verdict,
        mode="markers",
        marker={"color": colour, "symbol": symbol, "size": 7},
        hovertext=descriptions,
        hoverinfo="text",
        showlegend=True,
    )


def _escape_markup(text: str) -> str:
    """Return `text` escaped, because Plotly renders tags and links in labels."""
    return escape(text, quote=False)
