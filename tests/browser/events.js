// Events: the list, the marks, and a selection copied as a rule. The folder holds the FIFO of the
// source `yard`, and the sounds to write to it. The second argument is a public daemon.

import assert from "node:assert/strict";
import { open, readFile, rename, writeFile } from "node:fs/promises";
import { assertNear, daemonUrl, download, eventually, expectText, follow } from "./page.js";
import { linkOf, scriptArguments, setHidden, withViewer } from "./page.js";

const [folder, publicUrl] = scriptArguments;
const fifo = await open(`${folder}/fifo`, "w");
const ROW = "#event-rows li";

async function get(path) {
  return (await fetch(`${daemonUrl}/v1/${path}`)).json();
}

/** Returns the source's events, once the daemon has so many. */
async function feed(sound, count) {
  await fifo.writeFile(await readFile(`${folder}/${sound}`));
  return eventually(async () => {
    const { events } = await get("events?source=yard");
    assert.equal(events.length, count);
    return events;
  });
}

async function copiesRule(page) {
  const { history } = (await get("status")).sources[0];
  const select = (channel, from, to) =>
    follow(page, `channel=${channel}&end=${history.now}&span=20&bandLow=1800&bandHigh=2200` +
      `&from=${history.oldest_time + from}&to=${history.oldest_time + to}`);
  await expectText(page, "#resolution", /\d/);
  assert.ok(!(await page.isVisible("#show-events")) && !(await page.isVisible("#copy-rule")));

  // One note of a song that hardly pauses.
  await select(1, 5, 5.6);
  await page.click("#copy-rule");
  await expectText(page, "#rule-finding", /reads 59\.\d dB SPL.*also met 19 times/);
  await page.keyboard.press("Escape");

  await select(2, 3, 6);
  await page.click("#copy-rule");
  await expectText(page, "#rule-finding", /no louder than the sound around it/);
  assert.ok(!(await page.isVisible("#copy-rule-lines")));
  await page.keyboard.press("Escape");

  await select(2, 9.5, 12.5);
  await page.click("#copy-rule");
  await expectText(page, "#rule-finding", /reads 79\.[56] dB SPL.*Nothing else nearby/);
  await page.fill("#rule-name", "Bark");
  assert.ok(await page.isDisabled("#copy-rule-lines"));
  await page.fill("#rule-name", "whistle");
  // As on plain HTTP, where a page has no navigator.clipboard.
  await page.evaluate(() => {
    globalThis.clipboard = navigator.clipboard;
    Object.defineProperty(navigator, "clipboard", { value: undefined });
  });
  await page.click("#copy-rule-lines");
  await expectText(page, "#copy-rule-lines", /Copied/);
  const copied = await page.evaluate(() => globalThis.clipboard.readText());
  await writeFile(`${folder}/rule.conf`, copied);
  await page.keyboard.press("Escape");
}

async function showsAndSaves(page) {
  await follow(page, "source=yard");
  await page.click("#show-events");
  await expectText(page, "#event-note", /No events so far/);
  const [event] = await feed("call", 1);
  await expectText(page, ROW, /^bark <b>gate 90\.\d dB SPL .*\d:\d\d:\d\d (1|99\d m)[ .\d]*s/);

  const isShown = () => {
    const { channel, from, to } = linkOf(page);
    assert.equal(channel, "2");
    assertNear(Number(from), event.start, 0.01);
    assertNear(Number(to), event.end, 0.01);
  };
  await page.click(`${ROW} .play`);
  await eventually(isShown);

  // The event takes the second quarter of this view.
  await follow(page, `source=yard&span=4&end=${event.start + 3}`);
  const ink = (share) =>
    page.$eval("#time-axis + .event-marks", (canvas, x) =>
      canvas.getContext("2d").getImageData(x * canvas.width, 2, 1, 1).data[3], share);
  await eventually(async () => {
    const inks = await Promise.all([0.24, 0.26, 0.49, 0.51].map(ink));
    assert.deepEqual(inks.map(Boolean), [false, true, true, false]);
  });
  const { x, y, width } = await page.locator("#time-axis").boundingBox();
  await page.mouse.click(x + 0.4 * width, y + 3);
  assert.match(await page.getAttribute("#time-axis", "title"), /^bark · <b>gate · /);
  await eventually(isShown);
  assert.match(await download(page, `${ROW} .save`, `${folder}/event.wav`), /^yard .* bark\.wav$/);
}

