// The map: each enrolled user as a cloud with an outline, and attempts as points. It fills its element.
//
//   const map = new TypingMap(element, { onSelect({ kind: "point" | "cluster", id } or null) {} });
//   map.update({ clusters, impostors, points, trails, background, highlight, selected, words });
//
// Omitted fields keep their values, and the zoom is kept. map/schemas.py defines the shapes.
// There are two stacked Plotly charts, so that a login does not redraw the clouds. The upper one takes
// the gestures. The lower one follows them by a CSS transform, and is redrawn when they end.

import { attachStyledRoot, html, replaceContent } from "/assets/elements.js";
import { Chart } from "./chart.js";
import { buildAttemptFigure, listArrowPoints } from "./map_attempt_figure.js";
import { buildClusterFigure } from "./map_cluster_figure.js";
import { findTarget } from "./map_hit_test.js";
import { layOutLabels } from "./map_labels.js";
import { renderLegend } from "./map_legend.js";
import { Viewport, computeBounds } from "./map_viewport.js";

const MAX_PULSE_COUNT = 8;
// Keeps a framed point clear of the zoom buttons.
const FOCUS_MARGIN_PX = 50;
const PAN_STEP_PX = 40;
const ZOOM_STEP = 1.6;
const PAN_KEYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOM_KEYS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP, 0: 0 };

export class TypingMap {
  #scene = { clusters: new Map(), impostors: [], points: [], trails: [], background: null, highlight: null, selected: null, words: null };
  #wholeBounds = null;
  #zoomBounds = null;
  #zoomMarginPx = 0;
  #labels = [];
  #pulses = new Map();
  #clusterViewport = null;
  #isPointerDown = false;
  #isGestureActive = false;
  #abortController = new AbortController();

