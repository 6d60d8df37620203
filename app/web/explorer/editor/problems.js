// The state of the compile, and its diagnostics as a list under the editor.

import { watch } from "../common/cell.js";
import { byId, el, fill, prose } from "../common/dom.js";
import { counted, locationAndCalls } from "../common/words.js";
import { fieldButton } from "../page/fields.js";
import { build, kernel, visited } from "../state.js";

const SEVERITIES = ["error", "warning"];

export function mountProblems() {
  watch([build], (now) => {
    byId("status").dataset.state = stateOf(now);
    byId("status").textContent = summary(now);
    if (!now.waiting) fill(byId("problems"), problemItems(now));
  });
}

export function diagnosticsOf({ refusal, answer }) {
  const diagnostics = (refusal ?? answer)?.diagnostics ?? [];
  const usual = refusal ? "error" : "warning";
  return diagnostics.map((each) => (SEVERITIES.includes(each.severity) ? each : { ...each, severity: usual }));
}

export function problemItems(outcome) {
  const items = diagnosticsOf(outcome).map((diagnostic) =>
    el(
      "li",
      { class: diagnostic.severity },
      placeButton(outcome.kernel, diagnostic) ?? fieldButton(diagnostic),
      el("span", {}, prose(diagnostic.message), " ", origin(diagnostic)),
      outcome.refusal?.isPassing && el("button", { type: "button", onclick: () => outcome.retry() }, "Try again"),
    ),
  );
  return [items, outcome.refusal?.truncated && el("li", {}, "There are more. Mend these first.")];
}

/** Takes the cursor to a place, for as long as the editor has the kernel that it is in. */
export function placeButton(about, place) {
  const range = about.rangeOf(place);
  const visit = () => about === kernel.value && visited.set(range);
  return range && el("button", { class: "place", type: "button", onclick: visit }, `line ${about.lineAt(range.from)}`);
}

/** A place's line of Rust, if the kernel carries that. */
export function origin({ source }) {
  return source && el("small", { class: "origin" }, locationAndCalls(source));
}

function stateOf({ answer, refusal, sites }) {
  if (refusal) return "refused";
  if (answer) return sites ? "done" : "mapping";
  return "waiting";
}

function summary({ answer, refusal, sites }) {
  if (refusal && answer) return "Compiled, but with no SASS";
  if (refusal?.isPassing) return "Not compiled yet. Trying again…";
  if (refusal) return counted(refusal.diagnostics.length, "problem");
  if (!answer) return "Compiling…";
  const { entry, target } = answer.manifest;
  return sites ? `${entry} for ${target}` : "Disassembling…";
}
