// usage: node SCRIPT CHROMIUM URL. With SCREENSHOT=FILE, the page's last state is saved there.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE_MS = 90_000;

/** Runs the steps on the viewer, and fails on any error in its console or request elsewhere. */
export async function withViewer(steps) {
  const [executablePath, url] = process.argv.slice(2);
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  const errors = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.stack));
  page.on("request", (request) => request.url().startsWith(url) || errors.push(request.url()));
  // Lets a test cut the connection.
  await page.addInitScript(() => {
    globalThis.WebSocket = class extends WebSocket {
      constructor(address) {
        super(address);
        globalThis.latestSocket = this;
      }
    };
  });
  try {
    await page.goto(url);
    await steps(page);
  } finally {
    errors.forEach((error) => console.error(error));
    if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
    await browser.close();
  }
  assert.deepEqual(errors, []);
}

/** Repeats a check until it no longer throws. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(100);
    }
  }
}

/** The height on the page of the middle of an axis's label. */
export async function labelY(page, axis, text) {
  const box = await page.locator(axis).getByText(text, { exact: true }).boundingBox();
  return box.y + box.height / 2;
}

/** The pixels of a canvas's last column, each with its height on the page. */
export function lastColumn(page, selector) {
  return page.locator(selector).evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(canvas.width - 1, 0, 1, canvas.height);
    const { top, height } = canvas.getBoundingClientRect();
    return Array.from({ length: canvas.height }, (_, row) => ({
      y: top + ((row + 0.5) * height) / canvas.height,
      colour: data.slice(4 * row, 4 * row + 3).join(),
    }));
  });
}
