// One projection panel: its settings, job progress, scatter plot and quality metrics.

import { VERDICTS, formatCount, html, replaceContent } from "/assets/elements.js";
import { buildColourScale, getColourValues } from "./colouring.js";
import { getShade } from "./colours.js";
import { renderSelect, renderSlider } from "./controls.js";
import { buildDecisionMapTrace, describeDecisionMap } from "./decision_map.js";
import { JobView } from "./job_view.js";
import { QualityView } from "./quality.js";
import { isDoubtful, selectSmallest } from "./sample.js";
import { ScatterPlot } from "./scatter.js";

const DEFAULT_PERPLEXITY = 30;
const NEIGHBOUR_COUNT = 10;
// A projected neighbour is false if it is not among this many original neighbours.
const FALSE_NEIGHBOUR_RANK = 40;
const SPACES = [["embeddings", "Embeddings"], ["timings", "Raw timings"]];
const WEIGHT_SOURCES = [[false, "Distances in the other space"], [true, "The selection against the rest"]];
const DIMENSION_HINTS = { 1: " · only left and right count" };
export const KIND_LABELS = { ...VERDICTS, enrolment: "Enrolment" };

export class ProjectionPanel {
  #page;
  #settings;
  #projection = null;
  #perplexity = DEFAULT_PERPLEXITY;
  #title = html("h3");
  #job = new JobView();
  #footer = html("div", { class: "bar panel-controls" });
  #legend = html("span", { class: "colour-key quiet" });
  #form = html("div", { class: "bar" });
  #description = html("p", { class: "quiet" });
  #summary = html("summary");
  #quality = new QualityView();
  #scatter;

