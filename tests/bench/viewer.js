// usage: node tests/bench/viewer.js CHROMIUM URL [MINUTES]
//
// Watches a running daemon at 1920 × 1080 with the pointer over the picture. For each minute it
// prints the frame rate, the script's time for each frame, and the memory that is in use.

import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [executablePath, url, minutes = "10"] = process.argv.slice(2);
const WARM_UP_MS = 15_000;
const MINUTE_MS = 60_000;
const MIB = 2 ** 20;

const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
const session = await page.context().newCDPSession(page);
const browserSession = await browser.newBrowserCDPSession();
await session.send("Performance.enable");
await page.goto(url);
await page.mouse.move(800, 500);
await page.evaluate(() => {
  globalThis.framesDrawn = 0;
  const count = () => {
    globalThis.framesDrawn++;
    requestAnimationFrame(count);
  };
  count();
});

async function counters() {
  const { metrics } = await session.send("Performance.getMetrics");
  const frames = await page.evaluate(() => globalThis.framesDrawn);
  return { frames, ...Object.fromEntries(metrics.map(({ name, value }) => [name, value])) };
}

/** Arrays and canvases lie outside the script's heap, so the whole process counts. */
async function rendererBytes() {
  const { processInfo } = await browserSession.send("SystemInfo.getProcessInfo");
  return Math.max(
    ...processInfo
      .filter(({ type }) => type === "renderer")
      .map(
        ({ id }) =>
          1024 * Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))[1]),
      ),
  );
}

await page.waitForTimeout(WARM_UP_MS);
console.log("minute\tfps\tscript ms\theap MiB\tprocess MiB\tDOM nodes");
for (let minute = 1; minute <= Number(minutes); minute++) {
  const before = await counters();
  await page.waitForTimeout(MINUTE_MS);
  const after = await counters();
  await session.send("HeapProfiler.collectGarbage");
  const { JSHeapUsedSize, Nodes } = await counters();
  const frames = after.frames - before.frames;
  console.log(
    [
      minute,
      (frames / (after.Timestamp - before.Timestamp)).toFixed(1),
      ((1000 * (after.ScriptDuration - before.ScriptDuration)) / frames).toFixed(2),
      (JSHeapUsedSize / MIB).toFixed(2),
      ((await rendererBytes()) / MIB).toFixed(0),
      Nodes,
    ].join("\t"),
  );
}
await browser.close();
