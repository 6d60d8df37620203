// A card for each finding and warning.

import { el, prose } from "../common/dom.js";
import { count, location } from "../common/words.js";
import { startReplay } from "../launch/running.js";
import { itemCount } from "./contents.js";
import { findingPicture } from "./finding-picture.js";
import { opLine } from "./outcome.js";

export function findingCards(outcome) {
  const { findings, warnings } = outcome.answer;
  return [cards(outcome, findings, "error"), cards(outcome, warnings, "warning")];
}

/** Those that the service marks as at the same source lines share a card. */
function cards(outcome, findings, severity) {
  const folded = (position) => findings.filter((other) => other.same_lines_as === position).length;
  return findings.map(
    (finding, position) => finding.same_lines_as == null && card(outcome, finding, severity, folded(position)),
  );
}

function card(outcome, finding, severity, folded) {
  const { kind, count: repeats, message, accesses, seed, array, declared } = finding;
  const canReplay = seed != null && seed !== outcome.replayed?.seed;
  const heading = el(
    "div",
    { class: "heading" },
    el("h3", {}, severity === "warning" ? `Warning: ${kind}` : kind),
    repeats > 1 && el("small", {}, `the first of ${count(repeats)}`),
    canReplay && el("button", { onclick: () => startReplay(outcome, seed) }, `Replay seed ${seed}`),
  );
  const lines = accesses.map((access, position) =>
    el("li", { class: position ? "earlier" : "at-fault" }, el("b", {}, access.action), opLine(outcome.kernel, access)),
  );
  const length = lengthToDraw(outcome, finding);
  const picture = accesses.length > 0 && findingPicture(finding, outcome.manifest.cube_dim, length);
  return el(
    "section",
    { class: `card finding ${severity}` },
    heading,
    el("p", {}, prose(declared ? `${message} \`${array}\` is declared at ${location(declared)}.` : message)),
    el("ul", {}, lines),
    folded > 0 && el("small", {}, `And ${count(folded)} more of this kind at the same lines.`),
    picture && el("div", { class: "scroller" }, picture),
  );
}

/** A guard may go by a length that is shorter than the memory, such as the one in `info`. The answer lacks that one. */
function lengthToDraw(outcome, { kind, array, index }) {
  const length = lengthOf(outcome, array);
  return kind === "out-of-bounds" && index >= 0 && index < length ? undefined : length;
}

/** In items. Unknown for an array that the manifest does not list, such as a local one. */
function lengthOf({ manifest, sent }, name) {
  const shared = manifest.shared_arrays.find((array) => array.name === name);
  const position = manifest.bindings.findIndex((binding) => binding.name === name);
  if (shared) return shared.bytes / shared.item_bytes;
  return position < 0 ? undefined : itemCount(sent.buffers[position], manifest.bindings[position], manifest);
}
