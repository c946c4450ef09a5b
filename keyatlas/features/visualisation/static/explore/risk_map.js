// One user's risk as a dense map, with contours at the thresholds and a path of logins.

import { VERDICTS, formatFullTime, html, replaceContent } from "/assets/elements.js";
import { Chart } from "../chart.js";
import { VERDICT_SYMBOLS, withAlpha } from "../chart_theme.js";
import { formatQuantity, renderUserName } from "./controls.js";
import { JobView } from "./job_view.js";
import { ScatterPlot } from "./scatter.js";
import { buildFixedAxis, toCoordinates } from "./traces.js";

const listThresholds = (map) => [
  { risk: map.accept_up_to, colour: "accepted", dash: "solid", label: "Accepted up to" },
  { risk: map.flag_above, colour: "flagged", dash: "dash", label: "Flagged above" },
];

export class RiskMapView {
  #job = new JobView();
  #charts = [];
  element = html("div", { class: "stack tall" }, this.#job.element);

  /** `focusedSeq` is the attempt to ring, if it is on the path. */
  constructor({ path }, focusedSeq) {
    this.#job.poll("explore/risk-maps", { user: path.user, attempts: path.attempts }, (map) => this.#render(path, map, focusedSeq));
  }

  destroy() {
    this.#job.stop();
    for (const chart of this.#charts) chart.destroy();
  }

  #render({ user, description }, map, focusedSeq) {
    const { path, path_risks: risks } = map;
    const scatter = new ScatterPlot();
    const markers = [
      ...path.map((attempt, index) => ({ kind: attempt.kind, colour: attempt.kind, scale: 1.5, tooltip: describeAttempt(map, index) })),
      ...map.genuine_positions.map(() => ({ kind: "enrolment", colour: "accent", scale: 0.9, group: user, tooltip: ["In the profile"] })),
    ];
    scatter.fitView([0, -1].map((index) => [map.x.at(index), map.y.at(index)]), 0);
    scatter.update({
      positions: [...map.path_positions, ...map.genuine_positions],
      markers,
      focusedIndex: path.findIndex(({ seq }) => seq === focusedSeq),
      buildBackground: (theme) => buildMapTraces(map, theme),
    }, `Risk map with a path of ${formatQuantity(path.length, "attempt")}`);
    const sequence = html("div", { class: "chart", role: "img", "aria-label": `Risk by attempt: ${risks.map(Math.round).join(", ")}` });
    this.#charts = [scatter, new Chart(sequence, (theme) => buildSequenceFigure(map, theme))];
    const legend = listThresholds(map).map(({ risk, colour, dash, label }) =>
      [html("i", { class: `contour-key ${colour} ${dash}` }), `${label} ${Math.round(risk)}`]);
    const renderPanel = (header, plot) => html("section", { class: "panel" }, html("header", {}, header), html("div", { class: "plot-area" }, plot));
    replaceContent(this.element,
      html("p", { class: "notice" }, describePath(risks, description)),
      html("div", { class: path.length ? "panels uneven" : null },
        renderPanel([html("h3", {}, "Risk of typing as ", renderUserName(user)), html("span", { class: "colour-key quiet" }, legend)], scatter.element),
        path.length > 0 && renderPanel(html("h3", {}, "Risk by attempt"), sequence)),
      html("p", { class: "quiet" }, "Each position stands for one way of typing, which the current profile has scored. The map is a surface through these attempts, ",
        "and shows nothing of typing that lies off it. A symbol is the verdict given at the time, which also weighed earlier attempts."));
  }
}

function describePath(risks, description) {
  if (!risks.length) return "There is no scored login to draw as a path.";
  const [first, last, lowest] = [risks[0], risks.at(-1), Math.min(...risks)].map(Math.round);
  const trend = risks.length === 1 ? `Its risk is ${first}.` : `The risk goes from ${first} to ${last}, and is ${lowest} at its lowest.`;
  return `The path shows the ${description} (${risks.length} drawn). ${trend}`;
}

function describeAttempt({ path, path_risks: risks }, index) {
  const { kind, seq, score, received_at: receivedAt } = path[index];
  return [`${index + 1}. ${VERDICTS[kind] ?? "Enrolment"} attempt ${seq}`, formatFullTime(receivedAt), `Risk ${risks[index]} now${score === null ? "" : `, ${score.toFixed(1)} then`}`];
}

function buildMapTraces(map, theme) {
  const field = { x: map.x, y: map.y, z: map.risks, showscale: false };
  const [accept, flag] = listThresholds(map).map(({ risk }) => risk / 100);
  const stops = [[0, theme.accepted, 0.45], [accept, theme.accepted, 0.12], [accept, theme.uncertain, 0.2], [flag, theme.uncertain, 0.2], [flag, theme.flagged, 0.08], [1, theme.flagged, 0.4]];
  const lastIndex = map.path.length - 1;
  return [
    { ...field, type: "heatmap", zmin: 0, zmax: 100, zsmooth: "best", colorscale: stops.map(([level, colour, opacity]) => [level, withAlpha(colour, opacity)]), hovertemplate: "Risk %{z:.0f}<extra></extra>" },
    ...listThresholds(map).map(({ risk, colour, dash }) =>
      ({ ...field, type: "contour", hoverinfo: "skip", contours: { start: risk, end: risk, size: 1, coloring: "none" }, line: { color: theme[colour], width: 2, dash } })),
    {
      ...toCoordinates(map.path_positions),
      mode: "lines+markers+text",
      hoverinfo: "skip",
      line: { color: withAlpha(theme.ink, 0.45), width: 1.3 },
      marker: { size: 14, opacity: 0 },
      text: map.path.map((_, index) => (index === 0 ? "first" : index === lastIndex ? "last" : index + 1)),
      textposition: "top center",
      textfont: { color: theme.ink },
    },
  ];
}

function buildSequenceFigure(map, theme) {
  const { path, path_risks: risks } = map;
  return {
    data: [{
      x: path.map((_, index) => index + 1),
      y: risks,
      mode: "lines+markers",
      line: { color: theme.quiet, width: 1.3 },
      marker: { size: 10, symbol: path.map(({ kind }) => VERDICT_SYMBOLS[kind]), color: path.map(({ kind }) => theme[kind]) },
      hovertext: path.map((_, index) => describeAttempt(map, index).join("<br>")),
      hoverinfo: "text",
    }],
    layout: {
      xaxis: buildFixedAxis("Attempt, in order", { range: [0.5, path.length + 0.5], dtick: Math.ceil(path.length / 10), showgrid: false }),
      yaxis: buildFixedAxis("Risk", { range: [0, 103] }),
      shapes: listThresholds(map).map(({ risk, colour, dash }) =>
        ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: risk, y1: risk, layer: "below", line: { color: theme[colour], width: 2, dash } })),
      margin: { l: 52, r: 14, t: 10, b: 44 },
    },
  };
}
