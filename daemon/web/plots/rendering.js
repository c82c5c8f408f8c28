// One picture of the spectrogram: the tiles for a query, filled from the sound, from the overview,
// or from both.

import { LatestTask } from "../data/api.js";
import { fetchOverview } from "../data/overview.js";
import { keyOf } from "../data/protocol.js";
import { clamp } from "../data/scale.js";
import { fetchFrames, framesWithin } from "../data/sound.js";
import { common, lengthOf } from "../data/spans.js";
import { bandedBins, plainBins, reassignedBands, Rows } from "./rows.js";
import { SpectrogramTiles } from "./spectrogram_tiles.js";

/** @import { Overview } from "../data/overview.js" */
/** @import { Format, Frames } from "../data/protocol.js" */
/** @import { Scale } from "../data/scale.js" */
/** @import { Query } from "../data/scene.js" */
/** @import { Sound, Span } from "../data/sound.js" */

export const MOST_OVERVIEW_COLUMNS = 1920;
const MOST_BANDS = 16384;
const GROWTH_EVERY_SECONDS = { least: 1, most: 10 };
const STORING_SECONDS = 5; // The overview lags behind the sound by less than this.

export class Rendering {
  /** @type {Omit<Overview, "columns" | "stretches"> | undefined} Set if any of it is drawn. */
  overview;
  /** @type {Span[]} Where the overview stands in for sound, in a picture from the sound. */
  patches = [];
  /** Whether a request for it has failed, so that an empty column says nothing. */
  hasFailed = false;

  #timelineId;
  /** @type {{ format: Format, rows: Rows } | undefined} How to resample the stream's frames. */
  #stream;
  #growth = new LatestTask();
  /** Where the sound in view ends, and when that last changed. */
  #reach = { end: NaN, sinceMs: 0 };
  /** Where the overview's last column begins, which may still be incomplete. */
  #settledTo = 0;

  /**
   * @param {Query} query
   * @param {Span} span it has no end while live
   * @param {{ width: number, height: number }} size in pixels
   * @param {boolean} isOfSound or else of the overview alone
   */
  constructor(query, span, { width, height }, isOfSound) {
    this.query = query;
    this.span = span;
    this.isOfSound = isOfSound;
    this.tiles = new SpectrogramTiles(width, height, span.from, query.span, query.frequencies);
    this.#timelineId = query.sound.timelineId;
  }

  /** @returns {Span} the times for which an empty column means that there is no sound */
  get known() {
    const { overview, span, query } = this;
    if (this.hasFailed) return { from: span.from, to: span.from };
    const lag = query.sound.newest - (overview?.end ?? -Infinity);
    const isStoring = !this.isOfSound && overview && lag < this.#growthSeconds + STORING_SECONDS;
    return common(span, { from: this.tiles.keptFrom, to: isStoring ? overview.end : Infinity });
  }

