// A text summary of the focused attempt's nearest neighbours.

import { describeError, requestJson } from "/assets/api.js";
import * as explanation from "../attempt.js";
import { createVerdictIcon, html, replaceContent } from "/assets/elements.js";
import { renderButton, formatQuantity, renderUserName } from "./controls.js";
import { KIND_LABELS } from "./panel.js";
import { isDoubtful, selectSmallest } from "./sample.js";

const NEIGHBOUR_COUNT = 10;

export class AttemptSummary {
  element = html("section", { class: "attempt-summary stack", "aria-label": "The chosen attempt" });
  #page;
  #renderedAttempt = null;

  constructor(page) {
    this.#page = page;
  }

  show({ sample, focusedRow }) {
    const attempt = sample.attempts[focusedRow];
    this.element.hidden = !attempt;
    if (!attempt || attempt === this.#renderedAttempt) return;
    this.#renderedAttempt = attempt;
    const { seq, kind, user } = attempt;
    const isLogin = kind !== "enrolment";
    replaceContent(this.element,
      html("div", { class: "bar" },
        html("h2", {}, isLogin && [createVerdictIcon(kind), " "], `${KIND_LABELS[kind]} attempt ${seq}, ${isLogin ? "claiming to be" : "by"} `, renderUserName(user)),
        isLogin && html("a", { href: `/review?attempt=${seq}` }, "Review it"),
        String(seq) !== this.#page.query.attempt && html("a", { href: `/explore?attempt=${seq}` }, "Explore around it")),
      html("p", {}, this.#describeNeighbours(sample, focusedRow)),
      isLogin && renderExplanationToggle(seq));
  }

  #describeNeighbours(sample, focusedRow) {
    const { attempts, neighbourRadius } = sample;
    const distances = sample.computeDistances(focusedRow);
    const nearest = selectSmallest(sample.genuineRows.filter((row) => row !== focusedRow), (row) => distances[row], NEIGHBOUR_COUNT);
    const rowsByUser = [...Map.groupBy(nearest, (row) => attempts[row].user)].sort(([, a], [, b]) => b.length - a.length);
    const userCounts = rowsByUser.slice(0, 3).map(([name, rows], index) =>
      [index > 0 && ", ", `${rows.length} ${rows.length === 1 ? "is" : "are"} by `, html("b", {}, renderUserName(name))]);
    const claimedUser = attempts[focusedRow].user;
    const similarRows = sample.rows.filter((row) => row !== focusedRow && isDoubtful(attempts[row]) && distances[row] <= neighbourRadius);
    const accounts = new Set(similarRows.map((row) => attempts[row].user));
    return [
      nearest.length > 0 && [
        `Of the ${nearest.length} known attempts most like it here, `, userCounts,
        !rowsByUser.some(([name]) => name === claimedUser) && [", and none by ", renderUserName(claimedUser)], ". ",
        distances[nearest[0]] > neighbourRadius
          ? "But even the nearest is unusually far off, so it is not typical of anyone here. "
          : rowsByUser[0][0] !== claimedUser && "That is resemblance, and not identification. ",
      ],
      similarRows.length > 0 && [
        renderButton(`${formatQuantity(similarRows.length, "other doubtful login")} on ${formatQuantity(accounts.size, "account")}`,
          () => this.#page.select([focusedRow, ...similarRows]), { class: "link", title: "Select them" }),
        ` ${similarRows.length === 1 ? "is" : "are"} close enough to be the same hand.`,
      ],
    ];
  }
}

function renderExplanationToggle(seq) {
  const host = html("div");
  const toggle = async () => {
    if (host.shadowRoot) return;
    const view = explanation.create(host);
    view.update(await requestJson(`live/attempts/${seq}`).then((result) => ({ explanation: result }), (error) => ({ failure: describeError(error) })));
  };
  return html("details", { toggle }, html("summary", {}, "Why it got this verdict"), host);
}
