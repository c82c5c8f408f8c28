// The view of sound levels: their course over the times in view, and the table of the selection or
// of the whole span.

import { sentenceOf } from "../data/api.js";
import { INTERVALS, isNoSliver, Levels, wordFor } from "../data/levels.js";
import { keyOf, SILENCE_DB } from "../data/protocol.js";
import { makeScale } from "../data/scale.js";
import { DAY } from "../data/spans.js";
import { levelTicks } from "../plots/axis.js";
import { INK } from "../plots/colours.js";
import { fitScale, LineChart } from "../plots/line_chart.js";
import { drawSelection, pixelKey } from "../plots/surface.js";
import { TimeAxis } from "../plots/time_axis.js";
import { create, setShown, setText } from "../ui/dom.js";
import { Gestures } from "../ui/gestures.js";
import { saveAnswer } from "../ui/saving.js";
import { formatSeconds } from "../ui/units.js";
import { createButton, formatTime, Picker } from "./chart_parts.js";
import { EventMarks } from "./event_marks.js";
import { formatReading, LevelsTable, MEANINGS } from "./levels_table.js";
import { Strip } from "./strip.js";

/** @import { Series } from "../data/levels.js" */
/** @import { Scene } from "../data/scene.js" */
/** @import { Line } from "../plots/line_chart.js" */
/** @import { Choice } from "./chart_parts.js" */

/** From the top down. A percentile means little in a short interval. */
const CURVES = [
  { name: "LCpeak", colour: "#9a8fd0", shortest: 0 },
  { name: "LAFmax", colour: INK.hold, shortest: 0 },
  { name: "LAeq", colour: INK.trace, shortest: 0 },
  { name: "LAF90", colour: INK.stored, shortest: 5 },
  { name: "Lden", colour: "#fca636", shortest: DAY },
];

const STEP_DB = 10;
const WIDEST_DB = 100;
const REACH_PX = 3; // A short recording between gaps may be too narrow to point at.

/** @type {Choice[]} */
const INTERVAL_CHOICES = ["", ...INTERVALS.keys()].map((word) => [
  word,
  word.replace(/\d+/, "$& ") || "Auto interval",
]);

/** @param {Error | undefined} error */
function explain(error) {
  return error ? sentenceOf(error) : "";
}

/** @param {Series | undefined} series */
function curvesOf(series) {
  return CURVES.filter(({ shortest }) => (series?.interval ?? 0) >= shortest);
}

/**
 * A level holds for its whole interval, so each row is a step.
 * @param {Series} series
 * @returns {Line[]}
 */
function linesOf(series) {
  const { rows } = series;
  const xs = rows.flatMap(({ from, to }) => [from, to, to]);
  return curvesOf(series).map(({ name, colour }) => {
    const ys = rows.flatMap(({ to, readings }, index) => {
      const db = readings[name] ?? NaN;
      const isLast = isNoSliver({ from: to, to: rows[index + 1]?.from ?? Infinity });
      return [db, db, isLast ? NaN : db];
    });
    return { colour, xs, ys };
  });
}

export class LevelsView {
  name = "levels";
  label = "Levels";

