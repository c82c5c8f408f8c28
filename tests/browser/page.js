// Works the viewer as a person does. A script is run as: node SCRIPT BROWSER URL [ARGUMENT]...
// BROWSER_NAME says which kind that program is.
// With SCREENSHOT=FILE, the page's last state is saved there.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { browserName, launch } from "./launch.js";

const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 90_000);
const FRAME_MS = 60; // Without a GPU, drawing at the full rate would take most of a test's time.

// Firefox reports a socket that the page closes before it has opened.
const EARLY_CLOSE = /^(Firefox can’t establish a|The) connection to .*ws:/;
// It also reports the style that Playwright adds for a screenshot.
const INLINE_STYLE = /^Content-Security-Policy: .* inline style/;
const CATCHES_DOWNLOADS = browserName !== "chromium"; // Their drivers report none of a blob.

export const [executablePath, daemonUrl, ...scriptArguments] = process.argv.slice(2);

/**
 * Runs the steps on the viewer, and fails on any request elsewhere and on any error in the console
 * but the expected ones.
 */
export async function withViewer(steps, { url = daemonUrl, expected = /^$/, ...context } = {}) {
  const browser = await launch(executablePath);
  const page = await browser.newPage({ viewport: { width: 1120, height: 640 }, ...context });
  const errors = [];
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("console", (message) => {
    if (message.type() !== "error" || expected.test(message.text())) return;
    errors.push(`${message.text()} (${message.location().url})`);
  });
  page.on("pageerror", (error) => {
    const text = error.stack ?? error.message;
    if (process.env.SCREENSHOTS && INLINE_STYLE.test(text)) return;
    if (!EARLY_CLOSE.test(text)) errors.push(text);
  });
  page.on("request", (request) => {
    const isOurs = request.url().startsWith(url) || request.url().startsWith("blob:");
    if (!isOurs) errors.push(request.url());
  });
  await page.addInitScript((ms) => {
    const request = requestAnimationFrame;
    globalThis.requestAnimationFrame = (callback) => setTimeout(() => request(callback), ms);
  }, FRAME_MS);
  if (CATCHES_DOWNLOADS) await page.addInitScript(catchDownloads);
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

export function expectText(page, selector, pattern) {
  return eventually(async () => assert.match(await page.textContent(selector), pattern));
}

export function assertNear(actual, expected, tolerance) {
  assert.ok(
    Math.abs(actual - expected) <= tolerance,
    `${actual} is not ${expected} ± ${tolerance}`,
  );
}

export function numberIn(text) {
  return Number.parseFloat(text.replace("−", "-"));
}

export function choose(page, name, value) {
  return page.selectOption(`#sound-tab [name=${name}], header [name=${name}]`, value);
}

export function clickLabel(page, text) {
  return page.locator("label:visible", { hasText: new RegExp(`^${text}$`) }).click();
}

/** As if a link had been pasted into the address bar. */
export function follow(page, fragment) {
  return page.evaluate((text) => (location.hash = text), fragment);
}

/** Holds back a route's requests while `check` runs. */
export async function whileHeld(page, route, check) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  await page.route(route, (held) => released.then(() => held.continue()));
  await check();
  release();
  await page.unrouteAll({ behavior: "wait" });
}

/** As if the user had left the tab, or come back to it. */
export function setHidden(page, isHidden) {
  return page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, isHidden);
}

export function linkOf(page) {
  return Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.slice(1)));
}

export async function dropFile(page, path, type) {
  const bytes = (await readFile(path)).toString("base64");
  await page.evaluate(
    ([base64, name, fileType]) => {
      const dataTransfer = new DataTransfer();
      const content = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
      dataTransfer.items.add(new File([content], name, { type: fileType }));
      document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    },
    [bytes, path.split("/").at(-1), type],
  );
}

/** Runs in the page, and keeps what it would download. */
function catchDownloads() {
  const [blobs, { createObjectURL }] = [new Map(), URL];
  URL.createObjectURL = (blob) => {
    const url = createObjectURL(blob);
    blobs.set(url, blob);
    return url;
  };
  const keep = (link) => (globalThis.caught = { name: link.download, blob: blobs.get(link.href) });
  HTMLAnchorElement.prototype.click = function () {
    keep(this);
  };
  addEventListener("click", (event) => {
    if (!event.target.matches("a[download]")) return;
    event.preventDefault();
    keep(event.target);
  });
}

async function takeCaught() {
  const { name, blob } = globalThis.caught;
  globalThis.caught = undefined;
  return { name, base64: new Uint8Array(await blob.arrayBuffer()).toBase64() };
}

/** Returns the name that the page gave it. */
export async function download(page, selector, path) {
  if (CATCHES_DOWNLOADS) {
    await page.click(selector);
    const { name, base64 } = await eventually(() => page.evaluate(takeCaught));
    await writeFile(path, base64, "base64");
    return name;
  }
  const [file] = await Promise.all([page.waitForEvent("download"), page.click(selector)]);
  await file.saveAs(path);
  return file.suggestedFilename();
}
