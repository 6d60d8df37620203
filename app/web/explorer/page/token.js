// The service's token. It lasts as long as the browser's tab.

import { byId } from "../common/dom.js";

const STORED_AS = "cubekiln-token";
let asking = null;

export function storedToken() {
  return sessionStorage.getItem(STORED_AS);
}

/** Whether the user gave one. Requests that are refused together share one question. */
export function askForToken() {
  asking ??= ask().finally(() => (asking = null));
  return asking;
}

async function ask() {
  const dialog = byId("token");
  const input = dialog.querySelector("input");
  dialog.querySelector(".refused").hidden = !storedToken();
  dialog.returnValue = "";
  input.value = "";
  dialog.showModal();
  await new Promise((resume) => dialog.addEventListener("close", resume, { once: true }));
  if (dialog.returnValue) sessionStorage.setItem(STORED_AS, input.value.trim());
  return Boolean(dialog.returnValue);
}
