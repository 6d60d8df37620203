// The examples. gallery.json lists them, and the files are those of the repository's examples/ folder.

import { byId, el, fill, prose } from "../common/dom.js";
import { open } from "../kernel/opening.js";
import { startProfile, startRun } from "../launch/running.js";
import { get, getJson } from "../service.js";
import { AUTOMATIC, settings, tab } from "../state.js";
import { partsOfFiles } from "./files.js";
import { attempt } from "./notice.js";

const FIRST_STEPS = { results: startRun, profile: startProfile };
let shelves;
let chosen;

export async function mountGallery() {
  const dialog = byId("gallery");
  const card = (example) => {
    const onclick = () => {
      dialog.close();
      attempt(() => openExample(example));
    };
    return el("button", { onclick }, el("b", {}, example.title), el("small", {}, prose(example.about)));
  };
  shelves = await getJson("web/gallery.json");
  const drawn = Object.entries(shelves).map(([title, examples]) => [
    el("h3", {}, title),
    el("div", {}, examples.map(card)),
  ]);
  fill(dialog.querySelector(".shelves"), drawn);
  byId("show-gallery").addEventListener("click", () => dialog.showModal());
}

export function openFirstExample() {
  return openExample(Object.values(shelves)[0][0], AUTOMATIC);
}

async function openExample(example, cause) {
  chosen = example;
  const read = async (name) => ({ name, text: await (await get(`examples/${name}`)).text() });
  const parts = partsOfFiles(await Promise.all(example.files.map(read)));
  if (chosen !== example) return;
  const launch = { ...parts.launch, buffers: example.buffers ?? {} };
  open({ ...parts, launch, settings: { ...settings.value, target: example.target ?? settings.value.target } }, cause);
  if (example.shows) FIRST_STEPS[example.shows]();
  else tab.set("code", cause);
}
