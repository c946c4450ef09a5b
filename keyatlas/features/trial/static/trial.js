// The page of `keyatlas try`. It holds the enrolment, and sends it with each attempt to verify.
import { describeError, requestJson } from "/assets/api.js";
import { html } from "/assets/elements.js";
import { PasswordPrompt } from "/assets/password_prompt.js";

// Enrolment ends at the target size, or earlier for a slow typist.
const TARGET_ENROLMENT_SIZE = 10;
const MAX_TYPING_TIME_MS = 30000;
const MAX_RESULT_COUNT = 6;
const VERDICT_TEXTS = {
  accepted: ["✓ Accepted", "This is the enrolled typist."],
  uncertain: ["▲ Uncertain", "A login would ask again."],
  flagged: ["✕ Flagged", "This looks like somebody else."],
};

const getElement = (id) => document.getElementById(id);
const { password, minEnrolmentSize, maxEnrolmentSize } = getElement("prompt").dataset;
const prompt = new PasswordPrompt(getElement("prompt"), { text: password, closing_return: true }, onEntry);
const enrolment = [];

// Returns a fraction, which is at least 1 once the enrolment is complete.
function computeProgress() {
  const typingTimeMs = enrolment.reduce((sum, keys) => sum + keys.at(-1)[1] - keys[0][0], 0);
  const timeFraction = Math.min(typingTimeMs / MAX_TYPING_TIME_MS, enrolment.length / Number(minEnrolmentSize));
  return Math.max(enrolment.length / TARGET_ENROLMENT_SIZE, timeFraction);
}

function addToEnrolment(keys) {
  enrolment.push(keys);
  enrolment.splice(0, enrolment.length - Number(maxEnrolmentSize));
  const progress = computeProgress();
  const step = progress < 1 ? "enrol" : "verify";
  for (const part of document.querySelectorAll("[data-step]")) part.hidden = part.dataset.step !== step;
  getElement("progress").value = progress;
  getElement("enrolment-size").textContent = enrolment.length;
  prompt.setStatus(`Repetitions enrolled: ${enrolment.length}.`);
  prompt.focus();
}

function showResult(keys, { verdict, risk }) {
  const [title, explanation] = VERDICT_TEXTS[verdict];
  const button = html("button", { class: "secondary" }, "That was me: add it");
  button.addEventListener("click", () => {
    button.remove();
    addToEnrolment(keys);
  });
  const description = html("span", {}, `${explanation} Risk ${Math.round(risk)} of 100.`);
  const results = getElement("results");
  results.prepend(html("li", { class: verdict }, html("strong", {}, title), description, button));
  results.children[MAX_RESULT_COUNT]?.remove();
}

async function onEntry({ kind, message, attempt }) {
  if (kind !== "complete") return prompt.setStatus(message);
  if (computeProgress() < 1) return addToEnrolment(attempt.keys);
  prompt.setStatus("");
  try {
    showResult(attempt.keys, await requestJson("trial", { body: { enrolment, probe: attempt.keys } }));
  } catch (error) {
    prompt.setStatus(describeError(error));
  }
}

getElement("restart").addEventListener("click", () => location.reload());
prompt.focus();
