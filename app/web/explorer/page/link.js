// The address always holds the whole state, after its `#`, which a browser sends to no server.

import { byId } from "../common/dom.js";
import { forgetRuns, startProfile, startRun } from "../launch/running.js";
import { runOptions, tab } from "../state.js";
import { notify } from "./notice.js";
import { isSound, restore, saved, SAVED_CELLS } from "./saved.js";

const PREFIX = "#v1=";
const PAUSE_MS = 500;
/** Firefox takes no longer address. */
const MOST_CHARACTERS = 1_000_000;
const BASE64 = { alphabet: "base64url", omitPadding: true };
let writes = 0;

export function mountLink(service) {
  let timer;
  for (const cell of SAVED_CELLS) {
    cell.onChange(() => {
      clearTimeout(timer);
      timer = setTimeout(writeAddress, PAUSE_MS);
    });
  }
  addEventListener("hashchange", () => restoreFromLink(service));
  byId("share").addEventListener("click", () => {
    clearTimeout(timer);
    share();
  });
}

/** Whether the address had a state. */
export async function restoreFromLink({ capabilities }) {
  if (!location.hash) return false;
  const values = await unpacked(location.hash, capabilities.limits.body_bytes).catch(() => null);
  if (!isSound(values)) {
    notify("This link is cut short, damaged, or from a newer release. Ask for it again.", { lasting: true });
    return false;
  }
  forgetRuns();
  restore(values);
  // Opening a link must not start someone else's code on a GPU.
  const isSimulated = runOptions.value.device === "simulator" || !capabilities.devices.includes("gpu");
  if (tab.value === "results" && isSimulated) startRun();
  if (tab.value === "profile") startProfile();
  return true;
}

async function share() {
  if (!(await writeAddress())) return notify("This is too large for a link. Download the kernel and its launch.");
  try {
    await navigator.clipboard.writeText(location.href);
    notify("Copied a link to all that you see here.");
  } catch {
    notify("The browser allows no copying here. The address bar has the link.");
  }
}

/** Whether the state fits. If not, the address loses the older state, which would mislead. */
async function writeAddress() {
  const mine = ++writes;
  const stream = new Blob([JSON.stringify(saved())]).stream().pipeThrough(new CompressionStream("deflate"));
  const hash = PREFIX + (await new Response(stream).bytes()).toBase64(BASE64);
  const fits = hash.length <= MOST_CHARACTERS;
  if (mine === writes) history.replaceState(null, "", fits ? hash : location.pathname);
  return fits;
}

async function unpacked(hash, mostBytes) {
  if (!hash.startsWith(PREFIX)) return null;
  let size = 0;
  const limit = new TransformStream({
    transform(chunk, next) {
      size += chunk.length;
      if (size > mostBytes) throw new RangeError("The link holds more than the service takes.");
      next.enqueue(chunk);
    },
  });
  const packed = new Blob([Uint8Array.fromBase64(hash.slice(PREFIX.length), BASE64)]).stream();
  return new Response(packed.pipeThrough(new DecompressionStream("deflate")).pipeThrough(limit)).json();
}