  #host = html("div", { class: "typing-map", style: "height: 100%" });
  #clusterLayer = html("div", { class: "clusters", "aria-hidden": "true" });
  #attemptLayer = html("div", { class: "attempts", tabindex: 0, role: "img" });
  #tooltip = html("div", { class: "tooltip", role: "tooltip", hidden: "" });
  #crowdedHint = html("span", { class: "hint quiet", hidden: "" }, "Zoom in for names");
  #legend = html("div", { class: "legend" });
  #fitButton = renderButton("Whole map", "Show the whole map", () => this.fit());
  #stage = html("div", { class: "stage" },
    this.#clusterLayer, this.#attemptLayer, this.#crowdedHint,
    html("div", { class: "controls" },
      this.#fitButton,
      renderButton("+", "Zoom in", () => this.#zoom(ZOOM_STEP)),
      renderButton("−", "Zoom out", () => this.#zoom(1 / ZOOM_STEP))),
    this.#tooltip);
  #clusterChart = new Chart(this.#clusterLayer, (theme, size) => this.#buildClusterFigure(theme, size));
  #attemptChart = new Chart(this.#attemptLayer, (theme) => this.#buildAttemptFigure(theme), {
    plotly_relayouting: (changes) => this.#followGesture(changes),
    plotly_relayout: (changes) => this.#endGesture(changes),
    plotly_click: ({ event }) => this.#select(this.#findTarget(event)),
  });
  #onSelect;

  constructor(element, { onSelect = () => {} } = {}) {
    this.#onSelect = onSelect;
    this.#host.map = this;
    attachStyledRoot(this.#host, "map.css", html("div", { class: "frame" }, this.#stage, this.#legend));
    element.append(this.#host);
    this.#addListeners();
  }

  /** Resolves when the changes are drawn. */
  update({ clusters, points, ...fields }) {
    const scene = this.#scene;
    const changes = Object.entries(fields).filter(([name, value]) => value !== undefined && value !== scene[name]);
    Object.assign(scene, Object.fromEntries(changes));
    const previousBounds = String(this.#wholeBounds);
    if (clusters) this.#setClusters(clusters);
    if (points) this.#setPoints(points);
    // The whole view only grows, so that it does not jump as points come and go.
    const positions = [...scene.points.map(({ x, y }) => [x, y]), ...scene.trails.flatMap(({ path }) => path), ...scene.impostors];
    this.#wholeBounds = computeBounds(positions, this.#wholeBounds);
    replaceContent(this.#legend, renderLegend(scene));
    const flaggedCount = scene.points.filter(({ kind }) => kind === "flagged").length;
    const userCount = [...scene.clusters.values()].filter(({ colour }) => !colour).length;
    this.#attemptLayer.ariaLabel = `Map of ${userCount} people and ${scene.points.length} attempts, ${flaggedCount} of them flagged`;
    const hasMoved = !this.#zoomBounds && String(this.#wholeBounds) !== previousBounds;
    return this.#draw(hasMoved || Boolean(clusters) || changes.some(([name]) => ["impostors", "background", "highlight"].includes(name)));
  }

  /** The bounds that the view is zoomed to, or null for the whole map. */
  get zoomBounds() {
    return this.#zoomBounds;
  }

  zoomTo(bounds, marginPx = 0) {
    this.#zoomBounds = bounds;
    this.#zoomMarginPx = marginPx;
    return this.#draw();
  }

  fit() {
    return this.zoomTo(null);
  }

  /** Zooms to the cluster `clusterId` and the point `pointId`, of which either may be absent. */
  focus(clusterId, pointId = null) {
    const cluster = this.#scene.clusters.get(clusterId);
    const positions = this.#scene.points.filter(({ id }) => id === pointId).map(({ x, y }) => [x, y]);
    if (!cluster) return this.fit();
    const [x0, y0, x1, y1] = computeBounds(positions, cluster.coreBounds);
    const padding = 0.3 * getExtent(cluster.coreBounds);
    return this.zoomTo([x0 - padding, y0 - padding, x1 + padding, y1 + padding], FOCUS_MARGIN_PX);
  }

  /** Returns where `position` is drawn, in pixels from the map's top left corner. */
  toPixel(position) {
    return this.#getViewport().toPixel(position);
  }

  destroy() {
    this.#abortController.abort();
    this.#clusterChart.destroy();
    this.#attemptChart.destroy();
    this.#host.remove();
  }

  #setClusters(clusters) {
    const previous = this.#scene.clusters;
    const entries = clusters.map((cluster, index) => {
      const cloud = cluster.cloud ?? [];
      const bounds = computeBounds([cluster.centre, ...cluster.polygons.flat(), ...cloud]);
      return [cluster.id, { ...cluster, cloud, hue: cluster.hue ?? index, bounds, coreBounds: computeBounds(cluster.polygons[0] ?? []) ?? bounds }];
    });
    const hasSameIds = previous.size === clusters.length && clusters.every(({ id }) => previous.has(id));
    const corners = entries.flatMap(([, { bounds }]) => [bounds.slice(0, 2), bounds.slice(2)]);
    this.#wholeBounds = computeBounds(corners, hasSameIds ? this.#wholeBounds : null);
    this.#scene.clusters = new Map(entries);
  }

  #setPoints(points) {
    const previousIds = new Set(this.#scene.points.map(({ id }) => id));
    this.#scene.points = points.map((point) => ({ fade: 0, ...point }));
    const isDimmed = (cluster) => cluster && cluster !== (this.#scene.highlight ?? cluster);
    const freshPoints = points.filter(({ id, fresh, cluster }) => fresh && !previousIds.has(id) && !isDimmed(cluster));
    // Many pulses at once would highlight nothing, and would keep the browser painting.
    if (this.#attemptChart.theme && this.#pulses.size + freshPoints.length <= MAX_PULSE_COUNT) {
      for (const point of freshPoints) this.#addPulse(point);
    }
  }

  #addPulse({ x, y, kind }) {
    const ring = this.#stage.appendChild(html("span", { class: `pulse ${kind}` }));
    this.#pulses.set(ring, [x, y]);
    setTimeout(() => {
      this.#pulses.delete(ring);
      ring.remove();
    }, kind === "flagged" ? 2400 : 700);
  }

  #getSize() {
    return { width: this.#stage.clientWidth, height: this.#stage.clientHeight };
  }

  #getWholeViewport() {
    return Viewport.fromBounds(this.#wholeBounds ?? [-1, -1, 1, 1], this.#getSize());
  }

  #getViewport() {
    return this.#zoomBounds ? Viewport.fromBounds(this.#zoomBounds, this.#getSize(), this.#zoomMarginPx) : this.#getWholeViewport();
  }

  #draw(includesClusters = true) {
    this.#fitButton.hidden = !this.#zoomBounds;
    return Promise.all([includesClusters && this.#clusterChart.draw(), this.#attemptChart.draw()]);
  }

  #buildClusterFigure(theme, size) {
    if (this.#isGestureActive) return null;
    this.#clusterViewport = this.#getViewport().resize(size);
    this.#clusterLayer.style.transform = "";
    return buildClusterFigure(this.#scene, this.#clusterViewport, theme);
  }

  #buildAttemptFigure(theme) {
    // A redraw would reset the axes that Plotly is dragging. One follows the gesture's end.
    if (this.#isPointerDown || this.#isGestureActive) return null;
    const [scene, viewport] = [this.#scene, this.#getViewport()];
    const priorityIds = [scene.highlight, ...listArrowPoints(scene).map(({ cluster }) => cluster).reverse()];
    const { labels, isCrowded } = layOutLabels([...scene.clusters.values()], priorityIds, listArrowPoints(scene), viewport, theme);
    this.#labels = labels;
    this.#crowdedHint.hidden = !isCrowded;
    this.#positionPulses(viewport);
    return buildAttemptFigure(scene, labels, viewport, theme);
  }

  #positionPulses(viewport) {
    for (const [ring, position] of this.#pulses) {
      const [left, top] = viewport.toPixel(position);
      Object.assign(ring.style, { left: `${left}px`, top: `${top}px` });
    }
  }

  /** Returns the view after Plotly's axis `changes`, which omit a limit that did not change. */
  #readViewport(changes) {
    const { bounds } = this.#getViewport();
    const keys = ["xaxis.range[0]", "yaxis.range[0]", "xaxis.range[1]", "yaxis.range[1]"];
    return Viewport.fromBounds(keys.map((key, index) => changes[key] ?? bounds[index]), this.#getSize(), 0);
  }

  #followGesture(changes) {
    this.#isGestureActive = this.#tooltip.hidden = true;
    const [viewport, drawn] = [this.#readViewport(changes), this.#clusterViewport];
    const [dx, dy] = [(drawn.x - viewport.x) * viewport.scale, (viewport.y - drawn.y) * viewport.scale];
    this.#clusterLayer.style.transform = `translate(${dx}px, ${dy}px) scale(${viewport.scale / drawn.scale})`;
    this.#positionPulses(viewport);
  }

  #endGesture(changes) {
    if (!this.#isGestureActive) return;
    this.#isGestureActive = false;
    const viewport = this.#readViewport(changes);
    const isPan = Math.abs(viewport.scale / this.#getViewport().scale - 1) < 1e-3;
    this.zoomTo((isPan ? viewport : viewport.zoom(1, this.#getWholeViewport()))?.bounds ?? null);
  }

  #zoom(factor) {
    this.zoomTo(this.#getViewport().zoom(factor, this.#getWholeViewport())?.bounds ?? null);
  }

  #addListeners() {
    const layer = this.#attemptLayer;
    layer.addEventListener("pointerdown", ({ button }) => {
      this.#isPointerDown = button === 0;
      layer.focus({ preventScroll: true, focusVisible: false });
    });
    for (const name of ["pointerup", "pointercancel"]) {
      addEventListener(name, () => {
        if (this.#isPointerDown) this.#draw(false);
        this.#isPointerDown = false;
      }, { signal: this.#abortController.signal });
    }
    layer.addEventListener("pointermove", (event) => this.#isPointerDown || this.#showTooltip(event));
    layer.addEventListener("pointerleave", () => (this.#tooltip.hidden = true));
    layer.addEventListener("wheel", (event) => {
      // With the whole map in view, the wheel scrolls the page down instead of zooming out.
      if (event.deltaY > 0 && !this.#zoomBounds && !this.#isGestureActive && !event.ctrlKey) event.stopPropagation();
    }, { capture: true, passive: true });
    layer.addEventListener("keydown", (event) => {
      const { key } = event;
      if (event.ctrlKey || event.metaKey) return;
      if (key in PAN_KEYS) this.zoomTo(this.#getViewport().pan(...PAN_KEYS[key].map((sign) => sign * PAN_STEP_PX)).bounds);
      else if (key in ZOOM_KEYS) this.#zoom(ZOOM_KEYS[key]);
      else if (key === "Escape") this.#select(null);
      else return;
      event.preventDefault();
    });
  }

  #getEventPixel({ clientX, clientY }) {
    const { left, top } = this.#stage.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  #findTarget(event) {
    return findTarget(this.#scene, this.#labels, this.#getViewport(), this.#getEventPixel(event));
  }

  #showTooltip(event) {
    const [tooltip, target] = [this.#tooltip, this.#findTarget(event)];
    this.#attemptLayer.classList.toggle("over-target", Boolean(target));
    tooltip.hidden = !target?.label;
    if (tooltip.hidden) return;
    tooltip.textContent = target.label;
    const [[x, y], { width, height }] = [this.#getEventPixel(event), this.#getSize()];
    const [left, top] = [Math.min(x + 14, width - tooltip.offsetWidth - 4), Math.min(y + 14, height - tooltip.offsetHeight - 4)];
    tooltip.style.translate = `${Math.max(left, 0)}px ${top}px`;
  }

  #select(target) {
    this.update({ selected: target?.kind === "point" ? target.id : null });
    this.#onSelect(target && { kind: target.kind, id: target.id });
  }
}

function renderButton(text, label, click) {
  return html("button", { type: "button", "aria-label": label, title: label, click }, text);
}

const getExtent = ([x0, y0, x1, y1]) => Math.max(x1 - x0, y1 - y0);
