// An axis's labels. They are text, which style.css places by their --position.

/** @import { Scale } from "./scale.js" */

const LABEL_PITCH_PX = { vertical: 28, horizontal: 80 };

export class Axis {
  #element;
  #label;
  /** @type {Scale | undefined} */
  #scale;

  /**
   * @param {HTMLElement} element
   * @param {(value: number) => string} label
   */
  constructor(element, label) {
    this.#element = element;
    this.#label = label;
    new ResizeObserver(() => this.#draw()).observe(element);
  }

  /** @param {Scale} scale */
  show(scale) {
    this.#scale = scale;
    this.#draw();
  }

  #draw() {
    const scale = this.#scale;
    if (!scale) return;
    const room = this.#element.classList.contains("bottom")
      ? this.#element.clientWidth / LABEL_PITCH_PX.horizontal
      : this.#element.clientHeight / LABEL_PITCH_PX.vertical;
    this.#element.replaceChildren(...scale.ticks(Math.max(room, 2)).map((value) => {
      const tick = document.createElement("span");
      tick.textContent = this.#label(value);
      tick.style.setProperty("--position", `${100 * scale.toFraction(value)}%`);
      return tick;
    }));
  }
}
