// The Plotly figures of an attempt: its timings against the user's, and its GADF images.

import { escapeText, withAlpha } from "./chart_theme.js";

// The axis is logarithmic in the time plus this offset, so that a long pause does not flatten the rest.
const LOG_OFFSET_MS = 20;
const TICKS_MS = [0, 25, 50, 100, 200, 400, 800, 1600, 3200, 6400];
const GADF_COLOURS = { negative: "#2678dc", positive: "#eb7814" };

const toLogScale = (ms) => Math.log(ms + LOG_OFFSET_MS);

/** Returns the figure of `timings`, which are all holds or all gaps. */
export function buildTimingFigure(timings, theme) {
  const listValues = (field, members = timings) => members.map((timing) => toLogScale(timing[field]));
  const listIndices = (members) => members.map((timing) => timings.indexOf(timing));
  const x = listIndices(timings);
  const outliers = timings.filter(({ off }) => off);
  const [lows, highs, typed] = [listValues("low_ms"), listValues("high_ms"), listValues("ms")];
  const [minimum, maximum] = [Math.min(...lows, ...typed), Math.max(...highs, ...typed)];
  const padding = 0.3 * (maximum - minimum || 1);
  const range = [minimum - padding, maximum + padding];
  const ticksMs = TICKS_MS.filter((ms) => toLogScale(ms) > range[0] && toLogScale(ms) < range[1]);
  const shownTicksMs = ticksMs.filter((_, index) => ticksMs.length <= 4 || index % 2 === 0);
  const data = [
    {
      type: "bar", name: "usual", x, base: lows, y: highs.map((high, index) => high - lows[index]), width: 0.42,
      marker: { color: withAlpha(theme.accent, 0.3), line: { width: 0 }, cornerradius: 3 },
    },
    { name: "median", mode: "markers", x, y: listValues("usual_ms"), marker: { symbol: "line-ew", size: 8, line: { color: theme.accent, width: 2 } } },
    {
      name: "deviation", mode: "lines", line: { color: theme.flagged, width: 1.5 },
      x: listIndices(outliers).flatMap((index) => [index, index, null]),
      y: outliers.flatMap((timing) => [toLogScale(timing.usual_ms), toLogScale(timing.ms), null]),
    },
    {
      name: "typed", mode: "markers+text", x, y: typed, hoverinfo: "text", cliponaxis: false,
      text: timings.map(({ off, ms }) => (off ? String(Math.round(ms)) : "")),
      textposition: timings.map(({ ms, usual_ms: usualMs }) => (ms > usualMs ? "top center" : "bottom center")),
      textfont: { color: theme.flagged, weight: 700 },
      hovertext: timings.map(({ name, ms, low_ms: lowMs, high_ms: highMs }) =>
        `${escapeText(name)}: ${Math.round(ms)} ms<br>usually ${Math.round(lowMs)} to ${Math.round(highMs)} ms`),
      marker: {
        symbol: timings.map(({ off }) => (off ? "diamond" : "circle")),
        color: timings.map(({ off }) => (off ? theme.flagged : theme.ink)),
        size: timings.map(({ off }) => (off ? 9 : 7)), opacity: 1, line: { width: 0 },
      },
    },
  ];
  return {
    data: data.map((trace) => ({ type: "scatter", hoverinfo: "skip", ...trace })),
    layout: {
      margin: { l: 32, r: 2, t: 2, b: 20 },
      hovermode: "x",
      xaxis: {
        range: [-0.6, timings.length - 0.4], fixedrange: true, showgrid: false, automargin: true,
        tickvals: x, ticktext: timings.map(({ label }) => escapeText(label)), tickfont: { color: theme.ink },
      },
      yaxis: { range, fixedrange: true, tickvals: shownTicksMs.map(toLogScale), ticktext: shownTicksMs.map((ms) => `${ms} `) },
    },
  };
}

/** Returns the heat map of `rows`, whose values are from -1 to 1. */
export function buildGadfFigure(rows, theme) {
  const colorscale = [[0, GADF_COLOURS.negative], [0.5, theme.card], [1, GADF_COLOURS.positive]];
  return {
    data: [{ type: "heatmap", z: rows, zmin: -1, zmax: 1, colorscale, showscale: false }],
    layout: { xaxis: { visible: false }, yaxis: { visible: false, autorange: "reversed" } },
    config: { staticPlot: true },
  };
}
