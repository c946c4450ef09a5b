// One projection's quality metrics, and its Shepard diagram.

import { html, replaceContent } from "/assets/elements.js";
import { Chart } from "../chart.js";
import { buildFixedAxis, toCoordinates } from "./traces.js";

const METRICS = [
  ["trustworthiness", "Trustworthiness", "What is drawn near is truly near. Best is 1."],
  ["continuity", "Continuity", "What is truly near is drawn near. Best is 1."],
  ["stress", "Normalised stress", "How wrong the distances are. Best is 0."],
  ["rank_correlation", "Shepard rank correlation", "Farther is drawn farther. Best is 1."],
  ["silhouette", "Silhouette", "People form clusters. Best is 1."],
  ["neighbourhood_hit", "Neighbourhood hit", "Neighbours share a name. Best is 1."],
];

function buildShepardFigure(pairs, theme) {
  const axis = { showticklabels: false, showgrid: false, showline: true, mirror: true, rangemode: "tozero" };
  return {
    data: [{ ...toCoordinates(pairs), mode: "markers", marker: { size: 2.5, color: theme.accent, opacity: 0.35 } }],
    layout: { xaxis: buildFixedAxis("True distance →", axis), yaxis: buildFixedAxis("Drawn distance →", axis), margin: { l: 22, r: 1, t: 1, b: 22 } },
    config: { staticPlot: true },
  };
}

export class QualityView {
  #metrics = html("dl");
  #pairs = [];
  #shepard = html("div", { class: "chart", role: "img" });
  #chart = new Chart(this.#shepard, (theme) => buildShepardFigure(this.#pairs, theme));
  element = html("div", { class: "quality", hidden: "" }, this.#metrics,
    html("figure", {}, this.#shepard, html("figcaption", { class: "quiet" }, "Shepard diagram: a dot is a pair of attempts")));

  show(projection) {
    this.element.hidden = !projection;
    if (!projection) return;
    replaceContent(this.#metrics, METRICS.map(([name, title, meaning]) => [
      html("dt", {}, title, html("small", { class: "quiet" }, meaning)),
      html("dd", {}, projection.quality[name]?.toFixed(2) ?? "needs two people"),
    ]));
    this.#pairs = projection.shepard;
    this.#shepard.setAttribute("aria-label", `Shepard diagram of ${projection.shepard.length} pairs`);
    this.#chart.draw();
  }

  destroy() {
    this.#chart.destroy();
  }
}
