// Files that are dropped on the page, pasted into it, or picked.

import { byId, onClick } from "./dom.js";

/** @param {File} file */
export function isPicture({ type, name }) {
  return type.startsWith("image/") || /\.(png|jpe?g|npy)$/i.test(name);
}

/** @param {(file: File) => void} onFile */
export function listenForFiles(onFile) {
  /** @param {FileList | null | undefined} files */
  const take = (files) => files?.[0] && onFile(files[0]);
  /** @param {boolean} isOver */
  const hover = (isOver) => document.body.classList.toggle("dropping", isOver);

  const picker = byId("picker", HTMLInputElement);
  for (const id of ["open", "open-picture"]) onClick(id, () => picker.click());
  picker.addEventListener("change", () => {
    take(picker.files);
    picker.value = ""; // So that the same file can be picked again
  });
  addEventListener("paste", (event) => take(event.clipboardData?.files));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    hover(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget ?? hover(false));
  addEventListener("drop", (event) => {
    event.preventDefault();
    hover(false);
    take(event.dataTransfer?.files);
  });
}
