// Draws the spectrogram. When the view changes, the old picture stays, stretched, until a new one
// has come: from the sound for a short span, and from the overview for a long one.

import { isSoundless, LatestTask } from "../data/api.js";
import { fetchOverview } from "../data/overview.js";
import { keyOf } from "../data/protocol.js";
import { clamp } from "../data/scale.js";
import { cutToSound } from "../data/sound.js";
import { common, lengthOf, without } from "../data/spans.js";
import { INK } from "./colours.js";
import { MOST_OVERVIEW_COLUMNS, Rendering } from "./rendering.js";
import { drawFrequencyCursor, drawSelection, pixelKey, Surface } from "./surface.js";

/** @import { Overview } from "../data/overview.js" */
/** @import { Scene, Query } from "../data/scene.js" */
/** @import { Span } from "../data/sound.js" */

// The history is fetched this long after the stream has changed its options. By then it reaches up
// to the stream's first group of frames, so no column is left empty between the two.
const STREAM_LEAD_MS = 40;
// Shares of the view
const LEAST_SOUND = 0.01;
const WELL_COVERED = 0.75;

export class Spectrogram {
  /** @type {Rendering | undefined} The one on show. */
  rendering;

  #scene;
  #surface;
  /** @type {Rendering | undefined} Takes the stream's frames until its history has arrived. */
  #next;
  #task = new LatestTask();
  /** @type {{ query?: Query, size: string, sinceMs: number, isStarted: boolean }} */
  #wanted = { size: "", sinceMs: 0, isStarted: false };
  #swaps = 0;

