// Formats frequencies, levels, times and musical notes as text.

import { DAY, HOUR, MINUTE, YEAR } from "../data/spans.js";

const NOTE_NAMES = ["C", "C♯", "D", "D♯", "E", "F", "F♯", "G", "G♯", "A", "A♯", "B"];
const MONTH_NAMES = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const A4 = { hz: 440, semitonesAboveC0: 57 };

/** @param {string} text */
function withMinus(text) {
  return text.replaceAll("-", "−");
}

/**
 * @param {number} value
 * @param {number} [digits] the most significant digits
 */
export function formatNumber(value, digits = 3) {
  const rounded = Number(value.toPrecision(digits));
  return withMinus(rounded && Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded));
}

/** @param {number} db */
export function formatDb(db) {
  return withMinus((Math.round(10 * db) / 10).toFixed(1)); // Rounding first avoids "−0.0".
}

/**
 * @param {number} hz
 * @param {number} [digits]
 */
export function formatHz(hz, digits = 3) {
  if (hz >= 1e6) return `${formatNumber(hz / 1e6, digits)} MHz`;
  if (hz >= 1e3) return `${formatNumber(hz / 1e3, digits)} kHz`;
  return `${formatNumber(hz, digits)} Hz`;
}

/**
 * @param {number} step the smallest difference that matters
 * @returns {number} how many decimals show it
 */
export function decimalsFor(step) {
  return Math.min(Math.max(Math.ceil(-Math.log10(step)), 0), 6);
}

/** @param {number} seconds */
export function formatSeconds(seconds) {
  if (seconds < 1e-3) return `${formatNumber(seconds * 1e6)} µs`;
  if (seconds < 1) return `${formatNumber(seconds * 1e3)} ms`;
  /** @type {[number, string][]} */
  const units = [
    [YEAR, "y"],
    [DAY, "d"],
    [HOUR, "h"],
    [MINUTE, "min"],
  ];
  // 90 s reads better than 1.5 min, but 1 min better than 60 s.
  const [length, name] = units.find(([one]) => seconds >= 2 * one || seconds === one) ?? [1, "s"];
  return `${formatNumber(seconds / length)} ${name}`;
}

/**
 * @param {number} seconds
 * @param {number} decimals
 * @returns {[whole: number, fraction: string]}
 */
function splitSeconds(seconds, decimals) {
  const [whole, fraction] = Math.max(seconds, 0).toFixed(decimals).split(".");
  return [Number(whole), fraction ? `.${fraction}` : ""];
}

/** @param {number} value */
function twoDigits(value) {
  return String(value).padStart(2, "0");
}

/**
 * @param {number} unixTime
 * @param {number} decimals
 * @returns {string} the local time of day
 */
export function formatClock(unixTime, decimals) {
  const [whole, fraction] = splitSeconds(unixTime, decimals);
  const date = new Date(1000 * whole);
  return (
    [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits).join(":") + fraction
  );
}

/**
 * @param {number} unixTime
 * @returns {string} the local hour and minute
 */
export function formatMinute(unixTime) {
  return formatClock(Math.floor(unixTime), 0).slice(0, -":00".length);
}

/**
 * @param {number} unixTime
 * @returns {{ day: number, month: string, year: number }} in the local calendar
 */
export function calendarOf(unixTime) {
  const date = new Date(1000 * unixTime);
  return { day: date.getDate(), month: MONTH_NAMES[date.getMonth()], year: date.getFullYear() };
}

/**
 * @param {number} unixTime
 * @returns {string} such as "3 May 2026"
 */
export function formatDate(unixTime) {
  const { day, month, year } = calendarOf(unixTime);
  return `${day} ${month} ${year}`;
}

/** @param {number} unixTime */
export function isToday(unixTime) {
  return formatDate(unixTime) === formatDate(Date.now() / 1000);
}

/**
 * A local time, with its date unless that is today's.
 * @param {number} unixTime
 * @param {number} step the smallest difference that matters, in seconds
 */
export function formatDateTime(unixTime, step) {
  const decimals = decimalsFor(step);
  const shown = step >= MINUTE ? unixTime : Number(unixTime.toFixed(decimals));
  const clock = step >= MINUTE ? formatMinute(shown) : formatClock(shown, decimals);
  return isToday(shown) ? clock : `${formatDate(shown)} ${clock}`;
}

/**
 * @param {number} seconds
 * @param {number} decimals
 * @returns {string} as a player shows it
 */
export function formatElapsed(seconds, decimals) {
  const [whole, fraction] = splitSeconds(seconds, decimals);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const lead = hours ? `${hours}:${twoDigits(minutes)}` : minutes;
  return `${lead}:${twoDigits(whole % 60)}${fraction}`;
}

/**
 * @param {number} hz
 * @returns {string} the nearest note of equal temperament and the cents from it; none below C0
 */
export function formatNote(hz) {
  const semitones = 12 * Math.log2(hz / A4.hz) + A4.semitonesAboveC0;
  const nearest = Math.round(semitones);
  if (!(nearest >= 0)) return "";
  const cents = Math.round(100 * (semitones - nearest));
  const name = `${NOTE_NAMES[nearest % 12]}${Math.floor(nearest / 12)}`;
  return `${name} ${cents < 0 ? "−" : "+"}${Math.abs(cents)} ¢`;
}

/**
 * @typedef {object} LevelKind
 * @property {string} unit
 * @property {string} weighting
 * @property {number} offset
 * @property {number | number[] | null} [calibration]
 * @property {string} [calibration_unit]
 */

/**
 * With an offset, levels are no longer relative to full scale.
 * @param {LevelKind} kind
 */
export function unitName({ unit, weighting, calibration = null, calibration_unit }) {
  const level = calibration === null ? "dBFS" : calibration_unit;
  const base = unit === "amplitude" ? "amplitude" : level;
  const weighted = weighting === "z" ? `${base}` : `${base}(${weighting.toUpperCase()})`;
  return unit === "psd" ? `${weighted}/Hz` : weighted;
}

/**
 * @param {number} db
 * @param {LevelKind} kind
 */
export function formatLevel(db, kind) {
  return kind.unit === "amplitude"
    ? formatNumber(10 ** (db / 20))
    : `${formatDb(db)} ${unitName(kind)}`;
}
