// The Live page's statistics: the tiles and the demo scoreboard.

import { VERDICTS, createVerdictIcon, formatAge, formatClockTime, formatCount, formatPercent, html } from "/assets/elements.js";

const SPAN_LABELS = { "10m": "10 min", "1h": "hour", "24h": "24 h" };
const TYPIST_LABELS = { owner: "Owners", colleague: "Enrolled colleagues", stranger: "Unseen strangers", machine: "Replays and scripts" };

export const countVerdict = (steps, verdict) => steps.reduce((total, step) => total + (step[verdict] ?? 0), 0);
const countAttempts = (steps) => Object.keys(VERDICTS).reduce((total, verdict) => total + countVerdict(steps, verdict), 0);
export const countScored = (steps) => countAttempts(steps) - countVerdict(steps, "unscored");

export function renderTiles(summary, span, lastAt, now) {
  const { counts } = summary;
  const [flagged, unscored] = [countVerdict(counts, "flagged"), countVerdict(counts, "unscored")];
  return [
    renderTile("flagged-count", `Flagged, last ${SPAN_LABELS[span]}`, [createVerdictIcon("flagged"), formatCount(flagged)],
      countScored(counts) ? `${formatPercent(flagged, countScored(counts))} of those scored` : "None was scored", flagged > 0),
    renderTile("attempt-count", `Attempts, last ${SPAN_LABELS[span]}`, formatCount(countAttempts(counts)),
      `${formatCount(countVerdict(counts, "uncertain"))} uncertain${unscored ? ` · ${formatCount(unscored)} not scored` : ""}`),
    renderTile("last-attempt", "Last attempt", lastAt ? formatAge(now - lastAt) : "None yet",
      lastAt ? `at ${formatClockTime(lastAt)}` : `${formatCount(summary.people)} people known`),
    renderAgentTile(summary, now),
  ];
}

function renderTile(name, title, value, detail, isAlert = false, hint = null) {
  return html("div", { class: `card tile ${name}${isAlert ? " alarming" : ""}`, title: hint },
    html("div", { class: "quiet" }, title), html("div", { class: "value" }, value), html("div", { class: "quiet detail" }, detail));
}

function renderAgentTile({ agents, agents_by_state: { listening = 0, silent = 0, stopped = 0 } }, now) {
  const formatLastSeen = (agent) => formatAge(now - Date.parse(agent.seen_at));
  const hint = agents.map((agent) => `${agent.device}: ${agent.state}, heard ${formatLastSeen(agent)}`).join("\n");
  if (silent) {
    const silentDetail = agents.length ? `${agents[0].device}, heard ${formatLastSeen(agents[0])}` : "Heartbeats have stopped";
    return renderTile("agents", `Agents (${formatCount(listening)} listening)`, `⚠ ${formatCount(silent)} silent`, silentDetail, true, hint);
  }
  if (!listening && !stopped) return renderTile("agents", "Agents", "None", "No agent has sent a heartbeat");
  const detail = stopped ? `${formatCount(stopped)} shut down properly` : "Heartbeats on time";
  return renderTile("agents", "Agents", `${formatCount(listening)} listening`, detail, false, hint);
}

export function renderScoreboard({ verdicts, simulated, rows_left: rowsLeft }) {
  const columns = ["flagged", "uncertain", "accepted"];
  const rows = Object.entries(TYPIST_LABELS).filter(([typist]) => typist !== "machine" || verdicts.machine);
  const rowsLeftMessage = rowsLeft ? `${formatCount(rowsLeft)} rows are left to send.` : "The rows have run out: each was sent once.";
  return [
    html("h2", {}, "Who really typed, and who was caught"),
    html("table", {},
      html("tr", {}, html("td"), html("th", {}, "Sent"), columns.map((verdict) => html("th", {}, VERDICTS[verdict]))),
      rows.map(([typist, name]) => {
        const steps = [verdicts[typist] ?? {}];
        return html("tr", { "data-typist": typist },
          html("th", { scope: "row" }, name), html("td", {}, formatCount(countAttempts(steps))),
          columns.map((verdict) => html("td", {}, formatCount(countVerdict(steps, verdict)))));
      })),
    html("p", { class: "quiet" }, simulated ? "Simulated typists say nothing of accuracy on people." : rowsLeftMessage),
  ];
}
