// The colour of each of the 256 levels.

// Ten evenly spaced colours of inferno, by Nathaniel Smith and Stéfan van der Walt (CC0).
const INFERNO = [
  [0, 0, 4], [27, 12, 65], [74, 12, 107], [120, 28, 109], [165, 44, 96],
  [207, 68, 70], [237, 105, 37], [251, 155, 6], [247, 209, 61], [252, 255, 164],
];
const LEVELS = 256;

/**
 * @param {number} level
 * @returns {number[]} red, green, blue and alpha
 */
function colourOf(level) {
  const position = (level / (LEVELS - 1)) * (INFERNO.length - 1);
  const below = INFERNO[Math.floor(position)];
  const above = INFERNO[Math.ceil(position)];
  return [...below.map((value, index) => value + (above[index] - value) * (position % 1)), 255];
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
