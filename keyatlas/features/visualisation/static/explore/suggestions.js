// The model's predicted outcomes for the unreviewed sessions among the listed attempts.

import { describeError, requestJson } from "/assets/api.js";
import { html, replaceContent } from "/assets/elements.js";
import { renderButton, formatQuantity, renderUserName } from "./controls.js";

const renderSessionLink = (seq) => html("a", { href: `/review?session=${seq}` }, String(seq));
const renderSessionLinks = (seqs) => seqs.map((seq, index) => [index > 0 && ", ", renderSessionLink(seq)]);

export class Suggestions {
  #status = html("p", { role: "status", class: "bar" });
  #body = html("div", { class: "stack" });
  element = html("section", { class: "suggestions stack", hidden: "" }, html("h2", {}, "Review similar sessions together"), this.#status, this.#body);
  #page;
  #requestKey = null;

  constructor(page) {
    this.#page = page;
  }

  async show(listedRows) {
    const { sample } = this.#page.state;
    const attempts = sample.getSeqs(listedRows.filter((row) => sample.attempts[row].review === "open")).sort();
    if (String(attempts) === this.#requestKey) return;
    const requestKey = (this.#requestKey = String(attempts));
    this.element.hidden = !attempts.length && !this.#status.hasChildNodes();
    replaceContent(this.#body, attempts.length > 0 && "Looking for reviewed sessions like these…");
    if (!attempts.length) return;
    const content = await requestJson("explore/suggestions", { body: { attempts } }).then((response) => this.#renderList(response), describeError);
    if (requestKey === this.#requestKey) replaceContent(this.#body, content);
  }

  #renderList({ items, unreviewed, reviewed, records, seen_through: seenThrough }) {
    const pendingMessage = `${formatQuantity(unreviewed, "session")} here ${unreviewed === 1 ? "awaits" : "await"} review.`;
    if (!items.length) {
      const reason = reviewed ? `None is clearly like one of the ${formatQuantity(reviewed, "reviewed session")}.` : "Nothing has been reviewed yet.";
      return html("p", {}, `${pendingMessage} ${reason} Review one or two from the table, and come back for suggestions on the rest.`);
    }
    const { permissions } = this.#page;
    const getCheckedItems = () => items.filter((_, index) => checkboxes[index].checked);
    const confirm = renderButton("Confirm the ticked", () => this.#confirm(getCheckedItems(), seenThrough), { class: "primary", disabled: "" });
    const onChange = () => (confirm.disabled = !getCheckedItems().length);
    const checkboxes = items.map(({ session, own }) =>
      html("input", { type: "checkbox", "aria-label": `Session ${session}`, disabled: own || !permissions.confirm ? "" : null, change: onChange }));
    const checkImpostors = () => {
      checkboxes.forEach((checkbox, index) => (checkbox.checked ||= !checkbox.disabled && items[index].outcome === "impostor"));
      onChange();
    };
    const renderRow = (item, index) => html("tr", {}, [
      checkboxes[index], renderSessionLink(item.session), [renderUserName(item.user), item.own && " (you: ask a colleague)"], item.tries,
      html("b", {}, item.outcome), `${Math.round(100 * item.confidence)}%`, renderSessionLinks(item.agreeing), renderSessionLinks(item.disagreeing),
    ].map((cell) => html("td", {}, cell)));
    const titles = ["", "Session", "Claimed user", "Tries", "The model suggests", "Confidence", "Reviews for", "Reviews against"];
    const record = Object.entries(records).map(([outcome, { right, made }]) => `“${outcome}” was right ${right} of ${formatQuantity(made, "time")}`);
    return [
      html("p", {}, `${pendingMessage} The model suggests an outcome for ${items.length}, by rhythm alone. Nothing changes until a person confirms it.`),
      html("div", { class: "scroll-area" }, html("table", { "aria-label": "Suggestions" },
        html("thead", {}, html("tr", {}, titles.map((title) => html("th", {}, title)))), html("tbody", {}, items.map(renderRow)))),
      permissions.confirm && html("div", { class: "bar" }, confirm,
        items.some((item) => item.outcome === "impostor") && renderButton("Tick every “impostor”", checkImpostors),
        html("span", { class: "quiet" }, "Confirming “genuine” teaches the profile that typing.")),
      html("p", { class: "quiet" },
        `Tried on each of the ${formatQuantity(reviewed, "reviewed session")} in turn, ${record.join(", and ")}. A confidence of 50% means that there is too little to go on.`),
    ];
  }

  async #confirm(items, seenThrough) {
    const results = [];
    let failure = null;
    for (const [outcome, group] of Map.groupBy(items, (item) => item.outcome)) {
      const body = { sessions: group.map((item) => item.session), outcome, seen_through: seenThrough };
      await requestJson("explore/confirmations", { body }).then((result) => results.push({ ...result, outcome }), (error) => (failure = describeError(error)));
    }
    const reviews = results.flatMap((each) => each.review_seqs);
    const undo = () => requestJson("reviews/undo", { body: { reviews } }).then(
      ({ case_seqs: cases }) => this.#applyReviews([{ case_seqs: cases, outcome: "open" }], "Undone."),
      (error) => this.#applyReviews([], describeError(error)));
    const skippedCount = items.length - reviews.length;
    this.#applyReviews(results, `${formatQuantity(reviews.length, "session")} reviewed. `,
      failure ?? (skippedCount > 0 && `A colleague had just reviewed ${skippedCount} more.`), reviews.length > 0 && renderButton("Undo", undo));
  }

  #applyReviews(changes, ...message) {
    for (const attempt of this.#page.state.sample?.attempts ?? []) {
      attempt.review = changes.find((each) => each.case_seqs.includes(attempt.case))?.outcome ?? attempt.review;
    }
    replaceContent(this.#status, message);
    this.#requestKey = null;
    this.#page.setState({});
  }
}
