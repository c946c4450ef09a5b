// The visible part of a plane, at an equal scale on both axes.

const PADDING_PX = 22;
const MAX_ZOOM = 500;

export class Viewport {
  size = { width: 1, height: 1 };
  #extents = [1, 1];
  #centre = [0, 0];
  #zoom = 1;
  #paddingPx = PADDING_PX;

  /** Shows all of the [x, y] `positions`. */
  fitPositions(positions, paddingPx = PADDING_PX) {
    const bounds = [0, 1].map((axis) => positions.map((position) => position[axis])).map((values) => [Math.min(...values), Math.max(...values)]);
    this.#extents = bounds.map(([low, high]) => high - low || 1);
    this.#centre = bounds.map(([low, high]) => (low + high) / 2);
    this.#zoom = 1;
    this.#paddingPx = paddingPx;
  }

  get unitsPerPx() {
    return Math.max(...this.#sizesPx.map((sizePx, axis) => this.#extents[axis] / Math.max(1, sizePx - 2 * this.#paddingPx))) / this.#zoom;
  }

  /** The [low, high] range of each axis. */
  get ranges() {
    return this.#sizesPx.map((sizePx, axis) => [-0.5, 0.5].map((side) => this.#centre[axis] + side * sizePx * this.unitsPerPx));
  }

  setCentre(centre) {
    this.#centre = centre;
  }

  panBy(offsetsPx) {
    this.#centre = this.#centre.map((coordinate, axis) => coordinate + offsetsPx[axis] * this.unitsPerPx);
  }

  /** Zooms so that the position `anchor` keeps its pixel. */
  zoomBy(factor, anchor = this.#centre) {
    const zoom = Math.min(MAX_ZOOM, Math.max(1, this.#zoom * factor));
    this.#centre = this.#centre.map((coordinate, axis) => anchor[axis] + ((coordinate - anchor[axis]) * this.#zoom) / zoom);
    this.#zoom = zoom;
  }

  get #sizesPx() {
    return [this.size.width, this.size.height];
  }
}
