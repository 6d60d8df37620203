// Files to save. They are fetched and not linked to, since a link cannot carry the token.

import { watch } from "../common/cell.js";
import { byId, el, fill } from "../common/dom.js";
import { stringify } from "../common/json.js";
import { launchOf } from "../launch/request.js";
import { get } from "../service.js";
import { build, kernel, launch, profile, run } from "../state.js";
import { notifyOfRefusal } from "./notice.js";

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
      save(`${built()?.manifest.entry ?? "kernel"}${ending}`, contents).catch(notifyOfRefusal);
    };
    const button = el("button", { onclick }, label, el("small", {}, ending));
    if (cell) watch([cell], ({ answer }) => (button.disabled = !answer));
    return button;
  };
  fill(
    menu.lastElementChild,
    item("Kernel", ".json", null, () => kernel.value.json),
    item("Launch", ".launch", build, () => stringify(launchOf(launch.value, built().manifest).launch)),
    OUTPUTS.map(([name, label, ending]) =>
      item(label, ending, build, async () => (await get(`.${built().links[name]}`)).blob()),
    ),
    item("Manifest", ".manifest.json", build, () => stringify(built().manifest, 1)),
    item("Results", ".results.json", run, () => stringify(run.value.answer)),
    item("Profile", ".profile.json", profile, () => stringify(profile.value.answer.counters ?? null, 1)),
  );
}

async function save(name, contents) {
  const href = URL.createObjectURL(new Blob([await contents()], { type: "application/octet-stream" }));
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
