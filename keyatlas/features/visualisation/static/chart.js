// A Plotly chart that fills an element, follows its size and theme, and keeps its zoom on a redraw.
//
//   const chart = new Chart(element, (theme, { width, height }) => ({ data, layout, config }), { plotly_click() {} });
//   chart.draw();  // After the data changed.
//
// `element` needs a size, and palette.css in its shadow root. Pass users' text through `escapeText`.

import { html } from "/assets/elements.js";
import { createTemplate, readTheme } from "./chart_theme.js";

const DEFAULT_CONFIG = { displayModeBar: false, showTips: false, showAxisDragHandles: false, showAxisRangeEntryBoxes: false };

let plotlyPromise, plotlyStyleSheet;

/** Resolves to Plotly. It is loaded on first use, as it is several megabytes of script. */
function loadPlotly() {
  return (plotlyPromise ??= new Promise((resolve, reject) => document.head.append(html("script", {
    src: "/assets/plotly.min.js",
    load: () => resolve(window.Plotly),
    error: () => reject(new Error("/assets/plotly.min.js failed to load.")),
  }))));
}

/** Copies Plotly's CSS, which it adds to the document, into the shadow root of `element`. */
function adoptPlotlyStyles(element) {
  if (!plotlyStyleSheet) {
    plotlyStyleSheet = new CSSStyleSheet();
    const { cssRules } = document.getElementById("plotly.js-style-global").sheet;
    plotlyStyleSheet.replaceSync(Array.from(cssRules, (rule) => rule.cssText).join("\n"));
  }
  const { adoptedStyleSheets } = element.getRootNode();
  if (!adoptedStyleSheets.includes(plotlyStyleSheet)) adoptedStyleSheets.push(plotlyStyleSheet);
}

export class Chart {
  /** Plotly's graph div. */
  plot = html("div", { style: "position: absolute; inset: 0" });
  /** The result of `readTheme`, or null before the first draw. */
  theme = null;
  // Its colour transition reports a change of theme, however the page makes that change.
  #themeProbe = html("span", { style: "position: absolute; color: var(--ink); transition: color 1ms" });
  #resizeObserver = new ResizeObserver(() => this.#restyle());
  #buildFigure;
  #listeners;
  #pendingDraw = null;
  #isThemeStale = true;

  /** `listeners` maps Plotly's event names to functions. */
  constructor(element, buildFigure, listeners = {}) {
    this.#buildFigure = buildFigure;
    this.#listeners = Object.entries(listeners);
    element.append(html("div", { style: "position: relative; height: 100%" }, this.plot, this.#themeProbe));
    this.#themeProbe.addEventListener("transitionend", () => this.#restyle());
    this.#resizeObserver.observe(this.plot);
  }

  /** Redraws in the next animation frame, once for any number of calls. Resolves after that. */
  draw() {
    return (this.#pendingDraw ??= this.#drawInNextFrame());
  }

  destroy() {
    this.#resizeObserver.disconnect();
    this.plot.parentElement?.remove();
    window.Plotly?.purge(this.plot);
  }

  #restyle() {
    this.#isThemeStale = true;
    this.draw();
  }

  async #drawInNextFrame() {
    const Plotly = await loadPlotly().catch((error) => {
      this.plot.textContent = "This chart could not be loaded. Reload the page.";
      throw error;
    });
    await new Promise(requestAnimationFrame);
    this.#pendingDraw = null;
    const size = { width: this.plot.clientWidth, height: this.plot.clientHeight };
    if (!size.width || !size.height) return;
    if (this.#isThemeStale) this.theme = readTheme(this.#themeProbe);
    this.#isThemeStale = false;
    const figure = this.#buildFigure(this.theme, size);
    if (!figure) return;
    adoptPlotlyStyles(this.plot);
    const layout = { template: createTemplate(this.theme), uirevision: "constant", ...size, ...figure.layout };
    await Plotly.react(this.plot, figure.data, layout, { ...DEFAULT_CONFIG, ...figure.config });
    for (const [name, listener] of this.#listeners.splice(0)) this.plot.on(name, listener);
  }
}
