// The source `tones` has 2 kHz at −6 dBFS in channel 1, and 10 kHz at −40 dBFS in channel 2.

import assert from "node:assert/strict";
import { eventually, labelY, lastColumn, withViewer } from "./page.js";

/** Reads the newest spectrum as a person would: each colour is looked up in the colour bar. */
async function readSpectrum(page) {
  const bar = new Map((await lastColumn(page, "#colour-bar")).map(({ colour, y }) => [colour, y]));
  const zeroY = await labelY(page, "#level-axis", "0 dBFS");
  const dbPerPixel = -100 / (await labelY(page, "#level-axis", "−100 dBFS") - zeroY);
  return (await lastColumn(page, "#spectrogram"))
    .map(({ colour, y }) => ({ y, db: (bar.get(colour) - zeroY) * dbPerPixel }));
}

/** The loudest bin covers the label's height. Returns how many pixels tall the tone is. */
function findTone(page, label, db) {
  return eventually(async () => {
    const spectrum = await readSpectrum(page);
    const y = await labelY(page, "#frequency-axis", label);
    const peakDb = Math.max(...spectrum.map((row) => row.db));
    const peak = spectrum.filter((row) => row.db === peakDb);
    // Hann loses up to 1.42 dB between bins, and one colour spans 0.47 dB.
    assert.ok(db - 1.42 - 0.47 <= peakDb && peakDb <= db + 0.47, `${peakDb} dB, not ${db}`);
    assert.ok(peak[0].y - 1.5 <= y && y <= peak.at(-1).y + 1.5, `at ${peak[0].y}, not ${y}`);
    return spectrum.filter((row) => row.db > peakDb - 20).length;
  });
}

function expectText(page, selector, pattern) {
  return eventually(async () => assert.match(await page.textContent(selector), pattern));
}

async function followsTheConfiguration(page) {
  await expectText(page, "#resolution", /93\.8 Hz .* 10\.7 ms every 6\.25 ms/);
  assert.equal(await page.inputValue("#window_size"), "512");
  assert.equal(await page.inputValue("#hop"), "300");
}

async function findsTonesOnBothAxes(page) {
  await findTone(page, "2 kHz", -12.04);
  await page.selectOption("#select", "2");
  await page.selectOption("#axis", "linear");
  await findTone(page, "10 kHz", -40);
  await page.selectOption("#select", "1");
  await page.selectOption("#axis", "log");
}

async function sharpensWithTheWindowSize(page) {
  const before = await findTone(page, "2 kHz", -6.02);
  await page.selectOption("#window_size", "2048");
  await page.selectOption("#hop", "50%");
  await expectText(page, "#resolution", /23\.4 Hz .* 42\.7 ms every 21\.3 ms/);
  await eventually(async () => assert.ok(await findTone(page, "2 kHz", -6.02) < before / 2));
}

async function survivesRefusalAndDisconnection(page) {
  await page.click("#reset");
  await followsTheConfiguration(page);
  await page.selectOption("#window_size", "2048");
  await expectText(page, "#resolution", /23\.4 Hz/);
  await page.selectOption("#window_size", "65536");
  await expectText(page, "#error", /work/);
  assert.equal(await page.inputValue("#window_size"), "2048");

  await page.evaluate(() => globalThis.latestSocket.close());
  await expectText(page, "#error", /^$/);
  await expectText(page, "#resolution", /23\.4 Hz/);
  await expectText(page, "#notice", /^$/);
}

async function explainsEachSource(page) {
  const notices = { quiet: /Waiting .*<b>fifo/, over: /has ended/, show: /demo signal/ };
  for (const [source, notice] of Object.entries(notices)) {
    await page.selectOption("#source", source);
    await expectText(page, "#notice", notice);
  }
}

await withViewer(async (page) => {
  await followsTheConfiguration(page);
  await findsTonesOnBothAxes(page);
  await sharpensWithTheWindowSize(page);
  await survivesRefusalAndDisconnection(page);
  await explainsEachSource(page);
});
