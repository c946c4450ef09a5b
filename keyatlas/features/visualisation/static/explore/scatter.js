// A scatter plot in one, two or three dimensions, which keeps its zoom when its data changes.
//
// Three dimensions are rotated and drawn as two: Plotly's `scatter3d` has no lasso, and needs WebGL.

import { html } from "/assets/elements.js";
import { Chart } from "../chart.js";
import { VERDICT_SYMBOLS, escapeText } from "../chart_theme.js";
import { resolveColour } from "./colours.js";
import { renderButton, renderSlider } from "./controls.js";
import { getMedian } from "./sample.js";
import { buildLineTraces, toCoordinates } from "./traces.js";
import { Viewport } from "./viewport.js";

const HOVER_DISTANCE_PX = 10;
const MAX_LABEL_LENGTH = 20;
const LABEL_CHARACTER_WIDTH_PX = 7;
const LABEL_HEIGHT_PX = 16;
const ZOOM_FACTOR = 1.6;
const GOLDEN_RATIO_CONJUGATE = 0.618034;
const KEY_OFFSETS_PX = { ArrowLeft: [-40, 0], ArrowRight: [40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] };
const SYMBOLS = { ...VERDICT_SYMBOLS, enrolment: "circle", accepted: "circle-open" };
const DIAMETERS_PX = { enrolment: 5, accepted: 6, unscored: 6, uncertain: 9, flagged: 8 };
const Z_INDICES = { enrolment: 0, accepted: 1, unscored: 2, uncertain: 2, flagged: 3 };

