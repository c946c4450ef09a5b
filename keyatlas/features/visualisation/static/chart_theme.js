// The page's theme as Plotly values. Plotly cannot resolve CSS variables or `light-dark()`.

import HUES from "./hues.json" with { type: "json" };

// Custom properties of palette.css.
const COLOUR_NAMES = ["card", "sunken", "ink", "quiet", "line", "accent", "accepted", "uncertain", "flagged", "unscored"];
const HTML_ENTITIES = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "%": "&#37;" };
const pixelContext = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

/** The Plotly marker symbol of each verdict. palette.css draws the same shapes in text. */
export const VERDICT_SYMBOLS = { accepted: "circle", uncertain: "triangle-up", flagged: "x", unscored: "square-open" };

/** Returns `text` escaped, because Plotly interprets tags, entities and `%{...}` fields. */
export const escapeText = (text) => String(text).replace(/[&<>%]/g, (character) => HTML_ENTITIES[character]);

/** Returns any opaque CSS colour as `#rrggbb`. */
export function toHexColour(cssColour) {
  pixelContext.fillStyle = cssColour;
  pixelContext.fillRect(0, 0, 1, 1);
  return `#${pixelContext.getImageData(0, 0, 1, 1).data.slice(0, 3).reduce((hex, byte) => hex + byte.toString(16).padStart(2, "0"), "")}`;
}

/** Returns the `#rrggbb` colour `hex` with the opacity `alpha`, from 0 to 1. */
export const withAlpha = (hex, alpha) => hex + Math.round(255 * alpha).toString(16).padStart(2, "0");

/** Returns the theme in effect at `element`: each of `COLOUR_NAMES`, `hues`, `textHues`, `isDark` and the font. */
export function readTheme(element) {
  const style = getComputedStyle(element);
  const colours = Object.fromEntries(COLOUR_NAMES.map((name) => {
    element.style.outlineColor = `var(--${name})`;
    return [name, toHexColour(style.outlineColor)];
  }));
  const isDark = colours.card < "#80";
  const hues = isDark ? HUES.dark : HUES.light;
  // Mixing with the ink gives the lightest hues enough contrast for text.
  const textHues = hues.map((hue) => toHexColour(`color-mix(in srgb, ${hue} 68%, ${colours.ink})`));
  return { ...colours, isDark, hues, textHues, fontFamily: style.fontFamily, fontSizePx: parseFloat(style.fontSize) };
}

/** Returns the Plotly template that holds the defaults of every chart. */
export function createTemplate(theme) {
  const font = { family: theme.fontFamily, size: 0.8 * theme.fontSizePx, color: theme.quiet };
  const axis = { gridcolor: withAlpha(theme.line, 0.6), linecolor: theme.line, zeroline: false };
  return {
    layout: {
      font,
      colorway: theme.hues,
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 0, r: 0, t: 0, b: 0 },
      showlegend: false,
      hoverlabel: { bgcolor: theme.ink, bordercolor: theme.ink, align: "left", font: { ...font, color: theme.card } },
      xaxis: axis,
      yaxis: axis,
    },
  };
}
