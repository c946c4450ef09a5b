// The map's legend, which lists only the symbols in use.

import { VERDICTS, createVerdictIcon, html } from "/assets/elements.js";

// A scene's `words` replaces any of these, and omits one with null.
const LABELS = {
  outline: "One person’s typing", newcomer: "New since training", impostors: "Simulated impostors",
  ...VERDICTS, flagged: "Flagged → who was claimed", own: "Yours", other: "Others", inside: "Flagged, yet inside",
};

export function renderLegend({ points, clusters, impostors, words }) {
  const kinds = new Set(points.map(({ kind }) => kind));
  if (clusters.size) kinds.add("outline");
  if (clusters.values().some(({ newcomer }) => newcomer)) kinds.add("newcomer");
  if (impostors.length) kinds.add("impostors");
  if (points.some(({ inside }) => inside)) kinds.add("inside");
  const symbols = {
    outline: html("span", { class: "cloud outlined" }),
    newcomer: html("span", { class: "cloud outlined newcomer" }),
    impostors: html("span", { class: "cloud other" }),
    inside: createVerdictIcon("flagged", true),
  };
  return Object.entries({ ...LABELS, ...words }).map(([kind, text]) =>
    text && kinds.has(kind) && html("span", {}, symbols[kind] ?? createVerdictIcon(kind), text));
}
