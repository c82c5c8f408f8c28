// The argument is a free port, whose origin on localhost the daemon lists. Its `hosts` has
// studio.test, which this browser takes for 127.0.0.1.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { launch } from "./launch.js";
import { daemonUrl, executablePath, expectText, scriptArguments } from "./page.js";

const daemonPort = new URL(daemonUrl).port;

/** Serves a page with a link to the viewer, and returns its port. */
async function serveSite(port) {
  const server = http.createServer((_request, response) => {
    response.writeHead(200, { "content-type": "text/html" });
    response.end(`<!doctype html><a href="${daemonUrl}" rel="noreferrer">viewer</a>`);
  });
  await once(server.listen(port, "127.0.0.1").unref(), "listening");
  return server.address().port;
}

/** Whether the page can load the picture and the sound. */
function embed(page, base, referrerPolicy = "") {
  return page.evaluate(
    ([url, policy]) => {
      const load = (tag, event, route) =>
        new Promise((resolve) => {
          const element = document.createElement(tag);
          element.addEventListener(event, () => resolve(true));
          element.addEventListener("error", () => resolve(false));
          Object.assign(element, { referrerPolicy: policy, src: `${url}/v1/${route}` });
        });
      return Promise.all([
        load("img", "load", "spectrogram?format=png"),
        load("audio", "loadedmetadata", "audio"),
      ]);
    },
    [base, referrerPolicy],
  );
}

/** Returns the daemon's answer to a new frame that holds the viewer. */
async function frameViewer(page) {
  const [response] = await Promise.all([
    page.waitForResponse(`${daemonUrl}/`),
    page.evaluate((src) => {
      const frame = document.createElement("iframe");
      document.body.append(Object.assign(frame, { src, width: 900, height: 500 }));
    }, daemonUrl),
  ]);
  return response;
}

async function expectLiveViewer(frame) {
  await expectText(frame, "#resolution", /Hz/);
  assert.equal(await frame.evaluate(async () => (await fetch("v1/status")).status), 200);
}

async function aStrangerGetsNothing(page, origin) {
  await page.goto(origin);
  for (const host of ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "studio.test"]) {
    const loaded = await embed(page, `http://${host}:${daemonPort}`, "no-referrer");
    assert.deepEqual(loaded, [false, false], `${origin} embeds ${host}`);
  }
  assert.equal((await frameViewer(page)).status(), 403);
}

async function aFollowedLinkOpensTheViewer(page, origin) {
  await page.goto(origin);
  await page.click("a");
  await expectLiveViewer(page);
  assert.equal((await page.reload()).status(), 200);
}

async function aListedPageEmbedsAndFrames(page, origin) {
  await page.goto(origin);
  assert.deepEqual(await embed(page, daemonUrl), [true, true]);
  await expectLiveViewer((await frameViewer(page)).frame());
}

const browser = await launch(executablePath);
try {
  const page = await browser.newPage();
  const [listed, stranger] = [await serveSite(Number(scriptArguments[0])), await serveSite(0)];
  await aStrangerGetsNothing(page, `http://localhost:${stranger}`); // another site
  await aStrangerGetsNothing(page, `http://127.0.0.1:${stranger}`); // only another origin
  await aFollowedLinkOpensTheViewer(page, `http://localhost:${stranger}`);
  await aListedPageEmbedsAndFrames(page, `http://localhost:${listed}`);
} finally {
  await browser.close();
}