  get #growthSeconds() {
    return clamp(this.tiles.columnSeconds, GROWTH_EVERY_SECONDS.least, GROWTH_EVERY_SECONDS.most);
  }

  /** @param {Sound} sound */
  belongsTo(sound) {
    return this.query.sound === sound && this.#timelineId === sound.timelineId;
  }

  /**
   * Whether its levels are of the same channel, and mean the same, as those of another query.
   * @param {Query} query
   */
  isComparableTo(query) {
    const [own, other] = [this.query, query].map(({ options, format }) =>
      keyOf(options.select, format.unit, format.weighting, format.offset, format.calibration),
    );
    return own === other;
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<boolean>} whether there was sound to ask for
   */
  async fetchSound(signal) {
    const { query, tiles } = this;
    const { sound, format, frequencies } = query;
    const frames = query.fromSound && framesWithin(sound, this.span, format);
    if (!frames) return false;
    const bands = Math.min(tiles.height, MOST_BANDS);
    const options = {
      ...query.options,
      ...frames,
      width: 2 * Math.round(query.span / tiles.columnSeconds),
      scale: frequencies.kind,
      fmin: frequencies.low,
      fmax: frequencies.high,
      bands,
    };
    const bins = format.reassign
      ? reassignedBands(frequencies, bands)
      : bandedBins(format.rate / format.fft_size, frequencies, bands);
    const past = await fetchFrames(sound, options, signal);
    tiles.addFrames(past, format, new Rows(bins, frequencies, tiles.height));
    return true;
  }

  /**
   * @param {Frames} frames
   * @param {Format} format
   */
  takeFrames(frames, format) {
    const { tiles } = this;
    if (!this.isOfSound) return;
    if (this.#stream?.format !== format) {
      this.#stream = { format, rows: new Rows(plainBins(format), tiles.frequencies, tiles.height) };
    }
    tiles.addFrames(frames, format, this.#stream.rows);
  }

  /**
   * Takes over what an earlier picture has, for sound that cannot be fetched again.
   * @param {Rendering} other
   * @param {Scale} times
   */
  copyFrom(other, times) {
    // With an overview, a hole in the history is a real gap, which a stretched pixel would hide.
    const { hasOverview, hasHistory } = this.query.sound;
    if (hasOverview && hasHistory && !this.hasFailed) return;
    if (other.isOfSound && other.patches.length === 0 && other.isComparableTo(this.query)) {
      this.tiles.copyFrom(other.tiles, times);
    }
  }

  /**
   * The parts without sound that the overview may have. Frames end half a window before the sound
   * does, so a shorter hole is only the edge of a gap.
   * @returns {Span[]}
   */
  findHoles() {
    const { sound } = this.query;
    if (!sound.hasOverview) return [];
    const stored = common(this.span, { from: sound.earliest, to: sound.oldestInMemory });
    return this.tiles.holesIn(stored).filter((hole) => lengthOf(hole) > this.#shortestHoleSeconds);
  }

  get #shortestHoleSeconds() {
    const { query, tiles } = this;
    const { rate, window_size, hop } = query.format;
    return Math.min((window_size + hop) / rate + 2 * tiles.columnSeconds, query.span / 2);
  }

  /**
   * @param {Overview} overview
   * @param {Span[]} holes
   */
  patch({ columns, stretches, ...about }, holes) {
    this.patches = holes
      .flatMap((hole) => stretches.map((stretch) => common(hole, stretch)))
      .filter((part) => lengthOf(part) > this.#shortestHoleSeconds);
    if (this.patches.length === 0) return;
    this.overview = about;
    this.tiles.addOverview({ columns, frequencies: about.frequencies }, this.patches);
  }

  /** @param {Overview | undefined} overview of the whole span */
  fill(overview) {
    this.#settledTo = Math.min(this.span.to, this.query.sound.newest - STORING_SECONDS);
    if (overview) this.#draw(overview);
  }

  /**
   * Adds what the overview has stored since, while the view reaches beyond what it had.
   * @param {number} nowMs
   */
  grow(nowMs) {
    const { query, tiles, span } = this;
    const end = Math.min(span.to, query.sound.newest);
    if (end !== this.#reach.end) this.#reach = { end, sinceMs: nowMs };
    const mayCatchUp = nowMs - this.#reach.sinceMs < 1000 * (this.#growthSeconds + STORING_SECONDS);
    const isBehind = mayCatchUp && (this.overview?.end ?? this.#settledTo) < end;
    if (this.isOfSound || !isBehind || !this.#growth.isDue(nowMs)) return;
    this.#growth.dueMs = nowMs + 1000 * this.#growthSeconds;
    const from = Math.max(this.#settledTo, end - query.span);
    const columns = Math.ceil((end - from) / (this.overview?.step ?? tiles.columnSeconds));
    // The step suits what had been stored, which while a folder is read may be little of the view.
    const width = Math.min(columns, MOST_OVERVIEW_COLUMNS);
    this.#growth.run(
      (signal) => fetchOverview(query, { from, to: span.to }, width, signal),
      (tail) => {
        if (!tail) return;
        tiles.eraseFrom(from);
        const { step, isRecalibrated } = this.overview ?? tail; // as for the rest of the picture
        this.#draw({ ...tail, step: width < columns ? tail.step : step, isRecalibrated });
      },
      () => {}, // The next turn tries again.
    );
  }

  release() {
    this.#growth.cancel();
    this.tiles.release();
  }

  /** @param {Overview} overview */
  #draw({ columns, stretches, ...about }) {
    const spans = stretches.map((stretch) => common(stretch, this.span)).filter(lengthOf);
    this.tiles.addOverview({ columns, frequencies: about.frequencies }, spans);
    this.overview = about;
    const start = columns.at(0)?.from ?? about.end;
    this.#settledTo = start + about.step * (Math.ceil((about.end - start) / about.step) - 1);
  }
}
