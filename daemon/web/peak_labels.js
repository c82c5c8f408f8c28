// Labels for the daemon's estimates of the peaks, over a spectrum plot.

import { keepChildren, setText } from "./dom.js";
import { keyOf } from "./protocol.js";
import { clamp } from "./scale.js";
import { decimalsFor, formatDb, formatNumber } from "./units.js";

/** @import { Peak } from "./protocol.js" */
/** @import { Scene } from "./scene.js" */

const ACCURACY_BINS = 0.02;
const LEAST_HEIGHT = 0.2; // of the range; what lies lower is taken for noise
const LEAST_ROOM_FOR_LEVEL_PX = 150;
const GAP_PX = 6;
const CHARACTER_PX = 6.6;
const LINE_PX = 15;

/** @typedef {{ text: string, x: number, y: number, width: number, height: number }} Label */

/**
 * @param {Label} a
 * @param {Label} b
 */
function overlap(a, b) {
  return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
}

export class PeakLabels {
  #element;
  #isUpright;
  #size = { width: 0, height: 0 };
  #key = "";

  /**
   * @param {HTMLElement} element which covers the plot
   * @param {boolean} isUpright whether frequency runs across
   */
  constructor(element, isUpright) {
    this.#element = element;
    this.#isUpright = isUpright;
    new ResizeObserver(
      ([
        {
          contentRect: { width, height },
        },
      ]) => {
        this.#size = { width, height };
      },
    ).observe(element);
  }

  /**
   * @param {Scene} scene
   * @param {Peak[]} peaks strongest first, so that a weaker one gives way
   */
  show(scene, peaks) {
    const {
      viewport: { frequencies },
      levels,
      levelKind,
    } = scene;
    const key = keyOf(peaks, frequencies, levels, levelKind, this.#size);
    if (key === this.#key) return;
    this.#key = key;
    /** @type {Label[]} */
    const labels = [];
    for (const peak of peaks) {
      const label = this.#labelOf(scene, peak);
      if (label && !labels.some((other) => overlap(label, other))) labels.push(label);
    }
    keepChildren(this.#element, labels.length, () => document.createElement("span")).forEach(
      (element, index) => {
        const { text, x, y } = labels[index];
        setText(element, text);
        element.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px)`;
      },
    );
  }

  /**
   * @param {Scene} scene
   * @param {Peak} peak
   * @returns {Label | undefined}
   */
  #labelOf({ viewport: { frequencies }, levels, levelKind, target }, { hz, db }) {
    const along = frequencies.toFraction(hz);
    // A peak's level is a tone's, which a density has no place for.
    const level = levelKind.unit === "psd" ? 1 : levels.toFraction(db);
    if (!target || along < 0 || along > 1 || level < LEAST_HEIGHT) return undefined;
    const { width: roomX, height: roomY } = this.#size;
    const stepHz = (ACCURACY_BINS * target.format.rate) / target.format.window_size;
    const words = [
      `${hz.toFixed(decimalsFor(stepHz))} Hz`,
      levelKind.unit === "amplitude" ? formatNumber(10 ** (db / 20)) : `${formatDb(db)} dB`,
    ];
    if (roomX < LEAST_ROOM_FOR_LEVEL_PX) words.pop();
    const lines = this.#isUpright ? words : [words.join("  ")];
    const width = Math.max(...lines.map((line) => line.length)) * CHARACTER_PX + GAP_PX;
    const height = lines.length * LINE_PX + 2;
    const [x, y] = this.#isUpright
      ? [along * roomX - width / 2, (1 - level) * roomY - height - GAP_PX]
      : [level * roomX + GAP_PX, (1 - along) * roomY - height / 2];
    // Where it has to move back, it steps off the peak's line.
    const lift = !this.#isUpright && x > roomX - width ? height / 2 + 3 : 0;
    return {
      text: lines.join("\n"),
      width,
      height,
      x: clamp(x, 0, roomX - width),
      y: clamp(y - lift, 0, roomY - height),
    };
  }
}
