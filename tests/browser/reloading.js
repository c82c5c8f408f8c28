// The arguments are the daemon's process and its configuration. It plays `mono.wav`, at 8 kHz, with
// a window of 256. Beside that lies `stereo.wav`, at 32 kHz.

import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { eventually, expectText, follow, linkOf, scriptArguments, withViewer } from "./page.js";
import { emptyShare } from "./reading.js";

const [pid, configPath] = scriptArguments;

async function switchTo(file) {
  await writeFile(configPath, (await readFile(configPath, "utf8")).replace(/\w+\.wav/, file));
  process.kill(Number(pid), "SIGHUP");
}

async function aZoomFollowsANewRate(page) {
  await follow(page, "axis=linear&low=0&high=1000");
  await expectText(page, "#resolution", /^Zoom: 15\.6 Hz bins/);
  await page.waitForSelector("#spectrogram-view[aria-busy=false]");
  await switchTo("stereo.wav");
  await expectText(page, "#resolution", /^Zoom: 31\.3 Hz bins/);
}

async function aChoiceThatNoLongerSuitsIsDropped(page) {
  await follow(page, "channel=2");
  await expectText(page, "#resolution", /^125 Hz bins/);
  await switchTo("mono.wav");
  await expectText(page, "#resolution", /^31\.3 Hz bins/);
  await eventually(() => assert.deepEqual(linkOf(page), {}));
  await eventually(async () => assert.equal(await emptyShare(page, 0.97, 0.99), 0));
}

await withViewer(
  async (page) => {
    await aZoomFollowsANewRate(page);
    await aChoiceThatNoLongerSuitsIsDropped(page);
  },
  // A request for readings can cross a reload, and then asks for what is gone.
  { expected: /status of (400|416)/, viewport: { width: 640, height: 400 } },
);
