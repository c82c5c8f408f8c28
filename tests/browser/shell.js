// The arguments are the daemon's folder, its process, and a free port whose origin on localhost it
// lists. "yard #2" plays a tone, "array" has 256 named channels, and the writer of "stalled" has
// stopped. The copied lines are saved as copied.conf.

import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import http from "node:http";
import {
  choose,
  clickLabel,
  daemonUrl,
  dropFile,
  eventually,
  expectText,
  follow,
  linkOf,
  scriptArguments,
  withViewer,
} from "./page.js";

const [folder, pid, dashboardPort] = scriptArguments;
const TOKENS = ["the-first-token-of-two", "the-second-token-of-two"];

function expectLink(page, link) {
  return eventually(() => assert.deepEqual(linkOf(page), link));
}

async function aLinkAnswersTheDialog(page) {
  await page.waitForSelector("#token-dialog:visible");
  await follow(page, "source=array&view=channels");
  await page.keyboard.press("Escape");
  await page.waitForSelector("#token-dialog:visible");
  await follow(page, `token=${TOKENS[0]}`);
  await page.waitForSelector("#token-dialog", { state: "hidden" });
  await page.waitForSelector("#views [value=channels]:checked", { state: "attached" });
  await expectText(page, "#source", /array/);
  await expectLink(page, { view: "channels", source: "array" });
}

async function onlyWhatAppliesIsShown(page) {
  await page.waitForSelector(".view:visible");
  for (const part of ["#settings", "#show-settings", "#footer", "#spectrogram-view"]) {
    assert.ok(await page.isHidden(part), part);
  }
  await page.keyboard.press("k");
  await page.keyboard.press("?");
  assert.doesNotMatch(await page.innerText("#help-dialog"), /peak labels|Hatching/);
  await page.keyboard.press("Escape");
  await page.keyboard.press("2");
  await expectLink(page, { view: "spectrum", source: "array" });
}

async function picksAmongManyChannels(page) {
  await follow(page, "source=array&view=spectrum&channel=hydrophone 255a");
  await expectText(page, "#channel :checked", /^hydrophone 255a · 255$/);
  await page.keyboard.press(".");
  await page.keyboard.press(".");
  await expectLink(page, { view: "spectrum", source: "array", channel: "256" });
}

async function aViewThatIsNotOfferedFallsBack(page) {
  await follow(page, "view=channels&axis=mel");
  await expectLink(page, { axis: "mel" });
  assert.match(await page.innerText("#views"), /^Spectrogram\s+Spectrum\s+Octaves$/);
  await expectText(page, "#resolution", /10 ms hop/);
}

async function aNewTokenLeavesNoError(page) {
  await writeFile(`${folder}/token`, TOKENS[1]);
  process.kill(Number(pid), "SIGHUP");
  await page.waitForSelector("#token-refused:visible");
  await page.fill("#token", TOKENS[1]);
  await page.press("#token", "Enter");
  await page.waitForSelector("#error", { state: "hidden" });
  await expectText(page, "#notice", /^$/);
}

async function lettersStayShortcuts(page) {
  await page.focus("[name=window]");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("k");
  await page.keyboard.press("r");
  await expectLink(page, { window: "blackman", sharpen: "true", axis: "mel", peaks: "false" });
  await page.focus("#help");
  await page.keyboard.press("Tab");
  assert.equal(await page.evaluate(() => document.activeElement.id), "spectrogram");
}

async function copiesWhatWasChanged(page) {
  await choose(page, "size", "512");
  await expectText(page, "#configuration", /window_size = 512/);
  await choose(page, "size", "256");
  await expectText(page, "#configuration", /blackman\nreassign/);
  await page.click("#copy-configuration");
  await expectText(page, "#copy-configuration", /Copied/);
  const lines = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(lines, "[source.yard #2]\nwindow = blackman\nreassign = true\n");
  await writeFile(`${folder}/copied.conf`, lines);
  await page.click("#reset");
  await page.waitForSelector("#copy-configuration:disabled");
}

async function spacePlaysAFile(page) {
  await dropFile(page, `${folder}/tone.wav`, "audio/wav");
  await expectText(page, "#focus", /^30 s in view$/);
  await page.waitForSelector("#play:enabled");
  await page.keyboard.press(" ");
  await expectText(page, "#play", /Stop/);
  await page.keyboard.press(" ");
  await expectText(page, "#play", /Play/);
  assert.equal(await page.textContent("#source :checked"), "tone.wav");
}

async function aPhoneInLandscapeIsMostlyPlot(page) {
  await page.click("#show-settings");
  await clickLabel(page, "Spectrogram");
  await page.setViewportSize({ width: 667, height: 331 });
  await follow(page, "source=stalled");
  await expectText(page, "#notice", /^No sound is arriving from pipe:-/);
  assert.ok((await page.locator("#spectrogram").boundingBox()).height > 0.55 * 331);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 667);
  await page.selectOption("#view-list", "octaves");
  await expectLink(page, { view: "octaves", source: "stalled" });
}

/** Returns the viewer's frame in a page of another origin, where storage is forbidden. */
async function openDashboard(browser) {
  const server = http.createServer((_request, response) => {
    const link = `${daemonUrl}/#embed&view=spectrum&token=${TOKENS[1]}`;
    response.writeHead(200, { "content-type": "text/html" });
    response.end(`<!doctype html><iframe src="${link}" width="400" height="200"></iframe>`);
  });
  await once(server.listen(Number(dashboardPort), "127.0.0.1").unref(), "listening");
  const page = await browser.newPage({ viewport: { width: 440, height: 240 } });
  await page.addInitScript(() =>
    Object.defineProperty(globalThis, "sessionStorage", {
      get() {
        throw new DOMException("Access is denied", "SecurityError");
      },
    }),
  );
  await page.goto(`http://localhost:${dashboardPort}`);
  return page.frames()[1];
}

async function aFrameHasThePlotAlone(frame) {
  await expectText(frame, "#spectrum-view .peaks", /^1000\.0 Hz\n−6\.0 dB/);
  assert.equal(await frame.evaluate(() => location.hash), "#view=spectrum&embed");
  const controls = frame.locator(":is(button, select, input, #heading *):visible");
  await eventually(async () => assert.deepEqual(await controls.allTextContents(), []));
  assert.ok((await frame.locator("#spectrum-view").boundingBox()).height > 185);

  await frame.press("#spectrum-view .spectrum", " ");
  await frame.click("#resume");
  await frame.waitForSelector("#resume", { state: "hidden" });

  process.kill(Number(pid), "SIGSTOP");
  try {
    await expectText(frame, "#notice", /is old|^Not connected/);
    assert.ok(await frame.isVisible("#notice"));
  } finally {
    process.kill(Number(pid), "SIGCONT");
  }
  await expectText(frame, "#notice", /^$/);
}

await withViewer(
  async (page) => {
    await aLinkAnswersTheDialog(page);
    await onlyWhatAppliesIsShown(page);
    await picksAmongManyChannels(page);
    await aViewThatIsNotOfferedFallsBack(page);
    await aNewTokenLeavesNoError(page);
    await lettersStayShortcuts(page);
    await copiesWhatWasChanged(page);
    await spacePlaysAFile(page);
    await aPhoneInLandscapeIsMostlyPlot(page);
    await follow(page, "tab=pictures"); // Its streams stop.
    await aFrameHasThePlotAlone(await openDashboard(page.context().browser()));
  },
  {
    // The browser itself reports a refusal.
    expected: /status of (401|416)|^WebSocket connection to/,
    permissions: ["clipboard-read", "clipboard-write"],
  },
);
