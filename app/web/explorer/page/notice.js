import { byId, fill, prose } from "../common/dom.js";
import { Refusal } from "../service.js";

const SHOWN_MS = 6000;
let timer;

/** A short message at the foot of the page. */
export function notify(message, { lasting = false } = {}) {
  clearTimeout(timer);
  fill(byId("notice"), prose(message));
  if (!lasting) timer = setTimeout(() => fill(byId("notice")), SHOWN_MS);
}

/** For the `catch` of work that has no place of its own to show a refusal in. */
export function notifyOfRefusal(fault) {
  if (!(fault instanceof Refusal)) throw fault;
  notify(fault.message, { lasting: true });
}
