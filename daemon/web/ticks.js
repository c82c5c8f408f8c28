// Which values along an axis deserve a label.

import { formatClock, formatElapsed, formatHz, formatNumber } from "./units.js";

/** @import { Scale } from "./scale.js" */

/** @typedef {{ fraction: number, label: string }} Tick */

const ROUND_DIGITS = [1, 2, 5];
const DIGITS_BY_ROUNDNESS = [1, 5, 2, 3, 7];
const ROUND_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200,
];
const DECADE_DB = 20; // Its multiples are round as amplitudes too.
const DAY_SECONDS = 86400;
const MOST_STRETCH_FOR_EVEN_TICKS = 4;
const SLACK = 1e-9;

/**
 * The smallest of …, 0.5, 1, 2, 5, 10, … that is at least the value.
 * @param {number} value
 */
export function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * (ROUND_DIGITS.find((digit) => digit * decade >= value) ?? 10);
}

/**
 * @param {number} spacing
 * @param {number} low
 * @param {number} high
 */
function multiplesOf(spacing, low, high) {
  const first = Math.ceil(low / spacing - SLACK);
  const length = Math.floor(high / spacing + SLACK) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * spacing);
}

/**
 * The roundest values first, and then less round ones wherever there is room.
 * @param {Scale} scale
 * @param {number} most
 */
function unevenValues(scale, most) {
  const exponents = multiplesOf(
    1,
    Math.log10(scale.low || scale.high / 1e3) - 1,
    Math.log10(scale.high),
  ).reverse();
  const values = scale.low === 0 ? [0] : [];
  for (const value of DIGITS_BY_ROUNDNESS.flatMap((d) => exponents.map((e) => d * 10 ** e))) {
    const fraction = scale.toFraction(value);
    const hasRoom = values.every(
      (other) => Math.abs(scale.toFraction(other) - fraction) * most > 1,
    );
    if (hasRoom && fraction > -SLACK && fraction < 1 + SLACK) values.push(value);
  }
  return values;
}

/**
 * @param {Scale} scale
 * @param {number} most ticks that fit
 * @returns {Tick[]}
 */
export function frequencyTicks(scale, most) {
  const lowStep = scale.toValue(1 / most) - scale.low;
  const highStep = scale.high - scale.toValue(1 - 1 / most);
  const values =
    highStep < MOST_STRETCH_FOR_EVEN_TICKS * lowStep
      ? multiplesOf(roundUp(highStep), scale.low, scale.high)
      : unevenValues(scale, most);
  return values.map((hz) => ({ fraction: scale.toFraction(hz), label: formatHz(hz, 8) }));
}

/**
 * @param {Scale} scale in dB
 * @param {number} most
 * @param {boolean} isAmplitude
 * @returns {Tick[]}
 */
export function levelTicks(scale, most, isAmplitude) {
  const least = (scale.high - scale.low) / most;
  const spacing = least > 10 ? DECADE_DB * Math.ceil(least / DECADE_DB) : roundUp(least);
  return multiplesOf(spacing, scale.low, scale.high).map((db) => ({
    fraction: scale.toFraction(db),
    label: isAmplitude ? formatNumber(10 ** (db / 20), 2) : formatNumber(db, 4),
  }));
}

/**
 * @param {Scale} scale in seconds from the origin
 * @param {number} most
 * @param {number} origin a Unix time, which makes it a clock; or 0
 * @returns {Tick[]}
 */
export function timeTicks(scale, most, origin) {
  const least = (scale.high - scale.low) / most;
  const spacing =
    least < 1
      ? roundUp(least)
      : (ROUND_SECONDS.find((seconds) => seconds >= least) ??
        DAY_SECONDS * roundUp(least / DAY_SECONDS));
  const decimals = Math.max(Math.ceil(-Math.log10(spacing) - SLACK), 0);
  const zone = origin && -60 * new Date(1000 * (origin + scale.high)).getTimezoneOffset();
  const shift = (origin + zone) % spacing;
  return multiplesOf(spacing, scale.low + shift, scale.high + shift).map((shifted) => ({
    fraction: scale.toFraction(shifted - shift),
    label: origin
      ? formatClock(origin + shifted - shift, decimals)
      : formatElapsed(shifted, decimals),
  }));
}
