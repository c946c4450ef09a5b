// The Live page's Plotly figure of attempts and the flag rate over time.

import { VERDICTS } from "/assets/elements.js";
import { withAlpha } from "./chart_theme.js";
import { countScored, countVerdict } from "./live_figures.js";

// The flag rate is a moving average over this many steps, because a single step is noisy.
const RATE_WINDOW_STEPS = 6;
// From the foot of a bar upwards. The hatching distinguishes the verdicts without colour.
const PATTERNS = { flagged: "", uncertain: "/", unscored: ".", accepted: "" };

export function buildActivityFigure({ counts, step_s: stepS }, theme, { width }) {
  const x = counts.map(({ start }) => new Date(Date.parse(start) + 500 * stepS));
  const rates = counts.map((_, index) => {
    const steps = counts.slice(Math.max(0, index - RATE_WINDOW_STEPS + 1), index + 1);
    return countScored(steps) ? countVerdict(steps, "flagged") / countScored(steps) : null;
  });
  const bars = Object.entries(PATTERNS).map(([verdict, shape]) => ({
    type: "bar", name: VERDICTS[verdict], x, y: counts.map((step) => step[verdict] || null), width: 800 * stepS,
    showlegend: countVerdict(counts, verdict) > 0,
    marker: {
      color: withAlpha(theme[verdict], verdict === "accepted" ? 0.35 : 1), line: { width: 0 },
      pattern: { shape, fillmode: "overlay", fgcolor: theme.card, size: 5, solidity: 0.3 },
    },
  }));
  const rate = {
    type: "scatter", name: "Flag rate", mode: "lines+markers", x, y: rates, yaxis: "y2", showlegend: false,
    line: { color: theme.flagged, width: 2 }, marker: { size: 2 }, yhoverformat: ".1%",
  };
  const maxCount = Math.max(1, ...counts.map((step) => countScored([step]) + countVerdict([step], "unscored")));
  const maxRate = Math.ceil(Math.max(0.1, ...rates) * 10) / 10;
  const buildAxis = (domain, maximum, tickformat) => ({ domain, range: [0, 1.05 * maximum], tickvals: [0, maximum], tickformat, fixedrange: true, ticksuffix: " " });
  const buildTitle = (text, y) => ({ text, x: 0, y, xref: "paper", yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false, borderpad: 0 });
  const stepLabel = stepS < 60 ? `${stepS} s` : stepS === 60 ? "minute" : `${stepS / 60} min`;
  const em = theme.fontSizePx;
  const isNarrow = width < 32 * em;
  return {
    data: [...bars, rate],
    layout: {
      // A new span resets the zoom.
      uirevision: stepS,
      margin: { l: 2.6 * em, r: 0.5 * em, t: 1.1 * em, b: (isNarrow ? 4.4 : 1.4) * em },
      barmode: "stack", hovermode: "x", showlegend: true,
      legend: {
        orientation: "h", traceorder: "normal", itemclick: false, itemdoubleclick: false, yref: "container",
        ...(isNarrow ? { x: 0, y: 0, yanchor: "bottom" } : { x: 1, xanchor: "right", y: 1, yanchor: "top" }),
      },
      xaxis: { type: "date", showgrid: false, tickformat: "%H:%M", hoverformat: "%H:%M:%S", nticks: isNarrow ? 4 : 8 },
      yaxis: buildAxis([0, 0.52], maxCount, ",d"),
      yaxis2: buildAxis([0.72, 1], maxRate, ".0%"),
      annotations: [buildTitle("Flag rate", 1), buildTitle(`Attempts per ${stepLabel}`, 0.52)],
    },
  };
}
