// What the panels of a run and of a profile have in common.

import { watch } from "../common/cell.js";
import { el, fill, prose } from "../common/dom.js";
import { origin, placeButton, problemItems } from "../editor/problems.js";
import { kernel, launch, pointed, settings } from "../state.js";

/** Keeps `panel` showing the cell: `invitation` before any request, and `report(outcome)` for an answer. */
export function showOutcomes(panel, cell, invitation, report) {
  const note = el(
    "p",
    { class: "banner warning" },
    "The kernel, its options or its launch have changed since this run.",
  );
  watch([cell], (now) => {
    panel.dataset.state = ["waiting", "refusal", "answer"].find((field) => now[field]) ?? "none";
    if (now.waiting) fill(panel, el("p", { class: "invitation busy" }, "Running…"));
    else if (now.refusal)
      fill(panel, el("p", { class: "banner error", role: "alert" }, "It did not run."), refusalList(now));
    else fill(panel, now.answer ? [note, report(now)] : invitation);
  });
  watch([cell, kernel, settings, launch], (now, typed, chosen, form) => {
    note.hidden = now.kernel === typed && now.settings === chosen && now.form === form;
  });
}

export function invitation(text, label, onclick) {
  return el("div", { class: "invitation" }, el("p", {}, text), el("button", { class: "primary", onclick }, label));
}

/** An op of a finding or of a profile. Pointing at it lights its line. */
export function opLine(about, place) {
  const point = () => about === kernel.value && pointed.set({ site: about.lineOf(place), view: null });
  const op = el("code", { title: place.op }, place.op ?? "an op that is not known");
  const parts = [placeButton(about, place), op, origin(place)];
  return el("span", { class: "op", onmouseenter: point, onfocusin: point }, parts);
}

export function reasonBanner({ reason }) {
  return reason && el("p", { class: "banner warning" }, prose(reason));
}

function refusalList(outcome) {
  return el("ul", { class: "problems" }, problemItems(outcome));
}
