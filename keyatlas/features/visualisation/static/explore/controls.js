// The form controls of the Explore page.

import { formatCount, html } from "/assets/elements.js";

export const formatQuantity = (number, singular, plural = `${singular}s`) => `${formatCount(number)} ${number === 1 ? singular : plural}`;
export const renderUserName = (name) => html("bdi", {}, name);
export const renderButton = (text, click, attributes = {}) => html("button", { type: "button", click, ...attributes }, text);

/** Returns a labelled select. `options` holds [value, text] pairs. */
export function renderSelect(label, options, value, onChange) {
  const change = (event) => onChange(options[event.target.selectedIndex][0]);
  const items = options.map(([option, text]) => html("option", { selected: option === value ? "" : null }, text));
  return html("label", {}, html("span", { class: "quiet" }, label), html("select", { change, "aria-label": label }, items));
}

/** Returns a group of toggle buttons. `.setValue(value)` presses one without calling `onChange`. */
export function renderSwitcher(label, options, onChange) {
  const buttons = options.map(([value, text]) => renderButton(text, () => onChange(value)));
  const group = html("div", { class: "switcher", role: "group", "aria-label": label }, buttons);
  group.setValue = (value) => buttons.forEach((option, index) => option.setAttribute("aria-pressed", options[index][0] === value));
  return group;
}

/** Returns a slider that calls `onChange` on release, or on every movement if `isLive`. */
export function renderSlider({ label, min, max, step, isLive, format = String }, value, onChange) {
  const output = html("output", {}, format(value));
  const slider = html("input", { type: "range", min, max, step, value, "aria-label": label, "aria-valuetext": format(value) });
  slider.addEventListener("input", () => (output.textContent = slider.ariaValueText = format(slider.valueAsNumber)));
  slider.addEventListener(isLive ? "input" : "change", () => onChange(slider.valueAsNumber));
  return html("label", {}, html("span", { class: "quiet" }, label), slider, output);
}
