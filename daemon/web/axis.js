// An axis's labels. They are text, so they are sharp at any density.

import { keepChildren, setText } from "./dom.js";
import { keyOf } from "./protocol.js";

/** @import { Tick } from "./ticks.js" */

const VERTICAL_PITCH_PX = 32;
const CHARACTER_PX = 7;

export class Axis {
  /** @type {Tick[]} */
  ticks = [];
  #element;
  #isVertical;
  #pitchPx;
  #lengthPx = 0;
  #key = "";

  /**
   * @param {HTMLElement} element
   * @param {number} [pitchPx] the room that a label takes; a vertical axis needs none given
   */
  constructor(element, pitchPx) {
    this.#element = element;
    this.#isVertical = pitchPx === undefined;
    this.#pitchPx = pitchPx ?? VERTICAL_PITCH_PX;
    new ResizeObserver(([{ contentRect }]) => {
      this.#lengthPx = this.#isVertical ? contentRect.height : contentRect.width;
    }).observe(element);
  }

  /**
   * @param {(most: number) => Tick[]} choose
   * @param {unknown[]} inputs all that the choice depends on
   */
  show(choose, ...inputs) {
    const key = keyOf(this.#lengthPx, inputs);
    if (key === this.#key) return;
    this.#key = key;
    this.ticks = choose(Math.max(this.#lengthPx / this.#pitchPx, 1));
    const labels = keepChildren(this.#element, this.ticks.length, () =>
      document.createElement("span"),
    );
    this.ticks.forEach(({ fraction, label }, index) => {
      const position = fraction * this.#lengthPx;
      const half = this.#isVertical ? 0 : (label.length * CHARACTER_PX) / 2;
      // A label at either end moves inwards, while its mark stays.
      const nudge = Math.max(half - position, 0) + Math.min(this.#lengthPx - position - half, 0);
      setText(labels[index], label);
      labels[index].style.translate = this.#isVertical
        ? `0 ${-Math.round(position)}px`
        : `${Math.round(position + nudge)}px`;
      labels[index].style.setProperty("--nudge", `${Math.round(nudge)}px`);
    });
  }
}
