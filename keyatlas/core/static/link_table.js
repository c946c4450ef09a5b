// A table of plain text, some of whose cells are links.

import { attachStyledRoot, createVerdictIcon, html, replaceContent } from "/assets/elements.js";

export function create(host) {
  const table = html("table");
  attachStyledRoot(host, "link_table.css", html("div", { class: "scroll", tabindex: 0 }, table));
  return {
    update({ label, columns, rows }) {
      table.setAttribute("aria-label", label);
      replaceContent(table,
        html("thead", {}, html("tr", {}, columns.map((title) => html("th", { scope: "col" }, title)))),
        html("tbody", {}, rows.map((row) => html("tr", {}, row.map(renderCell)))));
    },
    destroy() {},
  };
}

// Links open in a new tab, so that the page keeps its filters.
function renderCell({ text, path, verdict, short }) {
  const content = path ? html("a", { href: path, target: "_blank" }, text) : html("bdi", {}, text);
  return html("td", { class: short ? "short" : null }, verdict && createVerdictIcon(verdict), content);
}
