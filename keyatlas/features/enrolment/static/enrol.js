// The enrolment page: consent, a warm-up, then sittings. The server's state decides what is shown.
import { RejectedError, describeError, getServerTime, request, requestJson } from "/assets/api.js";
import { html, replaceContent } from "/assets/elements.js";
import { OwnMap } from "/assets/enrol_map.js";
import { Outbox } from "/assets/enrol_outbox.js";
import { PasswordPrompt } from "/assets/password_prompt.js";

const WARM_UP_COUNT = 3;
const POLL_INTERVAL_MS = 1500;
const DEFAULT_MS_PER_KEY = 400;
const MAX_ENTRY_INTERVAL_MS = 60000;

const getElement = (id) => document.getElementById(id);
const queryAll = (selector) => document.querySelectorAll(selector);
const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const token = location.hash.slice(1);

let state, password, prompt, outbox, screen;
let remainingWarmUps = 0;
let isReconsidering = false;
let renderedNoticeVersion;
let wasStalled = false;
let lastEntryAt = -Infinity;
const entryIntervalsMs = [];
const map = new OwnMap(getElement("map"), getElement("map-caption"), (after) =>
  requestJson(`enrolment/map?after=${after}`, { token }),
);

// ---- Rendering.

// Setting identical text would make a screen reader announce it again.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function showError(message) {
  getElement("connection-error").hidden = !message;
  setText(getElement("connection-error"), message);
}

function showConsentError(message) {
  getElement("choice-error").hidden = !message;
  setText(getElement("choice-error"), message);
  if (message) scrollTo(0, 0);
}

function showScreen(name) {
  if (screen === name) return;
  screen = name;
  for (const part of queryAll("[data-screen]")) part.hidden = !part.dataset.screen.split(" ").includes(name);
  // The notice is long, and its buttons are at the bottom.
  scrollTo(0, 0);
  if (name === "typing") prompt.focus();
  else document.querySelector(`[data-screen="${name}"] h1`)?.focus();
}

function selectScreen() {
  if (state.consent === "pending" || isReconsidering) return "consent";
  if (state.consent === "declined") return "declined";
  if (state.suspended) return "suspended";
  return state.done >= state.target ? "complete" : "typing";
}

function setProgress(name, count, total) {
  Object.assign(getElement(`${name}-bar`), { max: total, value: count });
  setText(getElement(`${name}-count`), `${count} of ${total}`);
}

// Entries past a full sitting count towards the next one. The last sitting may be shorter.
function getSittingProgress() {
  const { sitting_size: full, done_this_sitting: typed } = state;
  const done = typed && ((typed - 1) % full) + 1;
  return { done, size: Math.min(full, done + Math.max(0, state.target - state.done)) };
}

function describeTimeLeft() {
  const { done, size } = getSittingProgress();
  const later = Math.ceil((state.target - state.done - (size - done)) / state.sitting_size);
  const sorted = [...entryIntervalsMs].sort((a, b) => a - b);
  const intervalMs = sorted[sorted.length >> 1] ?? DEFAULT_MS_PER_KEY * password.key_count;
  const minutes = (entries) => formatCount(Math.max(1, Math.round((entries * intervalMs) / 60000)), "minute");
  const now = done < size ? `About ${minutes(size - done)} left in this sitting. ` : "";
  if (later <= 0) return now;
  return `${now}Still to come: ${formatCount(later, "sitting")} of about ${minutes(state.sitting_size)}.`;
}

function describeProtection() {
  if (state.protected) return "✓ Protected: logins under your name are now checked.";
  return `Protection starts at ${state.protected_from} repetitions.`;
}

function describeStep() {
  const { done, size } = getSittingProgress();
  if (remainingWarmUps) {
    return ["Warm up", `Get the feel of it: ${formatCount(remainingWarmUps, "more time")}. These are not recorded.`];
  }
  if (done === size) {
    return ["That is today's sitting done", "Come back tomorrow with the same link. You can type on if you must, but a rest makes a better profile."];
  }
  return ["Type as you normally would", "There is no hurry. After a slip, press Enter and start again: it does not count against you."];
}

function render() {
  const [step, instruction] = describeStep();
  const { done, size } = getSittingProgress();
  for (const part of queryAll("[data-show]")) setText(part, String(state[part.dataset.show]));
  setText(getElement("step"), step);
  setText(getElement("instruction"), instruction);
  setProgress("sitting", done, size);
  setProgress("total", Math.min(state.done, state.target), state.target);
  setText(getElement("time-left"), state.done < state.target ? describeTimeLeft() : "");
  setText(getElement("protection"), describeProtection());
  setText(getElement("level"), state.trust.level === "enrolling" ? "starting" : state.trust.level);
  setText(getElement("trust"), state.trust.sentence);
  getElement("strength-bar").value = state.trust.strength;
  renderSchedule();
  getElement("skip").hidden = !remainingWarmUps;
  getElement("sitting").hidden = remainingWarmUps > 0;
  getElement("withdrawal-pending").hidden = !state.withdrawal_pending;
  getElement("new-link-needed").hidden = !state.needs_new_link;
  getElement("reconsider").hidden = state.needs_new_link;
  if (renderedNoticeVersion !== state.notice_version) renderNotice();
  if (getElement("demo-challenge")) {
    getElement("demo-challenge").hidden = !state.protected;
    getElement("demo-challenge-link").href = `/try-login?${new URLSearchParams({ user: state.user })}`;
  }
  showScreen(selectScreen());
}

