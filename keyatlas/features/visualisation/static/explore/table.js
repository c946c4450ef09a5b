// A sortable table of the listed attempts.

import { createVerdictIcon, formatCount, formatFullTime, formatShortTime, html, replaceContent } from "/assets/elements.js";
import { renderButton, renderUserName } from "./controls.js";
import { KIND_LABELS } from "./panel.js";

const INITIAL_ROW_LIMIT = 60;

export class AttemptTable {
  element = html("div", { class: "scroll-area" });
  #onFocus;
  #sorting = null;

  constructor(onFocus) {
    this.#onFocus = onFocus;
  }

  show(state, listedRows, limit = INITIAL_ROW_LIMIT) {
    const columns = this.#buildColumns(state);
    const { index: sortedBy, direction } = this.#sorting ?? {};
    const getSortKey = (row) => columns[sortedBy].value(state.sample.attempts[row], row) ?? -1;
    const compare = (a, b) => direction * (typeof a === "string" ? a.localeCompare(b) : a - b);
    const rows = columns[sortedBy] ? listedRows.toSorted((a, b) => compare(getSortKey(a), getSortKey(b))) : listedRows;
    const renderHeader = ({ title, hint, numeric }, index) => {
      const sort = () => {
        this.#sorting = { index, direction: index === sortedBy ? -direction : 1 };
        this.show(state, listedRows, limit);
        this.element.querySelectorAll("th button")[index].focus();
      };
      const order = index !== sortedBy ? null : direction > 0 ? "ascending" : "descending";
      return html("th", { class: numeric && "numeric", "aria-sort": order }, renderButton(title, sort, { title: hint }));
    };
    const renderRow = (row) => {
      const attempt = state.sample.attempts[row];
      const renderCell = ({ value, render, numeric }) => {
        const cellValue = value(attempt, row);
        return html("td", { class: numeric && "numeric" }, cellValue !== null && (render?.(cellValue, attempt, row) ?? cellValue));
      };
      return html("tr", { "data-seq": attempt.seq, "aria-current": row === state.focusedRow ? "true" : null }, columns.map(renderCell));
    };
    this.element.hidden = !listedRows.length;
    replaceContent(this.element,
      html("table", { "aria-label": "Attempts" },
        html("thead", {}, html("tr", {}, columns.map(renderHeader))),
        html("tbody", {}, rows.slice(0, limit).map(renderRow))),
      rows.length > limit && renderButton(`Show all ${formatCount(rows.length)}`, () => this.show(state, listedRows, Infinity)));
  }

  #buildColumns({ sample, focusedRow }) {
    const distances = focusedRow === null ? null : sample.computeDistances(focusedRow);
    const buildNumericColumn = (title, hint, value, digits) => ({ title, hint, value, numeric: true, render: (cellValue) => cellValue.toFixed(digits) });
    return [
      {
        title: "Attempt",
        value: ({ seq }) => seq,
        render: (seq, _, row) => renderButton(String(seq), () => this.#onFocus(row), { class: "link", title: "Choose this attempt" }),
      },
      { title: "Claimed user", value: ({ user }) => user, render: renderUserName },
      {
        title: "Kind",
        value: ({ kind }) => kind,
        render: (kind, { sitting }) => (kind === "enrolment" ? `Enrolment${sitting ? `, sitting ${sitting}` : ""}` : [createVerdictIcon(kind), " ", KIND_LABELS[kind]]),
      },
      {
        title: "Review",
        value: ({ kind, review }) => (kind === "enrolment" ? "" : (review ?? "no alert")),
        render: (review, { seq }) => review && html("a", { href: `/review?attempt=${seq}` }, review),
      },
      {
        title: "Received",
        value: ({ received_at: at }) => Date.parse(at),
        render: (at) => html("span", { title: formatFullTime(at) }, formatShortTime(at)),
      },
      buildNumericColumn("Score", "Risk, from 0 to 100", ({ score }) => score, 1),
      buildNumericColumn("Distance", "From the chosen attempt, between embeddings", (_, row) => distances?.[row] ?? null, 2),
      buildNumericColumn("Unlike", "From the middle of its claimed user's timings", (_, row) => sample.outlierScores[row], 1),
      ...sample.timings.map(({ label, name }, timing) => buildNumericColumn(label, `${name}, in ms`, (each) => each.timings_ms[timing], 0)),
    ];
  }
}
