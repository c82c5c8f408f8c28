// The window, hop and transform size that suit a zoom.

import { clamp } from "./scale.js";

/** @import { Format } from "./protocol.js" */

/** @typedef {Pick<Format, "window_size" | "hop" | "fft_size">} Detail */

const LEAST_ZOOM = 1.5;
const SHORTEST_WINDOW = 16;
const LONGEST_TRANSFORM = 2 ** 18;
const FEWEST_WINDOWS_IN_VIEW = 4;
const WANTED_BINS_IN_VIEW = 400;
const MOST_PADDING = 4;
const MOST_HOPS_PER_TRANSFORM = 128; // Keeps a stream well within the usual limits.work.
const USUAL_HOPS_IN_VIEW = 1000;

/** @param {number} value */
function nearestPowerOfTwo(value) {
  return 2 ** Math.round(Math.log2(value));
}

/**
 * A window cannot be sharp in both directions. So it follows the square root of the ratio of the
 * zooms, which keeps the shape that the chosen window has on the screen. A shorter hop and
 * appended zeros then fill the pixels with computed values.
 * @param {Format} chosen
 * @param {number} spanSeconds
 * @param {number} usualSeconds the span that the chosen analysis is meant for
 * @param {number} rangeHz
 * @returns {Detail | undefined} nothing where the chosen analysis suits
 */
export function detailFor(chosen, spanSeconds, usualSeconds, rangeHz) {
  const { rate } = chosen;
  const spanSamples = spanSeconds * rate;
  const timeZoom = Math.max(usualSeconds / spanSeconds, 1);
  const frequencyZoom = rate / 2 / rangeHz;
  if (Math.max(timeZoom, frequencyZoom) < LEAST_ZOOM) return undefined;

  const longest = Math.min(
    2 ** Math.floor(Math.log2(spanSamples / FEWEST_WINDOWS_IN_VIEW)),
    Math.max(LONGEST_TRANSFORM, chosen.window_size),
  );
  const window_size = clamp(
    nearestPowerOfTwo(chosen.window_size * Math.sqrt(frequencyZoom / timeZoom)),
    SHORTEST_WINDOW,
    longest,
  );
  const binsInView = (rangeHz * window_size) / rate;
  const padding = clamp(
    nearestPowerOfTwo(WANTED_BINS_IN_VIEW / binsInView),
    1,
    Math.min(MOST_PADDING, LONGEST_TRANSFORM / window_size),
  );
  const fft_size = window_size * padding;
  const hop = Math.min(chosen.hop, nearestPowerOfTwo(spanSamples / USUAL_HOPS_IN_VIEW));
  return {
    window_size,
    fft_size,
    hop: Math.ceil(Math.max(hop, fft_size / MOST_HOPS_PER_TRANSFORM)),
  };
}
