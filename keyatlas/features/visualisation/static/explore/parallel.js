// Parallel coordinates: an axis for each timing, and a line for each attempt.
//
// They are line traces, because Plotly's `parcoords` needs WebGL.

import { formatCount, html } from "/assets/elements.js";
import { Chart } from "../chart.js";
import { escapeText, withAlpha } from "../chart_theme.js";
import { sortAscending, getQuantile } from "./sample.js";
import { buildLineTraces, toCoordinates } from "./traces.js";

const MIN_AXIS_SPACING_PX = 29;
const LOG_OFFSET_MS = 20;
const LABEL_OFFSET = 0.05;

export class ParallelCoordinates {
  element = html("div", { class: "chart", role: "img" });
  #state = null;
  #chart;

  /** A drag along an axis calls `onBrush(isInRange(row))`, and a click on one `onAxisClick(timing)`. */
  constructor({ onBrush, onAxisClick }) {
    // A drag along an axis has no width, so Plotly reports only its y range. The press gives the axis.
    let pressedTiming = 0;
    this.element.addEventListener("pointerdown", ({ clientX }) => {
      const { left, width } = this.element.getBoundingClientRect();
      pressedTiming = Math.floor(((clientX - left) / width) * this.#state.axisRanges.length);
    });
    this.#chart = new Chart(this.element, (theme) => this.#state && this.#buildFigure(theme), {
      plotly_click: () => onAxisClick(pressedTiming),
      plotly_selected: (event) => {
        if (!event?.range) return;
        const [low, high] = sortAscending(event.range.y);
        onBrush((row) => {
          const ms = this.#state.sample.attempts[row].timings_ms[pressedTiming];
          return ms !== null && this.#normalise(pressedTiming, ms) >= low && this.#normalise(pressedTiming, ms) <= high;
        });
      },
    });
  }

  /** Draws `listedRows` over a band from the 5th to the 95th percentile of `referenceRows`. */
  show({ sample, visibleRows, focusedRow, colourBy }, listedRows, referenceRows) {
    const computeQuantiles = (rows, levels) => sample.timings.map((_, timing) => {
      const sorted = sortAscending(sample.getTimingValues(timing, rows));
      return levels.map((level) => getQuantile(sorted, level) ?? 0);
    });
    this.#state = { sample, listedRows, focusedRow, colourBy, axisRanges: computeQuantiles(visibleRows, [0, 1]), band: computeQuantiles(referenceRows, [0.05, 0.95]) };
    this.element.style.minWidth = `${MIN_AXIS_SPACING_PX * (sample.timings.length + 1)}px`;
    this.#chart.draw().then(() => this.element.setAttribute("aria-label", `Parallel coordinates of ${formatCount(listedRows.length)} attempts`));
  }

  destroy() {
    this.#chart.destroy();
  }

  /** Returns 0 to 1 on a logarithmic scale, so that one long pause does not compress the other values. */
  #normalise(timing, ms) {
    const [low, high, value] = [...this.#state.axisRanges[timing], ms].map((each) => Math.log(each + LOG_OFFSET_MS));
    return Math.max(0, Math.min(1, (value - low) / (high - low || 1)));
  }

  #buildFigure(theme) {
    const { sample, listedRows, focusedRow, colourBy, axisRanges, band } = this.#state;
    const toPositions = (timingsMs) => timingsMs.flatMap((ms, timing) => (ms === null ? [] : [[timing, this.#normalise(timing, ms)]]));
    const buildLine = (row, colour) => ({ colour, positions: toPositions(sample.attempts[row].timings_ms) });
    const buildAxes = (timings, colour, width) => buildLineTraces(timings.map((timing) => ({ colour, positions: [[timing, 0], [timing, 1]] })), theme, { width });
    const buildFocusedLine = (colour, width) => buildLineTraces(focusedRow === null ? [] : [buildLine(focusedRow, colour)], theme, { width });
    const timings = [...axisRanges.keys()];
    const bandOutline = [...toPositions(band.map(([low]) => low)), ...toPositions(band.map(([, high]) => high)).reverse()];
    const opacity = Math.max(0.08, Math.min(0.7, 2.5 / Math.sqrt(listedRows.length)));
    return {
      data: [
        { ...toCoordinates(bandOutline), mode: "none", fill: "toself", fillcolor: withAlpha(theme.ink, 0.13), hoverinfo: "skip" },
        ...buildAxes(timings, "line", 1),
        ...buildAxes(timings.filter((timing) => timing === colourBy), "accent", 3),
        ...buildLineTraces(listedRows.map((row) => buildLine(row, sample.getColour(row))), theme, { opacity }),
        ...buildFocusedLine("card", 4.5),
        ...buildFocusedLine("ink", 2.2),
        {
          ...toCoordinates(timings.flatMap((timing) => [[timing, -LABEL_OFFSET], [timing, 1 + LABEL_OFFSET]])),
          mode: "text",
          text: axisRanges.flat().map(Math.round),
          textfont: { size: 11 },
          hoverinfo: "none",
        },
      ],
      layout: {
        xaxis: { range: [-0.5, timings.length - 0.5], showgrid: false, tickvals: timings, ticktext: sample.timings.map(({ label }) => escapeText(label)), tickangle: 0, tickfont: { color: theme.ink, size: 12, weight: 600 } },
        yaxis: { range: [-2 * LABEL_OFFSET, 1 + 2 * LABEL_OFFSET], visible: false },
        margin: { b: 22 },
        uirevision: false,
        selections: [],
        dragmode: "select",
        selectdirection: "v",
        clickanywhere: true,
      },
      config: { doubleClick: false },
    };
  }
}
