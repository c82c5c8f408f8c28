// The colour of each of the 256 levels.

import { INFERNO } from "./colour_maps.js";

const LEVELS = 256;

/**
 * @param {number} level
 * @returns {number[]} red, green, blue and alpha
 */
function colourOf(level) {
  const colour = INFERNO[level];
  return [colour >> 16, (colour >> 8) & 255, colour & 255, 255];
}

/** A level's pixel, as ImageData holds it. */
export const PALETTE = new Uint32Array(
  new Uint8ClampedArray(Array.from({ length: LEVELS }, (_, level) => colourOf(level)).flat())
    .buffer,
);

/** @param {HTMLCanvasElement} canvas */
export function drawColourBar(canvas) {
  canvas.width = 1;
  canvas.height = LEVELS;
  const image = new ImageData(1, LEVELS);
  new Uint32Array(image.data.buffer).set(PALETTE.slice().reverse());
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}
