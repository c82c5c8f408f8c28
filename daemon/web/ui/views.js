// The view switch, and the views beyond the spectrogram, the spectrum and the octaves. Each of
// those is offered only for a sound that has something to show in it.

import { defaultState, PLOT_VIEWS } from "../data/state.js";
import { byId, create, setShown } from "./dom.js";

/** @import { Scene } from "../data/scene.js" */

/**
 * @typedef {object} View
 * @property {string} name its value of `state.view`
 * @property {string} label
 * @property {HTMLElement} element
 * @property {() => boolean} isOffered
 * @property {(nowMs: number) => void} update called for every frame while it is on show
 * @property {() => void} stop ends its streams and polls, until the next `update`
 */

export class Views {
  #scene;
  #entries;
  /** @type {View | undefined} */
  #running;

  /**
   * @param {Scene} scene
   * @param {View[]} views
   */
  constructor(scene, views) {
    this.#scene = scene;
    this.#entries = views.map((view) => {
      const radio = create("input", { type: "radio", name: "view", value: view.name });
      const choice = create("label", { hidden: true }, radio, view.label);
      const option = create("option", { hidden: true, value: view.name }, view.label);
      return { view, choice, option };
    });
    for (const { view, choice, option } of this.#entries) {
      view.element.hidden = true;
      view.element.classList.add("view");
      byId("footer", HTMLElement).before(view.element);
      byId("views", HTMLElement).append(choice);
      byId("view-list", HTMLElement).append(option);
    }
  }

  /** The names of the views in the switch, in its order. */
  get offered() {
    const further = this.#entries.filter(({ view }) => view.isOffered());
    return [...PLOT_VIEWS, ...further.map(({ view }) => view.name)];
  }

  /** @param {number} nowMs */
  update(nowMs) {
    const { state, sound } = this.#scene;
    let shown;
    for (const { view, choice, option } of this.#entries) {
      const isOffered = view.isOffered();
      if (isOffered && view.name === state.view) shown = view;
      setShown(choice, isOffered);
      setShown(option, isOffered);
      option.toggleAttribute("disabled", !isOffered); // Safari lists hidden options.
      setShown(view.element, view === shown);
    }
    // At least so many. A selector could count them, but WebKit would not notice a change.
    const { length } = this.offered;
    document.body.classList.toggle("four-views", length >= 4);
    document.body.classList.toggle("five-views", length >= 5);
    // What a source offers is not known until it has channels, so a link's view waits till then.
    if (!shown && !PLOT_VIEWS.includes(state.view) && sound.channels > 0) {
      state.view = defaultState().view;
    }
    if (shown !== this.#running) this.stop();
    this.#running = shown;
    shown?.update(nowMs);
  }

  stop() {
    this.#running?.stop();
    this.#running = undefined;
  }
}
