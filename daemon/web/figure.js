// The plots of the present view, with their readings and captions.

import { fitRange } from "./auto_range.js";
import { Axis } from "./axis.js";
import { Readout } from "./cursor.js";
import { byId, setShown, setText } from "./dom.js";
import { Gestures } from "./gestures.js";
import { Panel } from "./panel.js";
import { Spectrogram } from "./spectrogram.js";
import { timeTicks } from "./ticks.js";
import { formatHz, formatSeconds } from "./units.js";

/** @import { Scene } from "./scene.js" */
/** @import { Traces } from "./traces.js" */

const TIME_LABEL_PITCH_PX = 110;
const FIT_EVERY_MS = 500;
const COLUMNS_TO_FIT = 100;
const SPECTRA_TO_FIT = 20;

export class Figure {
  #scene;
  #traces;
  #spectrogram;
  #beside;
  #upright;
  #timeAxis = new Axis(byId("time-axis", HTMLElement), TIME_LABEL_PITCH_PX);
  #readout = new Readout();
  #caption = byId("caption", HTMLElement);
  #legend = Object.entries({
    held: "legend-held",
    stored: "legend-stored",
    slice: "legend-slice",
  }).map(([name, id]) => ({ name, element: byId(id, HTMLElement) }));
  #fitDueMs = 0;
  /** @type {(Float32Array | undefined)[]} One spectrum alone would make the range jump. */
  #recent = [];

  /**
   * @param {Scene} scene
   * @param {Traces} traces
   */
  constructor(scene, traces) {
    this.#scene = scene;
    this.#traces = traces;
    const canvas = byId("spectrogram", HTMLCanvasElement);
    this.#spectrogram = new Spectrogram(scene, canvas);
    this.#beside = new Panel(scene, traces, byId("spectrogram-view", HTMLElement), false);
    this.#upright = new Panel(scene, traces, byId("spectrum-view", HTMLElement), true);
    new Gestures(scene, canvas, { time: "x", frequency: "y" });
    new Gestures(scene, byId("time-axis", HTMLElement), { time: "x" });
  }

  /** @param {number} nowMs */
  update(nowMs) {
    const scene = this.#scene;
    const {
      state,
      cursor,
      viewport: { times, frequencies },
      sound: { origin },
    } = scene;
    const hasSpectrogram = state.view === "spectrogram";
    const panel = hasSpectrogram ? this.#beside : this.#upright;
    setShown(this.#beside.element, hasSpectrogram);
    setShown(this.#upright.element, !hasSpectrogram);
    if (hasSpectrogram) {
      this.#spectrogram.update(nowMs);
      this.#timeAxis.show((most) => timeTicks(times, most, origin), times, origin);
      const isBusy = String(Boolean(scene.target) && this.#spectrogram.isBusy);
      if (panel.element.getAttribute("aria-busy") !== isBusy) {
        panel.element.setAttribute("aria-busy", isBusy);
      }
    }

    const { plate } = this.#spectrogram;
    let slice;
    if (hasSpectrogram && plate && cursor?.time !== undefined) {
      const column = plate.columnAt(times.toValue(cursor.time));
      const row =
        plate.frequencies.toFraction(frequencies.toValue(cursor.frequency)) * plate.height;
      this.#readout.show(scene, column?.[Math.floor(row)]);
      if (!scene.isLive && !this.#spectrogram.isBusy) slice = column;
    } else {
      this.#readout.show(scene, cursor && panel.plot.levelAt(cursor.frequency));
    }
    panel.draw(slice);
    this.#explain(slice);
    if (state.auto && nowMs >= this.#fitDueMs) {
      this.#fitDueMs = nowMs + FIT_EVERY_MS;
      fitRange(state, this.#spectraOnShow());
    }
  }

  #spectraOnShow() {
    const {
      state,
      viewport: { times },
    } = this.#scene;
    const { current, held } = this.#traces;
    const columns = Array.from(
      { length: state.view === "spectrogram" ? COLUMNS_TO_FIT : 0 },
      (_, index) => this.#spectrogram.plate?.columnAt(times.toValue(index / COLUMNS_TO_FIT)),
    );
    this.#recent = [
      ...(this.#scene.isLive ? this.#recent.slice(-SPECTRA_TO_FIT) : []),
      current?.levels,
    ];
    const all = columns.some(Boolean) ? columns : [...this.#recent, held?.levels];
    return all.filter((levels) => levels !== undefined);
  }

  /** @param {Float32Array | undefined} slice */
  #explain(slice) {
    const { isLive, selection, state } = this.#scene;
    const { current, held, stored } = this.#traces;
    /** @type {Record<string, unknown>} */
    const onShow = { held, stored, slice };
    for (const { name, element } of this.#legend) setShown(element, Boolean(onShow[name]));
    const parts = [
      isLive ? "Live spectrum" : `Mean of ${selection ? "the selection" : "the span in view"}`,
    ];
    if (isLive && state.average !== "0") {
      parts[0] = `Average over ${state.average.replace(/\d+/, "$& ")}`;
    }
    if (!isLive && !selection && state.view !== "spectrogram") {
      parts[0] = `Mean of ${formatSeconds(this.#scene.viewport.span)}`;
    }
    if (state.view === "octaves" && current?.format.resolved_from) {
      const { window_size, rate, resolved_from } = current.format;
      parts.push(
        `window of ${formatSeconds(window_size / rate)}`,
        `faint bars, under ${formatHz(resolved_from, 2)}, need a longer one`,
      );
    }
    setText(this.#caption, parts.join(" · "));
  }
}
