// The listing, the CUDA, the PTX and the SASS, side by side.

import { watch } from "../common/cell.js";
import { byId, el } from "../common/dom.js";
import { TextPane } from "../editor/view.js";
import { build, kernel, panes, tab, TEXTS } from "../state.js";
import { compact } from "./instructions.js";

const ABOUT = {
  listing: "the kernel after the passes",
  cuda: "C++ with no headers",
  ptx: "what is assembled",
  sass: "what the GPU runs",
};

export function mountPanes() {
  for (const name of Object.keys(TEXTS)) mountPane(name);
  watch([tab], (now) => (byId("pane-choice").hidden = now !== "code"));
}

/** While a text is missing the pane keeps its last one, dimmed, so that typing does not make it flicker. */
export function showText(section, pane, name, { kernel: built, answer, sites }, marks = new Map()) {
  const text = built ? answer?.[name] : "";
  section.classList.toggle("outdated", text === undefined);
  if (text === undefined) pane.forgetSites();
  else pane.show(name === "sass" ? compact(text) : text, { sites: sites?.[name] ?? [], marks });
}

function mountPane(name) {
  const editor = el("div", { class: "editor" });
  const bar = el("div", { class: "bar" }, el("h2", {}, TEXTS[name]), el("small", {}, ABOUT[name]));
  const section = el("section", { id: name, class: "pane", "aria-label": TEXTS[name] }, bar, editor);
  const toggle = () =>
    panes.set(Object.keys(TEXTS).filter((other) => panes.value.includes(other) !== (other === name)));
  const chip = el("button", { onclick: toggle }, TEXTS[name]);
  byId("panes").append(section);
  byId("pane-choice").append(chip);

  const pane = new TextPane(editor, name, TEXTS[name]);
  watch([build], (now) => showText(section, pane, name, now));
  watch([panes, kernel], (chosen, { form }) => {
    const shown = chosen.filter((other) => form.texts.includes(other));
    section.hidden = !shown.includes(name);
    chip.hidden = !form.texts.includes(name);
    chip.ariaPressed = chosen.includes(name);
    byId("panes").dataset.count = shown.length;
  });
}
