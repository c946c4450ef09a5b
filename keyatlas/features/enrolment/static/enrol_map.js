// The map of the enrollee's own repetitions.
import { TypingMap } from "/assets/map.js";

export class OwnMap {
  #host;
  #caption;
  #fetchMap;
  #map = null;
  #model = null;
  #points = [];
  #hasOutline = false;
  #arePositionsFinal = false;

  constructor(host, caption, fetchMap) {
    this.#host = host;
    this.#caption = caption;
    this.#fetchMap = fetchMap;
  }

  async update(state) {
    const needsOutline = state.protected && !this.#hasOutline;
    if (this.#points.length === state.done && !needsOutline) return;
    const previousCount = this.#points.length;
    // Until the model is trained with this user, each repetition can move the earlier ones.
    let response = await this.#fetchMap(this.#arePositionsFinal ? previousCount : 0);
    if (!this.#arePositionsFinal) this.#points = [];
    if (this.#points.length && (response.model !== this.#model || state.done < this.#points.length)) {
      this.#points = [];
      response = await this.#fetchMap(0);
    }
    this.#model = response.model;
    this.#arePositionsFinal = response.has_own_place;
    this.#host.hidden = response.model === null;
    if (response.model !== null) this.#draw(response, state, previousCount > 0);
  }

  #draw({ points, clusters, impostors }, state, fresh) {
    this.#points.push(...points.map((point) => ({ ...point, fresh, label: `Repetition ${point.id}` })));
    this.#hasOutline = clusters.some((cluster) => cluster.id === "own");
    this.#map ??= new TypingMap(this.#host);
    const getAge = (point) => Math.min(1, (this.#points.length - point.id) / state.sitting_size);
    this.#map.update({
      clusters,
      impostors,
      points: this.#points.map((point) => ({ ...point, fade: 0.7 * getAge(point) })),
      highlight: this.#hasOutline ? "own" : null,
    });
    const hasOtherClusters = clusters.some((cluster) => cluster.id !== "own");
    this.#caption.textContent =
      `Your repetitions so far: ${this.#points.length}. Similar rhythms lie close together.` +
      (hasOtherClusters ? " The nameless clouds are other people." : "") +
      (this.#hasOutline ? "" : " Yours gather in a cloud of their own from the 20th repetition.");
  }
}
