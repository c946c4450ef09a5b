// An animation of the frames of dynamic t-SNE, with bundled trails.

import { html, replaceContent } from "/assets/elements.js";
import { renderButton } from "./controls.js";
import { ScatterPlot } from "./scatter.js";
import { buildLineTraces } from "./traces.js";

const FRAME_DURATION_MS = 650;

export class TrailPlayer {
  #title;
  #markers;
  #frames;
  #bundled;
  #animationId = 0;
  #scatter = new ScatterPlot();
  #caption = html("span", { class: "quiet" });
  #slider;

  /** A frame is { caption, positions }. `bundled` holds, by frame, a control point for each leading marker. */
  constructor(title, markers, frames, bundled, footnote) {
    [this.#title, this.#markers, this.#frames, this.#bundled] = [title, markers, frames, bundled];
    const input = () => {
      cancelAnimationFrame(this.#animationId);
      this.#showTime(this.#slider.valueAsNumber);
    };
    this.#slider = html("input", { type: "range", class: "grow", min: 0, max: frames.length - 1, "aria-label": title, input });
    this.element = html("section", { class: "panel" },
      html("header", {}, html("h3", {}, title), this.#caption),
      html("div", { class: "plot-area" }, this.#scatter.element),
      html("div", { class: "bar panel-controls" }, renderButton("Play", () => this.#play()), this.#slider),
      html("p", { class: "quiet footnote" }, footnote));
    this.#scatter.fitView(frames.flatMap(({ positions }) => positions));
    this.#showTime(frames.length - 1);
  }

  destroy() {
    cancelAnimationFrame(this.#animationId);
    this.#scatter.destroy();
  }

  #play() {
    const [startedAtMs, lastIndex] = [performance.now(), this.#frames.length - 1];
    const advance = () => {
      const time = Math.min(lastIndex, (performance.now() - startedAtMs) / FRAME_DURATION_MS);
      this.#showTime(time);
      if (time < lastIndex) this.#animationId = requestAnimationFrame(advance);
    };
    cancelAnimationFrame(this.#animationId);
    advance();
  }

  /** `time` is a frame index, and may be fractional. */
  #showTime(time) {
    const [previous, next] = [this.#frames[Math.floor(time)], this.#frames[Math.ceil(time)]];
    const positions = previous.positions.map((start, row) => start.map((coordinate, axis) => coordinate + (time % 1) * (next.positions[row][axis] - coordinate)));
    const controlPoints = this.#bundled.slice(0, Math.ceil(time));
    const trails = this.#bundled[0].map((_, row) => ({ colour: this.#markers[row].colour, positions: [...controlPoints.map((frame) => frame[row]), positions[row]] }));
    const buildBackground = (theme) => buildLineTraces(trails, theme, { opacity: 0.25, width: 1.3, shape: "spline" });
    const { caption } = this.#frames[Math.round(time)];
    this.#scatter.update({ positions, markers: this.#markers, buildBackground }, `${this.#title}: ${caption}`);
    replaceContent(this.#caption, caption);
    this.#slider.value = Math.round(time);
  }
}
