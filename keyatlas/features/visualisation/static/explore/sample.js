// A sample from the server, and the statistics derived from it. A row is an index into it.

import { getUserColour } from "./colours.js";

const MAX_RADIUS_SAMPLE_SIZE = 120;

export const isDoubtful = ({ kind }) => kind !== "enrolment" && kind !== "accepted";
export const sortAscending = (values) => Float64Array.from(values).sort();
export const getQuantile = (sorted, fraction) => sorted[Math.round(fraction * (sorted.length - 1))];
export const getMedian = (values) => getQuantile(sortAscending(values), 0.5);

function computeDistance(a, b) {
  let sumOfSquares = 0;
  for (let axis = 0; axis < a.length; axis++) sumOfSquares += (a[axis] - b[axis]) ** 2;
  return Math.sqrt(sumOfSquares);
}

/** Returns the `count` rows with the smallest values, in ascending order. */
export const selectSmallest = (rows, getValue, count) => rows.toSorted((a, b) => getValue(a) - getValue(b)).slice(0, count);

export class Sample {
  #neighbourRadius;

  constructor(data) {
    Object.assign(this, data);
    this.rows = this.attempts.map((_, row) => row);
    // Enrolment and accepted logins, which are taken to be genuine.
    this.genuineRows = this.rows.filter((row) => !isDoubtful(this.attempts[row]));
    const rowsByUser = [...Map.groupBy(this.genuineRows, (row) => this.attempts[row].user)];
    this.genuineRowsByUser = new Map(rowsByUser.sort(([, a], [, b]) => b.length - a.length));
    this.colours = new Map([...this.genuineRowsByUser.keys()].map((name, index) => [name, getUserColour(index)]));
    this.outlierScores = this.#computeOutlierScores();
  }

  findRow(seq) {
    return this.rows.find((row) => this.attempts[row].seq === seq) ?? null;
  }

  getSeqs(rows) {
    return rows.map((row) => this.attempts[row].seq);
  }

  getColour(row) {
    const attempt = this.attempts[row];
    return isDoubtful(attempt) ? attempt.kind : this.colours.get(attempt.user);
  }

  /** Returns the distance from `row` to every row, before projection. */
  computeDistances(row, space = "embeddings") {
    const points = this.spaces[space];
    return points.map((point) => computeDistance(point, points[row]));
  }

  /** The 95th percentile of the genuine attempts' nearest-neighbour distances. */
  get neighbourRadius() {
    const step = Math.ceil(this.genuineRows.length / MAX_RADIUS_SAMPLE_SIZE);
    const getNearestDistance = (row) => {
      const distances = this.computeDistances(row);
      return Math.min(...this.genuineRows.map((b) => (b === row ? Infinity : distances[b])));
    };
    return (this.#neighbourRadius ??= getQuantile(sortAscending(this.genuineRows.filter((_, index) => index % step === 0).map(getNearestDistance)), 0.95));
  }

  /** Returns one timing in ms for each of `rows` that has it. */
  getTimingValues(timing, rows) {
    return rows.map((row) => this.attempts[row].timings_ms[timing]).filter((ms) => ms !== null);
  }

  /** Ranks the timings by `strength`, their ROC AUC in the better direction between `inside` and `outside`. */
  rankTimings(inside, outside) {
    const compared = this.timings.map((_, timing) => {
      const [insideMs, outsideMs] = [inside, outside].map((rows) => sortAscending(this.getTimingValues(timing, rows)));
      let [below, belowOrEqual, wins] = [0, 0, 0];
      for (const ms of insideMs) {
        while (outsideMs[below] < ms) below++;
        while (outsideMs[belowOrEqual] <= ms) belowOrEqual++;
        wins += (below + belowOrEqual) / 2;
      }
      const auc = wins / (insideMs.length * outsideMs.length);
      return { timing, auc, strength: Math.max(auc, 1 - auc), ms: getQuantile(insideMs, 0.5), restMs: getQuantile(outsideMs, 0.5) };
    });
    return compared.filter((each) => each.strength >= 0).sort((a, b) => b.strength - a.strength);
  }

  /** Returns each row's distance from its claimed user's median timings, or null if the user has no genuine rows. */
  #computeOutlierScores() {
    const points = this.spaces.timings;
    const computeMedians = (rows) => points[0].map((_, axis) => getMedian(rows.map((row) => points[row][axis])));
    const mediansByUser = new Map([...this.genuineRowsByUser].map(([name, rows]) => [name, computeMedians(rows)]));
    return this.attempts.map(({ user }, row) => (mediansByUser.has(user) ? computeDistance(points[row], mediansByUser.get(user)) : null));
  }
}
