// keyatlas recorder: records the key timings of the fixed password, or of a user's own, in one
// field. It makes no network requests. docs/integration.md describes the data attributes and the
// Keyatlas object.
(() => {
  "use strict";
  if (globalThis.Keyatlas) return;

  // ---- Entry assembly: the same state machine as capture/assembler.py.

  const MAX_PAUSE_MS = 5000;
  const MIN_RESTART_GAP_MS = 1000;
  const MAX_CLOCK_STEP_MS = 16;
  const EDITING_KEYS = /^(Backspace|Delete|Escape|Home|End|Shortcut|Arrow(Left|Right|Up|Down))$/;
  const BARE_ACCENTS = "^`~'\"\u00b4\u00a8";

  const isCharacter = (key) => [...key].length === 1;
  const isBareAccent = (character) => Boolean(character) && BARE_ACCENTS.includes(character);
  const isReleased = (entry) =>
    !entry.keystrokes?.some((keystroke) => keystroke.releaseMs === null);
  const createDiscarded = (reason) => ({ kind: "discarded", reason });
  const createUnscorable = (problem) => ({ kind: "unscorable", problem });

  function matchesCharacter(expected, key, accent) {
    if (accent === null || !expected) return key === expected;
    if (isBareAccent(expected)) return key === " " || key === expected;
    const [letter, ...marks] = expected.normalize("NFD");
    return marks.length > 0 && [letter, expected].includes(key) && ["", ...marks].includes(accent);
  }

  class Assembler {
    #password;
    #options;
    #keystrokes = [];
    #heldKeys = new Map();
    #endedEntries = [];
    #accent = null;
    #invalidatedBy = null;
    #lastPressMs = -Infinity;

    // A null `password` is a user's own: any characters are valid, and any number of them complete.
    constructor(password, { closingReturn = true, returnOptional = false, clockStepMs = 1 } = {}) {
      this.#password = password === null ? null : [...password.normalize("NFC")];
      this.#options = { closingReturn, returnOptional, clockStepMs };
    }

    get typedCount() {
      return this.#keystrokes.length;
    }

    get isComplete() {
      return this.#password ? this.typedCount === this.#password.length : this.typedCount > 0;
    }

    get hasPendingRelease() {
      return this.#endedEntries.length > 0;
    }

    // `stalled` marks an event whose `timeMs` may be late. Only browsers have such events.
    press({ code, key, timeMs, accent = "", stalled = false }) {
      if (this.#heldKeys.has(code)) return []; // auto-repeat
      const gapMs = timeMs - this.#lastPressMs;
      if (this.typedCount && !(gapMs >= 0 && gapMs <= MAX_PAUSE_MS)) this.#interrupt("pause");
      if (key === "Enter") this.#pressReturn(code, timeMs);
      else if (key === "Tab") this.#interrupt("focus");
      else if (EDITING_KEYS.test(key)) this.#interrupt("edited");
      else if (key === "Process") this.#report("ime");
      else if (key === "Compose") this.#pressCompose(timeMs);
      else if (key === "Dead") this.#pressDeadKey(code, accent, timeMs);
      else if (isCharacter(key)) this.#pressCharacter(code, key, timeMs);
      if (this.#heldKeys.has(code)) this.#heldKeys.get(code).stalled = stalled;
      return this.#popFinalOutcomes();
    }

    release({ code, timeMs, stalled = false }) {
      const keystroke = this.#heldKeys.get(code);
      if (keystroke)
        Object.assign(keystroke, { releaseMs: timeMs, stalled: keystroke.stalled || stalled });
      this.#heldKeys.delete(code);
      return this.#popFinalOutcomes();
    }

    interrupt(reason) {
      this.#interrupt(reason);
      return this.#popFinalOutcomes();
    }

    abandon(reason) {
      this.#interrupt(reason);
      this.#heldKeys.clear();
      this.#endedEntries = this.#endedEntries.map((entry) =>
        isReleased(entry) ? entry : createDiscarded(reason),
      );
      return this.#popFinalOutcomes();
    }

    report(problem) {
      this.#report(problem);
      return this.#popFinalOutcomes();
    }

    // Resets the state after the field is emptied. The terminal agent has no equivalent.
    clear() {
      this.#interrupt("edited");
      this.#invalidatedBy = null;
      return this.#popFinalOutcomes();
    }

    #pressCompose(timeMs) {
      this.#lastPressMs = timeMs;
      if (this.#invalidatedBy?.reason !== "compose")
        this.#invalidateEntry(createDiscarded("compose"));
    }

    #pressDeadKey(code, accent, timeMs) {
      const [expected, following] = this.#password?.slice(this.typedCount) ?? [];
      if (this.#accent !== accent || !isBareAccent(expected)) this.#accent = accent;
      else if (following === expected) this.#pressCompose(timeMs);
      else this.#pressCharacter(code, expected, timeMs);
    }

    #pressCharacter(code, key, timeMs) {
      const accent = this.#accent;
      const isRestart = timeMs - this.#lastPressMs >= MIN_RESTART_GAP_MS;
      const expected = this.#password?.[this.typedCount] ?? "";
      this.#accent = null;
      this.#lastPressMs = timeMs;
      if (!this.#password) {
        if (!this.#invalidatedBy) this.#keystrokes.push(this.#beginKeystroke(code, timeMs));
      } else if (matchesCharacter(expected, key, accent) && (isRestart || !this.#invalidatedBy)) {
        this.#invalidatedBy = null;
        this.#keystrokes.push(this.#beginKeystroke(code, timeMs));
      } else if (!this.#invalidatedBy && accent !== null && isBareAccent(expected)) {
        this.#invalidateEntry(createDiscarded("compose"));
      } else if (!this.#invalidatedBy) {
        const isWrongCase = key !== expected && key.toLowerCase() === expected.toLowerCase();
        this.#invalidateEntry(createDiscarded(isWrongCase ? "case" : "typo"));
      }
    }

    #pressReturn(code, timeMs) {
      const keystroke = this.#beginKeystroke(code, timeMs);
      if (this.isComplete && this.#accent === null) {
        if (this.#options.closingReturn) this.#keystrokes.push(keystroke);
        this.#closeEntry(false);
      } else if (this.typedCount) {
        this.#invalidateEntry(createDiscarded("typo"));
      }
      this.#invalidatedBy = this.#accent = null;
    }

    #beginKeystroke(code, pressMs) {
      const keystroke = { pressMs, releaseMs: null };
      this.#heldKeys.set(code, keystroke);
      return keystroke;
    }

    #interrupt(reason) {
      const { closingReturn, returnOptional } = this.#options;
      const isExit = reason === "focus" || reason === "pause";
      if (this.isComplete && returnOptional && isExit) this.#closeEntry(closingReturn);
      else if (this.typedCount) this.#invalidateEntry(createDiscarded(reason));
      this.#accent = null;
      this.#lastPressMs = -Infinity;
    }

    #report(problem) {
      if (this.#invalidatedBy?.problem !== problem)
        this.#invalidateEntry(createUnscorable(problem));
    }

    #invalidateEntry(outcome) {
      this.#endedEntries.push(outcome);
      this.#invalidatedBy = outcome;
      this.#keystrokes = [];
    }

    #closeEntry(withoutReturn) {
      this.#endedEntries.push({ keystrokes: this.#keystrokes, withoutReturn });
      this.#keystrokes = [];
    }

    #popFinalOutcomes() {
      const outcomes = [];
      while (this.#endedEntries.length && isReleased(this.#endedEntries[0])) {
        const entry = this.#endedEntries.shift();
        outcomes.push(entry.keystrokes ? this.#computeTimings(entry) : entry);
      }
      return outcomes;
    }

    #computeTimings({ keystrokes, withoutReturn }) {
      const toRelativeMs = (ms) => Math.round((ms - keystrokes[0].pressMs) * 1000) / 1000;
      const keys = keystrokes.map((keystroke) =>
        [keystroke.pressMs, keystroke.releaseMs].map(toRelativeMs),
      );
      const holdsMs = keys.map(([press, release]) => release - press).sort((a, b) => a - b);
      if (holdsMs.at(-1) > MAX_PAUSE_MS) return createDiscarded("pause");
      if (keystrokes.some((keystroke) => keystroke.stalled))
        return createUnscorable("unreliable_clock");
      const hasInvalidHolds = holdsMs[0] < 0 || holdsMs[Math.floor(holdsMs.length / 2)] === 0;
      if (hasInvalidHolds || this.#options.clockStepMs > MAX_CLOCK_STEP_MS) {
        return createUnscorable("coarse_clock");
      }
      return { kind: "complete", keys, withoutReturn };
    }
  }

  // ---- Device id and clock checks.

  function generateId() {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  }

  let cachedDeviceId = null;

  function getDeviceId() {
    try {
      cachedDeviceId ??= localStorage.getItem("keyatlas-device") ?? `browser-${generateId()}`;
      localStorage.setItem("keyatlas-device", cachedDeviceId);
    } catch {
      // Storage is blocked. A new id per page would register as a new device at each login.
      cachedDeviceId = "browser-without-storage";
    }
    return cachedDeviceId;
  }

  // Returns the clock resolution. Browsers coarsen event.timeStamp and performance.now() equally.
  // Uses the minimum of several steps, because the page can be descheduled during one.
  function measureClockStepMs() {
    let minStepMs = Infinity;
    for (let steps = 0; steps < 4 && minStepMs > MAX_CLOCK_STEP_MS; steps++) {
      const start = performance.now();
      let now = start;
      for (let spins = 0; now === start && spins < 1e6; spins++) now = performance.now();
      if (now === start) break;
      minStepMs = Math.min(minStepMs, now - start);
    }
    return minStepMs;
  }

  const IS_FIREFOX = "mozInnerScreenX" in globalThis;
  const STALL_PROBE_INTERVAL_MS = 10;
  const MAX_EVENT_DELAY_MS = 30;
  const STALL_END_TOLERANCE_MS = 20;

  // Firefox can re-base event.timeStamp to the time at which its parent process handles the key
  // (Gecko's SystemTimeConverter). Keys pressed while that process stalls are then dated to the
  // stall's end, and the page's own timers show nothing. The same process answers permission
  // queries, which prompt nobody, so a gap between their replies reveals the stall.
  class StallDetector {
    #lastReplyMs = null;
    #lastStall = null;

    async probeWhile(shouldProbe) {
      if (!IS_FIREFOX || this.#lastReplyMs !== null) return;
      this.#lastReplyMs = performance.now();
      try {
        while (shouldProbe()) {
          await navigator.permissions.query({ name: "geolocation" });
          const gap = { startMs: this.#lastReplyMs, endMs: performance.now() };
          if (gap.endMs - gap.startMs > MAX_EVENT_DELAY_MS) this.#lastStall = gap;
          this.#lastReplyMs = gap.endMs;
          await new Promise((resolve) => setTimeout(resolve, STALL_PROBE_INTERVAL_MS));
        }
      } finally {
        this.#lastReplyMs = null;
      }
    }

    // An event dated well before a gap's end was only queued by a busy page: its time is valid.
    isStalled({ timeStamp }) {
      const endsGap = ({ startMs, endMs }) =>
        timeStamp - startMs > MAX_EVENT_DELAY_MS &&
        Math.abs(timeStamp - endMs) <= STALL_END_TOLERANCE_MS;
      const openGap = { startMs: this.#lastReplyMs ?? Infinity, endMs: performance.now() };
      return endsGap(openGap) || (this.#lastStall !== null && endsGap(this.#lastStall));
    }
  }

  // ---- Field recording.

  const COMPOSITION_KEYDOWN_TIMEOUT_MS = 1000;

  const DISCARD_MESSAGES = {
    typo: "A slip of the finger, no harm done.",
    case: "A letter came in the wrong case, so check Caps Lock.",
    edited: "Corrections change the rhythm.",
    focus: "The cursor left the field.",
    pause: "That was a long pause.",
    compose:
      "Compose sequences are not supported. For an accent, use its dead key and then the letter, " +
      "or Space for the accent alone.",
  };
  const PROBLEM_MESSAGES = {
    pasted: "Pasted text has no rhythm. Please type it.",
    autofilled: "That was filled in for you, so it has no rhythm. Please type it.",
    ime: "An input method or on-screen keyboard hides the rhythm. Please use a plain keyboard.",
    coarse_clock: "This browser's clock is too coarse to time typing. Please try another browser.",
    unreliable_clock: "The browser was too busy to time that entry. Please type it again.",
  };

  function formatMessage({ reason, problem }, inForm) {
    if (!reason) return PROBLEM_MESSAGES[problem] ?? "";
    const advice = inForm ? "Clear the field and type it again" : "Type it again";
    return `${DISCARD_MESSAGES[reason]} ${advice} from the start.`;
  }

  function buildEntry(outcome, inForm) {
    const attempt = {
      device: getDeviceId(),
      recorder: "browser",
      typed_at: new Date().toISOString(),
    };
    if (outcome.kind === "complete") attempt.keys = outcome.keys;
    else attempt.problem = outcome.problem ?? "mistyped";
    if (outcome.withoutReturn) attempt.without_return = true;
    return { ...outcome, message: formatMessage(outcome, inForm), attempt };
  }

  function translateKey(event, afterDeadKey) {
    // macOS composes accents through its input method, but still names the keys.
    const isAccentKey = event.key === "Dead" || (afterDeadKey && isCharacter(event.key));
    if (event.keyCode === 229 && !isAccentKey) return "Process";
    if (!isCharacter(event.key)) return event.key;
    if (!event.code) return "Process"; // an on-screen keyboard
    // Windows reports AltGr as Control and Alt together.
    const control = event.ctrlKey && !event.altKey && !event.getModifierState("AltGraph");
    return control || event.metaKey ? "Shortcut" : event.key;
  }

  // Records entries in `input`. With `inForm`, Return is optional and the value is kept. Otherwise
  // the field is cleared for each successive entry. In a form, `password` may be null.
  function recordField(input, { password, closingReturn = true, onEntry, onProgress }, inForm) {
    const isSecret = inForm && password === null;
    if (!password && !isSecret) throw new TypeError("Keyatlas needs the fixed password to watch for.");
    const assembler = new Assembler(password, {
      closingReturn,
      returnOptional: inForm,
      clockStepMs: measureClockStepMs(),
    });
    const listeners = new AbortController();
    // Of a user's own password, only the length is used.
    const matchesValue = (keyCount) =>
      isSecret
        ? [...input.value].length === keyCount
        : input.value.normalize("NFC") === password.normalize("NFC");
    const stallDetector = new StallDetector();
    let idleTimer;
    let compositionTimer = null;
    let afterDeadKey = false;
    let expectsInput = false;

    function addListener(target, type, listener, capture = true) {
      target.addEventListener(type, listener, { capture, signal: listeners.signal });
    }

    function emit(outcomes) {
      for (const outcome of outcomes) onEntry(buildEntry(outcome, inForm));
      onProgress?.(assembler.typedCount);
    }

    // The expected keys can still produce other text, through a wrong accent or a moved cursor.
    function checkText() {
      if (assembler.isComplete && !matchesValue(assembler.typedCount))
        emit(assembler.interrupt("typo"));
    }

    // With no text to compare, the selection shows whether a key starts, extends or edits an entry.
    function checkSelection() {
      const { selectionStart, selectionEnd } = input;
      const { length } = input.value;
      if (selectionEnd - selectionStart === length) emit(assembler.clear());
      else if (selectionStart !== length) emit(assembler.interrupt("edited"));
    }

    // Safari sends a composition's input before its keydown (WebKit bug 165004). So such input
    // counts as an input method's only if no accent's keydown follows.
    function resolveComposition(isAccent = false) {
      if (compositionTimer === null) return;
      clearTimeout(compositionTimer);
      compositionTimer = null;
      if (!isAccent) emit(assembler.report("ime"));
    }

    function probeForStalls() {
      const isActive = () => input.matches(":focus") || assembler.hasPendingRelease;
      stallDetector.probeWhile(() => !listeners.signal.aborted && isActive());
    }

    function describeKey(event) {
      return { code: event.code, timeMs: event.timeStamp, stalled: stallDetector.isStalled(event) };
    }

    function handleBlur() {
      resolveComposition();
      checkText();
      emit(assembler.interrupt("focus"));
    }

    function abandon(reason) {
      checkText();
      emit(assembler.abandon(reason));
    }

    addListener(input, "keydown", (event) => {
      if (!event.key) return; // autofill
      const key = translateKey(event, afterDeadKey);
      if (event.repeat) {
        if (isCharacter(key) || key === "Enter") event.preventDefault();
        return;
      }
      const endsAccent = afterDeadKey && isCharacter(key);
      resolveComposition(key === "Dead" || endsAccent);
      expectsInput = isCharacter(key) || key === "Dead" || key === "Process";
      if (expectsInput) afterDeadKey = key === "Dead";
      if (key === "Enter" || key === "Tab") checkText();
      // In Safari, the keydown that ends a composition comes after its text.
      const composing = event.isComposing || event.keyCode === 229;
      const isPlainCharacter = isCharacter(key) && !composing;
      if (isSecret && isPlainCharacter) checkSelection();
      const outcomes = assembler.press({ ...describeKey(event), key });
      if (!inForm && key === "Enter") event.preventDefault();
      if (!inForm && (key === "Enter" || (isPlainCharacter && assembler.typedCount === 1)))
        input.value = "";
      clearTimeout(idleTimer);
      idleTimer = setTimeout(abandon, MAX_PAUSE_MS, "pause");
      emit(outcomes);
    });

    addListener(input, "input", (event) => {
      const type = event.inputType ?? "";
      const composed = type.includes("Composition");
      const isTyped = expectsInput && (type === "insertText" || composed);
      if (!composed) expectsInput = false;
      if (isTyped) return;
      if (composed && (input.value || afterDeadKey)) {
        compositionTimer ??= setTimeout(resolveComposition, COMPOSITION_KEYDOWN_TIMEOUT_MS);
      } else if (!input.value) emit(assembler.clear());
      else if (/^(delete|history)/.test(type)) emit(assembler.interrupt("edited"));
      else if (/^insertFrom(Paste|Drop|Yank)/.test(type)) emit(assembler.report("pasted"));
      else emit(assembler.report("autofilled"));
    });

    // Listen on the window: the last key may be released after Tab has moved the focus.
    addListener(window, "keyup", (event) => {
      const outcomes = assembler.release(describeKey(event));
      if (outcomes.length) emit(outcomes);
    });
    addListener(input, "focus", probeForStalls);
    addListener(input, "blur", handleBlur);
    addListener(window, "blur", () => abandon("focus"), false);
    probeForStalls();

    function detach() {
      listeners.abort();
      clearTimeout(compositionTimer);
      clearTimeout(idleTimer);
    }

    return { assembler, matchesValue, addListener, handleBlur, detach };
  }

  function attach(input, options) {
    return { detach: recordField(input, options, false).detach };
  }

  // ---- Login form integration.

  const watchedFields = new WeakMap();

  function watchForm(input) {
    if (watchedFields.has(input)) return watchedFields.get(input);
    const { form, dataset } = input;
    const isSecret = "keyatlasSecret" in dataset;
    if (!form) throw new TypeError("The field that Keyatlas watches must be in a form.");
    const hiddenField = Object.assign(document.createElement("input"), {
      type: "hidden",
      name: dataset.keyatlasField ?? "keyatlas",
    });
    let latestEntry = null;
    let deferredSubmission = null;

    function setLatestEntry(entry) {
      latestEntry = entry;
      hiddenField.value = entry ? JSON.stringify(entry.attempt) : "";
      const status = document.getElementById(dataset.keyatlasStatus ?? "");
      if (status && !isSecret) status.textContent = entry?.message ?? "";
    }

    function onProgress(typedCount) {
      if (typedCount === 1) setLatestEntry(null);
      if (deferredSubmission && !recording.assembler.hasPendingRelease) {
        const { submitter } = deferredSubmission;
        deferredSubmission = null;
        form.requestSubmit(submitter);
      }
    }

    const password = isSecret ? null : dataset.keyatlasPassword;
    const closingReturn = !isSecret && dataset.keyatlasClosingReturn?.toLowerCase() !== "false";
    const recording = recordField(
      input,
      { password, closingReturn, onEntry: setLatestEntry, onProgress },
      true,
    );
    form.append(hiddenField);

    // Captured on the window, so that the site's own handlers see one submission, with timings.
    recording.addListener(window, "submit", (event) => {
      if (event.target !== form) return;
      recording.handleBlur();
      if (recording.assembler.hasPendingRelease) {
        // Browsers submit on the keydown of Return. Defer that until its release is timed.
        deferredSubmission = { submitter: event.submitter };
        event.preventDefault();
        event.stopImmediatePropagation();
      } else if (!latestEntry && input.value) {
        setLatestEntry(buildEntry(createUnscorable("autofilled"), true));
      } else if (
        !latestEntry ||
        (latestEntry.kind === "complete" && !recording.matchesValue(latestEntry.keys.length))
      ) {
        setLatestEntry(buildEntry(createDiscarded("edited"), true));
      }
    });

    // Timings restored by the Back button and resubmitted would be flagged as a replay.
    recording.addListener(window, "pagehide", () => {
      input.value = "";
      recording.assembler.clear();
      setLatestEntry(null);
    });

    function detach() {
      recording.detach();
      hiddenField.remove();
      watchedFields.delete(input);
    }

    watchedFields.set(input, { detach });
    return watchedFields.get(input);
  }

  function watchMarkedFields() {
    const selector = "input[data-keyatlas-password], input[data-keyatlas-secret]";
    document.querySelectorAll(selector).forEach(watchForm);
  }

  globalThis.Keyatlas = Object.freeze({
    attach,
    watchForm,
    deviceId: getDeviceId,
    newId: generateId,
    Assembler,
  });
  if (document.readyState === "loading") addEventListener("DOMContentLoaded", watchMarkedFields);
  else watchMarkedFields();
})();