async function staysCurrent(page) {
  await page.hover(ROW);
  await feed("tone", 2);
  await expectText(page, "#new-events", /^1 new/);
  assert.equal(await page.locator(ROW).count(), 1);
  await page.mouse.move(0, 0);
  await expectText(page, ROW, /90\.\d dB SPL .*still lasts/);
  await feed("louder", 3);
  await expectText(page, `${ROW}:nth-child(1)`, /^both mix 90\.\d dB SPL\(A\) .*still lasts/);
  await expectText(page, `${ROW}:nth-child(2)`, /^bark <b>gate 96\.\d dB SPL .*still lasts/);

  await setHidden(page, true);
  await feed("call", 4);
  await setHidden(page, false);
  await expectText(page, "#event-count", /^4 events/);
  assert.doesNotMatch(await page.textContent("#event-rows"), /still lasts/);

  await page.evaluate(() => globalThis.cutEvents(true));
  await feed("call", 5);
  await page.evaluate(() => globalThis.cutEvents(false));
  await expectText(page, "#event-count", /^5 events/);
  assert.equal(await page.locator(ROW).count(), 5);

  await page.focus(`${ROW} .show`);
  await page.keyboard.press("ArrowDown");
  const focused = () => page.$eval(":focus", (it) => [it.title, it.getBoundingClientRect().y]);
  const before = await focused();
  await feed("call", 6);
  await expectText(page, "#new-events", /^1 new/);
  assert.deepEqual(await focused(), before);
  await page.click("#new-events");
  await page.locator(`${ROW}:nth-child(6) .gone`).waitFor();
  assert.ok(await page.isVisible(`${ROW}:nth-child(1) .play`));

  await page.selectOption("#event-rule", "both");
  await expectText(page, "#event-count", /^1 event$/);
  await page.click(`${ROW} .show`);
  await eventually(() => assert.equal(linkOf(page).channel, "mix"));
}

/** The month is first drawn while the overview has only its first minutes, in steps of a second. */
async function growsByAMonth(page) {
  await page.route(/overview.*from=2026-05-01T04%3A00.*to=2026-06.*merge=max/, async (route) => {
    const url = route.request().url().replace(/to=[^&]*/, "to=2026-05-01T04:01:36Z");
    const json = await (await fetch(url)).json();
    json.kept[1] = json.kept[0] + 96;
    await route.fulfill({ json });
  });
  const rest = page.waitForResponse(/overview.*from=2026-05-01T04%3A01.*to=2026-06/);
  await rename(`${folder}/20260601_040000.wav`, `${folder}/cards/20260601_040000.wav`);
  const width = new URL((await rest).url()).searchParams.get("width");
  assert.ok(width < 2000, `${width} columns, which the daemon may refuse`);
  await page.unrouteAll({ behavior: "wait" });
}

async function listsFolder(page) {
  await follow(page, "source=cards");
  await page.mouse.move(0, 0);
  await expectText(page, "#event-count", /^1,200 events/);
  await growsByAMonth(page);
  await expectText(page, "#event-count", /^1,205 events/);
  await expectText(page, ROW, /1 Jun 2026 04:00:00/);
  await page.focus(`${ROW} .show`);
  await page.keyboard.press("End");
  await expectText(page, ":focus", /1 May 2026 04:00:00/);
  assert.ok((await page.locator(ROW).count()) < 30);
  await download(page, "#events-csv", `${folder}/events.csv`);
}

async function explainsAPublicFolder(page) {
  await page.goto(publicUrl);
  await page.click("#show-events");
  await expectText(page, `${ROW} .gone:visible`, /^Sound withheld$/);
  await follow(page, "view=levels&span=30");
  await expectText(page, "#levels .chart-title", /each 1 s/);
  await expectText(page, "#levels-table", /LAeq−\d/);
  assert.doesNotMatch(await page.innerText("body"), /public = true/);
}

await withViewer(
  async (page) => {
    // While cut, a WebSocket for events closes as soon as it opens, unheard.
    await page.evaluate(() => {
      let isCut = false;
      let newest;
      globalThis.WebSocket = class extends WebSocket {
        constructor(url) {
          super(url);
          if (!String(url).includes("events")) return;
          newest = this;
          this.addEventListener("open", (event) => {
            if (!isCut) return;
            event.stopImmediatePropagation();
            this.close();
          });
        }
      };
      globalThis.cutEvents = (value) => (isCut = value) && newest.close();
    });
    await copiesRule(page);
    await showsAndSaves(page);
    await staysCurrent(page);
    await listsFolder(page);
    await follow(page, "tab=pictures"); // Its streams stop.
    await explainsAPublicFolder(await page.context().browser().newPage());
  },
  { permissions: ["clipboard-read"], timezoneId: "UTC", viewport: { width: 860, height: 540 } },
);
await fifo.close();
