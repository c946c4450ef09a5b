// The variables that the panels can be coloured by, and the colour legend.

import { html } from "/assets/elements.js";
import { toCssColour, getShade } from "./colours.js";
import { sortAscending, getQuantile } from "./sample.js";

const NAMED_VARIABLES = [
  ["person", "Person"],
  ["distance", "True distance from the ringed one"],
  ["outlierScore", "How unlike its claimed user"],
  ["stress", "Error of the picture: distances"],
  ["false_neighbours", "Error of the picture: false neighbours"],
  ["missed_neighbours", "Error of the picture: missed neighbours"],
];

/** Returns [value, label] pairs. A timing's value is its index. */
export const listColourOptions = (sample) => [...NAMED_VARIABLES, ...sample.timings.map(({ name }, timing) => [timing, `Timing: ${name}`])];

/** Returns a value per visible attempt, or null when colouring by user. */
export function getColourValues({ sample, visibleRows, colourBy }, projection, distances) {
  if (colourBy === "person") return null;
  if (colourBy === "distance") return distances;
  if (colourBy === "outlierScore") return visibleRows.map((row) => sample.outlierScores[row]);
  return projection[colourBy] ?? visibleRows.map((row) => sample.attempts[row].timings_ms[colourBy]);
}

/** Returns a colour scale clipped to the 1st and 99th percentiles. `normalise` maps a value to 0..1. */
export function buildColourScale(values, colourBy) {
  const sorted = sortAscending(values.filter((value) => value !== null));
  const [low, high] = [getQuantile(sorted, 0.01) ?? 0, getQuantile(sorted, 0.99) ?? 0];
  const domain = colourBy === "distance" ? [high, low] : [low, high];
  const normalise = (value) => Math.min(1, Math.max(0, (value - domain[0]) / (domain[1] - domain[0] || 1)));
  const format = (value) => (typeof colourBy === "number" ? `${Math.round(value)} ms` : value.toFixed(2));
  const prefixes = colourBy === "distance" ? ["far, ", "near, "] : ["", ""];
  const gradient = `background: linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map((fraction) => toCssColour(getShade(fraction)))})`;
  const legend = [prefixes[0], format(domain[0]), html("i", { class: "colour-ramp", style: gradient }), prefixes[1], format(domain[1])];
  return { normalise, format, legend };
}
