// What to tell someone who wonders why the picture stands still, or what it shows.

/** @import { Source, SourceState } from "./protocol.js" */

/**
 * @param {SourceState | "disconnected"} state
 * @param {Source | undefined} source
 * @returns {string} empty if there is nothing to say
 */
export function noticeOf(state, source) {
  const input = source?.input ?? "the input";
  if (state === "disconnected") return "Not connected to spectrad. Trying again…";
  if (state === "waiting") return `Waiting for sound from ${input}.`;
  if (state === "ended") return `The source has ended: there is no more sound in ${input}.`;
  if (input === "demo") {
    return "This is the built-in demo signal, not a microphone. " +
      "To analyse your own sound, set an input in the configuration.";
  }
  return "";
}
