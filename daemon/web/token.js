// The token that a guarded daemon asks for. It is kept for this tab alone, and never in the link.

import { byId } from "./dom.js";

// Daemons under different paths of one proxy share an origin, and so a storage.
const STORAGE_KEY = `token for ${new URL(".", document.baseURI).pathname}`;

let token = readStored();
/** @type {Promise<void> | undefined} */
let question;

function readStored() {
  try {
    return sessionStorage.getItem(STORAGE_KEY) ?? "";
  } catch {
    return ""; // The browser forbids storage.
  }
}

export function currentToken() {
  return token;
}

/** @param {string} text */
export function rememberToken(text) {
  token = text.trim();
  try {
    sessionStorage.setItem(STORAGE_KEY, token);
  } catch {
    // Then it lasts until the page is loaded again.
  }
}

/**
 * Resolves once there is another token to try.
 * @param {string} refused
 * @returns {Promise<void>}
 */
export function askForToken(refused) {
  if (token !== refused) return Promise.resolve();
  question ??= new Promise((resolve) => {
    const dialog = byId("token-dialog", HTMLDialogElement);
    const input = byId("token", HTMLInputElement);
    byId("token-refused", HTMLElement).hidden = refused === "";
    input.value = "";
    dialog.onclose = () => {
      rememberToken(input.value);
      question = undefined;
      resolve();
    };
    dialog.showModal();
  });
  return question;
}
