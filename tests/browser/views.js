// Opens every view of the demo signal, on a desktop and on a phone. The argument is a picture. With
// SCREENSHOTS=FOLDER, each is saved there.

import assert from "node:assert/strict";
import { browserName } from "./launch.js";
import { dropFile, eventually, expectText, follow, scriptArguments, withViewer } from "./page.js";

const [picture] = scriptArguments;
const DESKTOP = { width: 1120, height: 640 };
const PHONE = { width: 450, height: 700 }; // The narrowest window that every browser allows

/** Each view's plot, and a text that shows that its measurement has come. */
const VIEWS = {
  spectrogram: ["#spectrogram", "#resolution", /bins/],
  spectrum: ["#spectrum-view .spectrum", "#meters", /dB SPL/],
  octaves: ["#spectrum-view .spectrum", "#caption", /\d/],
  levels: ["#levels .line-chart canvas", "#levels-table", /LAeq\d/],
  channels: ["#channels-view canvas", "#channels-caption", /\d/],
  transfer: ["#transfer [aria-label^=Magnitude]", "#transfer .caption", /^Delay/],
};

/** The share of a canvas that is brighter than a grid. */
function inkOf(canvas) {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let bright = 0;
  for (let at = 0; at < data.length; at += 4) {
    bright += Math.max(data[at], data[at + 1], data[at + 2]) * data[at + 3] > 120 * 255;
  }
  return bright / (data.length / 4);
}

/** The controls beyond the window's edge, and the canvases that reach over another. */
function misplaced() {
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const overlap = (...pair) => {
    const [a, b] = pair.map((each) => each.getBoundingClientRect());
    const width = Math.min(a.right, b.right) - Math.max(a.left, b.left);
    return width > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  };
  const canvases = shown("canvas");
  return [
    ...shown("button, select, input, canvas").filter(
      (each) => each.getBoundingClientRect().right > innerWidth + 1,
    ),
    ...canvases.filter((each) => canvases.some((other) => other !== each && overlap(each, other))),
  ].map((each) => each.id || each.value || each.className);
}

async function look(page, name) {
  await eventually(async () => assert.deepEqual(await page.evaluate(misplaced), []));
  assert.ok(await page.isHidden("#error"));
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: `${folder}/${browserName}-${name}.png` });
}

async function opensEachView(page, screen) {
  for (const [view, [plot, caption, text]] of Object.entries(VIEWS)) {
    await follow(page, `view=${view}`);
    await page.waitForSelector(`[name=view][value=${view}]:checked`, { state: "attached" });
    await expectText(page, caption, text);
    const canvas = page.locator(plot).first();
    await eventually(async () => assert.ok((await canvas.evaluate(inkOf)) > 0.001, view));
    await look(page, `${screen}-${view}`);
  }
}

async function opensThePanels(page) {
  await follow(page, "");
  await page.click("#show-events");
  await expectText(page, "#event-rows", /loud/);
  await look(page, "desktop-events");
  await page.click("#show-settings");
  await page.waitForSelector("#settings");
  await look(page, "desktop-settings");
  await page.keyboard.press("?");
  await page.waitForSelector("#help-dialog");
  await look(page, "desktop-help");
  await page.keyboard.press("Escape");
  await dropFile(page, picture, "image/png");
  await expectText(page, "[data-operation=fft] .status", /^\d+ × \d+/);
  await look(page, "desktop-pictures");
}

await withViewer(
  async (page) => {
    await opensEachView(page, "phone");
    await page.setViewportSize(DESKTOP);
    await opensEachView(page, "desktop");
    await opensThePanels(page);
  },
  { viewport: PHONE, expected: /416/ },
);
