// What the panels of a run and of a profile have in common.

import { watch } from "../common/cell.js";
import { el, fill, prose } from "../common/dom.js";
import { hover } from "../editor/pointing.js";
import { origin, placeButton, problemItems } from "../editor/problems.js";
import { isCurrent, kernel, work } from "../state.js";

/** Keeps `panel` showing the cell: `invitation` before any request, and `report(outcome)` for an answer. */
export function showOutcomes(panel, cell, invitation, report) {
  const changed = "The kernel, its options, its launch or how to run it have changed since this run.";
  const note = el("p", { class: "banner warning" }, changed);
  watch([cell], (now) => {
    panel.dataset.state = ["waiting", "refusal", "answer"].find((field) => now[field]) ?? "none";
    if (now.waiting) fill(panel, waiting(now));
    else if (now.refusal) fill(panel, note, refusalReport(now));
    else if (now.answer) fill(panel, note, report(now));
    else fill(panel, now.isCancelled && el("p", { class: "banner warning" }, "The run was cancelled."), invitation);
  });
  watch([cell, work], (now) => {
    note.hidden = isCurrent(now);
    panel.classList.toggle("stale", !isCurrent(now));
  });
}

export function invitation(text, label, onclick) {
  return el("div", { class: "invitation" }, el("p", {}, text), el("button", { class: "primary", onclick }, label));
}

/** An op of a finding or of a profile. Pointing at it lights its line. */
export function opLine(about, place) {
  const point = () => about === kernel.value && hover(about.lineOf(place), null);
  const op = el("code", { title: place.op }, place.op ?? "an op that is not known");
  const parts = [placeButton(about, place), op, origin(place)];
  return el("span", { class: "op", onmouseenter: point, onfocusin: point }, parts);
}

export function reasonBanner({ reason }) {
  return reason && el("p", { class: "banner warning" }, prose(reason));
}

function waiting({ cancel }) {
  return el("div", { class: "invitation" }, el("p", {}, "Running…"), el("button", { onclick: cancel }, "Cancel"));
}

function refusalReport(outcome) {
  return [
    el("p", { class: "banner error", role: "alert" }, "It did not run."),
    el("ul", { class: "problems" }, problemItems(outcome)),
  ];
}
