// Polls a job on the server, and shows its progress or failure until it has a result.

import { describeError, requestJson } from "/assets/api.js";
import { html, replaceContent } from "/assets/elements.js";
import { renderButton } from "./controls.js";

const POLL_INTERVAL_MS = 500;

export class JobView {
  element = html("div", { class: "status", role: "status" });
  #requestId = 0;

  /** Posts `body` to `path` until the job ends, and then calls `onResult(view)`. Stops any earlier polling. */
  async poll(path, body, onResult) {
    const requestId = ++this.#requestId;
    this.element.hidden = false;
    replaceContent(this.element, "Drawing…");
    for (const startedAt = Date.now(); requestId === this.#requestId; await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS))) {
      const status = await requestJson(path, { body }).catch((error) => ({ failure: describeError(error) }));
      if (requestId !== this.#requestId) return;
      if (status.view) {
        this.element.hidden = true;
        return onResult(status.view);
      }
      if (status.failure) return replaceContent(this.element, html("p", {}, status.failure), renderButton("Try again", () => this.poll(path, body, onResult)));
      replaceContent(this.element, html("progress", { value: status.done }), `${status.stage}… ${Math.round((Date.now() - startedAt) / 1000)} s`);
    }
  }

  stop() {
    this.#requestId++;
  }
}
