// Builds DOM elements and formats values. String children become text nodes, never markup.

export const VERDICTS = {
  accepted: "Accepted",
  uncertain: "Uncertain",
  flagged: "Flagged",
  unscored: "Not scored",
};

function populate(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== null) node.setAttribute(name, value);
  }
  node.append(...flattenChildren(children));
  return node;
}

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** An attribute whose value is a function is a listener for the event of that name. */
export const html = (tag, attributes = {}, ...children) =>
  populate(document.createElement(tag), attributes, children);

export const replaceContent = (node, ...children) => node.replaceChildren(...flattenChildren(children));

export const createVerdictIcon = (verdict, inside = false) =>
  html("span", { class: `mark ${verdict}${inside ? " inside" : ""}`, "aria-hidden": "true" });

/** A shadow root in `host`, which shows its content once `stylesheet`, a path in /assets/, loads. */
export function attachStyledRoot(host, stylesheet, content) {
  const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
  const href = new URL(stylesheet, import.meta.url);
  content.style.display = "none";
  const load = () => content.style.removeProperty("display");
  root.replaceChildren(html("link", { rel: "stylesheet", href, load }), content);
  return root;
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

export const formatClockTime = (timestamp) => CLOCK.format(new Date(timestamp));
export const formatFullTime = (timestamp) => FULL.format(new Date(timestamp));

/** The time of day if that was today, and else the day. */
export function formatShortTime(timestamp) {
  const date = new Date(timestamp);
  return date.toDateString() === new Date().toDateString() ? CLOCK.format(date) : DAY.format(date);
}

export function formatAge(ms) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const unit = units.find(([seconds]) => ms / 1000 >= Math.max(seconds, 2));
  return unit ? `${Math.floor(ms / 1000 / unit[0])} ${unit[1]} ago` : "just now";
}

export const formatCount = (number) => number.toLocaleString("en");
export const formatPercent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;
