// Joins the connection to the controls and the figure.

import { Connection } from "./connection.js";
import { Controls } from "./controls.js";
import { byId } from "./dom.js";
import { Figure } from "./figure.js";
import { noticeOf } from "./notice.js";
import { fetchSources } from "./protocol.js";

/** @import { Format, Source, SourceState } from "./protocol.js" */

// Only what the drawing needs is named, so the window and hop follow the configuration.
const STREAM_OPTIONS = {
  encoding: "u8", unit: "dbfs", scale: "bins", select: "mix", fps: 100, backlog: "1s",
};

class Viewer {
  /** @type {SourceState | "disconnected"} */
  #state = "running";
  /** @type {Source[]} */
  #sources = [];
  #sourceName = "";
  /** @type {Format | undefined} */
  #format;
  #figure = new Figure();
  #controls = new Controls({
    onSource: (name) => this.#chooseSource(name),
    onOptions: (changes) => this.#connection.set(changes),
  });
  #connection = new Connection(STREAM_OPTIONS, {
    onFormat: (format) => this.#takeFormat(format),
    onFrames: (frames) => this.#figure.add(frames),
    onState: (state) => this.#takeState(state),
    onError: (sentence) => this.#showError(sentence),
  });

  start() {
    this.#connection.open({});
  }

  /** @param {string} name */
  #chooseSource(name) {
    this.#sourceName = name;
    this.#format = undefined;
    this.#figure.clear();
    this.#showError("");
    this.#connection.open({ source: name });
  }

  /** @param {Format} format */
  #takeFormat(format) {
    this.#format = format;
    this.#sourceName = format.source;
    this.#figure.setFormat(format);
    this.#showError("");
  }

  /** @param {SourceState | "disconnected"} state */
  async #takeState(state) {
    this.#state = state;
    if (state === "disconnected") {
      this.#format = undefined;
    } else {
      // If the daemon has just gone, the connection will say so.
      this.#sources = await fetchSources().catch(() => this.#sources);
    }
    this.#showState();
  }

  /** @param {string} sentence */
  #showError(sentence) {
    byId("error", HTMLElement).textContent = sentence;
    this.#showState(); // Puts back a control whose change was refused.
  }

  #showState() {
    const source = this.#sources.find(({ name }) => name === this.#sourceName) ??
      this.#sources.at(0);
    if (source) this.#controls.showSources(this.#sources, source);
    this.#controls.showFormat(this.#format, source?.channels ?? 0);
    byId("notice", HTMLElement).textContent = noticeOf(this.#state, source);
  }
}

new Viewer().start();
