// The Explore page. Its views share one state, so a selection is linked across all of them.

import { describeError, requestJson } from "/assets/api.js";
import { attachStyledRoot, formatCount, html, replaceContent } from "/assets/elements.js";
import { listColourOptions } from "./colouring.js";
import { toCssColour } from "./colours.js";
import { renderButton, renderSelect, formatQuantity, renderUserName, renderSwitcher } from "./controls.js";
import { AttemptSummary } from "./summary.js";
import { KIND_LABELS, ProjectionPanel } from "./panel.js";
import { DriftView } from "./drift.js";
import { RiskMapView } from "./risk_map.js";
import { Sample } from "./sample.js";
import { SelectionView } from "./selection.js";

const VERSION_POLL_INTERVAL_MS = 4000;
const MAX_LEGEND_USERS = 12;
const DRAG_MODES = [["lasso", "Lasso"], ["pan", "Move"]];
const TABS = [["similar", "Similar attempts"], ["risk", "Risk map"], ["drift", "Drift"]];
const KIND_SYMBOLS = { enrolment: "●", accepted: "○", uncertain: "▲", flagged: "✕", unscored: "■" };

export function create(host) {
  const root = html("div", { class: "explore" });
  attachStyledRoot(host, "explore/explore.css", root);
  let page = null;
  return {
    update(options) {
      page?.close();
      page = new ExplorePage(root, options);
    },
    destroy: () => page?.close(),
  };
}

class ExplorePage {
  /** `visibleRows`, `selection` and `focusedRow` index the sample. `history` is the stack that Back pops. */
  state = { sample: null, visibleRows: [], selection: [], focusedRow: null, history: [], preset: null, colourBy: "person", dragMode: "lasso" };
  #root;
  #seed = 0;
  #requestId = 0;
  #isInitialised = false;
  #versionTimer = setInterval(() => this.#reloadIfStale(), VERSION_POLL_INTERVAL_MS);
  #summary = new AttemptSummary(this);
  #panels = [new ProjectionPanel(this), new ProjectionPanel(this)];
  #selectionView = new SelectionView(this);
  #dragModes = renderSwitcher("Dragging", DRAG_MODES, (dragMode) => this.setState({ dragMode }));
  #tabs = renderSwitcher("View", TABS, (tab) => this.#openTab(tab));
  #tab;
  #tabContent = html("div");
  #projectionsTab = html("div", { class: "stack" });
  /** The open risk map or drift view, if any. */
  #userView = null;
  #areProjectionsStale = true;
  #presets;
  #presetDescription = html("span", { class: "quiet grow" });
  #colouring;
  #subsetBar = html("p", { class: "bar subset" });
  #legend = html("div", { class: "bar legend" });

  constructor(root, options) {
    Object.assign(this, options);
    this.#root = root;
    this.#tab = options.initialTab;
    this.#tabs.classList.add("tabs");
    this.#presets = renderSwitcher("Task", this.presets.map((preset) => [preset, preset.name]), (preset) => this.#applyPreset(preset));
    this.load();
  }

