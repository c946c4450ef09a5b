// The detail view of the selected attempts, and the actions on them.

import { describeError, request, requestJson } from "/assets/api.js";
import { formatCount, html, replaceContent } from "/assets/elements.js";
import { renderButton, formatQuantity, renderUserName } from "./controls.js";
import { ParallelCoordinates } from "./parallel.js";
import { selectSmallest } from "./sample.js";
import { Suggestions } from "./suggestions.js";
import { AttemptTable } from "./table.js";

const DEFAULT_ROW_COUNT = 20;
const MAX_RANKED_TIMINGS = 8;

export class SelectionView {
  #page;
  #heading = html("div", { class: "bar" });
  #status = html("p", { class: "bar", role: "status" });
  #caption = html("figcaption", { class: "quiet" });
  #ranking = html("div", { class: "ranking" });
  #parallel;
  #table;
  #suggestions;

  constructor(page) {
    this.#page = page;
    this.#parallel = new ParallelCoordinates({
      onBrush: (predicate) => page.select((page.state.selection.length ? page.state.selection : page.state.visibleRows).filter(predicate)),
      onAxisClick: (timing) => this.#toggleTimingColour(timing),
    });
    this.#table = new AttemptTable((row) => page.focusRow(row));
    this.#suggestions = new Suggestions(page);
    this.element = html("section", { class: "selection stack" }, this.#heading, this.#status,
      html("div", { class: "selection-detail" }, html("figure", {}, html("div", { class: "parallel-coordinates" }, this.#parallel.element), this.#caption), this.#ranking),
      this.#table.element, this.#suggestions.element);
  }

  destroy() {
    this.#parallel.destroy();
  }

  show(state) {
    const { sample, visibleRows, focusedRow } = state;
    const { listedRows, title } = this.#selectListedRows(state);
    const claimedUser = sample.attempts[focusedRow]?.user ?? this.#page.query.user;
    const genuineRows = sample.genuineRowsByUser.get(claimedUser);
    replaceContent(this.#heading, html("h2", {}, title), listedRows.length > 0 && this.#renderActions(state, listedRows));
    replaceContent(this.#status);
    replaceContent(this.#caption, "Holds and gaps in ms. ", focusedRow !== null && "The heavy line is the chosen attempt. ",
      "The grey band holds 9 in 10 of ", genuineRows ? [renderUserName(claimedUser), "’s own attempts"] : "all these attempts", ". Drag along an axis to select by it.");
    this.#parallel.show(state, listedRows, genuineRows ?? visibleRows);
    this.#renderRanking(state, listedRows);
    this.#table.show(state, listedRows);
    this.#suggestions.show(listedRows);
  }

  /** Returns the rows to list: the selection, or else the top outliers, or else the focused attempt's neighbours. */
  #selectListedRows({ sample, visibleRows, selection, focusedRow, colourBy }) {
    const distances = focusedRow === null ? null : sample.computeDistances(focusedRow);
    const sortByDistance = (rows, limit) => (distances ? selectSmallest(rows, (row) => distances[row], limit) : rows);
    if (selection.length) return { listedRows: sortByDistance(selection), title: `${formatQuantity(selection.length, "attempt")} selected` };
    if (colourBy === "outlierScore") {
      const userRows = visibleRows.filter((row) => sample.attempts[row].user === this.#page.query.user);
      const enrolmentRows = (userRows.length ? userRows : visibleRows).filter((row) => sample.attempts[row].kind === "enrolment");
      const listedRows = selectSmallest(enrolmentRows, (row) => -sample.outlierScores[row], DEFAULT_ROW_COUNT);
      if (listedRows.length) return { listedRows, title: `The ${listedRows.length} enrolment attempts least like their owner’s others` };
    }
    if (!distances) return { listedRows: [], title: "Lasso some attempts, or click one" };
    const listedRows = sortByDistance(visibleRows, DEFAULT_ROW_COUNT + 1);
    return { listedRows, title: `Attempt ${sample.attempts[focusedRow].seq} and the ${listedRows.length - 1} most like it` };
  }

  #renderActions({ sample, visibleRows, selection, focusedRow }, listedRows) {
    const page = this.#page;
    const isEnrolment = (row) => sample.attempts[row]?.kind === "enrolment";
    const tooFew = listedRows.length < page.minAttempts;
    // Only explicitly selected attempts can be excluded, never the default listing.
    const excludable = (selection.length ? selection : [focusedRow]).filter(isEnrolment);
    const excludeLabel = selection.length ? `Exclude ${formatCount(excludable.length)} from enrolment` : "Exclude the chosen attempt from enrolment";
    return [
      selection.length ? renderButton("Clear", () => page.select([])) : renderButton("Select them", () => page.select(listedRows)),
      listedRows.length < visibleRows.length &&
        renderButton("Project them alone", () => page.projectSubset(listedRows), tooFew ? { disabled: "", title: `That needs ${page.minAttempts} attempts` } : {}),
      renderButton("Export CSV", () => this.#export(sample.getSeqs(listedRows))),
      page.permissions.exclude && excludable.length > 0 && renderButton(excludeLabel, () => this.#confirmExclusion(sample, excludable)),
    ];
  }

  #renderRanking({ sample, visibleRows, colourBy }, listedRows) {
    const inside = new Set(listedRows);
    const best = sample.rankTimings(listedRows, visibleRows.filter((row) => !inside.has(row))).slice(0, MAX_RANKED_TIMINGS);
    const renderItem = ({ timing, auc, strength, ms, restMs }) => {
      const [direction, percentage] = [auc > 0.5 ? "Longer" : "Shorter", `${Math.round(100 * strength)}%`];
      const content = [
        html("span", {}, sample.timings[timing].name.replace(/^the /, "")),
        html("span", { class: "quiet" }, `${Math.round(ms)} against ${Math.round(restMs)} ms`),
        html("b", {}, percentage),
      ];
      const attributes = { style: `--strength: ${200 * strength - 100}%`, title: `${direction} in ${percentage} of comparisons`, "aria-pressed": String(colourBy === timing) };
      return html("li", {}, renderButton(content, () => this.#toggleTimingColour(timing), attributes));
    };
    replaceContent(this.#ranking, best.length > 0 && [
      html("h3", {}, "What sets them apart from the rest"),
      html("ol", {}, best.map(renderItem)),
      html("p", { class: "quiet" }, "100% parts them perfectly and 50% not at all. Click a timing to colour the pictures by it."),
    ]);
  }

  #toggleTimingColour(timing) {
    this.#page.setState({ colourBy: this.#page.state.colourBy === timing ? "person" : timing });
  }

  async #export(attempts) {
    try {
      const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
      const response = await request("explore/exports", { body: { attempts, time_zone: timeZone } });
      const href = URL.createObjectURL(await response.blob());
      html("a", { href, download: "keyatlas-attempts.csv" }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
      replaceContent(this.#status, `Exported, and noted in the audit trail. Its times are in ${timeZone}. The file holds biometric data: keep it safe.`);
    } catch (error) {
      replaceContent(this.#status, describeError(error));
    }
  }

  #confirmExclusion(sample, rows) {
    const attempts = sample.getSeqs(rows);
    const rowsByUser = [...Map.groupBy(rows, (row) => sample.attempts[row].user)];
    const exclude = async () => {
      try {
        const { excluded } = await requestJson("explore/exclusions", { body: { attempts } });
        await this.#page.load();
        replaceContent(this.#status, `${formatQuantity(excluded, "attempt")} excluded, and noted in the audit trail. The next training leaves them out too.`);
      } catch (error) {
        replaceContent(this.#status, describeError(error));
      }
    };
    const userCounts = rowsByUser.map(([name, genuineRows], index) => [index > 0 && ", ", `${formatQuantity(genuineRows.length, "attempt")} by `, renderUserName(name)]);
    replaceContent(this.#status, html("span", {}, "Take ", userCounts, " out of the profile? It cannot be undone."),
      renderButton("Exclude", exclude, { class: "primary" }), renderButton("Cancel", () => replaceContent(this.#status)));
  }
}
