// The Live page. With a token it is the wall view, to which the server sends no names.

import { buildActivityFigure } from "./activity_figure.js";
import { create as createExplanation } from "./attempt.js";
import { AttemptMap } from "./attempt_map.js";
import { Chart } from "./chart.js";
import { VERDICTS, attachStyledRoot, formatClockTime, formatCount, formatShortTime, html, replaceContent } from "/assets/elements.js";
import { Feed, listRemarks } from "./live_feed.js";
import { renderScoreboard, renderTiles } from "./live_figures.js";
import { LiveSource } from "./live_source.js";
import { TypingMap } from "./map.js";

const MAX_ATTEMPTS = 300;
// A point fades by rank and by age. Flagged attempts are ranked separately from the others.
const FADE_RANGE = { flags: 10, others: 150, ms: 3600_000 };
const MAX_FLAGGED_POINTS = 25;

export const create = (host) => new LiveView(host);

export class LiveView {
  #isWall;
  #source;
  #map;
  #feed;
  #tileTimer;
  #attempts = [];
  #atlas = null;
  #summary = null;
  #clockOffsetMs = 0;
  #lastResponseAt = null;
  #connection = null;
  /** The selected attempt stays on the map after it leaves the latest `MAX_ATTEMPTS`. */
  #selected = null;
  #cluster = null;
  /** The zoom to return to when the selected attempt is closed. */
  #unselectedZoomBounds = null;
  #flaggedOnly = false;
  #isSpanSelected = false;

  #banner = html("p", { class: "banner", role: "alert", hidden: "" });
  #demoLabel = html("p", { class: "demo-label", hidden: "" });
  #tiles = html("div", { class: "tiles" });
  #notice = html("div", { class: "notice" }, "Loading the map…");
  #mapStatus = html("span", { class: "quiet" });
  #feedTitle = html("span");
  #names = html("datalist", { id: "names" });
  #searchInput = html("input", { type: "search", list: "names", placeholder: "Find a person", "aria-label": "Find a person" });
  #detail = html("section", { class: "card detail", "aria-label": "The chosen attempt", hidden: "" });
  #activity = html("div", { class: "activity", role: "img", "aria-label": "Attempts by verdict, and the flag rate, over time" });
  #activityChart = new Chart(this.#activity, (theme, size) => this.#summary && buildActivityFigure(this.#summary, theme, size));
  /** Covers the map while the selected attempt has no position on it. */
  #riskMap = new AttemptMap();
  #scoreboard = html("section", { class: "card scoreboard", hidden: "" });
  #spans = renderSwitcher({ "10m": "10 min", "1h": "1 h", "24h": "24 h" }, "1h", (span) => this.#selectSpan(span));
  #view;
  #explanation;

