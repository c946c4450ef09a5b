// The risk-centred map, for a login that has no position: its user's own password, or no trained model.

import { VERDICTS, formatFullTime } from "/assets/elements.js";

const VERTEX_COUNT = 120;
const MAX_RISK = 100;
// The earlier logins take this share of a full turn, so that the oldest is apart from the newest.
const SWEEP_TURNS = 0.8;

export const RISK_MAP_CAPTION = "Distance from the centre is the risk. This person’s logins run clockwise, oldest first.";

export const hasRiskMap = (explanation) => explanation.accept_up_to !== null && explanation.login.score !== null;

/** Returns the position at `radius`, `turns` clockwise from the top. */
const toPosition = (radius, turns) => [Math.sin, Math.cos].map((project) => Number((radius * project(2 * Math.PI * turns)).toFixed(3)));

/** Returns the `TypingMap` scene of the explained login and its user's earlier ones. */
export function buildRiskScene({ login, history, accept_up_to: accept, flag_above: flag }) {
  const buildDisc = (colour, radius, label) => ({
    id: colour, colour, label, centre: [0, 0],
    polygons: [Array.from({ length: VERTEX_COUNT }, (_, index) => toPosition(radius, index / VERTEX_COUNT))],
  });
  const logins = [...history, { ...login, score: login.judged_score ?? login.score }].filter(({ score }) => score !== null);
  const points = logins.map(({ seq, score, verdict, received_at: receivedAt }, index) => {
    const [x, y] = toPosition(score, (1 - SWEEP_TURNS) / 2 + (SWEEP_TURNS * (index + 1)) / logins.length);
    return { id: seq, x, y, kind: verdict, fade: 0.3, label: `${VERDICTS[verdict]}, risk ${score.toFixed(1)}\n${formatFullTime(receivedAt)}` };
  });
  return {
    clusters: [
      buildDisc("unscored", MAX_RISK, null),
      buildDisc("uncertain", flag, `Flagged above ${flag.toFixed(0)}`),
      buildDisc("accepted", accept, `Accepted up to ${accept.toFixed(0)}`),
    ],
    impostors: [], points, selected: login.seq, highlight: null, words: { outline: null, flagged: VERDICTS.flagged },
  };
}
