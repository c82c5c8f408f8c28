// The spectrogram together with its axes and colour bar.

import { Axis } from "./axis.js";
import { drawColourBar } from "./colours.js";
import { byId } from "./dom.js";
import { linearScale, logScale, roundUp } from "./scale.js";
import { Spectrogram } from "./spectrogram.js";
import { Timeline } from "./timeline.js";
import { formatHz, formatNumber, formatSeconds } from "./units.js";

/** @import { Format, Frames } from "./protocol.js" */

const USUAL_SPAN_SECONDS = 10;
const FEWEST_FRAMES_IN_VIEW = 8;
const LOG_AXIS_RATIO = 1200; // 20 Hz to 24 kHz at a rate of 48 kHz

/**
 * @param {Format} format
 * @returns {number}
 */
function spanSecondsOf(format) {
  return Math.max(USUAL_SPAN_SECONDS, roundUp((FEWEST_FRAMES_IN_VIEW * format.step) / format.rate));
}

/**
 * Whether the same axes and colours are true of both.
 * @param {Format} a
 * @param {Format} b
 * @returns {boolean}
 */
function canShareFigure(a, b) {
  return a.source === b.source && a.rate === b.rate && a.floor === b.floor &&
    a.ceiling === b.ceiling && spanSecondsOf(a) === spanSecondsOf(b);
}

export class Figure {
  #spectrogram = new Spectrogram(byId("spectrogram", HTMLCanvasElement));
  #frequencyAxis = new Axis(byId("frequency-axis", HTMLElement), formatHz);
  #levelAxis = new Axis(byId("level-axis", HTMLElement), (db) => `${formatNumber(db)} dBFS`);
  #timeAxis = new Axis(byId("time-axis", HTMLElement), (s) => (s ? formatSeconds(s) : "newest"));
  #axisChoice = byId("axis", HTMLSelectElement);
  #timeline = new Timeline(USUAL_SPAN_SECONDS);
  /** @type {Format | undefined} */
  #format;

  constructor() {
    drawColourBar(byId("colour-bar", HTMLCanvasElement));
    this.#axisChoice.addEventListener("change", () => this.#layOut());
  }

  /**
   * What was drawn stays where it can, so that the effect of a change is there to compare.
   * @param {Format} format
   */
  setFormat(format) {
    if (!this.#format || !canShareFigure(this.#format, format)) {
      this.#timeline = new Timeline(spanSecondsOf(format));
    }
    this.#format = format;
    this.#layOut();
  }

  /** @param {Frames} frames */
  add(frames) {
    if (!this.#format) return;
    this.#timeline.add(frames, this.#format);
    this.#spectrogram.update();
  }

  clear() {
    this.#timeline = new Timeline(this.#timeline.spanSeconds);
    this.#layOut();
  }

  #layOut() {
    if (!this.#format) return;
    const highestHz = this.#format.rate / 2;
    const frequencies = this.#axisChoice.value === "log"
      ? logScale(highestHz / LOG_AXIS_RATIO, highestHz)
      : linearScale(0, highestHz);
    this.#spectrogram.show(this.#timeline, frequencies);
    this.#frequencyAxis.show(frequencies);
    this.#levelAxis.show(linearScale(this.#format.floor, this.#format.ceiling));
    this.#timeAxis.show(linearScale(-this.#timeline.spanSeconds, 0));
  }
}
