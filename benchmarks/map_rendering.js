// The steps that `map_rendering.py` times. Each resolves when its result has been painted.

import { Chart } from "/assets/chart.js";
import { TypingMap } from "/assets/map.js";

const host = document.getElementById("map");
const map = new TypingMap(host);
let scene, markerChart;

async function waitForPaint(drawing) {
  await drawing;
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
}

export const drawScene = (json) => waitForPaint(map.update((scene = JSON.parse(json))));

export const addLogin = (point) => waitForPaint(map.update({ points: (scene.points = [...scene.points.slice(1), point]) }));

export function selectLogin({ id, cluster }) {
  map.update({ selected: id, highlight: cluster });
  return waitForPaint(map.focus(cluster, id));
}

/** Drops the first cluster, so that Plotly cannot skip the redraw. */
export function redrawWholeMap() {
  map.update({ clusters: (scene.clusters = scene.clusters.slice(1)), selected: null, highlight: null });
  return waitForPaint(map.fit());
}

export async function drag(frameCount) {
  const surface = host.firstChild.shadowRoot.querySelector(".attempts .nsewdrag");
  const dispatch = (target, type, offset) =>
    target.dispatchEvent(new MouseEvent(type, { bubbles: true, composed: true, buttons: 1, clientX: 200 + offset, clientY: 200 }));
  dispatch(surface, "mousedown", 0);
  for (let frame = 0; frame < frameCount; frame++) {
    dispatch(document, "mousemove", 10 + frame);
    await new Promise(requestAnimationFrame);
  }
  dispatch(document, "mouseup", 10 + frameCount);
  await waitForPaint(map.update({}));
}

/** Draws the clouds as a `scatter` trace, which the map avoids. */
export function drawAsMarkers() {
  map.destroy();
  scene.clusters = scene.clusters.slice(1);
  const listCoordinates = (axis) => scene.clusters.flatMap(({ cloud }) => cloud.map((position) => position[axis]));
  markerChart ??= new Chart(host, () => ({
    data: [{ type: "scatter", mode: "markers", x: listCoordinates(0), y: listCoordinates(1), marker: { size: 2 } }],
  }));
  return waitForPaint(markerChart.draw());
}
