// Positions the users' names on the map so that none overlap. A box is [left, top, right, bottom] in pixels.

import { intersects } from "./map_viewport.js";

const MAX_LABEL_LENGTH = 22;
// With less area for each user in view, names hide the clouds and it is unclear whose they are.
const MIN_AREA_PER_LABEL_PX = 4500;
const GAP_PX = 2;
const MARKER_RADIUS_PX = 10;
const textContext = new OffscreenCanvas(1, 1).getContext("2d");

export const getLabelFont = (theme) => ({ family: theme.fontFamily, size: Math.max(11.5, 0.72 * theme.fontSizePx), weight: 600 });

/**
 * Returns the `labels` that fit, each {cluster, text, box}, and whether the view `isCrowded`.
 * The clusters in `priorityIds` are labelled first, and in a crowded view no others are.
 * No label covers one of the points `markers`.
 */
export function layOutLabels(clusters, priorityIds, markers, viewport, theme) {
  const { family, size, weight } = getLabelFont(theme);
  textContext.font = `${weight} ${size}px ${family}`;
  const { bounds, width, height } = viewport;
  const visible = clusters.filter((cluster) => intersects(cluster.coreBounds, bounds));
  const named = visible.filter(({ label }) => label);
  const isCrowded = named.length * MIN_AREA_PER_LABEL_PX > width * height;
  const boxes = new Map(visible.map((cluster) => {
    const [x0, y0, x1, y1] = cluster.coreBounds;
    return [cluster, [...viewport.toPixel([x0, y1]), ...viewport.toPixel([x1, y0])]];
  }));
  const prioritised = priorityIds.map((id) => named.find((cluster) => cluster.id === id)).filter(Boolean);
  const occupied = markers.map(({ x, y }) => viewport.toPixel([x, y]))
    .map(([left, top]) => [left - MARKER_RADIUS_PX, top - MARKER_RADIUS_PX, left + MARKER_RADIUS_PX, top + MARKER_RADIUS_PX]);
  const obstacles = [...boxes.values()];
  const labels = [];
  for (const cluster of new Set([...prioritised, ...(isCrowded ? [] : named)])) {
    const text = truncateLabel(cluster.label);
    const countCovered = (box) => obstacles.filter((other) => intersects(box, other)).length;
    const [box] = listCandidateBoxes(boxes.get(cluster), textContext.measureText(text).width + GAP_PX, size + 1)
      .filter((each) => each[0] >= 0 && each[1] >= 0 && each[2] <= width && each[3] <= height)
      .filter((each) => !occupied.some((other) => intersects(each, other)))
      .toSorted((a, b) => countCovered(a) - countCovered(b));
    if (!box) continue;
    labels.push({ cluster, text, box });
    occupied.push(box);
  }
  return { labels, isCrowded };
}

function truncateLabel(label) {
  const characters = [...label];
  return characters.length > MAX_LABEL_LENGTH ? `${characters.slice(0, MAX_LABEL_LENGTH - 1).join("")}…` : label;
}

/** Returns boxes of `width` and `height` above, below, right of and left of the given box, nearest first. */
function listCandidateBoxes([left, top, right, bottom], width, height) {
  const [centredLeft, centredTop] = [(left + right - width) / 2, (top + bottom - height) / 2];
  return [GAP_PX, MARKER_RADIUS_PX].flatMap((gap) => [
    [centredLeft, top - height - gap],
    [centredLeft, bottom + gap],
    [right + gap, centredTop],
    [left - width - gap, centredTop],
  ]).map(([x, y]) => [x, y, x + width, y + height]);
}
