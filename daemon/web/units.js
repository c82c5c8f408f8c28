// Numbers as people read them.

/**
 * @param {number} value
 * @returns {string} to three significant digits
 */
export function formatNumber(value) {
  return String(Number(value.toPrecision(3))).replace("-", "−");
}

/**
 * @param {number} hz
 * @returns {string}
 */
export function formatHz(hz) {
  if (hz >= 1e6) return `${formatNumber(hz / 1e6)} MHz`;
  if (hz >= 1e3) return `${formatNumber(hz / 1e3)} kHz`;
  return `${formatNumber(hz)} Hz`;
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function formatSeconds(seconds) {
  const size = Math.abs(seconds);
  if (size < 1e-3) return `${formatNumber(seconds * 1e6)} µs`;
  if (size < 1) return `${formatNumber(seconds * 1e3)} ms`;
  return `${formatNumber(seconds)} s`;
}
