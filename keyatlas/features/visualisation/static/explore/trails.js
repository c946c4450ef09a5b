// The Model page's trails: attempts moving into clusters, by training step and by layer.

import { attachStyledRoot, html, replaceContent } from "/assets/elements.js";
import { getUserColour } from "./colours.js";
import { formatQuantity } from "./controls.js";
import { TrailPlayer } from "./trail_player.js";

export function create(host) {
  const root = html("div", { class: "explore" });
  attachStyledRoot(host, "explore/explore.css", root);
  let players = [];
  const destroy = () => players.forEach((player) => player.destroy());
  return {
    update({ people, training, layers, bundled_training: bundledTraining, bundled_layers: bundledLayers }) {
      destroy();
      const names = [...new Set(people)];
      const markers = people.map((name) => ({ kind: "enrolment", colour: getUserColour(names.indexOf(name)), scale: 1.3, group: name, tooltip: [name] }));
      players = [createPlayer("Over training", markers, training, bundledTraining), createPlayer("Layer by layer", markers, layers, bundledLayers)];
      replaceContent(root,
        html("div", { class: "panels" }, players.map((player) => player.element)),
        html("p", { class: "quiet" },
          `${formatQuantity(people.length, "enrolment attempt")} by ${formatQuantity(names.length, "person", "people")}, chosen at random. Trails that run together are bundled. `,
          "The silhouette is measured before projecting, and is 1 for perfect clusters. The model was trained on these attempts, so it is no measure of accuracy."));
    },
    destroy,
  };
}

function createPlayer(title, markers, frames, bundled) {
  const hasSilhouette = frames[0].silhouette !== null;
  const captioned = frames.map(({ name, silhouette, positions }) => ({ positions, caption: hasSilhouette ? `${name}, silhouette ${silhouette.toFixed(2)}` : name }));
  const footnote = hasSilhouette && `Silhouette: ${frames.map(({ name, silhouette }) => `${silhouette.toFixed(2)} (${name})`).join(" → ")}`;
  return new TrailPlayer(title, markers, captioned, bundled, footnote);
}
