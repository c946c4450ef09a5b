// The map's upper Plotly figure: attempts, their arrows to the claimed users, trails and names.

import { VERDICT_SYMBOLS, escapeText, withAlpha } from "./chart_theme.js";
import { getClusterColour } from "./map_cluster_figure.js";
import { getLabelFont } from "./map_labels.js";

const MAX_ARROW_COUNT = 5;
const MIN_OPACITY = 0.25;
// Older logins shrink by up to this share, so that they do not hide the clouds.
const FADED_SHRINKAGE = 0.45;
const DIMMED_OPACITY = 0.2;

const toCoordinates = (positions) => ({ x: positions.map(([x]) => x), y: positions.map(([, y]) => y) });

/** Returns the points that get an arrow: the selected one, or else the latest flagged ones. */
export function listArrowPoints({ points, clusters, selected, highlight }) {
  const claiming = points.filter((point) => clusters.has(point.cluster));
  if (points.some(({ id }) => id === selected)) return claiming.filter(({ id }) => id === selected);
  return claiming.filter(({ kind, cluster, fade }) => kind === "flagged" && fade < 1 && cluster === (highlight ?? cluster)).slice(-MAX_ARROW_COUNT);
}

export function buildAttemptFigure(scene, labels, viewport, theme) {
  const { points, clusters, selected, highlight } = scene;
  const unit = Math.max(1, theme.fontSizePx / 16);
  const selectedPoints = points.filter(({ id }) => id === selected);
  const getOpacity = ({ id, fade, cluster }) => {
    if (id === selected) return 1;
    return highlight !== null && cluster && cluster !== highlight ? DIMMED_OPACITY : 1 - (1 - MIN_OPACITY) * fade;
  };
  const buildMarkers = (name, members, marker) => members.length > 0 && {
    name, mode: "markers", ...toCoordinates(members.map(({ x, y }) => [x, y])), marker: { opacity: members.map(getOpacity), ...marker },
  };
  const getSize = ({ id, fade }, size) => size * unit * (id === selected ? 1 : 1 - FADED_SHRINKAGE * fade);
  const buildKind = (kind, color, size, line) => {
    const members = points.filter((point) => point.kind === kind);
    return buildMarkers(kind, members, { symbol: VERDICT_SYMBOLS[kind] ?? "circle", color, size: members.map((point) => getSize(point, size)), line });
  };
  // An ink border sets a login apart from the cloud's dots, whatever the cloud's hue.
  const [inkBorder, cardBorder] = [{ color: theme.ink, width: 1 }, { color: theme.card, width: 0.5 }];
  const flagged = points.filter(({ kind }) => kind === "flagged");
  const flaggedSizes = flagged.map((point) => getSize(point, 16));
  const data = [
    ...scene.trails.map((trail) => buildTrail(trail, clusters.get(trail.cluster), theme)),
    buildKind("other", withAlpha(theme.unscored, 0.7), 5, { width: 0 }),
    buildKind("own", theme.accent, 7.5, cardBorder),
    buildKind("accepted", theme.accepted, 7, inkBorder),
    buildKind("uncertain", theme.uncertain, 11, inkBorder),
    ...listArrowPoints(scene).map((point) => buildArrow(point, clusters.get(point.cluster), getOpacity(point), unit, theme)),
    buildLabels(labels, clusters.has(highlight) ? highlight : null, viewport, theme),
    buildMarkers("flagged", flagged, {
      symbol: flagged.map(({ inside }) => (inside ? "diamond" : "circle")),
      color: flagged.map(({ inside }) => (inside ? theme.card : theme.flagged)),
      size: flaggedSizes,
      line: { color: flagged.map(({ inside }) => (inside ? theme.flagged : theme.card)), width: 1.5 },
    }),
    buildMarkers("cross", flagged, {
      symbol: "x-thin",
      size: flaggedSizes.map((size) => 0.36 * size),
      line: { color: flagged.map(({ inside }) => (inside ? theme.flagged : theme.card)), width: 1.8 * unit },
    }),
    buildMarkers("selected", selectedPoints, { symbol: "circle-open", color: theme.ink, size: 28 * unit, line: { width: 2 } }),
  ];
  return {
    data: data.filter(Boolean).map((trace) => ({ type: "scatter", ...trace })),
    // `TypingMap` keeps the zoom, which a `uirevision` would override.
    layout: { ...viewport.toAxes(), uirevision: false, dragmode: "pan", hovermode: false, clickanywhere: true },
    config: { scrollZoom: true, doubleClick: false },
  };
}

function buildArrow(point, cluster, opacity, unit, theme) {
  const color = theme[point.kind] ?? theme.ink;
  return {
    name: "claim", mode: "lines+markers", opacity: opacity ** 2, ...toCoordinates([[point.x, point.y], cluster.centre]),
    line: { color, width: 1.5 * unit, dash: "6px,4px" },
    marker: { symbol: "arrow", angleref: "previous", color, size: [0, 11 * unit], opacity: 1, line: { width: 0 } },
  };
}

function buildTrail({ path, labels }, cluster, theme) {
  return {
    name: "trail", mode: "lines+markers+text", ...toCoordinates(path),
    text: path.map((_, index) => escapeText(labels?.[index] ?? "")),
    textposition: "top right",
    textfont: { ...getLabelFont(theme), color: theme.ink },
    line: { color: theme.ink, width: 1.5 },
    marker: {
      color: cluster ? getClusterColour(cluster, theme) : theme.accent,
      size: path.map((_, index) => (index === path.length - 1 ? 13 : 8)),
      opacity: 1,
      line: { color: theme.ink, width: 1.5 },
    },
  };
}

function buildLabels(labels, highlight, viewport, theme) {
  const color = labels.map(({ cluster }) => {
    return withAlpha(theme[cluster.colour] ?? theme.textHues[cluster.hue % theme.hues.length], highlight === null || cluster.id === highlight ? 1 : 0.55);
  });
  return labels.length > 0 && {
    name: "names", mode: "text",
    ...toCoordinates(labels.map(({ box: [left, top, right, bottom] }) => viewport.toPosition([(left + right) / 2, (top + bottom) / 2]))),
    text: labels.map(({ text }) => escapeText(text)),
    textfont: { ...getLabelFont(theme), color },
  };
}
