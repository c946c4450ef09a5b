// The background of an SSNP projection: whose typing each position decodes to.

import { escapeText, withAlpha } from "../chart_theme.js";
import { resolveColour } from "./colours.js";

const MAX_OPACITY = 0.3;

/** Returns a heatmap trace. A cell's hue is its user's, and its opacity rises with the confidence. */
export function buildDecisionMapTrace({ x, y, attempts, confidence }, { sample, visibleRows }, theme) {
  const indices = [...new Set(attempts.flat())];
  const getUser = (index) => sample.attempts[visibleRows[index]].user;
  const mapCells = (callback) => attempts.map((cells, row) => cells.map((index, column) => callback(index, confidence[row][column])));
  return {
    type: "heatmap",
    x,
    y,
    // The colour scale has one unit interval for each user.
    z: mapCells((index, share) => indices.indexOf(index) + 0.99 * share ** 2),
    zmin: 0,
    zmax: indices.length,
    colorscale: indices.flatMap((index, rank) =>
      [0, 1].map((end) => [(rank + end) / indices.length, withAlpha(resolveColour(sample.colours.get(getUser(index)), theme), end * MAX_OPACITY)])),
    showscale: false,
    text: mapCells((index, share) => `Typing here resembles ${escapeText(getUser(index))}<br>${Math.round(100 * share)}% of the nearest attempts`),
    hoverinfo: "text",
  };
}

export const describeDecisionMap = ({ agreement, explained_variance: explainedVariance }) =>
  `The background shows whose typing each position maps back to, and is paler where that is unsure. Mapping back keeps the person of ${Math.round(100 * agreement)}% of the attempts, and ${Math.round(100 * explainedVariance)}% of the variance.`;
