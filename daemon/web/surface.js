// A canvas with one pixel for each of the screen's, which is drawn only when something changed.

import { keyOf } from "./protocol.js";

export class Surface {
  width = 0;
  height = 0;
  #cssWidth = 0;
  #cssHeight = 0;
  #drawnKey = "";

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    const context = canvas.getContext("2d");
    if (!context) throw new Error("the browser gave no canvas to draw on");
    this.context = context;
    new ResizeObserver(([{ contentRect }]) => {
      this.#cssWidth = contentRect.width;
      this.#cssHeight = contentRect.height;
    }).observe(canvas);
  }

  /** Follows the layout, and a move to a screen of another density. False if it is not on show. */
  fit() {
    this.width = Math.round(this.#cssWidth * devicePixelRatio);
    this.height = Math.round(this.#cssHeight * devicePixelRatio);
    return this.width > 0 && this.height > 0;
  }

  /**
   * Clears the canvas, unless it already shows these things.
   * @param {unknown[]} shown
   * @returns {boolean} whether to draw
   */
  begin(...shown) {
    const key = keyOf(this.width, this.height, shown);
    if (key === this.#drawnKey) return false;
    this.#drawnKey = key;
    const { canvas } = this.context;
    if (canvas.width !== this.width) canvas.width = this.width;
    if (canvas.height !== this.height) canvas.height = this.height;
    this.context.clearRect(0, 0, this.width, this.height);
    return true;
  }

  /**
   * A line right across, on whole pixels.
   * @param {boolean} isVertical
   * @param {number} fraction from the left or from the bottom
   * @param {string} colour
   */
  rule(isVertical, fraction, colour) {
    const { context, width, height } = this;
    const thickness = Math.max(Math.floor(devicePixelRatio), 1);
    context.fillStyle = colour;
    if (isVertical) context.fillRect(Math.floor(fraction * width), 0, thickness, height);
    else context.fillRect(0, Math.floor((1 - fraction) * height), width, thickness);
  }
}
