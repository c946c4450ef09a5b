// The list of the latest attempts, newest first.

import { VERDICTS, createVerdictIcon, formatFullTime, formatShortTime, html, replaceContent } from "/assets/elements.js";

const MAX_ROWS = 40;
const POINTER_PAUSE_MS = 2500;
const ORDINARY_REASONS = new Set(["unlike_profile", "borderline", "judged_together"]);
const TYPIST_LABELS = { owner: "the owner", colleague: "a colleague", stranger: "a stranger", machine: "a machine" };

/** Returns short labels for whatever is unusual about an attempt. */
export function listRemarks(attempt) {
  return [
    attempt.false_neighbour && "false neighbour",
    ...attempt.reasons.filter((reason) => !ORDINARY_REASONS.has(reason)).map((reason) => reason.replaceAll("_", " ")),
    attempt.by_earlier_model && "judged by an earlier model",
    attempt.typed_by && (attempt.typed_by !== "owner" || attempt.verdict !== "accepted") && `really ${TYPIST_LABELS[attempt.typed_by]}`,
  ].filter(Boolean);
}

export class Feed {
  element = html("ol", { class: "feed", "aria-label": "Latest attempts" });
  #empty = html("li", { class: "quiet empty" });
  #rows = new Map();
  #onSelect;
  #pausedUntil = 0;
  #timer = 0;

  /** Without `onSelect` the feed is a wall's: it has no names and no buttons. */
  constructor(onSelect) {
    this.#onSelect = onSelect;
    // Updates pause while the pointer moves, so that a row does not shift before a click.
    if (onSelect) this.element.addEventListener("pointermove", () => (this.#pausedUntil = performance.now() + POINTER_PAUSE_MS));
    this.element.addEventListener("pointerleave", () => (this.#pausedUntil = 0));
  }

  /** Renders `attempts`, given oldest first. `force` renders even while updates are paused. */
  show(attempts, { selected, emptyMessage, force = false }) {
    clearTimeout(this.#timer);
    this.#select(selected);
    if (!force && performance.now() < this.#pausedUntil) {
      this.#timer = setTimeout(() => this.show(attempts, { selected, emptyMessage }), 250);
      return;
    }
    const visible = attempts.slice(-MAX_ROWS).reverse();
    const rows = new Map(visible.map((attempt) => {
      const key = JSON.stringify(attempt) + formatShortTime(attempt.received_at);
      return [key, this.#rows.get(key) ?? this.#renderRow(attempt)];
    }));
    // Unchanged rows stay in the DOM, so that they keep the keyboard focus.
    for (const [key, row] of this.#rows) if (!rows.has(key)) row.remove();
    this.#empty.remove();
    [...rows.values()].forEach((row, index) => {
      if (this.element.children[index] !== row) this.element.insertBefore(row, this.element.children[index] ?? null);
    });
    this.#rows = rows;
    this.#empty.textContent = emptyMessage;
    if (!rows.size) replaceContent(this.element, this.#empty);
    this.#select(selected);
  }

  #select(seq) {
    for (const row of this.#rows.values()) row.firstChild.ariaCurrent = String(row.dataset.seq === String(seq));
  }

  #renderRow(attempt) {
    const showsNames = Boolean(this.#onSelect);
    const remarks = listRemarks(attempt);
    const click = showsNames ? () => this.#onSelect(attempt.seq) : null;
    return html("li", { "data-seq": attempt.seq, class: attempt.verdict },
      html(showsNames ? "button" : "div", { class: "row", click },
        createVerdictIcon(attempt.verdict, attempt.false_neighbour),
        html("span", { class: "word" }, VERDICTS[attempt.verdict]),
        html("bdi", { class: "who", title: attempt.user }, showsNames && (attempt.user ?? html("i", {}, "unknown name"))),
        html("span", { class: "risk", title: "Risk score" }, attempt.score?.toFixed(0)),
        html("time", { class: "quiet", title: formatFullTime(attempt.received_at) }, formatShortTime(attempt.received_at)),
        remarks.length > 0 && html("span", { class: "remarks quiet" }, remarks.join(" · "))));
  }
}
