// Finds what is under the pointer on the map. Plotly cannot, as clouds and outlines are not traces.

import { intersects } from "./map_viewport.js";

const HIT_RADIUS_PX = 6;
const FLAGGED_EXTRA_RADIUS_PX = 5;

/** Returns {kind, id, label} of the nearest point at `pixel`, or else of the cluster there, or null. */
export function findTarget({ points, clusters }, labels, viewport, pixel) {
  const [x, y] = viewport.toPosition(pixel);
  const getDistancePx = (position) => Math.hypot(position[0] - x, position[1] - y) * viewport.scale;
  const getPointDistancePx = (point) => getDistancePx([point.x, point.y]) - (point.kind === "flagged" ? FLAGGED_EXTRA_RADIUS_PX : 0);
  const point = findMinimum(points.filter((each) => getPointDistancePx(each) <= HIT_RADIUS_PX), getPointDistancePx);
  if (point) return { kind: "point", id: point.id, label: point.label };
  const enclosing = [...clusters.values()].filter(({ bounds, polygons }) =>
    intersects(bounds, [x, y, x, y]) && containsPosition(polygons[0] ?? [], x, y));
  const cluster = labels.find(({ box }) => intersects(box, [...pixel, ...pixel]))?.cluster
    ?? findMinimum(enclosing, ({ centre }) => getDistancePx(centre));
  return cluster && { kind: "cluster", id: cluster.id, label: cluster.label };
}

const findMinimum = (items, getKey) => items.reduce((best, item) => (best && getKey(best) < getKey(item) ? best : item), null);

/** Returns whether the polygon `ring` contains (x, y), by the even-odd rule. */
function containsPosition(ring, x, y) {
  const crossings = ring.filter(([x1, y1], index) => {
    const [x0, y0] = ring.at(index - 1);
    return y0 > y !== y1 > y && x < x0 + ((x1 - x0) * (y - y0)) / (y1 - y0);
  });
  return crossings.length % 2 === 1;
}