  /** `page` provides `state`, `methods`, `select(rows, isAdditive)`, `focusRow(row)` and `setState(changes)`. */
  constructor(page) {
    this.#page = page;
    const getRow = (index) => page.state.visibleRows[index];
    this.#scatter = new ScatterPlot({
      onLasso: (indices, isAdditive) => page.select(indices.map(getRow), isAdditive),
      onClick: (index) => (index < 0 ? page.select([]) : page.focusRow(getRow(index))),
    });
    this.element = html("section", { class: "panel" },
      html("header", {}, this.#title, this.#legend),
      html("div", { class: "plot-area" }, this.#scatter.element, this.#job.element),
      this.#footer,
      html("details", {}, this.#summary, this.#form, this.#description, this.#quality.element));
  }

  setMethod(method, space, dimensions = this.#settings?.dimensions ?? 2) {
    const { parameters, description, is_supervised: isSupervised } = this.#page.methods[method];
    const defaults = Object.fromEntries(parameters.map(({ name, default: value }) => [name, value]));
    const settings = (this.#settings = { method, space, dimensions, ...defaults });
    const createSetter = (name) => (value) => {
      settings[name] = value;
      if (name === "space") this.#page.setState({ preset: null });
      this.project();
    };
    const switchMethod = (name) => {
      this.setMethod(name, settings.space);
      this.#page.setState({ preset: null });
      this.#form.querySelector("select").focus();
    };
    replaceContent(this.#form,
      renderSelect("Method", Object.keys(this.#page.methods).map((name) => [name, name]), method, switchMethod),
      renderSelect("Of", SPACES, space, createSetter("space")),
      renderSelect("Dimensions", [1, 2, 3].map((each) => [each, String(each)]), dimensions, createSetter("dimensions")),
      method === "weighted PCA" && renderSelect("Given", WEIGHT_SOURCES, false, createSetter("bySelection")),
      parameters.map((each) => renderSlider(each, each.default, createSetter(each.name))));
    replaceContent(this.#description, description, isSupervised && " It is fitted to these names, which flatters its silhouette and hit.");
    this.project();
  }

  get followsSelection() {
    return Boolean(this.#settings.bySelection);
  }

  stop() {
    this.#job.stop();
  }

  destroy() {
    this.stop();
    this.#scatter.destroy();
    this.#quality.destroy();
  }

  project() {
    const { sample, visibleRows, selection } = this.#page.state;
    const { bySelection, ...settings } = this.#settings;
    const body = { ...settings, attempts: sample.getSeqs(visibleRows), set_apart: bySelection ? sample.getSeqs(selection) : [] };
    replaceContent(this.#title, `${new Map(SPACES).get(settings.space)}, by ${settings.method}`,
      html("span", { class: "quiet" }, DIMENSION_HINTS[settings.dimensions]));
    this.#show(null);
    replaceContent(this.#footer);
    this.#job.poll("explore/projections", body, (projection) => this.#showResult(projection));
  }

  /** Redraws with the page's selection, focused attempt and colouring. */
  refresh() {
    if (!this.#projection) return;
    const { state } = this.#page;
    const { sample, visibleRows, selection, colourBy, dragMode } = state;
    const focusedIndex = visibleRows.indexOf(state.focusedRow);
    const fromFocused = focusedIndex < 0 ? null : sample.computeDistances(state.focusedRow, this.#settings.space);
    const distances = fromFocused && visibleRows.map((row) => fromFocused[row]);
    const { trueNeighbours, falseNeighbours } = distances ? this.#findNeighbours(focusedIndex, distances) : { trueNeighbours: [], falseNeighbours: [] };
    const values = getColourValues(state, this.#projection, distances);
    const scale = values && buildColourScale(values, colourBy);
    const selected = new Set(selection);
    const markers = visibleRows.map((row, index) => {
      const attempt = sample.attempts[row];
      const value = values?.[index] ?? null;
      const fraction = value === null ? 0 : scale.normalise(value);
      return {
        kind: attempt.kind,
        colour: !scale ? sample.getColour(row) : value === null ? "line" : getShade(fraction),
        scale: scale ? 0.85 + 0.5 * fraction : 1,
        isDimmed: selected.size > 0 && !selected.has(row),
        group: !isDoubtful(attempt) && attempt.user,
        isBoxed: colourBy === "distance" && falseNeighbours.includes(index),
        tooltip: [`${KIND_LABELS[attempt.kind]} as ${attempt.user}`, `Attempt ${attempt.seq}`, ...(value === null ? [] : [scale.format(value)])],
      };
    });
    const { positions, decision_map: decisionMap } = this.#projection;
    const buildBackground = (theme) => (decisionMap ? [buildDecisionMapTrace(decisionMap, { sample, visibleRows }, theme)] : []);
    const label = `${formatCount(visibleRows.length)} attempts, ${formatCount(selected.size)} selected`;
    this.#scatter.update({ positions, markers, focusedIndex, neighbourIndices: trueNeighbours, dragMode, buildBackground }, label);
    replaceContent(this.#legend, scale ? scale.legend : colourBy === "distance" && "Click an attempt to measure from it");
  }

  #findNeighbours(focusedIndex, distances) {
    const { positions } = this.#projection;
    const others = [...positions.keys()].filter((index) => index !== focusedIndex);
    const projectedDistances = positions.map((position) => Math.hypot(...position.map((coordinate, axis) => coordinate - positions[focusedIndex][axis])));
    const originalNearest = selectSmallest(others, (index) => distances[index], FALSE_NEIGHBOUR_RANK);
    const projectedNearest = selectSmallest(others, (index) => projectedDistances[index], NEIGHBOUR_COUNT);
    return { trueNeighbours: originalNearest.slice(0, NEIGHBOUR_COUNT), falseNeighbours: projectedNearest.filter((index) => !originalNearest.includes(index)) };
  }

  #showResult(projection) {
    const { by_perplexity: byPerplexity, decision_map: decisionMap } = projection;
    const perplexities = Object.keys(byPerplexity).map(Number);
    const [nearest] = selectSmallest(perplexities, (perplexity) => Math.abs(perplexity - this.#perplexity), 1);
    const slider = { label: "Perplexity", min: 0, max: perplexities.length - 1, step: 1, isLive: true, format: (index) => String(perplexities[index]) };
    const showPerplexity = (index) => this.#show(byPerplexity[(this.#perplexity = perplexities[index])]);
    replaceContent(this.#footer,
      perplexities.length > 1 && [renderSlider(slider, perplexities.indexOf(nearest), showPerplexity), html("small", { class: "quiet" }, "Low shows detail, high the whole")],
      decisionMap && html("small", { class: "quiet" }, describeDecisionMap(decisionMap)));
    // One view fits every perplexity, so that the slider keeps the zoom.
    this.#scatter.fitView([projection, ...Object.values(byPerplexity)].flatMap(({ positions }) => positions));
    this.#show(byPerplexity[nearest] ?? projection);
  }

  #show(projection) {
    this.#projection = projection;
    this.#scatter.element.hidden = !projection;
    replaceContent(this.#legend);
    replaceContent(this.#summary, "Method and quality",
      projection && html("span", { class: "quiet" }, ` · trustworthiness ${projection.quality.trustworthiness.toFixed(2)}`));
    this.#quality.show(projection);
    this.refresh();
  }
}
