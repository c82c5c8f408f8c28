// The cursor: its line and harmonics on a plot, and its readings in words.

import { INK } from "./colours.js";
import { byId, setShown, setText } from "./dom.js";
import { decimalsFor, formatClock, formatElapsed, formatLevel, formatNote } from "./units.js";

/** @import { Scene } from "./scene.js" */
/** @import { Surface } from "./surface.js" */

const MOST_HARMONICS = 32;
const HARMONIC_PITCH_PX = 12;
const STEPS_ALONG_AXIS = 1000; // About what a pointer can tell apart

/**
 * @param {Surface} surface
 * @param {boolean} isVertical whether lines of one frequency are
 * @param {Scene} scene
 * @param {boolean} hasNumbers
 */
export function drawFrequencyCursor(surface, isVertical, scene, hasNumbers) {
  const {
    cursor,
    state,
    viewport: { frequencies },
  } = scene;
  if (!cursor) return;
  surface.rule(isVertical, cursor.frequency, INK.cursor);
  if (!state.harmonics) return;
  const { context, width, height } = surface;
  const pitch = HARMONIC_PITCH_PX * devicePixelRatio;
  const hz = frequencies.toValue(cursor.frequency);
  context.font = `${11 * devicePixelRatio}px system-ui, sans-serif`;
  let previous = cursor.frequency;
  for (let harmonic = 2; harmonic <= MOST_HARMONICS; harmonic++) {
    const fraction = frequencies.toFraction(harmonic * hz);
    if ((fraction - previous) * (isVertical ? width / 1.6 : height) < pitch) break;
    previous = fraction;
    surface.rule(isVertical, fraction, INK.harmonic);
    const [x, y] = isVertical ? [fraction * width, height] : [0, (1 - fraction) * height];
    if (hasNumbers) context.fillText(`${harmonic}×`, x + pitch / 4, y - pitch / 5);
  }
}

/**
 * @param {Scene} scene
 * @param {number} seconds from the first sample
 */
export function formatMoment({ sound, viewport }, seconds) {
  const decimals = decimalsFor(viewport.span / STEPS_ALONG_AXIS);
  return sound.origin
    ? formatClock(sound.origin + seconds, decimals)
    : formatElapsed(seconds, decimals);
}

export class Readout {
  #readings = byId("readings", HTMLElement);
  #hint = byId("hint", HTMLElement);
  #time = byId("cursor-time", HTMLElement);
  #frequency = byId("cursor-frequency", HTMLElement);
  #level = byId("cursor-level", HTMLElement);
  #note = byId("cursor-note", HTMLElement);

  /**
   * @param {Scene} scene
   * @param {number | undefined} db under the cursor
   */
  show(scene, db) {
    const {
      cursor,
      viewport: { times, frequencies },
    } = scene;
    setShown(this.#readings, Boolean(cursor));
    setShown(this.#hint, !cursor);
    if (!cursor) return;
    const hz = frequencies.toValue(cursor.frequency);
    const stepHz = frequencies.toValue(cursor.frequency + 1 / STEPS_ALONG_AXIS) - hz;
    setText(
      this.#time,
      cursor.time === undefined ? "" : formatMoment(scene, times.toValue(cursor.time)),
    );
    setText(this.#frequency, `${hz.toFixed(decimalsFor(stepHz))} Hz`);
    setText(this.#level, db === undefined ? "no sound" : formatLevel(db, scene.levelKind));
    setText(this.#note, formatNote(hz));
  }
}
