// A colour is the name of a theme colour, or a [light theme, dark theme] pair of `#rrggbb` values.

import { toHexColour } from "../chart_theme.js";
import HUES from "../hues.json" with { type: "json" };

const SHADE_COUNT = 32;

const RAMP = Array.from({ length: SHADE_COUNT + 1 }, (_, step) => {
  const fraction = step / SHADE_COUNT;
  return [
    `oklch(${0.87 - 0.55 * fraction} ${0.1 + 0.07 * fraction} ${110 + 190 * fraction})`,
    `oklch(${0.42 + 0.52 * fraction} ${0.09 + 0.09 * fraction} ${290 - 185 * fraction})`,
  ].map(toHexColour);
});

export const getUserColour = (index) => [HUES.light, HUES.dark].map((hues) => hues[index % hues.length]);

/** Returns the sequential colour at `fraction`: 0 is closest to the page background, and 1 furthest. */
export const getShade = (fraction) => RAMP[Math.round(SHADE_COUNT * fraction)];

export const toCssColour = ([light, dark]) => `light-dark(${light}, ${dark})`;

/** Returns `colour` as `#rrggbb` in `theme`. */
export const resolveColour = (colour, theme) => (typeof colour === "string" ? theme[colour] : colour[Number(theme.isDark)]);
