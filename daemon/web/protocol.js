// The daemon's messages, as far as the viewer uses them.

/**
 * @typedef {object} Format
 * @property {string} source
 * @property {number} rate
 * @property {number} bins
 * @property {number} first_bin
 * @property {number} step
 * @property {string} window
 * @property {number} window_size
 * @property {number} hop
 * @property {number} fft_size
 * @property {string} select
 * @property {number} floor
 * @property {number} ceiling
 */

/**
 * @typedef {object} Source
 * @property {string} name
 * @property {string} input
 * @property {number | null} channels
 */

/** @typedef {"running" | "waiting" | "ended"} SourceState */

/** @typedef {Record<string, string | number | null>} Options null: as configured */

/**
 * @typedef {object} Frames
 * @property {number} dropped frames missing before these
 * @property {Uint8Array[]} spectra one for each frame
 */

const HEADER_BYTES = 32;
const FRAMES_OFFSET = 4;
const DROPPED_OFFSET = 24;

/**
 * Decodes a binary message of one channel in the encoding u8.
 * @param {ArrayBuffer} message
 * @param {Format} format
 * @returns {Frames}
 */
export function decodeFrames(message, format) {
  const header = new DataView(message);
  const length = header.getUint32(FRAMES_OFFSET, true);
  return {
    dropped: header.getUint32(DROPPED_OFFSET, true),
    spectra: Array.from({ length }, (_, frame) =>
      new Uint8Array(message, HEADER_BYTES + frame * format.bins, format.bins)),
  };
}

/** @returns {Promise<Source[]>} */
export async function fetchSources() {
  const response = await fetch("v1/status");
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body.sources;
}
