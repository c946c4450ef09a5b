// The map's lower Plotly figure: the background image, and each user's cloud and outline.
//
// Clouds are path shapes, one for each colour, in which map.css draws every zero-length subpath as a
// dot. `scatter` traces need an SVG element for each of 20,000 points, and `scattergl` needs WebGL.

import { withAlpha } from "./chart_theme.js";
import { intersects } from "./map_viewport.js";

const DOT_SIZE = { units: 0.12, minPx: 2.5, maxPx: 5.5 };
const MIN_OUTLINE_EDGE_PX = 2.5;
const STYLES = {
  dimmed: { dotAlpha: 0.33, lineAlpha: 0.16, fillAlpha: 0.02, lineWidth: 1 },
  normal: { dotAlpha: 0.82, lineAlpha: 0.45, fillAlpha: 0.06, lineWidth: 1 },
  highlighted: { dotAlpha: 0.9, lineAlpha: 1, fillAlpha: 0.12, lineWidth: 2 },
};

export const getClusterColour = (cluster, theme) => theme[cluster.colour] ?? theme.hues[cluster.hue % theme.hues.length];

export function buildClusterFigure({ clusters, impostors, background, highlight }, viewport, theme) {
  const dotSizePx = Math.min(DOT_SIZE.maxPx, Math.max(DOT_SIZE.minPx, DOT_SIZE.units * viewport.scale));
  const buildDots = (positions, color) => ({ path: formatDots(positions, 0.5 * dotSizePx / viewport.scale), line: { color, width: dotSizePx } });
  const { bounds } = viewport;
  const visible = [...clusters.values()].filter((cluster) => intersects(cluster.bounds, bounds));
  const getStyleName = ({ id, colour }) => (id === highlight || colour ? "highlighted" : clusters.has(highlight) ? "dimmed" : "normal");
  const shapes = Object.entries(STYLES).flatMap(([styleName, style]) => {
    const styled = visible.filter((cluster) => getStyleName(cluster) === styleName);
    const groups = [...Map.groupBy(styled, (cluster) => `${getClusterColour(cluster, theme)} ${cluster.newcomer}`).values()];
    return [
      ...groups.map((group) => {
        const colour = getClusterColour(group[0], theme);
        return {
          // An outline's further parts lie at other users' clouds, so only the highlighted user's are drawn.
          path: group.flatMap(({ id, polygons }) => (id === highlight ? polygons : polygons.slice(0, 1))).map((ring) => formatRing(ring, MIN_OUTLINE_EDGE_PX / viewport.scale)).join(""),
          line: { color: withAlpha(colour, style.lineAlpha), width: style.lineWidth, dash: group[0].newcomer ? "4px,5px" : "solid" },
          fillcolor: withAlpha(colour, style.fillAlpha),
          fillrule: "nonzero",
        };
      }),
      ...groups.map((group) => buildDots(group.flatMap(({ cloud }) => cloud), withAlpha(getClusterColour(group[0], theme), style.dotAlpha))),
    ];
  });
  const layout = {
    ...viewport.toAxes(),
    shapes: [buildDots(impostors, withAlpha(theme.unscored, 0.35)), ...shapes]
      .filter(({ path }) => path).map((shape) => ({ type: "path", xref: "x", yref: "y", ...shape })),
    images: background ? [buildImage(background)] : [],
  };
  return { data: [], layout, config: { staticPlot: true } };
}

function buildImage({ url, bounds: [x0, y0, x1, y1], opacity }) {
  return { source: url, xref: "x", yref: "y", x: x0, y: y1, sizex: x1 - x0, sizey: y1 - y0, sizing: "stretch", layer: "below", opacity };
}

/** Returns an SVG path with a zero-length subpath for each position, and at most one in a cell of `cellSize`. */
function formatDots(positions, cellSize) {
  const byCell = new Map(positions.map((position) => [Math.round(position[0] / cellSize) * 1e6 + Math.round(position[1] / cellSize), position]));
  return Array.from(byCell.values(), ([x, y]) => `M${x},${y}Z`).join("");
}

/** Returns a closed SVG path through `ring`, less the vertices within `minEdgeLength` of the one before. */
function formatRing(ring, minEdgeLength) {
  const vertices = ring.slice(0, 1);
  for (const vertex of ring) {
    const [x, y] = vertices.at(-1);
    if (Math.hypot(vertex[0] - x, vertex[1] - y) >= minEdgeLength) vertices.push(vertex);
  }
  return `M${vertices.join("L")}Z`;
}
