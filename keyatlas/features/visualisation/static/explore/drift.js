// One user's typing by period, among their first period and the most similar users.

import { html, replaceContent } from "/assets/elements.js";
import { formatQuantity } from "./controls.js";
import { JobView } from "./job_view.js";
import { TrailPlayer } from "./trail_player.js";

const DATE_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export class DriftView {
  #job = new JobView();
  #player = null;
  element = html("div", { class: "stack tall" }, this.#job.element);

  constructor(sample) {
    this.#job.poll("explore/drift-trails", { user: sample.path.user, attempts: sample.getSeqs(sample.genuineRows) }, (drift) => this.#render(sample, drift));
  }

  destroy() {
    this.#job.stop();
    this.#player?.destroy();
  }

  #render({ path: { user }, colours }, { trail_count: trailCount, reference_users: referenceUsers, frames, bundled }) {
    const buildMarker = (label, colour, options) => ({ kind: "enrolment", colour, scale: 1.2, group: label, tooltip: [label], ...options });
    const markers = [
      ...Array(trailCount).fill(buildMarker(user, colours.get(user), { scale: 1.8 })),
      ...Array(trailCount).fill(buildMarker("First period", "quiet", { kind: "accepted" })),
      ...referenceUsers.map((name) => buildMarker(name, colours.get(name))),
    ];
    const captioned = frames.map((frame, index) => {
      const counts = [[frame.enrolment_count, "enrolment attempt"], [frame.login_count, "login"]].filter(([count]) => count).map((pair) => formatQuantity(...pair));
      const dates = DATE_FORMAT.formatRange(new Date(frame.first_at), new Date(frame.last_at));
      return { positions: frame.positions, caption: `period ${index + 1} of ${frames.length}: ${counts.join(" and ")}, ${dates}` };
    });
    const footnote = `Distance from the first period, before projecting: ${frames.map(({ distance }) => distance.toFixed(1)).join(" → ")}. At 1, the typing has moved by that period’s own spread.`;
    this.#player = new TrailPlayer("Drift", markers, captioned, bundled, footnote);
    replaceContent(this.element, this.#player.element,
      html("p", { class: "quiet" }, "A trail links similar attempts of consecutive periods. Only enrolment and accepted logins count. The other clusters are the most similar people."));
  }
}