  constructor(host, { token } = {}) {
    this.#isWall = token !== undefined;
    this.#feed = new Feed(this.#isWall ? null : (seq) => this.#selectAttempt(seq));
    const mapHost = html("div", { class: "map" }, this.#notice, this.#riskMap.element);
    const filter = renderSwitcher({ all: "All", flagged: "Flagged" }, "all", (value) => {
      this.#flaggedOnly = value === "flagged";
      this.#showFeed(true);
    });
    const renderHeader = (title, ...rest) => html("header", {}, html("h2", {}, title), rest);
    this.#view = html("div", { class: this.#isWall ? "live wall" : "live" },
      html("div", { class: "notices" }, this.#banner, this.#demoLabel),
      this.#tiles,
      html("div", { class: "main" },
        html("section", { class: "card" }, renderHeader("Map", this.#mapStatus, !this.#isWall && [this.#searchInput, this.#names]), mapHost),
        this.#detail,
        html("section", { class: "card latest" }, renderHeader(this.#feedTitle, filter), this.#feed.element)),
      html("div", { class: "foot" },
        html("section", { class: "card" }, renderHeader("Over time", this.#spans), this.#activity), this.#scoreboard));
    this.#explanation = createExplanation(this.#detail.appendChild(html("div", { class: "explanation" })));
    this.#detail.append(html("button", { class: "close", "aria-label": "Close", click: () => this.#selectAttempt(null) }, "×"));
    attachStyledRoot(host, "live.css", this.#view);
    this.#map = new TypingMap(mapHost, { onSelect: (selection) => this.#onMapSelect(selection) });
    this.#searchInput.addEventListener("input", () => this.#findUser(this.#searchInput.value));
    this.#source = new LiveSource(token, {
      updates: (updates) => this.#applyUpdates(updates),
      summary: (summary) => this.#applySummary(summary),
      connection: (state) => this.#setConnectionState(state),
    });
    this.#tileTimer = setInterval(() => this.#showTiles(), 1000);
  }

  update() {}

  destroy() {
    this.#source.stop();
    for (const part of [this.#map, this.#riskMap, this.#activityChart, this.#explanation]) part.destroy();
    clearInterval(this.#tileTimer);
  }

  get #now() {
    return Date.now() + this.#clockOffsetMs;
  }

  #applyUpdates({ atlas, attempts }) {
    const lastSeq = this.#atlas ? (this.#attempts.at(-1)?.seq ?? 0) : Infinity;
    const merged = atlas ? attempts : [...this.#attempts, ...attempts.filter(({ seq }) => seq > lastSeq)];
    this.#attempts = merged.slice(-MAX_ATTEMPTS);
    if (atlas) this.#applyAtlas(atlas);
    if (!atlas && !attempts.length) return;
    this.#showPoints(lastSeq);
    this.#showFeed(Boolean(atlas));
  }

  #applyAtlas(atlas) {
    const previous = this.#atlas;
    const serialiseNames = (source) => JSON.stringify(source?.clusters.map(({ id, label }) => [id, label]));
    const usersChanged = previous?.model_id !== atlas.model_id || serialiseNames(previous) !== serialiseNames(atlas);
    this.#atlas = atlas;
    this.#map.update({ clusters: atlas.clusters, impostors: atlas.impostors });
    this.#showMapState();
    if (this.#selected) {
      // A position from an earlier model is invalid on the current model's map.
      const fallback = previous?.model_id === atlas.model_id ? this.#selected : { seq: this.#selected.seq, x: null };
      this.#selected = this.#attempts.find(({ seq }) => seq === this.#selected.seq) ?? fallback;
      // Reload the explanation, because a user that it names may have been erased.
      if (!atlas.pending || !this.#attempts.includes(this.#selected)) this.#loadExplanation(this.#selected.seq);
    }
    if (!usersChanged) return;
    replaceContent(this.#names, atlas.clusters.map(({ label }) => label && html("option", { value: label })));
    if (this.#cluster && !atlas.pending && !atlas.clusters.some(({ id }) => id === this.#cluster)) this.#onMapSelect(null);
  }

  #applySummary(summary) {
    const isFirst = !this.#summary;
    const countsChanged = JSON.stringify(summary.counts) !== JSON.stringify(this.#summary?.counts);
    const demoChanged = JSON.stringify(summary.demo) !== JSON.stringify(this.#summary?.demo);
    this.#summary = summary;
    this.#clockOffsetMs = Date.parse(summary.now) - Date.now();
    this.#showTiles();
    this.#showMapState();
    if (countsChanged) {
      this.#activityChart.draw();
      this.#showPoints(Infinity);
    }
    const { demo } = summary;
    this.#demoLabel.hidden = this.#scoreboard.hidden = !demo;
    if (!demo || !demoChanged) return;
    replaceContent(this.#scoreboard, renderScoreboard(demo));
    replaceContent(this.#demoLabel, demo.simulated
      ? [html("b", {}, "Simulated demo."), " Every typist and login here is made up by the program."]
      : [html("b", {}, "Demo."), " Recorded typing is played back. Sessions, devices and addresses are made up.",
        demo.rows_left === 0 && html("b", {}, " The rows have run out.")]);
    if (isFirst && !this.#isSpanSelected) this.#spans.firstChild.click();
  }

  #setConnectionState(state) {
    if (state === "live") this.#lastResponseAt = Date.now();
    if (state === this.#connection) return;
    this.#connection = state;
    const since = this.#lastResponseAt ? ` This is how things stood at ${formatClockTime(this.#lastResponseAt)}.` : "";
    this.#view.dataset.connection = state;
    this.#banner.hidden = state === "live";
    this.#banner.textContent = {
      live: "",
      lost: `The server is not answering, so this is not live.${since} Trying again…`,
      refused: this.#isWall
        ? "This wall link is incomplete or was revoked. An administrator can make a new one on the Live page."
        : "Your sign-in has ended. Reload the page to sign in again.",
    }[state];
  }

  #showTiles() {
    if (!this.#summary) return;
    const lastAt = Date.parse(this.#attempts.at(-1)?.received_at);
    renderTiles(this.#summary, this.#source.span, lastAt, this.#now).forEach((tile, index) => {
      const rendered = this.#tiles.children[index];
      if (!rendered) this.#tiles.append(tile);
      else if (!rendered.isEqualNode(tile)) rendered.replaceWith(tile);
    });
  }

  #showMapState() {
    if (!this.#summary || !this.#atlas) return;
    const { clusters, pending } = this.#atlas;
    const { people, has_model: hasModel, training } = this.#summary;
    const state = hasModel ? [`${formatCount(clusters.length)} ${clusters.length === 1 ? "person" : "people"}`] : [];
    if (pending) state.push(`drawing ${formatCount(pending)} more`);
    if (training) state.push("a new model is being trained");
    this.#mapStatus.textContent = state.join(" · ");
    const renderLink = (href, text) => !this.#isWall && html("a", { href }, text);
    let notice = ["No outline can be drawn. The model may be damaged, or nobody is monitored.", renderLink("/model", "Check the model")];
    if (pending) notice = ["Drawing the map…"];
    else if (training) notice = ["The model is being trained. The map appears here when it is ready."];
    else if (!people) notice = ["Nobody is enrolled yet, so there is no map.", renderLink("/people", "Set up and enrol the first person")];
    else if (!hasModel) notice = [`There is no shared map until a model is trained.${this.#isWall ? "" : " Choose a scored attempt to see it on a map of its risk."}`, renderLink("/people", "See how enrolment is going")];
    this.#notice.hidden = clusters.length > 0;
    if (this.#notice.firstChild.textContent !== notice[0]) replaceContent(this.#notice, html("p", {}, notice[0]), notice[1]);
  }

  #showPoints(freshAfterSeq) {
    const selected = this.#selected;
    const dropped = selected && !this.#attempts.some(({ seq }) => seq === selected.seq) ? [selected] : [];
    const ranks = { flags: 0, others: 0 };
    const points = [];
    for (const attempt of [...dropped, ...this.#attempts].reverse()) {
      if (attempt.x === null) continue;
      const group = attempt.verdict === "flagged" ? "flags" : "others";
      const rank = ranks[group]++;
      const isSelected = attempt.seq === selected?.seq;
      if (group === "flags" && rank >= MAX_FLAGGED_POINTS && !isSelected) continue;
      const age = (this.#now - Date.parse(attempt.received_at)) / FADE_RANGE.ms;
      const score = attempt.score === null ? null : `score ${attempt.score.toFixed(1)}`;
      points.push({
        id: attempt.seq, x: attempt.x, y: attempt.y, kind: attempt.verdict, cluster: attempt.cluster,
        inside: attempt.false_neighbour, fresh: attempt.seq > freshAfterSeq,
        fade: isSelected ? 0 : Math.min(1, Math.max(rank / FADE_RANGE[group], age)),
        label: [
          VERDICTS[attempt.verdict] + (attempt.user === null ? "" : `: ${attempt.user}`),
          [formatShortTime(attempt.received_at), score, ...listRemarks(attempt)].filter(Boolean).join(" · "),
        ].join("\n"),
      });
    }
    this.#map.update({ points: points.reverse(), selected: selected?.seq ?? null, highlight: selected?.cluster ?? this.#cluster });
  }

  #showFeed(force) {
    const visible = this.#attempts.filter(({ verdict, cluster }) =>
      (!this.#flaggedOnly || verdict === "flagged") && (!this.#cluster || cluster === this.#cluster));
    const claimed = this.#atlas?.clusters.find(({ id }) => id === this.#cluster);
    this.#feedTitle.textContent = claimed ? `Only ${claimed.label}` : this.#isWall ? "Latest" : "Latest attempts";
    const emptyMessage = this.#attempts.length
      ? `None among the latest ${formatCount(this.#attempts.length)} attempts.${this.#isWall ? "" : " The Search page goes further back."}`
      : "No login yet. Each appears here the moment an agent or a login form sends it.";
    this.#feed.show(visible, { selected: this.#selected?.seq, emptyMessage, force });
  }

  #selectSpan(span) {
    this.#isSpanSelected = true;
    this.#source.span = span;
    this.#source.fetchSummary().catch(() => this.#setConnectionState("lost"));
  }

  #onMapSelect(selection) {
    if (this.#isWall) return;
    if (selection?.kind === "point") return this.#selectAttempt(selection.id);
    this.#searchInput.value = this.#atlas?.clusters.find(({ id }) => id === selection?.id)?.label ?? "";
    this.#highlight(selection?.id ?? null);
    this.#selectAttempt(null);
  }

  #findUser(name) {
    this.#selectAttempt(null);
    const found = this.#atlas?.clusters.find(({ label }) => label?.toLowerCase() === name.trim().toLowerCase());
    this.#highlight(found?.id ?? null);
    if (found) this.#map.focus(found.id);
    else if (!name) this.#map.fit();
  }

  #highlight(cluster) {
    this.#cluster = cluster;
    this.#showPoints(Infinity);
    this.#showFeed(true);
  }

  #selectAttempt(seq) {
    const previous = this.#selected;
    if (seq !== previous?.seq) this.#selected = seq && (this.#attempts.find((each) => each.seq === seq) ?? { seq, x: null });
    this.#showPoints(Infinity);
    this.#showFeed(false);
    Object.assign(this.#detail, { hidden: !seq, ariaBusy: "true" });
    if (!previous) this.#unselectedZoomBounds = this.#map.zoomBounds;
    if (seq) {
      this.#map.focus(this.#selected.cluster, seq);
      this.#loadExplanation(seq);
    } else if (previous) {
      this.#map.zoomTo(this.#unselectedZoomBounds);
      this.#riskMap.show(null);
    }
  }

  async #loadExplanation(seq) {
    const explanation = await this.#source.get(`attempts/${seq}`).catch((error) => error);
    if (this.#selected?.seq !== seq) return;
    const failed = explanation instanceof Error;
    if (failed) {
      this.#selected = { seq, x: null };
      this.#showPoints(Infinity);
    }
    this.#explanation.update(failed ? { failure: explanation.message } : { explanation, links: true });
    this.#riskMap.show(!failed && this.#selected.x === null ? explanation : null);
    this.#detail.ariaBusy = "false";
  }
}

/** Returns a group of buttons of which exactly one is pressed. */
function renderSwitcher(choices, initial, onSelect) {
  const buttons = Object.entries(choices).map(([value, text]) =>
    html("button", { "aria-pressed": value === initial, click: ({ target }) => {
      for (const button of buttons) button.ariaPressed = String(button === target);
      onSelect(value);
    } }, text));
  return html("div", { class: "switcher", role: "group" }, buttons);
}
