// Reads the plots as a person does: positions from the axes' labels, levels from the colour bar.

import assert from "node:assert/strict";
import { numberIn } from "./page.js";

const SHOWN = "section:not([hidden])";

/** Where on the page a label's mark lies. */
export async function markOf(page, axis, text) {
  const mark = await page.evaluate(
    ([selector, wanted]) => {
      const label = [...document.querySelectorAll(selector)].find(
        (each) => each.textContent === wanted,
      );
      if (!label) return undefined;
      const { left, top, width, height } = label.getBoundingClientRect();
      const nudge = Number.parseFloat(label.style.getPropertyValue("--nudge"));
      return { x: left + width / 2 - nudge, y: top + height / 2 };
    },
    [`${SHOWN} ${axis} span`, text],
  );
  assert.ok(mark, `${axis} has no label ${text}`);
  return mark;
}

/** The pixels of a canvas's column or row, each with its place on the page. */
export async function lineOf(page, selector, { column, row }) {
  // As one text, since a driver takes far longer to pass on a thousand objects.
  const text = await page.locator(`${SHOWN} ${selector}`).evaluate(
    (canvas, [x, y]) => {
      const { width, height } = canvas;
      const box = canvas.getBoundingClientRect();
      const isColumn = x !== null;
      const area = isColumn
        ? [Math.floor(x * width), 0, 1, height]
        : [0, Math.floor(y * height), width, 1];
      const { data } = canvas.getContext("2d").getImageData(...area);
      const pixels = Array.from({ length: data.length / 4 }, (_, index) => ({
        x: box.left + ((index + 0.5) * box.width) / width,
        y: box.top + ((index + 0.5) * box.height) / height,
        colour: [...data.slice(4 * index, 4 * index + 3)],
        alpha: data[4 * index + 3],
      }));
      return JSON.stringify(pixels);
    },
    [column ?? null, row ?? null],
  );
  return JSON.parse(text);
}

/** The levels in one of the spectrogram's columns, top first. */
export async function levelsAt(page, column) {
  const bar = await lineOf(page, ".colour-bar", { row: 0.5 });
  const labels = await page.locator(`${SHOWN} .level-axis span`).allTextContents();
  const [low, high] = [labels[0], labels.at(-1)];
  const [lowX, highX] = [
    await markOf(page, ".level-axis", low),
    await markOf(page, ".level-axis", high),
  ].map(({ x }) => x);
  const dbPerPixel = (numberIn(high) - numberIn(low)) / (highX - lowX);
  return (await lineOf(page, "#spectrogram", { column })).map(({ y, colour, alpha }) => {
    assert.equal(alpha, 255, "the column is empty");
    const distances = bar.map((shade) =>
      Math.hypot(...shade.colour.map((part, i) => part - colour[i])),
    );
    const { x } = bar[distances.indexOf(Math.min(...distances))];
    return { y, db: numberIn(low) + (x - lowX) * dbPerPixel };
  });
}

/** The stretches of a column that lie within so many dB of its loudest. */
export function ridgesOf(levels, depthDb) {
  const loudest = Math.max(...levels.map(({ db }) => db));
  const ridges = [];
  levels.forEach(({ y, db }, row) => {
    if (db < loudest - depthDb) return;
    if (ridges.at(-1)?.row !== row - 1) ridges.push({ top: y, db });
    Object.assign(ridges.at(-1), { row, bottom: y, db: Math.max(ridges.at(-1).db, db) });
  });
  return ridges;
}

/** The share of the spectrogram's columns from `from` to `to` that show nothing. */
export async function emptyShare(page, from = 0, to = 1) {
  const row = await lineOf(page, "#spectrogram", { row: 0.5 });
  const part = row.slice(Math.floor(from * row.length), Math.floor(to * row.length));
  return part.filter(({ alpha }) => alpha === 0).length / part.length;
}

export async function cursorReadings(page) {
  const [time, hz, db, note] = await page.locator("#readings > span").allTextContents();
  return { time, hz: numberIn(hz), db: numberIn(db), note };
}

/** The labelled peaks, lowest first. */
export async function labelledPeaks(page) {
  const texts = await page.locator(`${SHOWN} .peaks span`).allTextContents();
  return texts.map((text) => text.split(/Hz\s+/).map(numberIn)).sort(([a], [b]) => a - b);
}
