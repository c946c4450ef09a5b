// The fixed password as keycaps, an input that records its timings, and a status line. Requires
// /recorder.js and password_prompt.css.
import { html } from "/assets/elements.js";

// Screen readers skip capitals, spaces and most punctuation unless they are spelled out.
const CHARACTER_NAMES = { " ": "space", ".": "full stop", ",": "comma", "-": "hyphen", "!": "exclamation mark" };

function describeCharacter(character) {
  return CHARACTER_NAMES[character] ?? (character === character.toLowerCase() ? character : `capital ${character}`);
}

function createKeycap(character) {
  const name = { " ": "space", "\n": "Enter" }[character];
  return html("kbd", { class: name ? "named" : "" }, name ?? character);
}

export class PasswordPrompt {
  #keycaps;
  #recording;
  #status = html("p", { role: "status" });
  #input = html("input", {
    id: "fixed-password",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    "aria-describedby": "spelling",
  });

  // `password` is the answer of GET /api/v1/password. `onEntry` gets each entry from the recorder.
  constructor(host, password, onEntry) {
    const characters = [...password.text];
    const spelling = `${characters.map(describeCharacter).join(", ")}, then Enter`;
    this.#keycaps = [...characters, "\n"].map(createKeycap);
    host.classList.add("prompt");
    host.replaceChildren(
      html("label", { for: this.#input.id }, "Type the fixed password"),
      html("div", { class: "keys", "aria-hidden": "true" }, this.#keycaps),
      html("span", { class: "spoken", id: "spelling" }, spelling),
      this.#input,
      this.#status,
    );
    this.#recording = Keyatlas.attach(this.#input, {
      password: password.text,
      closingReturn: password.closing_return,
      onEntry,
      onProgress: (typed) => this.#keycaps.forEach((keycap, index) => keycap.classList.toggle("typed", index < typed)),
    });
  }

  setStatus(message) {
    this.#status.textContent = message;
  }

  focus() {
    this.#input.focus();
  }

  destroy() {
    this.#recording.detach();
  }
}
