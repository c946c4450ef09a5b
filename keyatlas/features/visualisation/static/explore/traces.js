// Plotly traces and axes that several charts of the Explore page share.

import { withAlpha } from "../chart_theme.js";
import { resolveColour } from "./colours.js";

export const toCoordinates = (positions) => ({ x: positions.map(([x]) => x), y: positions.map(([, y]) => y) });

export const buildFixedAxis = (title, options) => ({ title: { text: title, standoff: 4 }, fixedrange: true, ...options });

/** Returns a trace for each colour among `lines`, which are { colour, positions }. */
export function buildLineTraces(lines, theme, { opacity = 1, ...style }) {
  return [...Map.groupBy(lines, ({ colour }) => resolveColour(colour, theme))].map(([colour, group]) => ({
    // A null coordinate ends a line.
    ...toCoordinates(group.flatMap(({ positions }) => [...positions, [null, null]])),
    mode: "lines",
    hoverinfo: "skip",
    line: { color: withAlpha(colour, opacity), width: 1, simplify: false, ...style },
  }));
}