export class ScatterPlot {
  #state = { positions: [], markers: [], focusedIndex: -1, neighbourIndices: [], dragMode: "pan", buildBackground: () => [] };
  #viewport = new Viewport();
  #anglesDegrees = [35, 25];
  #isShiftPressed = false;
  #chart;
  #plotElement = html("div", { class: "chart", role: "img", tabindex: 0 });
  #rotationControls = html("div", { class: "rotation", hidden: "" }, ["Turn", "Tilt"].map((label, axis) =>
    renderSlider({ label, min: -180, max: 180, step: 5, isLive: true }, this.#anglesDegrees[axis], (degrees) => {
      this.#anglesDegrees[axis] = degrees;
      this.#chart.draw();
    })));

  /** Calls `onLasso(indices, isAdditive)`, and `onClick(index)` with -1 for empty space. */
  constructor({ onLasso, onClick } = {}) {
    const listMarkerIndices = ({ points }) => points.filter(({ data }) => data.name === "markers").map(({ customdata }) => customdata);
    this.#chart = new Chart(this.#plotElement, (theme, size) => this.#buildFigure(theme, size), {
      plotly_selected: (event) => event?.lassoPoints && onLasso?.(listMarkerIndices(event), this.#isShiftPressed),
      plotly_click: (event) => onClick?.(listMarkerIndices(event)[0] ?? -1),
      plotly_relayout: (changes) => {
        if ("xaxis.range[0]" in changes) this.#viewport.setCentre(["x", "y"].map((axis) => (changes[`${axis}axis.range[0]`] + changes[`${axis}axis.range[1]`]) / 2));
      },
    });
    const renderZoomButton = (text, label, factor) => renderButton(text, () => this.#zoomBy(factor), { "aria-label": label, title: label });
    this.element = html("div", { class: "scatter" }, this.#plotElement, this.#rotationControls,
      html("div", { class: "zoom" }, renderZoomButton("+", "Zoom in", ZOOM_FACTOR), renderZoomButton("−", "Zoom out", 1 / ZOOM_FACTOR)));
    this.#addListeners();
  }

  /** Resets the zoom so that all of `positions` are visible. */
  fitView(positions, paddingPx) {
    const is3d = positions[0].length === 3;
    // In three dimensions, fit the bounding sphere, so that rotation does not change the scale.
    const radius = Math.max(...positions.map((position) => Math.hypot(...position)));
    this.#viewport.fitPositions(is3d ? [[-radius, -radius], [radius, radius]] : this.#projectToPlane(positions), paddingPx);
    this.#rotationControls.hidden = !is3d;
  }

  /**
   * Redraws with `changes` to the state, and with `label` as the accessible name.
   *
   * A marker is { kind, colour, scale, tooltip, isDimmed?, isBoxed?, group? }, and each group is labelled.
   * `buildBackground(theme)` returns the traces under the markers.
   */
  update(changes, label) {
    Object.assign(this.#state, changes);
    this.#chart.draw().then(() => this.#plotElement.setAttribute("aria-label", label));
  }

  destroy() {
    this.#chart.destroy();
  }

  #buildFigure(theme, size) {
    const { markers, focusedIndex, neighbourIndices, dragMode, buildBackground } = this.#state;
    const positions = this.#projectToPlane(this.#state.positions);
    if (!positions.length) return null;
    this.#viewport.size = size;
    const buildOutlineTrace = (indices, symbol, diameterPx, width) => ({
      ...toCoordinates(indices.map((index) => positions[index])),
      mode: "markers",
      hoverinfo: "skip",
      marker: { symbol, size: diameterPx, color: theme.ink, line: { width } },
    });
    const neighbourLines = neighbourIndices.map((index) => ({ colour: "ink", positions: [positions[focusedIndex], positions[index]] }));
    const [xaxis, yaxis] = this.#viewport.ranges.map((range) => ({ range, visible: false }));
    return {
      data: [
        ...buildBackground(theme),
        ...buildLineTraces(neighbourLines, theme, { opacity: 0.45 }),
        this.#buildMarkerTrace(positions, theme),
        buildOutlineTrace([...markers.keys()].filter((index) => markers[index].isBoxed), "square-open", 13, 1.2),
        buildOutlineTrace(focusedIndex < 0 ? [] : [focusedIndex], "circle-open", 26, 2.5),
        this.#buildLabelTrace(positions, theme),
      ],
      // The viewport and the page own the zoom and the selection, so Plotly must not restore its own.
      layout: { xaxis, yaxis, uirevision: false, selections: [], dragmode: dragMode, hovermode: "closest", hoverdistance: HOVER_DISTANCE_PX, clickanywhere: true },
      config: { doubleClick: false },
    };
  }

  #buildMarkerTrace(positions, theme) {
    const { markers, focusedIndex } = this.#state;
    const getZIndex = (index) => (markers[index].isDimmed ? 0 : 10) + Z_INDICES[markers[index].kind] + markers[index].scale;
    const indices = [...markers.keys()].sort((a, b) => getZIndex(a) - getZIndex(b));
    const sorted = indices.map((index) => (index === focusedIndex ? { ...markers[index], scale: 1.7, isDimmed: false } : markers[index]));
    return {
      ...toCoordinates(indices.map((index) => positions[index])),
      name: "markers",
      mode: "markers",
      customdata: indices,
      hovertext: sorted.map(({ tooltip }) => tooltip.map(escapeText).join("<br>")),
      hoverinfo: "text",
      marker: {
        symbol: sorted.map(({ kind }) => SYMBOLS[kind]),
        size: sorted.map(({ kind, scale }) => DIAMETERS_PX[kind] * scale),
        color: sorted.map(({ colour }) => resolveColour(colour, theme)),
        opacity: sorted.map(({ isDimmed }) => (isDimmed ? 0.22 : 0.9)),
        line: { color: theme.card, width: sorted.map(({ kind }) => (kind === "enrolment" ? 0 : SYMBOLS[kind].endsWith("open") ? 1.4 : 0.6)) },
      },
    };
  }

  /** Labels each group at its median, largest group first. A label that would overlap is omitted. */
  #buildLabelTrace(positions, theme) {
    const { markers, focusedIndex } = this.#state;
    const { unitsPerPx } = this.#viewport;
    const height = LABEL_HEIGHT_PX * unitsPerPx;
    const boxes = focusedIndex < 0 ? [] : [{ position: positions[focusedIndex], width: 2 * height, text: "" }];
    const groups = Map.groupBy([...markers.keys()].filter((index) => markers[index].group), (index) => markers[index].group);
    for (const [name, members] of [...groups].sort(([, a], [, b]) => b.length - a.length)) {
      const characters = [...name];
      const text = characters.length > MAX_LABEL_LENGTH ? `${characters.slice(0, MAX_LABEL_LENGTH - 1).join("")}…` : name;
      const [x, medianY] = [0, 1].map((axis) => getMedian(members.map((index) => positions[index][axis])));
      const width = (text.length + 1) * LABEL_CHARACTER_WIDTH_PX * unitsPerPx;
      const isFree = (y) => boxes.every((box) => Math.abs(box.position[0] - x) > (width + box.width) / 2 || Math.abs(box.position[1] - y) > 0.9 * height);
      const y = [medianY, medianY + height, medianY - height].find(isFree);
      if (y !== undefined) boxes.push({ position: [x, y], width, text });
    }
    return {
      ...toCoordinates(boxes.map(({ position }) => position)),
      mode: "text",
      hoverinfo: "skip",
      text: boxes.map(({ text }) => escapeText(text)),
      textfont: { color: theme.ink, size: 12, weight: 600, shadow: Array(4).fill(`0 0 2px ${theme.card}`).join() },
    };
  }

  /** Returns [x, y] positions. One dimension gets vertical jitter, so that its points do not overlap. */
  #projectToPlane(positions) {
    const [yaw, pitch] = this.#anglesDegrees.map((degrees) => (degrees * Math.PI) / 180);
    return positions.map(([x, y, z], index) => {
      if (y === undefined) return [x, (index * GOLDEN_RATIO_CONJUGATE) % 1];
      if (z === undefined) return [x, y];
      const depth = z * Math.cos(yaw) - x * Math.sin(yaw);
      return [x * Math.cos(yaw) + z * Math.sin(yaw), y * Math.cos(pitch) - depth * Math.sin(pitch)];
    });
  }

  #zoomBy(factor, anchor = this.#projectToPlane(this.#state.positions)[this.#state.focusedIndex]) {
    this.#viewport.zoomBy(factor, anchor);
    this.#chart.draw();
  }

  #addListeners() {
    const element = this.#plotElement;
    element.addEventListener("pointerdown", (event) => (this.#isShiftPressed = event.shiftKey));
    // Without a modifier key the wheel scrolls the page.
    element.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const { left, bottom } = element.getBoundingClientRect();
      const { ranges, unitsPerPx } = this.#viewport;
      const anchor = [event.clientX - left, bottom - event.clientY].map((offsetPx, axis) => ranges[axis][0] + offsetPx * unitsPerPx);
      this.#zoomBy(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), anchor);
    }, { passive: false });
    element.addEventListener("keydown", (event) => {
      if (!(event.key in KEY_OFFSETS_PX)) return;
      event.preventDefault();
      this.#viewport.panBy(KEY_OFFSETS_PX[event.key]);
      this.#chart.draw();
    });
  }
}
