// Fits the range of levels to what is on show.

import { SILENCE_DB } from "./protocol.js";

/** @import { State } from "./state.js" */

const STEP_DB = 5;
const HEADROOM_DB = 3;
const SLACK_DB = 10; // A range that fits this well stays, so that the colours do not flicker.
const NARROWEST_DB = 40;
const WIDEST_DB = 120;
const QUIET_SHARE = 0.1;
const MOST_VALUES_PER_SPECTRUM = 64;

/**
 * @param {State} state
 * @param {Float32Array[]} spectra
 */
export function fitRange(state, spectra) {
  let loudest = SILENCE_DB;
  const some = [];
  for (const levels of spectra) {
    const stride = Math.ceil(levels.length / MOST_VALUES_PER_SPECTRUM);
    for (let index = 0; index < levels.length; index++) {
      loudest = Math.max(loudest, levels[index]);
      if (index % stride === 0 && levels[index] > SILENCE_DB) some.push(levels[index]);
    }
  }
  if (some.length === 0) return;
  const quiet = Float32Array.from(some).sort()[Math.floor(QUIET_SHARE * some.length)];
  const ceiling = STEP_DB * Math.ceil((loudest + HEADROOM_DB) / STEP_DB);
  const floor = Math.max(
    Math.min(STEP_DB * Math.floor(quiet / STEP_DB), ceiling - NARROWEST_DB),
    ceiling - WIDEST_DB,
  );
  if (state.ceiling === null || state.ceiling < loudest || state.ceiling > ceiling + SLACK_DB) {
    state.ceiling = ceiling;
  }
  if (state.floor === null || Math.abs(state.floor - floor) > SLACK_DB) state.floor = floor;
}
