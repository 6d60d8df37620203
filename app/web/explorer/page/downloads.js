// Files to save. They are fetched and not linked to, since a link cannot carry the token.

import { watch } from "../common/cell.js";
import { byId, el, fill } from "../common/dom.js";
import { stringify } from "../common/json.js";
import { launchOf } from "../launch/request.js";
import { get, post } from "../service.js";
import { build, kernel, launch, profile, run } from "../state.js";
import { attempt } from "./notice.js";

const OUTPUTS = [
  ["cuda", "CUDA", ".cu"],
  ["ptx", "PTX", ".ptx"],
  ["cubin", "Cubin", ".cubin"],
  ["sass", "SASS", ".sass"],
  ["listing", "Listing", ".listing.txt"],
  ["ir", "Kernel as cubekiln-1", ".ir.json"],
  ["map", "Map", ".map.json"],
];

export function mountDownloads() {
  const menu = byId("downloads");
  const built = () => build.value.answer;
  const item = (label, ending, cell, contents) => {
    const onclick = () => {
      menu.open = false;
      menu.firstElementChild.focus();
      attempt(() => save(`${built()?.manifest.entry ?? "kernel"}${ending}`, contents));
    };
    const button = el("button", { onclick }, label, el("small", {}, ending));
    if (cell) watch([cell], ({ answer }) => (button.disabled = !answer));
    return button;
  };
  const outputItem = ([name, label, ending]) => {
    const button = item(label, ending, build, () => fetchOutput(build.value, name));
    watch([build], ({ answer }) => (button.hidden = Boolean(answer) && !(name in answer.links)));
    return button;
  };
  fill(
    menu.lastElementChild,
    item("Kernel", ".json", null, () => kernel.value.json),
    item("Launch", ".launch", build, () => stringify(launchOf(launch.value, built().manifest).launch)),
    OUTPUTS.map(outputItem),
    item("Manifest", ".manifest.json", build, () => stringify(built().manifest, 1)),
    item("Results", ".results.json", run, () => stringify(run.value.answer)),
    item("Profile", ".profile.json", profile, () => stringify(profile.value.answer.counters ?? null, 1)),
  );
}

/** If the cache has dropped the key, a compile brings it back. */
async function fetchOutput({ kernel: typed, settings, answer }, name) {
  const fetchFrom = async ({ links }) => (await get(`.${links[name]}`)).blob();
  return fetchFrom(answer).catch(async (fault) => {
    if (fault.diagnostics?.[0].code !== "no-such-key") throw fault;
    return fetchFrom(await post("compile", typed, { ...settings, outputs: [] }));
  });
}

async function save(name, contents) {
  const href = URL.createObjectURL(new Blob([await contents()], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
