// The examples. gallery.json lists them, and the files are those of the repository's examples/ folder.

import { byId, el, fill, prose } from "../common/dom.js";
import { openDocument } from "../kernel/opening.js";
import { startProfile, startRun } from "../launch/running.js";
import { get, getJson } from "../service.js";
import { launch, settings, tab } from "../state.js";
import { notifyOfRefusal } from "./notice.js";

const FIRST_STEPS = { results: startRun, profile: startProfile };
let shelves;
let chosen;

export async function mountGallery() {
  const dialog = byId("gallery");
  const card = (example) => {
    const onclick = () => {
      dialog.close();
      openExample(example).catch(notifyOfRefusal);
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
  return openExample(Object.values(shelves)[0][0]);
}

async function openExample(example) {
  chosen = example;
  const texts = await Promise.all(example.files.map(async (path) => (await get(`examples/${path}`)).text()));
  if (chosen !== example) return;
  texts.forEach(openDocument);
  if (example.buffers) launch.update({ buffers: example.buffers });
  if (example.target) settings.update({ target: example.target });
  if (example.shows) FIRST_STEPS[example.shows]();
  else tab.set("code");
}
