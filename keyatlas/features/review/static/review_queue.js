// The review queue. Rows keep their elements across updates, so focus, checkboxes and scrolling hold.

import { attachStyledRoot, createVerdictIcon, formatAge, formatFullTime, html, replaceContent } from "/assets/elements.js";

const OFFSET_BY_KEY = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 };
const AGE_REFRESH_MS = 5000;

export function create(host, send) {
  const list = html("ol", { keydown: moveSelection });
  const checkAll = html("input", { type: "checkbox", change: () => setChecked([...rows.keys()], checkAll.checked) });
  const head = html("label", { class: "all quiet" }, checkAll, "Tick all shown");
  attachStyledRoot(host, "review_queue.css", html("div", {}, head, list));
  const rows = new Map();
  const checked = new Set();
  const ageTimer = setInterval(showAges, AGE_REFRESH_MS);
  let generation;

  const sendEvent = (open) => send({ at: Date.now(), open, generation, checked: [...checked] });

  function setChecked(keys, isChecked) {
    for (const key of keys) checked[isChecked ? "add" : "delete"](key);
    showCheckboxes();
    sendEvent(null);
  }

  function showCheckboxes() {
    for (const [key, row] of rows) row.box.checked = checked.has(key);
    checkAll.checked = rows.size > 0 && [...rows.keys()].every((key) => checked.has(key));
  }

  function showAges() {
    for (const time of list.querySelectorAll("time")) time.textContent = formatAge(Date.now() - new Date(time.dateTime));
  }

  function moveSelection(event) {
    const offset = OFFSET_BY_KEY[event.key];
    const next = offset && event.target.closest("li")[offset > 0 ? "nextElementSibling" : "previousElementSibling"];
    if (!next) return;
    event.preventDefault();
    next.querySelector("button").focus();
    next.querySelector("button").click();
  }

  function getOrCreateRow(key) {
    if (!rows.has(key)) {
      const box = html("input", { type: "checkbox", change: () => setChecked([key], box.checked) });
      const button = html("button", { click: () => sendEvent(key) });
      rows.set(key, { box, button, element: html("li", { "data-key": key }, box, button) });
    }
    return rows.get(key);
  }

  return {
    update(data) {
      if (data.generation !== generation) checked.clear();
      generation = data.generation;
      head.hidden = !data.can_check || !data.rows.length;
      list.setAttribute("aria-label", data.label);
      list.style.maxHeight = data.height;
      const currentKeys = new Set(data.rows.map((row) => row.key));
      for (const [key, row] of rows) if (!currentKeys.has(key) && rows.delete(key)) row.element.remove();
      data.rows.forEach((content, index) => {
        const row = getOrCreateRow(content.key);
        const json = JSON.stringify(content);
        if (row.json !== json) replaceContent(row.button, renderRowContent(content));
        row.json = json;
        row.box.hidden = !data.can_check;
        row.box.setAttribute("aria-label", `Tick ${content.name}`);
        row.element.setAttribute("aria-current", content.key === data.selected);
        if (list.children[index] !== row.element) list.insertBefore(row.element, list.children[index] ?? null);
      });
      showCheckboxes();
      showAges();
    },
    destroy: () => clearInterval(ageTimer),
  };
}

function renderRowContent({ name, summary, verdict, risk, tags, at }) {
  return [
    html("span", { class: `risk ${verdict}`, title: "The highest risk, from 0 to 100" },
      createVerdictIcon(verdict), risk === null ? "–" : risk.toFixed(0)),
    html("bdi", { class: "name", title: name }, name),
    html("time", { class: "quiet", datetime: at, title: formatFullTime(at) }),
    html("span", { class: "summary quiet" }, summary, tags.map((tag) => html("bdi", { class: "tag" }, tag))),
  ];
}
