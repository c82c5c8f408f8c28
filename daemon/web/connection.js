// A stream that reconnects by itself, with the options that the daemon has accepted.

import { decodeFrames } from "./protocol.js";

/** @import { Format, Frames, Options, SourceState } from "./protocol.js" */

/**
 * @typedef {object} Listener
 * @property {(format: Format) => void} onFormat
 * @property {(frames: Frames) => void} onFrames
 * @property {(state: SourceState | "disconnected") => void} onState
 * @property {(sentence: string) => void} onError
 */

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;
const CLOSE_REFUSED = 1008;

export class Connection {
  #defaults;
  #listener;
  /** @type {Options} */
  #accepted = {};
  /** @type {Options[]} The daemon answers these in order. */
  #unanswered = [];
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Format | undefined} */
  #format;
  #retryMs = FIRST_RETRY_MS;
  #retryTimer = 0;

  /**
   * @param {Options} defaults
   * @param {Listener} listener
   */
  constructor(defaults, listener) {
    this.#defaults = defaults;
    this.#listener = listener;
  }

  /**
   * Starts afresh: the options of an earlier stream are forgotten.
   * @param {Options} options
   */
  open(options) {
    this.#accepted = options;
    this.#connect();
  }

  /** @param {Options} changes */
  set(changes) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    this.#unanswered.push(changes);
    this.#socket.send(JSON.stringify({ type: "set", ...changes }));
  }

  #url() {
    const url = new URL("v1/stream", document.baseURI);
    url.protocol = url.protocol === "https:" ? "wss:" : "ws:";
    for (const [name, value] of Object.entries({ ...this.#defaults, ...this.#accepted })) {
      if (value !== null) url.searchParams.set(name, String(value));
    }
    return url;
  }

  #connect() {
    clearTimeout(this.#retryTimer);
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#format = undefined;
    this.#unanswered = [];
    this.#socket = new WebSocket(this.#url());
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = (event) => this.#receive(event.data);
    this.#socket.onclose = (event) => this.#retry(event.code);
  }

  /** @param {number} closeCode */
  #retry(closeCode) {
    // After a restart, the source may be gone or the options too costly.
    if (closeCode === CLOSE_REFUSED) this.#accepted = {};
    this.#listener.onState("disconnected");
    this.#retryTimer = setTimeout(() => this.#connect(), this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, LONGEST_RETRY_MS);
  }

  /** @param {string | ArrayBuffer} data */
  #receive(data) {
    if (typeof data !== "string") {
      if (this.#format) this.#listener.onFrames(decodeFrames(data, this.#format));
      return;
    }
    const message = JSON.parse(data);
    if (message.type === "format") {
      this.#accepted = { ...this.#accepted, ...this.#unanswered.shift() };
      this.#format = message;
      this.#retryMs = FIRST_RETRY_MS;
      this.#listener.onFormat(message);
    } else if (message.type === "source") {
      this.#listener.onState(message.state);
    } else if (message.type === "error") {
      this.#unanswered.shift();
      this.#listener.onError(message.error);
    }
  }
}
