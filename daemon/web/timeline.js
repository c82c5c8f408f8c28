// The last seconds of spectra, cut into columns of equal duration whatever the hop.

/** @import { Format, Frames } from "./protocol.js" */

/** @typedef {{ format: Format, levels: Uint8Array } | null} Column null: nothing is known */

export const COLUMNS = 1000;

export class Timeline {
  /** @type {Column[]} The newest is last. */
  columns = Array(COLUMNS).fill(null);
  /** How many columns there have ever been, so that a reader can tell which are new. */
  total = 0;
  /** @type {Column} The loudest of the frames that have not yet filled a column. */
  #open = null;
  #owedColumns = 0;

  /** @param {number} spanSeconds */
  constructor(spanSeconds) {
    this.spanSeconds = spanSeconds;
  }

  /**
   * @param {Frames} frames
   * @param {Format} format
   */
  add({ dropped, spectra }, format) {
    const columnsPerFrame = ((format.step / format.rate) * COLUMNS) / this.spanSeconds;
    this.#advance(dropped * columnsPerFrame, null);
    for (const levels of spectra) {
      const earlier = this.#open?.format === format ? this.#open.levels : null;
      this.#open = {
        format,
        levels: earlier ? levels.map((level, bin) => Math.max(level, earlier[bin])) : levels,
      };
      this.#advance(columnsPerFrame, this.#open);
    }
  }

  /**
   * @param {number} width in columns
   * @param {Column} column
   */
  #advance(width, column) {
    this.#owedColumns += width;
    const count = Math.min(Math.floor(this.#owedColumns), COLUMNS);
    if (count === 0) return;
    this.#owedColumns %= 1;
    this.#open = null;
    this.columns.splice(0, count);
    this.columns.push(...Array(count).fill(column));
    this.total += count;
  }
}
