// Where a value lies along an axis, and which values deserve a label.

/**
 * @typedef {object} Scale
 * @property {(value: number) => number} toFraction 0 at the low end, 1 at the high end
 * @property {(fraction: number) => number} toValue
 * @property {(most: number) => number[]} ticks about so many round values, or fewer
 */

const ROUND_DIGITS = [1, 2, 5];

/**
 * The smallest of …, 0.5, 1, 2, 5, 10, … that is at least the value.
 * @param {number} value
 * @returns {number}
 */
export function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * (ROUND_DIGITS.find((digit) => digit * decade >= value) ?? 10);
}

/**
 * @param {number} low
 * @param {number} high
 * @returns {number[]} the whole numbers from low to high
 */
function integers(low, high) {
  const first = Math.ceil(low);
  return Array.from({ length: Math.floor(high) - first + 1 }, (_, index) => first + index);
}

/**
 * @param {number} low
 * @param {number} high
 * @returns {Scale}
 */
export function linearScale(low, high) {
  return {
    toFraction: (value) => (value - low) / (high - low),
    toValue: (fraction) => low + fraction * (high - low),
    ticks(most) {
      const spacing = roundUp((high - low) / most);
      return integers(low / spacing, high / spacing).map((index) => index * spacing);
    },
  };
}

/**
 * @param {number} low
 * @param {number} high
 * @returns {Scale}
 */
export function logScale(low, high) {
  const decades = Math.log10(high / low);
  return {
    toFraction: (value) => Math.log10(value / low) / decades,
    toValue: (fraction) => low * 10 ** (fraction * decades),
    ticks(most) {
      const digits = most >= ROUND_DIGITS.length * decades ? ROUND_DIGITS : [1];
      return integers(Math.log10(low) - 1, Math.log10(high))
        .flatMap((exponent) => digits.map((digit) => digit * 10 ** exponent))
        .filter((value) => low <= value && value <= high);
    },
  };
}
