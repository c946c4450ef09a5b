// Plays back past logins on the map. It starts at the end, with the whole period visible.

import { attachStyledRoot, formatCount, formatFullTime, html } from "/assets/elements.js";
import { TypingMap } from "./map.js";

const STEP_COUNT = 1000;
const STEP_MS = 50;
// Logins fade over this fraction of the period, so that the latest stand out.
const FADE_FRACTION = 0.15;

export function create(host, send) {
  let events = [];
  let [start, end] = [0, 0];
  let period, timer;

  const mapHost = html("div", { class: "stage" });
  const button = html("button", { type: "button", click: () => (timer ? pause() : play()) }, "Play");
  const slider = html("input", {
    type: "range", min: 0, max: STEP_COUNT, "aria-label": "Moment in the period",
    input: () => { pause(); draw(); },
  });
  const speed = html("select", { "aria-label": "Speed" },
    [["Slow", 1], ["Normal", 3], ["Fast", 10]].map(([text, value]) => html("option", { value }, text)));
  speed.value = 3;
  const clock = html("output");
  attachStyledRoot(host, "playback.css", html("div", {}, html("div", { class: "player" }, button, speed, slider, clock), mapHost));
  const map = new TypingMap(mapHost, { onSelect: select });

  function select(selection) {
    const point = selection?.kind === "point" ? events.find((event) => event.point.id === selection.id).point : null;
    map.update({ highlight: point?.cluster ?? null });
    if (point) {
      pause();
      map.focus(point.cluster, point.id);
    }
    send(point?.id ?? null);
  }

  function draw() {
    const now = start + ((end - start) * slider.value) / STEP_COUNT;
    const isAtEnd = Number(slider.value) === STEP_COUNT;
    const points = events.filter(({ at }) => at <= now).map(({ at, point }) => ({
      ...point,
      fade: isAtEnd ? 0.3 : Math.min(1, (now - at) / (FADE_FRACTION * (end - start) || 1)),
      fresh: Boolean(timer) && point.kind === "flagged",
    }));
    // Fully faded logins are left out, which keeps a busy period's frame rate up.
    map.update({ points: points.filter(({ fade }) => fade < 1) });
    clock.textContent = `${formatFullTime(now)} · ${formatCount(points.length)} of ${formatCount(events.length)} logins`;
    slider.setAttribute("aria-valuetext", formatFullTime(now));
  }

  function play() {
    if (Number(slider.value) === STEP_COUNT) slider.value = 0;
    button.textContent = "Pause";
    timer = setInterval(() => {
      slider.value = Number(slider.value) + Number(speed.value);
      if (Number(slider.value) === STEP_COUNT) pause();
      draw();
    }, STEP_MS);
  }

  function pause() {
    timer = clearInterval(timer);
    button.textContent = "Play";
  }

  return {
    update({ clusters, impostors, playback }) {
      events = playback.moments.map(({ at, point }) => ({
        at: Date.parse(at),
        point: { ...point, label: `${point.label}\n${formatFullTime(at)}` },
      }));
      // The idle time before the first login and after the last is skipped.
      [start, end] = [events[0].at, events.at(-1).at];
      if (period !== `${playback.start} ${playback.end}`) {
        period = `${playback.start} ${playback.end}`;
        pause();
        slider.value = STEP_COUNT;
      }
      map.update({ clusters, impostors });
      draw();
    },
    destroy() {
      pause();
      map.destroy();
    },
  };
}