function renderSchedule() {
  const next = state.schedule.find(({ repetitions }) => repetitions > state.done);
  const rows = state.schedule.map((milestone) => {
    const { sitting, repetitions, benefit } = milestone;
    const remaining = repetitions - state.done;
    const status = remaining <= 0 ? "✓ Reached" : milestone === next ? `${remaining} to go` : "";
    const cells = [sitting, repetitions, benefit, status].map((text) => html("td", {}, String(text)));
    return html("tr", milestone === next ? { "aria-current": "step" } : {}, cells);
  });
  replaceContent(getElement("schedule"), rows);
}

function renderNotice() {
  renderedNoticeVersion = state.notice_version;
  const parts = state.notice.map((paragraph) => paragraph.match(/^([\w ]{1,20}:)?(.*)$/s));
  for (const container of queryAll("[data-notice]")) {
    replaceContent(container, parts.map(([, lead, rest]) => html("p", {}, lead && html("strong", {}, lead), rest)));
  }
}

// ---- Typing.

function showQueuedCount() {
  prompt.setStatus(`Entries waiting to be sent: ${outbox.length}.`);
}

function onEntry(entry) {
  if (entry.kind !== "complete") return prompt.setStatus(entry.message);
  const intervalMs = performance.now() - lastEntryAt;
  lastEntryAt = performance.now();
  if (intervalMs < MAX_ENTRY_INTERVAL_MS) entryIntervalsMs.push(intervalMs);
  if (remainingWarmUps) return setWarmUps(remainingWarmUps - 1);
  // The server tells sittings apart by `typed_at`, so it must be on the server's clock.
  const typed_at = getServerTime().toISOString();
  outbox.add({ id: Keyatlas.newId(), password_version: state.password_version, ...entry.attempt, typed_at });
  if (outbox.stalled) showQueuedCount();
}

function setWarmUps(count) {
  remainingWarmUps = count;
  prompt.setStatus(count ? `Good. ${count} more.` : "From now on each one counts.");
  render();
}

function onResponse(answer) {
  wasStalled = false;
  if (state.consent !== "given") return;
  state = answer.state;
  const { done, size } = getSittingProgress();
  showError("");
  prompt.setStatus(answer.message ?? `✓ ${done} of ${size}${done === size ? ". This sitting is done." : ""}`);
  render();
}

async function onRejection(error) {
  wasStalled = false;
  await runWithErrorHandling(loadState);
  if (screen === "typing") prompt.setStatus(`That one was not counted. ${error.message}`);
}

function onStall(error) {
  // A retry must not overwrite the message about a later typing mistake.
  if (!wasStalled) showQueuedCount();
  wasStalled = true;
  showError(`${describeError(error)} Type on, and keep this tab open: your entries are kept and sent later.`);
}

// ---- API requests.

async function runWithErrorHandling(action) {
  try {
    await action();
    if (!outbox?.stalled) showError("");
  } catch (error) {
    if (error instanceof RejectedError && [401, 403].includes(error.status)) showScreen("no-link");
    else showError(describeError(error));
  }
}

async function loadState() {
  const previousState = state;
  const [loadedState, loadedPassword] = await Promise.all([requestJson("enrolment", { token }), requestJson("password", { token })]);
  // The response to an entry may have replaced `state` meanwhile, and is then newer.
  if (state === previousState) state = loadedState;
  if (loadedState.password_version !== previousState?.password_version) {
    password = loadedPassword;
    prompt?.destroy();
    prompt = new PasswordPrompt(getElement("prompt"), password, onEntry);
    screen = null;
  }
  if (!outbox) {
    const send = (body) => requestJson("enrolment/attempts", { token, body });
    outbox = new Outbox(state.user, { send, onResponse, onRejection, onStall });
    remainingWarmUps = state.done_this_sitting || outbox.length ? 0 : WARM_UP_COUNT;
    outbox.flush();
  }
  render();
}

async function submitConsent(given) {
  try {
    const body = { given, notice_version: renderedNoticeVersion };
    state = await requestJson("enrolment/consent", { token, body });
  } catch (error) {
    if (!(error instanceof RejectedError)) {
      return showConsentError(`Your choice was not saved. ${describeError(error)}`);
    }
    // The notice, or what this link may do, has changed since the page was drawn.
    await loadState();
    return showConsentError(error.message);
  }
  showConsentError("");
  if (!given) outbox.clear();
  isReconsidering = false;
  remainingWarmUps = WARM_UP_COUNT;
  prompt.setStatus("");
  render();
}

async function downloadData() {
  const file = URL.createObjectURL(await (await request("enrolment/data", { token })).blob());
  html("a", { href: file, download: "keyatlas-my-data.zip" }).click();
}

async function poll() {
  if (!state && screen !== "no-link") await runWithErrorHandling(loadState);
  if (["typing", "complete"].includes(screen) && !document.hidden && !outbox.stalled) {
    // A failure of the map must not interrupt typing. The next poll retries.
    await map.update(state).catch(console.warn);
  }
  setTimeout(poll, POLL_INTERVAL_MS);
}

const clickHandlers = {
  agree: () => runWithErrorHandling(() => submitConsent(true)),
  decline: () => (state.done && state.consent === "pending" ? clickHandlers.withdraw() : clickHandlers.erase()),
  withdraw: () => getElement("withdrawal").showModal(),
  erase: () => runWithErrorHandling(() => submitConsent(false)),
  download: () => runWithErrorHandling(downloadData),
  reconsider() {
    isReconsidering = true;
    render();
  },
  skip() {
    setWarmUps(0);
    prompt.focus();
  },
};
for (const [id, action] of Object.entries(clickHandlers)) getElement(id).addEventListener("click", action);
addEventListener("hashchange", () => location.reload());
// A tab that was left open overnight is at the start of a new sitting.
document.addEventListener("visibilitychange", () => state && !document.hidden && runWithErrorHandling(loadState));

if (/^[\w-]+$/.test(token)) poll();
else showScreen("no-link");
