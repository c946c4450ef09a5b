// The map beside an explanation: the claimed cluster and the attempt, or else the risk-centred map.

import { describeError, requestJson } from "/assets/api.js";
import { html } from "/assets/elements.js";
import { TypingMap } from "./map.js";
import { RISK_MAP_CAPTION, buildRiskScene, hasRiskMap } from "./risk_map.js";

const PENDING_POLL_INTERVAL_MS = 1500;

export class AttemptMap {
  #mapHost = html("div", { class: "attempt-map-host", style: "flex: 1; min-height: 0" });
  #caption = html("figcaption", { class: "quiet" });
  element = html("figure", { class: "attempt-map", hidden: "" }, this.#mapHost, this.#caption);
  #map = null;
  /** The explained login, which stays selected whatever is clicked. */
  #seq = null;
  #framedSeq = null;
  #requestCount = 0;
  #timer = 0;

  /** `point` is the login's `MapPoint` on the current map, or null. A null `explanation` hides the map. */
  async show(explanation, point) {
    clearTimeout(this.#timer);
    const requestNumber = ++this.#requestCount;
    this.element.hidden = !explanation || (!point && !hasRiskMap(explanation));
    if (this.element.hidden) return;
    this.#map ??= new TypingMap(this.#mapHost, { onSelect: () => this.#map.update({ selected: this.#seq }) });
    this.#seq = explanation.login.seq;
    this.#caption.textContent = point ? "" : RISK_MAP_CAPTION;
    if (!point) {
      this.#map.update(buildRiskScene(explanation));
      this.#frame(explanation.login.seq, null);
      return;
    }
    const atlas = await requestJson("live/atlas").catch((error) => error);
    if (requestNumber !== this.#requestCount) return;
    const { clusters = [], impostors = [], pending } = atlas;
    if (atlas instanceof Error) this.#caption.textContent = describeError(atlas);
    this.#map.update({ clusters, impostors, points: [point], selected: point.id, highlight: point.cluster, words: null });
    if (clusters.some(({ id }) => id === point.cluster) || !pending) this.#frame(point.id, point.cluster);
    if (pending) this.#timer = setTimeout(() => this.show(explanation, point), PENDING_POLL_INTERVAL_MS);
  }

  destroy() {
    this.show(null);
    this.#map?.destroy();
  }

  /** Zooms once for each login, so that the viewer's own zoom survives updates. */
  #frame(seq, clusterId) {
    if (seq !== this.#framedSeq) this.#map.focus(clusterId, seq);
    this.#framedSeq = seq;
  }
}
