// The visible part of the map. Bounds are [x0, y0, x1, y1] in map units, and both axes have one scale.

const MARGIN_PX = 26;
const MAX_ZOOM = 200;

/** Returns the bounds of `positions`, extended from `initial`, or null if there are neither. */
export function computeBounds(positions, initial = null) {
  let [x0, y0, x1, y1] = initial ?? [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of positions) {
    [x0, y0, x1, y1] = [Math.min(x0, x), Math.min(y0, y), Math.max(x1, x), Math.max(y1, y)];
  }
  return x0 <= x1 ? [x0, y0, x1, y1] : null;
}

export const intersects = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

/** An immutable view: its centre in map units, its `scale` in pixels per unit, and its size in pixels. */
export class Viewport {
  constructor(x, y, scale, { width, height }) {
    Object.assign(this, { x, y, scale, width, height });
  }

  /** Returns the closest view of `size` that contains `bounds`. */
  static fromBounds([x0, y0, x1, y1], size, marginPx = MARGIN_PX) {
    const getUnitsPerPx = (extent, pixels) => extent / Math.max(pixels - 2 * marginPx, 1);
    const unitsPerPx = Math.max(getUnitsPerPx(x1 - x0, size.width), getUnitsPerPx(y1 - y0, size.height));
    return new Viewport((x0 + x1) / 2, (y0 + y1) / 2, 1 / (unitsPerPx || 0.01), size);
  }

  get bounds() {
    const [dx, dy] = [this.width / 2 / this.scale, this.height / 2 / this.scale];
    return [this.x - dx, this.y - dy, this.x + dx, this.y + dy];
  }

  toPixel([x, y]) {
    return [this.width / 2 + (x - this.x) * this.scale, this.height / 2 - (y - this.y) * this.scale];
  }

  toPosition([left, top]) {
    return [this.x + (left - this.width / 2) / this.scale, this.y - (top - this.height / 2) / this.scale];
  }

  /** Returns the hidden Plotly axes that show this view. */
  toAxes() {
    const [x0, y0, x1, y1] = this.bounds;
    return { xaxis: { visible: false, type: "linear", range: [x0, x1] }, yaxis: { visible: false, type: "linear", range: [y0, y1] } };
  }

  resize(size) {
    return new Viewport(this.x, this.y, this.scale, size);
  }

  pan(dxPx, dyPx) {
    return new Viewport(this.x - dxPx / this.scale, this.y + dyPx / this.scale, this.scale, this);
  }

  /** Returns this view zoomed by `factor`, or null if it is then no closer than the view `whole`. */
  zoom(factor, whole) {
    const scale = Math.min(this.scale * factor, whole.scale * MAX_ZOOM);
    return scale > whole.scale * 1.001 ? new Viewport(this.x, this.y, scale, this) : null;
  }
}