  close() {
    clearInterval(this.#versionTimer);
    this.#requestId++;
    for (const view of [...this.#panels, this.#selectionView, this.#userView]) view?.destroy();
  }

  async load() {
    const requestId = ++this.#requestId;
    const { sample: previous, focusedRow, selection } = this.state;
    this.state.sample = null;
    for (const panel of this.#panels) panel.stop();
    this.#userView?.destroy();
    replaceContent(this.#root, html("p", { class: "notice" }, "Gathering attempts…"));
    const response = await requestJson(`explore/sample?${new URLSearchParams({ ...this.query, seed: this.#seed })}`)
      .catch((error) => ({ failure: describeError(error) }));
    if (requestId !== this.#requestId) return;
    if (response.failure || response.attempts.length < this.minAttempts) {
      const message = response.failure ?? "There are too few attempts to explore. Enrol someone on the People page.";
      return replaceContent(this.#root, html("p", { class: "notice bar", role: "alert" }, message, renderButton("Try again", () => this.load())));
    }
    const sample = new Sample(response);
    const keptFocus = sample.findRow(previous?.attempts[focusedRow]?.seq) ?? sample.findRow(Number(this.query.attempt));
    const keptSelection = (previous?.getSeqs(selection) ?? []).map((seq) => sample.findRow(seq)).filter((row) => row !== null);
    Object.assign(this.state, { sample, visibleRows: sample.rows, selection: keptSelection, history: [], focusedRow: keptFocus });
    this.#render();
    this.#areProjectionsStale = true;
    this.#openTab(sample.path ? this.#tab : "similar");
  }

  select(rows, isAdditive = false) {
    this.setState({ selection: [...new Set([...(isAdditive ? this.state.selection : []), ...rows])].sort((a, b) => a - b) });
    for (const panel of this.#panels) if (panel.followsSelection) panel.project();
  }

  focusRow(focusedRow) {
    this.setState({ focusedRow });
  }

  projectSubset(rows) {
    const { visibleRows, selection, history } = this.state;
    this.#reproject({ visibleRows: rows.toSorted((a, b) => a - b), selection: [], history: [...history, { visibleRows, selection }] });
    this.#subsetBar.scrollIntoView({ block: "center", behavior: "smooth" });
  }

  setState(changes) {
    const state = Object.assign(this.state, changes);
    const { sample, visibleRows, history, preset, dragMode, colourBy } = state;
    if (!sample) return;
    this.#presets.setValue(preset);
    this.#dragModes.setValue(dragMode);
    this.#colouring.querySelector("select").selectedIndex = listColourOptions(sample).findIndex(([value]) => value === colourBy);
    replaceContent(this.#presetDescription, preset?.description);
    const restorePrevious = () => this.#reproject({ ...history.at(-1), history: history.slice(0, -1) });
    replaceContent(this.#subsetBar, history.length > 0 && [
      renderButton("← Back", restorePrevious), `${formatQuantity(visibleRows.length, "attempt")} of ${formatCount(sample.rows.length)}, projected alone.`,
    ]);
    this.#summary.show(state);
    this.#showLegend();
    for (const panel of this.#panels) panel.refresh();
    this.#selectionView.show(state);
  }

  /** Shows a tab, and starts only the jobs that it needs. */
  #openTab(tab) {
    const { sample, focusedRow } = this.state;
    this.#tab = tab;
    this.#tabs.setValue(tab);
    this.#userView?.destroy();
    this.#userView = tab === "risk" ? new RiskMapView(sample, sample.attempts[focusedRow]?.seq) : tab === "drift" ? new DriftView(sample) : null;
    replaceContent(this.#tabContent, this.#userView?.element ?? this.#projectionsTab);
    if (this.#userView || !this.#areProjectionsStale) return;
    this.#areProjectionsStale = false;
    if (this.#isInitialised) this.#reproject({});
    else this.#applyPreset(this.presets[0]);
  }

  #applyPreset(preset) {
    this.#isInitialised = true;
    this.#panels.forEach((panel, index) => panel.setMethod(...preset.panels[index]));
    this.setState({ preset, colourBy: preset.colour_by });
  }

  #reproject(changes) {
    Object.assign(this.state, changes);
    for (const panel of this.#panels) panel.project();
    this.setState({});
  }

  #render() {
    const { sample, colourBy } = this.state;
    const resample = () => {
      this.#seed++;
      this.load();
    };
    this.#colouring = renderSelect("Colour by", listColourOptions(sample), colourBy, (value) => this.setState({ colourBy: value }));
    replaceContent(this.#root, sample.path && this.#tabs, this.#tabContent);
    replaceContent(this.#projectionsTab,
      this.#summary.element,
      html("div", { class: "bar" }, this.#presets, this.#presetDescription, this.#colouring, this.#dragModes),
      this.#subsetBar,
      html("div", { class: "panels" }, this.#panels.map((panel) => panel.element)),
      this.#legend,
      html("p", { class: "quiet footnote" }, `A sample of ${formatCount(sample.rows.length)}: ${sample.parts.join("; ")}. `,
        renderButton("Draw another", resample, { class: "link" })),
      this.#selectionView.element);
  }

  #showLegend() {
    const { sample, visibleRows, focusedRow, colourBy } = this.state;
    const renderEntry = (symbol, text, rows) =>
      rows.length > 0 && renderButton([symbol, text], (event) => this.select(rows, event.shiftKey), { title: "Select these. Shift adds them" });
    const byKind = Map.groupBy(visibleRows, (row) => sample.attempts[row].kind);
    const visible = new Set(visibleRows);
    const users = [...sample.genuineRowsByUser].map(([name, rows]) => [name, rows.filter((row) => visible.has(row))]).filter(([, rows]) => rows.length);
    const renderSwatch = (name) => colourBy === "person" && html("i", { class: "swatch", style: `background: ${toCssColour(sample.colours.get(name))}` });
    const selectUserRows = (rows) => rows && this.select(rows);
    replaceContent(this.#legend,
      Object.entries(KIND_SYMBOLS).map(([kind, symbol]) => renderEntry(html("i", { class: `symbol ${kind}`, "aria-hidden": "true" }, symbol), KIND_LABELS[kind], byKind.get(kind) ?? [])),
      users.length <= MAX_LEGEND_USERS
        ? users.map(([name, rows]) => renderEntry(renderSwatch(name), renderUserName(name), rows))
        : renderSelect("Select a person", [[null, "…"], ...users.sort(([a], [b]) => a.localeCompare(b)).map(([name, rows]) => [rows, name])], null, selectUserRows),
      visible.has(focusedRow) && html("span", { class: "quiet" }, "Lines lead to the ringed attempt’s 10 true neighbours.",
        colourBy === "distance" && " A long one is a missed neighbour, and a box marks a false one."));
  }

  /** Reloads after an erasure, so that the user leaves the screen, or after a new model changes the embeddings. */
  async #reloadIfStale() {
    const { sample } = this.state;
    const edition = sample && (await requestJson("explore/edition").catch(() => null));
    if (edition && sample === this.state.sample && edition !== sample.edition) this.load();
  }
}
