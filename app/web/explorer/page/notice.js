// A short message at the foot of the page.

import { byId, el, fill, prose } from "../common/dom.js";
import { Refusal } from "../service.js";
import { AUTOMATIC, work } from "../state.js";

const SHOWN_MS = 6000;
let timer;
let isLasting = false;

export function mountNotice() {
  work.onChange((cause) => cause !== AUTOMATIC && isLasting && clear());
}

export function notify(message) {
  clear();
  fill(byId("notice"), prose(message));
  timer = setTimeout(clear, SHOWN_MS);
}

/** It stays until the user dismisses it, or goes on with their work. */
export function warn(message, retry) {
  clear();
  isLasting = true;
  const again = retry && el("button", { onclick: () => retry() }, "Try again");
  fill(byId("notice"), prose(message), again, el("button", { onclick: clear }, "Dismiss"));
}

/** For work that has no place of its own to show a refusal in. */
export async function attempt(task) {
  if (isLasting) clear();
  try {
    await task();
  } catch (fault) {
    if (!(fault instanceof Refusal)) throw fault;
    warn(fault.message, fault.isPassing && (() => attempt(task)));
  }
}

function clear() {
  clearTimeout(timer);
  isLasting = false;
  fill(byId("notice"));
}
