// The Live page's API client: long-polls for attempts, and fetches the summary every few seconds.

const LONG_POLL_S = 2;
const SHORT_POLL_S = 0.5;
const HIDDEN_CHECK_INTERVAL_MS = 200;
const RETRY_DELAY_MS = 1500;
const MAX_SUMMARY_INTERVAL_MS = 3000;
const MIN_SUMMARY_INTERVAL_MS = 700;
const INITIAL_CURSOR = { view: "", after: 0, wait_s: 0 };
const REQUEST_TIMEOUT_MS = 15000;

class UnauthorisedError extends Error {}

export class LiveSource {
  span = "1h";
  #token;
  #handlers;
  #abortController = new AbortController();
  #cursor = INITIAL_CURSOR;
  #summaryAt = -Infinity;
  #isSummaryStale = false;

  /** `handlers` has `updates`, `summary` and `connection`, which receives "live", "lost" or "refused". */
  constructor(token, handlers) {
    this.#token = token;
    this.#handlers = handlers;
    this.#runPollLoop();
  }

  async get(path, query = {}) {
    const response = await fetch(`/api/v1/live/${path}?${new URLSearchParams(query)}`, {
      headers: this.#token === undefined ? {} : { Authorization: `Bearer ${this.#token}` },
      signal: AbortSignal.any([this.#abortController.signal, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]),
    });
    const body = await response.json();
    if (response.ok) return body;
    throw new ([401, 403].includes(response.status) ? UnauthorisedError : Error)(body.detail);
  }

  async fetchSummary() {
    this.#summaryAt = performance.now();
    this.#isSummaryStale = false;
    this.#handlers.summary(await this.get("summary", { span: this.span }));
  }

  stop() {
    this.#abortController.abort();
  }

  async #runPollLoop() {
    while (!this.#abortController.signal.aborted) {
      // Browsers allow six connections per host, so a hidden tab must not hold one open.
      const delayMs = document.hidden ? HIDDEN_CHECK_INTERVAL_MS : await this.#poll().catch((error) => this.#handleFailure(error));
      await new Promise((resolve) => setTimeout(resolve, delayMs));
    }
  }

  /** Returns the delay in ms before the next poll. It grows with the load, so that responses batch more. */
  async #poll() {
    const updates = await this.get("updates", this.#cursor);
    const { attempts, atlas } = updates;
    this.#handlers.updates(updates);
    this.#isSummaryStale ||= attempts.length > 0 || atlas !== null;
    const intervalMs = this.#isSummaryStale ? MIN_SUMMARY_INTERVAL_MS : MAX_SUMMARY_INTERVAL_MS;
    if (performance.now() - this.#summaryAt > intervalMs) await this.fetchSummary();
    this.#handlers.connection("live");
    const expectsChange = this.#isSummaryStale || atlas?.pending;
    this.#cursor = { view: updates.view, after: updates.last_seq, wait_s: expectsChange ? SHORT_POLL_S : LONG_POLL_S };
    return atlas?.pending ? atlas.clusters.length : Math.min(attempts.length * 20, 200);
  }

  #handleFailure(error) {
    this.#cursor = INITIAL_CURSOR;
    if (!this.#abortController.signal.aborted) this.#handlers.connection(error instanceof UnauthorisedError ? "refused" : "lost");
    return RETRY_DELAY_MS;
  }
}