  #scene;
  #levels;
  #chart = new LineChart("Levels over time");
  #timeAxis;
  #marks;
  #strip;
  #table;
  #interval;
  #unzoom;
  #select;
  #saving;
  #message = create("p", { className: "chart-message", role: "status" });
  #time = create("span", { className: "faint" });
  #legend = CURVES.map(({ name, colour }) => {
    const value = create("output");
    const entry = create("span", { className: "key", title: MEANINGS[name] }, name, value);
    entry.style.setProperty("--ink", colour);
    return { name, value, entry };
  });

  #range = makeScale("linear", 0, 100);
  /** @type {Line[]} */
  #lines = [];
  #linesVersion = -1;
  #wordsKey = "";

  /** @param {Scene} scene */
  constructor(scene) {
    this.#scene = scene;
    this.#levels = new Levels(scene);
    const axis = create("div", { className: "axis bottom" });
    this.#timeAxis = new TimeAxis(scene, axis);
    this.#strip = new Strip(scene);
    const aim = this.#strip.aim.bind(this.#strip);
    new Gestures(scene, this.#chart.canvas, { time: "x", pointsAtTime: true, aim });
    this.#interval = new Picker("Interval", "The time that each level is measured over", (word) => {
      scene.state.interval = word;
    });
    this.#unzoom = createButton("Unzoom", "Undo the zoom (0)", () => scene.viewport.resetZoom());
    this.#select = createButton("Select", "Then drag over a span; or drag with Shift", () => {
      scene.isSelecting = !scene.isSelecting;
    });
    this.#saving = [
      createButton("PNG", "Save this span’s levels as a figure", () => this.#saveRows("png")),
      createButton("CSV", "Save this span’s levels, by interval", () => this.#saveRows("csv")),
      createButton("CSV", "Save this table", () => this.#saveTable()),
    ];
    const [png, csv, tableCsv] = this.#saving;
    this.#table = new LevelsTable(tableCsv);
    const entries = this.#legend.map(({ entry }) => entry);
    const actions = [this.#interval.element, this.#unzoom, this.#select, png, csv];
    this.element = create(
      "div",
      { id: "levels" },
      create("div", { className: "charts" }, this.#chart.element, axis, this.#message),
      this.#strip.element,
      this.#table.element,
      create(
        "div",
        { className: "chart-footer" },
        create("div", { className: "chart-readout" }, ...entries, this.#time),
        create("div", { className: "row chrome" }, ...actions),
      ),
    );
    this.#marks = new EventMarks(scene, axis);
  }

  isOffered() {
    const { file, source, sound, state } = this.#scene;
    if (file || sound.hasOverview) return true;
    if (!sound.hasHistory && state.view !== this.name) return false;
    // Until there is a format, and in amplitudes, nothing tells whether there is a calibration.
    const isCalibrated =
      sound.format && state.unit !== "amplitude"
        ? sound.format.calibration !== null
        : state.view === this.name;
    return isCalibrated || Boolean(source.status?.meter);
  }

  /** @param {number} nowMs */
  update(nowMs) {
    if (this.#scene.sound.name) this.#levels.update(nowMs);
    this.#timeAxis.update();
    this.#marks.update();
    this.#strip.update(nowMs);
    this.#draw();
    this.#showWords();
    this.#showReadout();
  }

  stop() {
    this.#levels.stop();
  }

  #draw() {
    const { viewport, sound, cursor, selection, playhead } = this.#scene;
    const { result: series, changes } = this.#levels.series;
    if (changes !== this.#linesVersion) {
      this.#linesVersion = changes;
      this.#lines = series ? linesOf(series) : [];
      this.#fitRange();
    }
    const { low, high } = viewport.times;
    const x = makeScale("linear", sound.origin + low, sound.origin + high);
    const y = this.#range;
    this.#chart.draw({
      x,
      y,
      xKey: pixelKey(x.high, viewport.span, this.#chart.canvas.width),
      xTicks: this.#timeAxis.ticks,
      chooseYTicks: (most) => (series ? levelTicks(y, most, false) : []),
      version: [changes, selection, playhead],
      lines: this.#lines,
      cursor: cursor?.time,
      gaps: series?.gaps,
      drawOver: (surface) => drawSelection(surface, this.#scene),
    });
  }

  #fitRange() {
    const levels = this.#lines.flatMap(({ ys }) => Array.from(ys)).filter((db) => db > SILENCE_DB);
    this.#range = fitScale(this.#range, levels, STEP_DB, WIDEST_DB);
  }

  #showWords() {
    const scene = this.#scene;
    const { state, viewport, selection, isLive, isSelecting, source } = scene;
    const { series, summary, wantedInterval } = this.#levels;
    const isOld = isLive && source.isStale;
    const isBusy = series.isBusy || summary.isBusy;
    const length = formatSeconds(viewport.span);
    const key = keyOf(
      [series.changes, summary.changes, isOld, isBusy, isLive, isSelecting],
      [state.interval, state.span, length, Boolean(selection)],
    );
    if (key === this.#wordsKey) return;
    this.#wordsKey = key;

    this.element.classList.toggle("old", isOld);
    this.element.setAttribute("aria-busy", String(isBusy));
    const { result } = series;
    const caption = result ? [result.unit, `each ${formatSeconds(result.interval)}`] : [];
    if (result && state.interval && result.interval > wantedInterval && !series.isBusy) {
      caption.push("the finest for this span");
    }
    setText(this.#chart.title, [...(isOld ? ["Not current"] : []), ...caption].join(" · "));
    const isSilent = result?.rows.every(({ readings }) => readings.LZeq === SILENCE_DB);
    setText(this.#message, isSilent ? "This channel is silent." : explain(series.error));

    const subject = selection ? "Selection" : isLive && !isOld ? `Last ${length}` : "In view";
    const unit = summary.result ? `, ${summary.result.unit}` : "";
    const absence = explain(summary.error) || (summary.isBusy ? "Measuring…" : "");
    this.#table.show(scene, subject + unit, summary.result, absence);

    this.#interval.show(INTERVAL_CHOICES, INTERVALS.has(state.interval) ? state.interval : "");
    this.#unzoom.disabled = state.span === null;
    this.#select.setAttribute("aria-pressed", String(isSelecting));
    for (const button of this.#saving) button.disabled = !summary.result || !result;
  }

  #showReadout() {
    const { cursor, viewport, sound } = this.#scene;
    const series = this.#levels.series.result;
    const time = sound.origin + viewport.times.toValue(cursor?.time ?? NaN);
    /** @type {(span: { from: number, to: number }) => boolean} */
    const isAtCursor = ({ from, to }) => from <= time && time < to;
    const reach = (REACH_PX * devicePixelRatio * viewport.span) / this.#chart.canvas.width;
    const row =
      series?.rows.find(isAtCursor) ??
      series?.rows.find(({ from, to }) => from - reach < time && time < to + reach);
    const curves = curvesOf(series);
    for (const { name, value, entry } of this.#legend) {
      setShown(entry, curves.some((curve) => curve.name === name));
      setText(value, row ? formatReading(row.readings[name]) : "");
    }
    let words = series?.gaps.some(isAtCursor) ? "no sound" : "";
    if (series && row) {
      const start = formatTime(this.#scene, row.from, series.interval);
      words = `${formatSeconds(row.seconds)} of sound from ${start}`;
    }
    setText(this.#time, words);
  }

  /**
   * A file has room for more rows than the chart, so a chosen interval holds for any span.
   * @param {string} format
   */
  #saveRows(format) {
    const { focus, state } = this.#scene;
    const levels = this.#levels;
    const chosen = state.interval && Math.max(levels.wantedInterval, levels.finestFor(focus));
    const interval = wordFor(chosen || (levels.series.result?.interval ?? 0));
    saveAnswer(this.#scene, levels.fetchFile(focus, { interval, format }), `levels ${interval}`);
  }

  /** The span is the table's own, since a live view has moved on from it. */
  #saveTable() {
    const { origin } = this.#scene.sound;
    const span = this.#levels.summary.result?.span;
    if (!span) return;
    const own = { from: span.from - origin, to: span.to - origin };
    saveAnswer(this.#scene, this.#levels.fetchFile(own, { format: "csv" }), "levels");
  }
}
