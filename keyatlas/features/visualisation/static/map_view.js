// The browser side of `dashboard.components.map_view.show_map`.

import { TypingMap } from "./map.js";

export function create(host, send) {
  Object.assign(host.style, { border: "1px solid #8884", borderRadius: "0.6em" });
  const map = new TypingMap(host, { onSelect: send });
  let lastSelected, lastFramed;
  return {
    update({ layers, highlight, selected, height, framed }) {
      host.style.height = `${height}px`;
      // The user's selection is kept until the page passes a different `selected`.
      map.update({ ...layers, highlight, ...(selected === lastSelected ? {} : { selected }) });
      if (framed && (selected !== lastSelected || highlight !== lastFramed) && layers.clusters.some(({ id }) => id === highlight)) {
        map.focus(highlight, selected);
        lastFramed = highlight;
      }
      lastSelected = selected;
    },
    destroy: () => map.destroy(),
  };
}