  /**
   * @param {Scene} scene
   * @param {HTMLCanvasElement} canvas
   */
  constructor(scene, canvas) {
    this.#scene = scene;
    this.#surface = new Surface(canvas);
    scene.source.frameListeners.push((frames, format) => {
      if (!scene.isLive) return;
      for (const rendering of [this.rendering, this.#next]) {
        if (rendering?.belongsTo(scene.source)) rendering.takeFrames(frames, format);
      }
    });
  }

  /** Whether the picture is still to be analysed for the present view. */
  get isBusy() {
    return !this.#wanted.isStarted || this.#task.isRunning;
  }

  /** @returns {Span[]} where there may be sound whose picture has not come */
  get awaited() {
    const { earliest, newest } = this.#scene.sound;
    return without({ from: earliest, to: newest }, this.rendering ? [this.rendering.known] : []);
  }

  /** @param {number} nowMs */
  update(nowMs) {
    const { query, sound } = this.#scene;
    if (this.rendering && !this.rendering.belongsTo(sound)) this.#show(undefined);
    if (!this.#surface.fit()) return;
    const size = keyOf(this.#surface.width, this.#surface.height);
    if (query !== this.#wanted.query || size !== this.#wanted.size) {
      const isOtherView =
        query?.viewKey !== this.#wanted.query?.viewKey || size !== this.#wanted.size;
      // A fetch for the same view is left to finish: on a slow connection, none would otherwise.
      if (isOtherView) this.#task.cancel();
      this.#wanted = { query, size, sinceMs: nowMs, isStarted: false };
    }
    if (query && !this.#wanted.isStarted && !this.#task.isRunning) {
      if (!sound.isSettled) this.#wanted.sinceMs = nowMs;
      const waitsForStream = query.end === undefined && query.fromSound;
      if (!waitsForStream || nowMs - this.#wanted.sinceMs >= STREAM_LEAD_MS) this.#start(query);
    }
    if (!this.isBusy) this.rendering?.grow(nowMs);
    this.#draw();
  }

  /** @param {Query} query */
  #start(query) {
    this.#wanted.isStarted = true;
    this.#task.run(
      (signal) => this.#render(query, signal),
      () => {},
      (error) => this.#scene.showFailure(error),
    );
  }

  /**
   * @param {Query} query
   * @param {AbortSignal} signal
   */
  async #render(query, signal) {
    const { times } = this.#scene.viewport;
    const span = { from: (query.end ?? times.high) - query.span, to: query.end ?? Infinity };
    const width = Math.min(this.#surface.width, MOST_OVERVIEW_COLUMNS);
    /** @type {Promise<Overview | undefined> | undefined} */
    let fetched;
    const overview = () => (fetched ??= fetchOverview(query, span, width, signal));
    const soundInView = cutToSound(query.sound, span);
    const isSoundVisible = lengthOf(soundInView) > LEAST_SOUND * query.span;
    const needsSound = !query.fromOverview || (query.fromSound && isSoundVisible);
    const ofSound = needsSound ? new Rendering(query, span, this.#surface, true) : undefined;
    this.#next?.release();
    this.#next = ofSound;
    /** @type {(rendering: Rendering) => void} */
    const show = (rendering) => (signal.aborted ? rendering.release() : this.#show(rendering));
    /** @type {<T>(rendering: Rendering, step: () => Promise<T>) => Promise<T | undefined>} */
    const attempt = (rendering, step) =>
      step().catch((error) => {
        signal.throwIfAborted();
        rendering.hasFailed ||= !isSoundless(error);
        this.#scene.showFailure(error);
        return undefined;
      });

    const showOverview = async () => {
      const rendering = new Rendering(query, span, this.#surface, false);
      await attempt(rendering, async () => rendering.fill(await overview()));
      // After a failure, the old picture may stay as long as it is what the labels say.
      if (!rendering.hasFailed || !this.rendering?.isComparableTo(query)) show(rendering);
    };

    if (query.fromOverview && !(ofSound && this.#isSharpEnough(query, span))) await showOverview();
    if (!ofSound) return;
    const isFetched = await attempt(ofSound, () => ofSound.fetchSound(signal));
    // The daemon refuses sound across a change of format, which the overview does reach across.
    const isRefused = isFetched === undefined && !ofSound.hasFailed;
    // A short live view is soon filled by the stream.
    const isStreamed = query.end === undefined && query.span <= this.#scene.viewport.usualSpan;
    if (isRefused && query.sound.hasOverview && !isStreamed) return showOverview();
    if (!isFetched && this.rendering) ofSound.copyFrom(this.rendering, this.#scene.viewport.times);
    const holes = ofSound.findHoles();
    const stored = holes.length > 0 && (await attempt(ofSound, overview));
    if (stored) ofSound.patch(stored, holes);
    show(ofSound);
  }

  /**
   * Whether the picture on show is better than the overview while the sound is being analysed.
   * @param {Query} query
   * @param {Span} span
   */
  #isSharpEnough(query, span) {
    const shown = this.rendering;
    if (!shown?.isOfSound || !shown.isComparableTo(query)) return false;
    const inView = { from: span.from, to: span.from + query.span };
    return lengthOf(common(shown.known, inView)) > WELL_COVERED * query.span;
  }

  /** @param {Rendering | undefined} rendering */
  #show(rendering) {
    this.rendering?.release();
    this.rendering = rendering;
    if (rendering === this.#next) this.#next = undefined;
    this.#swaps++;
  }

  #draw() {
    const scene = this.#scene;
    const { viewport, levels, state, cursor, selection, selectedBand, playhead } = scene;
    const { times, frequencies } = viewport;
    const surface = this.#surface;
    const { context, width, height } = surface;
    const tiles = this.rendering?.tiles;
    // Hatching says that there is no sound, so it is covered where the picture is still to come.
    const awaited = this.awaited
      .map(({ from, to }) =>
        [from, to].map((time) => Math.round(width * clamp(times.toFraction(time), 0, 1))),
      )
      .filter(([left, right]) => right > left);
    const shown = [
      [this.#swaps, tiles?.version, awaited],
      [pixelKey(times.high, viewport.span, width), frequencies, levels],
      [state.colours, state.harmonics, cursor, selection, selectedBand, playhead],
    ];
    if (!surface.begin(shown)) return;
    context.fillStyle = INK.plot;
    for (const [left, right] of awaited) context.fillRect(left, 0, right - left, height);
    tiles?.draw(context, times, frequencies, levels, state.colours);
    drawSelection(surface, scene, selectedBand);
    if (cursor?.time !== undefined) surface.drawLine(true, cursor.time, INK.cursor);
    drawFrequencyCursor(surface, false, scene, true);
  }
}
