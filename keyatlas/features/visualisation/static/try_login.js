// A trial login on the dashboard. It uses the same API route as a real login.
import "/recorder.js";
import { describeError, requestJson } from "/assets/api.js";
import { html } from "/assets/elements.js";
import { PasswordPrompt } from "/assets/password_prompt.js";

const VERDICT_MESSAGES = {
  accepted: "✓ Accepted.",
  uncertain: "? Uncertain. Type it once more. The third try at the latest is final.",
  flagged: "✕ Flagged.",
  unscored: "– Not scored.",
};

export function create(host, send) {
  const promptHost = html("div");
  host.append(html("link", { rel: "stylesheet", href: "/assets/password_prompt.css" }), promptHost);
  // Otherwise Streamlit treats the letters typed here as keyboard shortcuts.
  host.addEventListener("keydown", (event) => event.stopPropagation());
  let current, prompt, session;
  let queue = Promise.resolve();

  async function submit(user, attempt) {
    const id = Keyatlas.newId();
    const body = { id, user, session, may_teach: false, application: current.application, ...attempt };
    try {
      const { verdict } = await requestJson("attempts", { body });
      if (verdict !== "uncertain") session = Keyatlas.newId();
      prompt.setStatus(VERDICT_MESSAGES[verdict]);
      send(id);
    } catch (error) {
      prompt.setStatus(describeError(error));
    }
  }

  function onEntry(entry) {
    if (entry.kind !== "complete") return prompt.setStatus(entry.message);
    const { user } = current;
    queue = queue.then(() => submit(user, entry.attempt));
  }

  function update(data) {
    if (JSON.stringify(data.password) !== JSON.stringify(current?.password)) {
      prompt?.destroy();
      prompt = new PasswordPrompt(promptHost, data.password, onEntry);
    }
    if (data.user !== current?.user) {
      session = Keyatlas.newId();
      prompt.setStatus("");
      prompt.focus();
    }
    current = data;
  }

  return { update, destroy: () => prompt?.destroy() };
}
