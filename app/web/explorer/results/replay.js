// What a replay of one order shows beside the run that it came from.

import { el } from "../common/dom.js";
import { elementOf } from "../common/elements.js";
import { count, counted, range } from "../common/words.js";
import { run } from "../state.js";
import { contentsOf, printed } from "./contents.js";

const MOST_VALUES_SHOWN = 3;

export function replayCard({ answer, manifest, replayed: { seed, first } }) {
  const differences = answer.buffers.flatMap((buffer, position) => {
    const usual = first.answer.buffers[position];
    return usual ? difference(buffer, usual, elementOf(buffer.type, manifest)) : [];
  });
  const canCompare = answer.buffers.length > 0 && first.answer.buffers.length > 0;
  const comparison = differences.length ? "differ from" : "are the same as";
  return el(
    "section",
    { class: "card replay warning" },
    el(
      "div",
      { class: "heading" },
      el("h3", {}, `The order of seed ${seed}`),
      el("button", { onclick: () => run.set(first) }, "Back to the whole run"),
    ),
    canCompare && el("p", {}, `Its results ${comparison} those of the first order.`),
    el("ul", {}, differences),
  );
}

function difference(buffer, usualBuffer, element) {
  const [values, usual] = [buffer, usualBuffer].map((each) => contentsOf(each, element));
  const positions = range(values.length).filter((position) => !Object.is(values.at(position), usual.at(position)));
  if (!positions.length) return [];
  const shown = positions
    .slice(0, MOST_VALUES_SHOWN)
    .map((at) => `value ${count(at)} is ${printed(values.at(at), element)}, not ${printed(usual.at(at), element)}`);
  const rest = positions.length > shown.length ? "; …" : ".";
  return el(
    "li",
    {},
    el("b", {}, buffer.name),
    ` differs in ${counted(positions.length, "value")}: ${shown.join("; ")}${rest}`,
  );
}
