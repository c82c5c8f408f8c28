// Paints a timeline on a canvas: scrolls what is there, and adds only the new columns.

import { PALETTE } from "./colours.js";
import { COLUMNS } from "./timeline.js";

/** @import { Format } from "./protocol.js" */
/** @import { Scale } from "./scale.js" */
/** @import { Column, Timeline } from "./timeline.js" */

/** @typedef {{ first: number, last: number }[]} Rows the bins that each row shows, top first */

/**
 * A row shows the loudest of the bins whose centres lie in it, so that no tone falls between
 * rows, or else the nearest bin.
 * @param {Format} format
 * @param {Scale} scale
 * @param {number} height
 * @returns {Rows}
 */
function rowsOf(format, scale, height) {
  /** @type {(y: number) => number} */
  const binAt = (y) =>
    (scale.toValue(1 - y / height) * format.fft_size) / format.rate - format.first_bin;
  return Array.from({ length: height }, (_, row) => {
    const nearest = Math.round(binAt(row + 0.5));
    return {
      first: Math.max(Math.min(Math.ceil(binAt(row + 1)), nearest), 0),
      last: Math.min(Math.max(Math.floor(binAt(row)), nearest), format.bins - 1),
    };
  });
}

export class Spectrogram {
  #canvas;
  /** @type {{ timeline: Timeline, scale: Scale } | undefined} */
  #view;
  /** @type {WeakMap<Format, Rows>} */
  #rows = new WeakMap();
  #paintedTotal = -Infinity;
  #paintIsDue = false;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
    canvas.width = COLUMNS;
    new ResizeObserver(() => this.#repaintAll()).observe(canvas);
  }

  /**
   * @param {Timeline} timeline
   * @param {Scale} scale of frequencies
   */
  show(timeline, scale) {
    this.#view = { timeline, scale };
    this.#repaintAll();
  }

  /** Call it when the timeline has grown. */
  update() {
    if (this.#paintIsDue) return;
    this.#paintIsDue = true;
    requestAnimationFrame(() => {
      this.#paintIsDue = false;
      this.#paint();
    });
  }

  #repaintAll() {
    this.#rows = new WeakMap();
    this.#paintedTotal = -Infinity;
    this.update();
  }

  #paint() {
    const context = this.#canvas.getContext("2d");
    if (!this.#view || !context) return;
    const { timeline, scale } = this.#view;
    const count = Math.min(timeline.total - this.#paintedTotal, COLUMNS);
    if (count === 0) return;
    if (this.#paintedTotal === -Infinity) {
      this.#canvas.height = Math.max(Math.round(this.#canvas.clientHeight * devicePixelRatio), 1);
    }
    this.#paintedTotal = timeline.total;
    context.globalCompositeOperation = "copy";
    context.drawImage(this.#canvas, -count, 0);
    context.putImageData(this.#imageOf(timeline.columns.slice(-count), scale), COLUMNS - count, 0);
  }

  /**
   * @param {Column[]} columns
   * @param {Scale} scale
   * @returns {ImageData}
   */
  #imageOf(columns, scale) {
    const image = new ImageData(columns.length, this.#canvas.height);
    const pixels = new Uint32Array(image.data.buffer);
    columns.forEach((column, x) => {
      if (!column) return;
      const { format, levels } = column;
      const rows = this.#rows.get(format) ?? rowsOf(format, scale, image.height);
      this.#rows.set(format, rows);
      rows.forEach(({ first, last }, y) => {
        let level = 0;
        for (let bin = first; bin <= last; bin++) level = Math.max(level, levels[bin]);
        pixels[y * image.width + x] = PALETTE[level];
      });
    });
    return image;
  }
}
