// The controls show the format that is in effect, never merely what was asked for.

import { byId } from "./dom.js";
import { formatHz, formatSeconds } from "./units.js";

/** @import { Format, Options, Source } from "./protocol.js" */

/** @typedef {[value: string, label: string]} Choice */

const WINDOWS = [
  "hann", "hamming", "blackman", "blackmanharris", "nuttall", "flattop", "rect", "kaiser:9",
  "tukey:0.5",
];
const SIZES = [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536];
const HOP_PERCENTS = [6.25, 12.5, 25, 50, 100];

/**
 * @param {string | number} value
 * @returns {Choice}
 */
function plain(value) {
  return [String(value), String(value)];
}

/**
 * @param {string} id
 * @param {Choice[]} choices
 * @param {Choice} current joins the choices if it is not among them
 */
function fill(id, choices, current) {
  const all = choices.some(([value]) => value === current[0]) ? choices : [current, ...choices];
  const select = byId(id, HTMLSelectElement);
  select.replaceChildren(...all.map(([value, label]) => new Option(label, value)));
  select.value = current[0];
}

/**
 * @param {Format} format
 * @returns {Choice}
 */
function hopChoiceOf({ hop, window_size }) {
  const percent = HOP_PERCENTS.find((each) => Math.round((window_size * each) / 100) === hop);
  return percent ? plain(`${percent}%`) : [String(hop), `${hop} samples`];
}

/**
 * @param {Format} format
 * @returns {string}
 */
function resolutionOf({ rate, fft_size, window_size, hop }) {
  return `Bins ${formatHz(rate / fft_size)} apart · ` +
    `a window of ${formatSeconds(window_size / rate)} every ${formatSeconds(hop / rate)}`;
}

export class Controls {
  #analysis = byId("analysis", HTMLFieldSetElement);

  /**
   * @param {object} listener
   * @param {(name: string) => void} listener.onSource
   * @param {(changes: Options) => void} listener.onOptions
   */
  constructor({ onSource, onOptions }) {
    const source = byId("source", HTMLSelectElement);
    source.addEventListener("change", () => onSource(source.value));
    for (const select of this.#analysis.querySelectorAll("select")) {
      select.addEventListener("change", () => onOptions({ [select.id]: select.value }));
    }
    byId("reset", HTMLButtonElement).addEventListener("click", () =>
      onOptions({ window: null, window_size: null, hop: null }));
  }

  /**
   * @param {Source[]} sources
   * @param {Source} current
   */
  showSources(sources, current) {
    fill("source", sources.map(({ name }) => plain(name)), plain(current.name));
  }

  /**
   * @param {Format | undefined} format none while the source's rate is unknown
   * @param {number} channels of the source
   */
  showFormat(format, channels) {
    this.#analysis.disabled = !format;
    byId("resolution", HTMLElement).textContent = format ? resolutionOf(format) : "";
    if (!format) return;
    const numbers = Array.from({ length: channels }, (_, index) => index + 1);
    fill("select", ["mix", ...numbers].map(plain), plain(format.select));
    fill("window", WINDOWS.map(plain), plain(format.window));
    fill("window_size", SIZES.map(plain), plain(format.window_size));
    fill("hop", HOP_PERCENTS.map((percent) => plain(`${percent}%`)), hopChoiceOf(format));
  }
}
