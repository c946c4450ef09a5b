// Renders one attempt's explanation, as `explain_login` returns it.

import { VERDICTS, attachStyledRoot, createVerdictIcon, formatFullTime, html } from "/assets/elements.js";
import { buildGadfFigure, buildTimingFigure } from "./attempt_figures.js";
import { AttemptMap } from "./attempt_map.js";
import { Chart } from "./chart.js";

/** `update` takes {explanation, links, map} or {failure}. `map` is {point}, or absent for no map. */
export function create(host) {
  const attemptMap = new AttemptMap();
  const columns = html("div", { class: "columns" }, attemptMap.element);
  attachStyledRoot(host, "attempt.css", html("article", { class: "attempt" }, columns));
  const charts = [];
  let renderedJson;

  function renderChart(label, buildFigure) {
    const element = html("div", { class: "chart", role: "img", "aria-label": label });
    charts.push(new Chart(element, buildFigure));
    return element;
  }

  function clear() {
    for (const chart of charts.splice(0)) chart.destroy();
    for (const section of columns.querySelectorAll("section")) section.remove();
  }

  return {
    update(data) {
      // Re-rendering unchanged data would clear the user's text selection.
      if (renderedJson === JSON.stringify(data)) return;
      renderedJson = JSON.stringify(data);
      const { explanation, links, failure, map } = data;
      clear();
      const sections = failure
        ? [html("section", {}, `This attempt cannot be shown. ${failure}`)]
        : renderSections(explanation, links, renderChart);
      columns.append(...sections.filter(Boolean));
      attemptMap.show(map ? explanation : null, map?.point);
    },
    destroy() {
      clear();
      attemptMap.destroy();
    },
  };
}

function renderSections(explanation, links, renderChart) {
  const { login, timings, image, typical_image: typicalImage } = explanation;
  const renderImage = (rows, caption) =>
    html("figure", {}, renderChart(caption, (theme) => buildGadfFigure(rows, theme)), html("figcaption", {}, caption));
  return [
    html("section", { class: "verdict" },
      html("h3", { class: login.verdict }, createVerdictIcon(login.verdict, explanation.false_neighbour), explanation.headline),
      html("p", { class: "claim" },
        login.user === null ? "An unknown name" : ["Claimed to be ", html("b", {}, html("bdi", {}, login.user))],
        html("span", { class: "quiet" }, ` · ${formatFullTime(login.received_at)}`)),
      explanation.accept_up_to !== null && renderScoreMeter(explanation),
      html("p", {}, explanation.reasons.join(" ")),
      explanation.resemblance && html("p", { class: "resemblance" }, explanation.resemblance.sentence),
      explanation.notes.map((note) => html("p", { class: "quiet" }, note)),
      renderFacts(explanation),
      links && renderLinks(login)),
    explanation.sentence && html("section", { class: "timings" },
      html("h4", {}, timings.length ? "Holds and gaps against the user’s usual range" : "Against the user’s usual typing"),
      html("p", {}, explanation.sentence),
      timings.length > 0 && renderTimings(timings, renderChart)),
    image && html("section", { class: "images" },
      html("h4", {}, "What the network sees (GADF)"),
      html("div", { class: "pair" }, renderImage(image, "This attempt"), renderImage(typicalImage, "The user’s typical")),
      html("p", { class: "quiet" }, "Each cell compares two timings. The same hand makes the same pattern.")),
  ];
}

function renderScoreMeter({ login, accept_up_to: accept, flag_above: flag }) {
  // A replay or a script is flagged whatever its score.
  const isOverruled = login.reasons.some((reason) => ["replay", "scripted"].includes(reason));
  const judged = login.judged_score ?? login.score;
  const differs = Math.abs(judged - login.score) >= 0.05;
  const renderZone = (verdict, from, to) => html("span", { class: `zone ${verdict}`, style: `width: ${to - from}%` });
  return html("figure", { class: "score" },
    html("figcaption", {},
      "Risk score ", html("b", {}, judged.toFixed(1)),
      differs && [", and ", html("b", {}, login.score.toFixed(1)), isOverruled ? " by rhythm alone" : " for this try alone"],
      html("span", { class: "quiet" }, ` · accepted up to ${accept.toFixed(1)}, flagged above ${flag.toFixed(1)}`)),
    html("div", { class: "scale" },
      renderZone("accepted", 0, accept), renderZone("uncertain", accept, flag), renderZone("flagged", flag, 100),
      html("span", { class: "needle", style: `left: ${judged}%` })));
}

function renderTimings(timings, renderChart) {
  const renderKind = (kind, title) => [
    html("div", { class: "quiet" }, title),
    renderChart(title, (theme) => buildTimingFigure(timings.filter((timing) => timing.kind === kind), theme)),
  ];
  const renderKey = (symbol, text) => html("span", {}, html("i", { class: symbol }), text);
  return html("figure", { class: "timing-chart" },
    renderKind("hold", "Holds, ms"),
    renderKind("gap", "Gaps from press to press, ms"),
    html("figcaption", { class: "quiet" },
      renderKey("range", "Usual: 9 in 10 attempts"), renderKey("typed", "This attempt"), renderKey("off", "Far from the usual")));
}

function renderFacts({ login, history, device_is_new: deviceIsNew }) {
  const deviceNote = { true: html("b", { class: "new" }, " · new to this user"), false: " · used before" }[deviceIsNew];
  const rows = [
    ["Device", login.device && [html("bdi", {}, login.device), deviceNote]],
    ["From", [login.source, login.application].filter(Boolean).join(" · ")],
    ["Before", login.user !== null && renderHistory(history)],
  ];
  return html("dl", {}, rows.map(([name, value]) => value && [html("dt", {}, name), html("dd", {}, value)]));
}

function renderHistory(history) {
  if (!history.length) return "No earlier login is on record.";
  const accepted = history.filter((login) => login.verdict === "accepted").length;
  const symbols = history.map((login) => {
    const score = login.score === null ? "" : `, score ${login.score.toFixed(1)}`;
    return html("span", { title: `${VERDICTS[login.verdict]}${score}, ${formatFullTime(login.received_at)}` }, createVerdictIcon(login.verdict));
  });
  return [`${accepted} of the last ${history.length} accepted`, html("div", { class: "history" }, symbols)];
}

function renderLinks({ seq, user, score, replay_of: original, own_password: isOwnPassword }) {
  const renderAttemptLink = (page, text) => location.pathname !== `/${page}` && html("a", { href: `/${page}?attempt=${seq}` }, text);
  const renderUserLink = (page, text) => html("a", { href: `/${page}?${new URLSearchParams({ user })}` }, text);
  return html("nav", {},
    renderAttemptLink("review", "Review"),
    score !== null && [!isOwnPassword && renderAttemptLink("explore", "Explore"), renderAttemptLink("audit", "Re-derive")],
    original && !isOwnPassword && html("a", { href: `/explore?attempt=${original}` }, "The original"),
    user !== null && [renderUserLink("search", "Their logins"), renderUserLink("people", "Their profile")]);
}
