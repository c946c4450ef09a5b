// A FIFO queue of entries to upload, persisted across reloads so that typing never waits for the
// network. Each entry has its own id, which makes a retry idempotent.
import { RejectedError } from "/assets/api.js";

const RETRY_DELAY_MS = 1500;

export class Outbox {
  #storageKey;
  #entries;
  #handlers;
  #isSending = false;
  stalled = false;

  // `handlers` has send(entry), onResponse(answer), onRejection(error) and onStall(error).
  constructor(user, handlers) {
    this.#storageKey = `keyatlas-unsent:${user}`;
    this.#handlers = handlers;
    this.#entries = this.#loadEntries();
    addEventListener("beforeunload", (event) => this.stalled && event.preventDefault());
  }

  get length() {
    return this.#entries.length;
  }

  add(entry) {
    this.#saveEntries([...this.#entries, entry]);
    this.flush();
  }

  clear() {
    this.stalled = false;
    this.#saveEntries([]);
  }

  async flush() {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.length && (await this.#deliver(this.#entries[0])));
    this.#isSending = false;
  }

  // Sends `entry`, and returns whether `flush` should continue.
  async #deliver(entry) {
    const outcome = await this.#handlers.send(entry).catch((error) => error);
    // The outbox was cleared while this request was in flight.
    if (!this.#entries.includes(entry)) return true;
    const isRejected = outcome instanceof RejectedError;
    this.stalled = outcome instanceof Error && !isRejected;
    if (this.stalled) {
      this.#handlers.onStall(outcome);
      await new Promise((resume) => setTimeout(resume, RETRY_DELAY_MS));
      return true;
    }
    // After a 401 the entries stay queued until a new link is opened.
    const isLinkInvalid = isRejected && outcome.status === 401;
    if (!isLinkInvalid) this.#saveEntries(this.#entries.filter((queued) => queued !== entry));
    await (isRejected ? this.#handlers.onRejection(outcome) : this.#handlers.onResponse(outcome));
    return !isLinkInvalid;
  }

  #loadEntries() {
    try {
      return JSON.parse(sessionStorage.getItem(this.#storageKey)) ?? [];
    } catch {
      return [];
    }
  }

  #saveEntries(entries) {
    this.#entries = entries;
    try {
      if (entries.length) sessionStorage.setItem(this.#storageKey, JSON.stringify(entries));
      else sessionStorage.removeItem(this.#storageKey);
    } catch {
      // Storage is blocked. They are still sent from memory.
    }
  }
}
