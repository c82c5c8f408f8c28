// The source has stopped after 20 s of two tones at −12.04 dBFS: 1000 Hz and 1005 Hz. The argument
// is a folder with `tone.wav`, which is silent for 2 s and then has 2 kHz at −20 dBFS for 2 s.

import assert from "node:assert/strict";
import {
  assertNear,
  choose,
  download,
  dropFile,
  eventually,
  expectText,
  linkOf,
  scriptArguments,
  withViewer,
} from "./page.js";
import {
  cursorReadings,
  emptyShare,
  labelledPeaks,
  levelsAt,
  markOf,
  ridgesOf,
} from "./reading.js";

const [folder] = scriptArguments;

async function ridgesInTheMiddle(page) {
  await page.mouse.move(0, 0);
  return ridgesOf(await levelsAt(page, 0.5), 10);
}

async function opensFilledAndRedrawsThePast(page) {
  await eventually(async () => assert.equal(await emptyShare(page, 0, 0.98), 0));
  const before = await eventually(async () => {
    const [ridge, ...others] = await ridgesInTheMiddle(page);
    assert.ok(ridge.db > -20, "a picture that is still loading is not empty either");
    assert.deepEqual(others, []);
    return ridge;
  });
  await choose(page, "size", "256");
  await eventually(async () => {
    const [after] = await ridgesInTheMiddle(page);
    assert.ok(after.bottom - after.top > 4 * (before.bottom - before.top));
  });
  await page.click("#reset");
}

function findsBothTones(page) {
  return eventually(async () => {
    const ridges = await ridgesInTheMiddle(page);
    assert.equal(ridges.length, 2);
    for (const [index, label] of ["1.005 kHz", "1 kHz"].entries()) {
      const { y } = await markOf(page, ".frequency-axis", label);
      assertNear((ridges[index].top + ridges[index].bottom) / 2, y, 3);
      assertNear(ridges[index].db, -12.04, 1.2);
    }
  });
}

async function zoomSeparatesTheTones(page) {
  const box = await page.locator("#spectrogram").boundingBox();
  const { y } = await markOf(page, ".frequency-axis", "1 kHz");
  await page.keyboard.press("Space");
  await page.mouse.move(box.x + box.width / 2, y);
  await page.keyboard.down("Shift");
  await page.mouse.wheel(0, -7.2 * 240);
  await page.keyboard.up("Shift");
  await expectText(page, "#resolution", /^Zoom: /);
  await findsBothTones(page);
  await eventually(async () =>
    assert.deepEqual(await labelledPeaks(page), [
      [1000, -12],
      [1005, -12],
    ]),
  );
}

async function aLinkReproducesTheView(page) {
  await eventually(() => assert.ok(linkOf(page).end && linkOf(page).low));
  const labels = () => page.locator("#spectrogram-view .axis span").allTextContents();
  const before = await labels();
  await page.reload();
  await findsBothTones(page);
  assert.deepEqual(await labels(), before);
}

async function dragAcross(page, from, to) {
  const { x, y, width, height } = await page.locator("#spectrogram").boundingBox();
  await page.mouse.move(x + from * width, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + to * width, y + height / 2, { steps: 3 });
  await page.mouse.up();
}

async function dragsAndZoomsInTime(page) {
  await page.keyboard.press("0");
  // The frequency axis fits its labels, so the plot has its width only once they have changed.
  await expectText(page, "#resolution", /^\d/);
  await eventually(() => markOf(page, ".frequency-axis", "100 Hz"));
  const end = Number(linkOf(page).end);
  await dragAcross(page, 0.25, 0.75);
  await eventually(() => assertNear(Number(linkOf(page).end), end - 5, 0.03));
  await page.mouse.wheel(0, -240); // Around the pointer, 2.5 s from the right edge
  await eventually(() => assertNear(Number(linkOf(page).end), end - 6.25, 0.04));
  assertNear(Number(linkOf(page).span), 5, 1e-6);
  await eventually(async () => assert.equal(await emptyShare(page), 0));
}

async function playsAndSavesASelection(page, name, [from, to]) {
  await page.click("#select");
  await dragAcross(page, from, to);
  await expectText(page, "#focus", /^(1|0\.99\d|1\.0\d) s selected$|^99\d ms selected$/);
  await page.click("#play");
  await expectText(page, "#play", /Stop/);
  await expectText(page, "#play", /Play/);
  for (const extension of ["wav", "png", "csv"]) {
    const suggested = await download(page, `#save-${extension}`, `${folder}/${name}.${extension}`);
    assert.ok(suggested.endsWith(`.${extension}`));
  }
  assert.ok(await page.isHidden("#error"));
}

async function showsADroppedFile(page) {
  await dropFile(page, `${folder}/tone.wav`, "audio/wav");
  await expectText(page, "#focus", /^4 s in view$/);
  await expectText(page, "#source", /^tone\.wav/);
  await page.mouse.move(0, 0);
  await eventually(async () => {
    const [ridge] = ridgesOf(await levelsAt(page, 0.55), 0);
    assertNear(
      (ridge.top + ridge.bottom) / 2,
      (await markOf(page, ".frequency-axis", "2 kHz")).y,
      1.5,
    );
    assertNear(ridge.db, -20, 1.2);
    assert.ok(ridgesOf(await levelsAt(page, 0.45), 0)[0].db < -118);
  });
  await page.keyboard.press("Shift+ArrowRight");
  await eventually(async () => assert.equal((await cursorReadings(page)).time, "0:02.016"));
  await playsAndSavesASelection(page, "file", [0.625, 0.875]);
}

async function oneKeyReturnsToLive(page) {
  await expectText(page, "#pause", /Go live/);
  await page.keyboard.press("l");
  await expectText(page, "#pause", /Pause/);
  await expectText(page, "#source", /^main$/);
  await eventually(() => assert.deepEqual(linkOf(page), {}));
}

await withViewer(async (page) => {
  await opensFilledAndRedrawsThePast(page);
  await zoomSeparatesTheTones(page);
  await aLinkReproducesTheView(page);
  await dragsAndZoomsInTime(page);
  await playsAndSavesASelection(page, "source", [0.4, 0.6]);
  await showsADroppedFile(page);
  await oneKeyReturnsToLive(page);
});
