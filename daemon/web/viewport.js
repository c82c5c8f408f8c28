// The visible times and frequencies, and how panning and zooming change them.

import { clamp, makeScale } from "./scale.js";
import { NO_MOMENT, NO_ZOOM } from "./state.js";
import { roundUp } from "./ticks.js";

/** @import { Scene } from "./scene.js" */

export const USUAL_SPAN_SECONDS = 10;
const FEWEST_HOPS_IN_VIEW = 8;
const FEWEST_SAMPLES_IN_VIEW = 64;
const LOWEST_AUDIBLE_HZ = 20;
const USUAL_LOG_RATIO = { least: 100, most: 4800 }; // For rates that are not those of audio
const WIDEST_LOG_RATIO = 24000;
const NARROWEST_SHARE = 2e-5; // of the whole range of frequencies
const LIVE_SLACK_SECONDS = 0.2;

export class Viewport {
  #scene;
  #liveEdge = 0;
  #liveEdgeMs = 0;

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
  }

  get #rate() {
    return this.#scene.sound.format?.rate ?? 48000;
  }

  get #kind() {
    const { view, axis } = this.#scene.state;
    return view === "octaves" ? "log" : axis;
  }

  /** The seconds on show before any zoom. */
  get usualSpan() {
    const { file, sound } = this.#scene;
    if (file) return file.newest;
    const hops = (FEWEST_HOPS_IN_VIEW * (sound.format?.hop ?? 1)) / this.#rate;
    return Math.max(USUAL_SPAN_SECONDS, roundUp(hops));
  }

  get span() {
    const { state, source, file } = this.#scene;
    const longest = Math.max(this.usualSpan, file ? 0 : (source.status?.history?.seconds ?? 0));
    return clamp(state.span ?? this.usualSpan, FEWEST_SAMPLES_IN_VIEW / this.#rate, longest);
  }

  /** In seconds from the sound's first sample. */
  get times() {
    const { state, sound, file } = this.#scene;
    const end = state.end === null ? (file?.newest ?? this.#liveEdge) : state.end - sound.origin;
    return makeScale("linear", end - this.span, end);
  }

  get frequencies() {
    const { state } = this.#scene;
    const whole = this.#allFrequencies;
    const narrowest = NARROWEST_SHARE * whole.high;
    const ratio = clamp(
      whole.high / LOWEST_AUDIBLE_HZ,
      USUAL_LOG_RATIO.least,
      USUAL_LOG_RATIO.most,
    );
    const usualLow = whole.kind === "log" ? whole.high / ratio : 0;
    const low = clamp(state.low ?? usualLow, whole.low, whole.high - narrowest);
    return makeScale(whole.kind, low, clamp(state.high ?? whole.high, low + narrowest, whole.high));
  }

  get #allFrequencies() {
    const highest = this.#rate / 2;
    return makeScale(this.#kind, this.#kind === "log" ? highest / WIDEST_LOG_RATIO : 0, highest);
  }

  /**
   * Frames come in bursts, so the live edge follows them at the clock's even pace.
   * @param {number} nowMs
   */
  advance(nowMs) {
    const { newest, format } = this.#scene.source;
    const hop = format ? format.hop / format.rate : 0;
    const slack = Math.min(hop + LIVE_SLACK_SECONDS, this.span / 8);
    const paced = this.#liveEdge + (nowMs - this.#liveEdgeMs) / 1000;
    this.#liveEdge = clamp(paced, newest - slack, newest);
    this.#liveEdgeMs = nowMs;
  }

  pause() {
    const { state, sound } = this.#scene;
    state.end ??= sound.origin + this.times.high;
  }

  goLive() {
    this.#scene.closeFile();
    Object.assign(this.#scene.state, NO_MOMENT);
  }

  togglePause() {
    if (this.#scene.isLive) this.pause();
    else this.goLive();
  }

  resetZoom() {
    Object.assign(this.#scene.state, NO_ZOOM);
    if (!this.#scene.isLive) this.#moveEnd(this.times.high);
  }

  /** @param {number} share of the width; later is positive */
  panTime(share) {
    if (share < 0 || !this.#scene.isLive) this.#moveEnd(this.times.toValue(1 + share));
  }

  /**
   * @param {number} factor by which the span grows
   * @param {number} anchor the fraction of the width that stays put
   */
  zoomTime(factor, anchor) {
    const fixed = this.times.toValue(anchor);
    const staysLive = this.#scene.isLive && (anchor === 1 || factor >= 1);
    this.#scene.state.span = this.span * factor;
    this.#scene.state.span = this.span; // Within its limits
    if (!staysLive) this.#moveEnd(fixed + (1 - anchor) * this.span);
  }

  /** @param {number} share of the height; higher is positive */
  panFrequency(share) {
    this.#showFrequencies(share, 1);
  }

  /**
   * @param {number} factor by which the range grows
   * @param {number} anchor the fraction of the axis that stays put
   */
  zoomFrequency(factor, anchor) {
    const { low, high } = this.frequencies;
    const applied = Math.max(factor, (NARROWEST_SHARE * this.#allFrequencies.high) / (high - low));
    this.#showFrequencies(anchor * (1 - applied), applied);
  }

  /** @param {number} end */
  #moveEnd(end) {
    const { state, sound, file } = this.#scene;
    const earliest = Math.min(sound.oldest + this.span * (file ? 1 : 0.1), sound.newest);
    state.end = sound.origin + clamp(end, sound.hasPast ? earliest : 0, sound.newest);
  }

  /**
   * @param {number} start
   * @param {number} length both as fractions of the present axis
   */
  #showFrequencies(start, length) {
    const scale = this.frequencies;
    const whole = this.#allFrequencies;
    const [least, most] = [scale.toFraction(whole.low), scale.toFraction(whole.high)];
    const first = clamp(start, least, most - length);
    this.#scene.state.low = Math.max(scale.toValue(first), whole.low);
    this.#scene.state.high = scale.toValue(Math.min(first + length, most));
  }
}
