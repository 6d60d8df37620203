// The address always holds the whole state, after its `#`, which a browser sends to no server.

import { byId } from "../common/dom.js";
import { objectIn } from "../common/json.js";
import { startProfile, startRun } from "../launch/running.js";
import { AUTOMATIC, opening, runOptions, tab } from "../state.js";
import { notify, warn } from "./notice.js";
import { restore, saved, SAVED_CELLS, upToDate, VERSION } from "./saved.js";

const PAUSE_MS = 500;
/** Firefox takes no longer address. */
const MOST_CHARACTERS = 1_000_000;
const BASE64 = { alphabet: "base64url", omitPadding: true };
const DRAFT_STORED_AS = "cubekiln-draft";
const FROM_ADDRESS = Symbol("from the address");

/** Writes the state into the address, one write at a time and in order. */
class Address {
  #timer;
  #writing = Promise.resolve();
  #changes = 0;
  #changesWritten = 0;
  #visit = 0;
  #known = location.hash;

  get isBehind() {
    return this.#changesWritten !== this.#changes;
  }

  writeSoon() {
    this.#changes++;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.write(), PAUSE_MS);
  }

  /** Whether the state fits. If not, the address loses the older state, which would mislead. */
  write(method = "replaceState") {
    const [text, changes, visit] = [JSON.stringify(saved()), this.#changes, this.#visit];
    clearTimeout(this.#timer);
    this.#writing = this.#writing.then(async () => {
      const hash = await packed(text);
      const fits = hash.length <= MOST_CHARACTERS;
      if (visit !== this.#visit || location.hash !== this.#known) return fits;
      if (hash !== location.hash) history[method](null, "", fits ? hash : location.pathname);
      this.#known = location.hash;
      if (fits) this.#changesWritten = changes;
      return fits;
    });
    return this.#writing;
  }

  /** The user has gone to another entry of the browser's history, where the waiting writes do not belong. */
  leave() {
    this.#visit++;
    this.#known = location.hash;
    clearTimeout(this.#timer);
  }
}

const address = new Address();

export function mountLink(service) {
  for (const cell of SAVED_CELLS) cell.onChange((cause) => cause !== AUTOMATIC && address.writeSoon());
  opening.onChange((cause) => {
    if (cause === AUTOMATIC || cause === FROM_ADDRESS) return;
    address.write(); // Back leads to it.
    queueMicrotask(() => address.write("pushState"));
  });
  addEventListener("hashchange", () => {
    address.leave();
    restoreFromLink(service, FROM_ADDRESS);
  });
  addEventListener("beforeunload", keepDraft);
  byId("share").addEventListener("click", share);
}

/** Whether there was any work to come back to. */
export async function restoreWork(service) {
  const draft = objectIn(sessionStorage.getItem(DRAFT_STORED_AS), JSON.parse);
  sessionStorage.removeItem(DRAFT_STORED_AS);
  const values = draft?.hash === location.hash && upToDate(draft.values, draft.version);
  if (!values) return restoreFromLink(service, AUTOMATIC);
  resume(values, service, AUTOMATIC);
  address.writeSoon();
  return true;
}

/** Compressing takes too long for a page that is closing, so what the address lacks waits in the tab's storage. */
function keepDraft(event) {
  if (!address.isBehind) return;
  try {
    sessionStorage.setItem(DRAFT_STORED_AS, JSON.stringify({ hash: location.hash, version: VERSION, values: saved() }));
  } catch {
    event.preventDefault(); // It does not fit there, so the browser asks whether to leave.
  }
}

async function restoreFromLink(service, cause) {
  const { hash } = location;
  if (!hash) return false;
  const values = await unpacked(hash, service.capabilities.limits.body_bytes).catch(() => null);
  if (!values) warn("This link is cut short, damaged, or from a newer release. Ask for it again.");
  else if (hash === location.hash) resume(values, service, cause);
  return Boolean(values);
}

function resume(values, { capabilities }, cause) {
  restore(values, cause);
  // Opening a link must not start someone else's code on a GPU.
  const isSimulated = runOptions.value.device === "simulator" || !capabilities.devices.includes("gpu");
  if (tab.value === "results" && isSimulated) startRun();
  if (tab.value === "profile") startProfile();
}

async function share() {
  if (!(await address.write())) return notify("This is too large for a link. Download the kernel and its launch.");
  try {
    await navigator.clipboard.writeText(location.href);
    notify("Copied a link to all that you see here.");
  } catch {
    notify("The browser allows no copying here. The address bar has the link.");
  }
}

async function packed(text) {
  const stream = new Blob([text]).stream().pipeThrough(new CompressionStream("deflate"));
  return `#v${VERSION}=${(await new Response(stream).bytes()).toBase64(BASE64)}`;
}

async function unpacked(hash, mostBytes) {
  const [, version, base64] = /^#v(\d+)=(.*)/.exec(hash);
  let size = 0;
  const limit = new TransformStream({
    transform(chunk, next) {
      size += chunk.length;
      if (size > mostBytes) throw new RangeError("The link holds more than the service takes.");
      next.enqueue(chunk);
    },
  });
  const compressed = new Blob([Uint8Array.fromBase64(base64, BASE64)]).stream();
  const inflated = compressed.pipeThrough(new DecompressionStream("deflate")).pipeThrough(limit);
  return upToDate(await new Response(inflated).json(), Number(version));
}
